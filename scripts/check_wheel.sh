#!/usr/bin/env bash
# Usage: check_wheel.sh WHEEL DIRECTORY
# Installs the wheel into DIRECTORY/env as on a machine with no compiler, and runs the demo and a query from it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
wheel=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
mkdir -p "$2"
cd "$2"
python3 -m venv env

# With no variables for a compiler, and only the environment's own programs on the path.
bare() { (unset CC CXX CARGO RUSTC PYTHONPATH && PATH=$PWD/env/bin && "$@"); }
pip_install() { bare pip install --quiet --only-binary :all: --constraint "$root/requirements.lock" "$1"; }

for compiler in cc gcc clang cargo rustc zig; do
  if bare command -v $compiler; then
    echo "$compiler is on the path, so this would not show that the wheel needs no compiler." >&2
    exit 1
  fi
done

echo "Installing $(basename "$wheel") with no compiler on the path."
pip_install "$wheel"
bare streamctl --version | grep "Changelogs are processed with the native kernel"
bare streamctl demo --dir sample >demo.log 2>&1 || { cat demo.log; exit 1; }
for page in "$root"/man/*.1; do
  cmp "$page" "env/share/man/man1/${page##*/}"
done

echo "Installing the extra sql."
(bare streamctl sql --state-dir sample/state 2>&1 || true) | grep -F "[sql]'"
pip_install "${wheel}[sql]"
bare streamctl sql --state-dir sample/state -o csv 'select count(*) > 0 as ok from "last-order"' | grep -x true
