#!/usr/bin/env bash
# Runs the demo from the aarch64 wheel on an x86-64 Debian or Ubuntu, under qemu and on glibc 2.28.
# Everything is unpacked into a temporary directory, so the system learns no new kind of executable.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
wheel=$(realpath -e "${1:?Name the aarch64 wheel.}")
version=3.14 # The newest that the dependencies have wheels for. The kernel is built for 3.11.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

apt-get download --quiet=2 -o APT::Sandbox::User="$(id -un)" qemu-user-static
dpkg-deb --extract qemu-user-static_*.deb qemu
CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --no-pyc --prefix "$scratch/env" --channel conda-forge \
  --platform linux-aarch64 "python=$version" sysroot_linux-aarch64=2.28

tags=()
for tag in manylinux2014 manylinux_2_{17..28}; do tags+=(--platform "${tag}_aarch64"); done
python3 -m pip install --quiet --no-compile --no-warn-conflicts --target "env/lib/python$version/site-packages" \
  "${tags[@]}" --python-version $version --only-binary :all: --constraint "$root/requirements.lock" "$wheel"

# With -0, sys.executable is this script, so worker processes start under qemu too.
cat >env/bin/emulated <<END
#!/bin/sh
exec "$scratch/qemu/usr/bin/qemu-aarch64-static" -L "$scratch/env/aarch64-conda-linux-gnu/sysroot" \\
  -0 "\$0" "$scratch/env/bin/python$version" "\$@"
END
chmod +x env/bin/emulated
python=$scratch/env/bin/emulated

"$python" -c 'import platform as p; print("Python", p.python_version(), "on", p.machine(), *p.libc_ver())' | grep aarch64
"$python" -m streamctl --version | grep "Changelogs are processed with the native kernel"
"$python" -m streamctl demo --dir demo
