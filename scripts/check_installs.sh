#!/usr/bin/env bash
# Installs the package in each way that users do, outside the checkout, and runs the demo from it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export CARGO_TARGET_DIR="$root/streamctl/fold/kernel/target"  # So that the kernel's dependencies are compiled once.

make --no-print-directory -C "$root" dist PLATFORMS="linux-$(uname -m)" DIST="$scratch/dist"
"$root/scripts/check_wheel.sh" dist/*.whl .

without_rust=$(tr ':' '\n' <<<"$PATH" | while read -r each; do [[ -x $each/cargo ]] || echo "$each"; done | paste -sd:)

check() {
  local path=$1 source=$2 expected=$3
  echo "Installing $source, to run $expected the native kernel."
  env/bin/pip uninstall --quiet --yes streamctl
  PATH=$path env/bin/pip install --quiet --no-cache-dir --constraint "$root/requirements.lock" "$source"
  env/bin/streamctl --version | grep "Changelogs are processed $expected the native kernel"
  env/bin/streamctl demo --dir "$(mktemp -d -p .)" >demo.log 2>&1 || { cat demo.log; exit 1; }
  test -e env/lib/python*/site-packages/streamctl/py.typed
  test -s env/share/man/man1/streamctl-restore.1
}

check "$without_rust" dist/*.tar.gz without
check "$PATH" "git+file://$root" with
check "$without_rust" "git+file://$root" without
