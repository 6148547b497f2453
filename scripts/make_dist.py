"""Builds the sdist into dist/, and from the sdist a wheel with the kernel for each platform. `make dist` runs this."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
KERNEL = "streamctl/fold/_kernel.abi3.so"
CONDA_RUST = "1.94.0"
"""conda-forge has this release's standard library for every target below."""
GLIBC, MACOS = (2, 28), (13, 0)
"""The oldest that the kernel must load on. confluent-kafka's wheels need the same."""


class Platform(NamedTuple):
    rust_target: str
    architecture: str

    @property
    def is_linux(self) -> bool:
        return "linux" in self.rust_target

    @property
    def tag(self) -> str:
        system, (major, minor) = ("manylinux", GLIBC) if self.is_linux else ("macosx", MACOS)
        return f"{system}_{major}_{minor}_{self.architecture}"


PLATFORMS = {
    "linux-x86_64": Platform("x86_64-unknown-linux-gnu", "x86_64"),
    "linux-aarch64": Platform("aarch64-unknown-linux-gnu", "aarch64"),
    "macos-arm64": Platform("aarch64-apple-darwin", "arm64"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", help=f"any of {', '.join(PLATFORMS)}. Default: all")
    parser.add_argument("--outdir", type=Path, default=ROOT / "dist")
    arguments = parser.parse_args()
    if unknown := set(arguments.platforms) - PLATFORMS.keys():
        parser.error(f"there is no platform {min(unknown)}. Choose from {', '.join(PLATFORMS)}")
    platforms = [PLATFORMS[name] for name in dict.fromkeys(arguments.platforms or PLATFORMS)]
    os.environ["PATH"] = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    provide_rust(platforms)
    with tempfile.TemporaryDirectory(prefix="streamctl-dist-") as scratch:
        made = [sdist := build("sdist", ROOT, Path(scratch, "sdist"))]
        for platform in platforms:
            print(f"Building the wheel for {platform.tag}.", flush=True)
            made.append(build_wheel(sdist, platform, Path(scratch, platform.tag)))
        # Only now, so that dist/ never holds a wheel that failed a check, nor files of two versions.
        arguments.outdir.mkdir(parents=True, exist_ok=True)
        for old in [*arguments.outdir.glob("streamctl-*.whl"), *arguments.outdir.glob("streamctl-*.tar.gz")]:
            old.unlink()
        for path in made:
            print(shutil.move(path, arguments.outdir))


def provide_rust(platforms: list[Platform]) -> None:
    """Keeps the Rust on the path if that has every target, and otherwise puts conda-forge's before it."""
    if all(has_target(each.rust_target) for each in platforms):
        return
    prefix, targets = ROOT / "build" / f"rust-{CONDA_RUST}", [each.rust_target for each in PLATFORMS.values()]
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    if all(map(has_target, targets)):
        return
    if not shutil.which("micromamba"):
        sys.exit(f"Rust lacks a target. Install micromamba, or run: rustup target add {' '.join(targets)}")
    print(f"Installing Rust {CONDA_RUST} into {prefix}.", flush=True)
    packages = [f"{name}={CONDA_RUST}" for name in ("rust", *(f"rust-std-{each}" for each in targets))]
    run("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", *packages)


def has_target(target: str) -> bool:
    if not shutil.which("rustc"):
        return False
    return any(Path(run("rustc", "--print", "target-libdir", "--target", target).strip()).glob("libstd-*"))


def build(kind: str, source: Path, outdir: Path, *flags: str, **variables: str) -> Path:
    command = (sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "--outdir", outdir, *flags, source)
    run(*command, log=outdir.with_suffix(".log"), **variables)
    (made,) = outdir.iterdir()
    return made


def build_wheel(sdist: Path, platform: Platform, home: Path) -> Path:
    """From the sdist, which shows that the sdist is whole, and keeps the checkout's own kernel out of the wheel."""
    home.mkdir()
    run("tar", "-xzf", sdist, "-C", home)  # tarfile's safe way to extract is missing from Debian 12's Python.
    (source,) = home.iterdir()
    wheel = build(
        "wheel",
        source,
        home / "wheel",
        f"--config-setting=--build-option=--plat-name={platform.tag}",
        CARGO=str(ROOT / "scripts/cargo_with_zig.sh"),
        CARGO_BUILD_TARGET=platform.rust_target,
        CARGO_TARGET_DIR=os.environ.get("CARGO_TARGET_DIR", str(ROOT / "streamctl/fold/kernel/target")),
        ZIG_TARGET=platform.rust_target + (".{}.{}".format(*GLIBC) if platform.is_linux else ""),
    )
    if missing := missing_files(wheel):
        # The kernel is optional so that pip can install without Rust, and so a failed compile still gives a wheel.
        sys.exit(f"{(home / 'wheel.log').read_text()}\n{wheel.name} lacks {', '.join(missing)}. The log is above.")
    if not wheel.name.endswith(f"-cp311-abi3-{platform.tag}.whl"):
        sys.exit(f"{wheel.name} should be tagged cp311-abi3-{platform.tag}.")
    run("abi3audit", "--strict", wheel)
    (check_linux if platform.is_linux else check_macos)(wheel, platform)
    return wheel


def missing_files(wheel: Path) -> list[str]:
    wanted = [KERNEL, "streamctl/py.typed", *(f"share/man/man1/{page.name}" for page in ROOT.glob("man/*.1"))]
    with zipfile.ZipFile(wheel) as archive:
        names = {name.rpartition(".data/data/")[2] for name in archive.namelist()}
    return [name for name in wanted if name not in names]


def check_linux(wheel: Path, platform: Platform) -> None:
    """auditwheel names the oldest manylinux that has every library and symbol that the kernel needs."""
    tag = json.loads(run("auditwheel", "show", "--json", wheel))["overall_tag"]
    if tag not in (f"manylinux_2_{minor}_{platform.architecture}" for minor in range(GLIBC[1] + 1)):
        sys.exit(f"The kernel in {wheel.name} is for {tag}.")


def check_macos(wheel: Path, platform: Platform) -> None:
    from macholib import mach_o
    from macholib.MachO import MachO

    with zipfile.ZipFile(wheel) as archive:
        (image,) = MachO(archive.extract(KERNEL, wheel.parent.parent), allow_unknown_load_commands=True).headers
    commands = {load.cmd: command for load, command, _ in image.commands}
    architecture = mach_o.CPU_TYPE_NAMES[image.header.cputype].lower()
    oldest = divmod(commands[mach_o.LC_BUILD_VERSION].minos >> 8, 256)
    if architecture != platform.architecture or oldest > MACOS:
        sys.exit(f"The kernel in {wheel.name} is for macOS {oldest[0]}.{oldest[1]} on {architecture}.")
    if foreign := [name for _, _, name in image.walkRelocatables() if not name.startswith("/usr/lib/")]:
        sys.exit(f"The kernel in {wheel.name} needs {', '.join(foreign)}, which macOS does not have.")
    if mach_o.LC_CODE_SIGNATURE not in commands:
        sys.exit(f"The kernel in {wheel.name} has no signature, and macOS on arm64 loads no code without one.")


def run(*command: str | Path, log: Path | None = None, **variables: str) -> str:
    """The command's output, which is shown only if the command fails."""
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nThis command failed: {' '.join(map(str, command))}")
    if log:
        log.write_text(done.stdout + done.stderr)
    return done.stdout


if __name__ == "__main__":
    main()
