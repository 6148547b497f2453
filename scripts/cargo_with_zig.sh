#!/usr/bin/env bash
# Stands in for cargo while make_dist.py builds a wheel: Zig compiles the C libraries and links, for any platform.
# cargo-zigbuild takes the version of glibc after the target's name, a form that setuptools-rust cannot pass on.
set -euo pipefail
unset CARGO
[[ $1 == rustc ]] || exec cargo "$@"
arguments=()
for each in "$@"; do
  [[ $each == "$CARGO_BUILD_TARGET" ]] && each=$ZIG_TARGET
  arguments+=("$each")
done
exec cargo-zigbuild "${arguments[@]}"
