#!/usr/bin/env bash
# Installs the package in each way that users do, outside the checkout, and runs the demo from it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export CARGO_TARGET_DIR="$root/streamctl/fold/kernel/target"  # So that the kernel's dependencies are compiled once.

# The wheel is built from the sdist, which shows that the sdist is whole.
"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
without_rust=$(tr ':' '\n' <<<"$PATH" | while read -r each; do [[ -x $each/cargo ]] || echo "$each"; done | paste -sd:)
python3 -m venv env

check() {
  local path=$1 source=$2 expected=$3
  echo "Installing $source, to run $expected the native kernel."
  PATH=$path env/bin/pip install --quiet --no-cache-dir --constraint "$root/requirements.lock" "$source"
  env/bin/streamctl --version | grep "Changelogs are processed $expected the native kernel"
  env/bin/streamctl demo --dir "$(mktemp -d -p .)" >demo.log 2>&1 || { cat demo.log; exit 1; }
  test -e env/lib/python*/site-packages/streamctl/py.typed
  test -s env/share/man/man1/streamctl-restore.1
  env/bin/pip uninstall --quiet --yes streamctl
}

check "$without_rust" dist/*-abi3-*.whl with
check "$without_rust" dist/*.tar.gz without
check "$PATH" "git+file://$root" with
check "$without_rust" "git+file://$root" without

echo "Installing the extra sql."
wheel=$(echo dist/*-abi3-*.whl)
env/bin/pip install --quiet --constraint "$root/requirements.lock" "$wheel"
env/bin/streamctl demo --dir sample >demo.log 2>&1 || { cat demo.log; exit 1; }
(env/bin/streamctl sql --state-dir sample/state 2>&1 || true) | grep -F "pip install '.[sql]'"
env/bin/pip install --quiet --constraint "$root/requirements.lock" "${wheel}[sql]"
env/bin/streamctl sql --state-dir sample/state -o csv 'select count(*) > 0 as ok from "last-order"' | grep -x true
