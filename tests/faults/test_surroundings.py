"""Disks, mounts, owners and paths as they are found in production."""

import json
import os
import shlex
import subprocess

import pytest

import streamctl as api
from streamctl.state import files
from tests.harness.cli import command_line, report, streamctl
from tests.harness.stores import dump_state, snapshot

ROWS = [(f"key-{n:04}", "v" * 100) for n in range(2_000)]


@pytest.fixture
def space(workspace):
    workspace.declare("s", partitions=2)
    for partition in (0, 1):
        workspace.write("s", ROWS[:1_000], partition)
    workspace.restore()
    for partition in (0, 1):
        workspace.write("s", ROWS, partition)
    return workspace


def on_own_mount(space, preparation, *words, **flags):
    """Runs with the state on a file system of its own, and afterwards copies what is there back."""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("needs user namespaces, to mount a file system")
    state, kept = shlex.quote(str(space.state)), shlex.quote(str(space.home / "kept"))
    script = f"""
        mv {state} {kept} && mkdir {state} && mount -t tmpfs -o size=4m none {state} && cd {state} || exit 99
        cp -a {kept}/. . && mkdir -m 700 lost+found && {preparation} || exit 99
        {shlex.join(command_line(*words, output="json", **flags))}
        code=$?; rm -r {kept}; cp -a . {kept}; exit $code
    """
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script], capture_output=True, check=False
    )
    space.state.rmdir()
    (space.home / "kept").rename(space.state)
    (space.state / "lost+found").rmdir()
    (space.state / "filler").unlink(missing_ok=True)
    return done.returncode, json.loads(done.stdout)


def leaving(kilobytes):
    return f"(cat /dev/zero > filler 2> /dev/null; truncate -s -{kilobytes}K filler)"


def test_a_state_directory_that_is_a_mount_point_with_lost_and_found(space):
    code, _ = on_own_mount(space, "true", "restore", **space.flags(rebuild=True))

    assert (code, len(space.pairs("s"))) == (0, 2 * len(ROWS))


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [0, 40, 150, 250])
@pytest.mark.parametrize("path", ["1", "0"], ids=["native", "python"])
def test_a_full_disk_is_named_and_leaves_the_state_as_it_was(space, kilobytes, path, monkeypatch):
    monkeypatch.setenv("STREAMCTL_NATIVE", path)
    before = dump_state(space.application_dir)

    code, document = on_own_mount(
        space, leaving(kilobytes), "restore", **space.flags(rebuild=True, no_space_check=True)
    )

    assert (code, "No space left" in document["error"]["message"]) == (1, True), document
    assert dump_state(space.application_dir) == before
    assert not (space.application_dir / ".streamctl" / "staging").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("inspect-store --store s --count", 0),
        ("checkpoint show", 0),
        ("doctor --kafka-version 4.4 --processing-guarantee exactly_once_v2", 0),
        ("verify --from-log-dir {logs} --checksums", 0),
        ("tombstones --from-log-dir {logs} --layout {layout} --key key-0001", 3),
        ("checkpoint migrate --kafka-version 3.9 --dry-run", 0),
        ("checkpoint migrate --kafka-version 3.9 --execute", 1),
        ("restore --from-log-dir {logs}", 1),
        ("reset --local-only --execute", 1),
    ],
)
def test_on_a_read_only_mount_reading_works_and_writing_says_why_not(space, line, code):
    words = line.format(logs=space.logs, layout=space.layout).split()

    ended, document = on_own_mount(space, 'mount -o remount,ro "$PWD"', *words, state_dir=space.state)

    assert ended == code, document
    assert code != 1 or "Read-only file system" in document["error"]["message"]


def test_a_path_with_spaces_and_accents_behind_a_symbolic_link(space):
    real = space.state.rename(space.home / "état de l'appli ü")
    space.state.symlink_to(real)

    space.restore()
    report("checkpoint", "migrate", state_dir=real, kafka_version="3.9", execute=True)
    report("verify", **space.flags(kafka_version=None))
    streamctl("reset", local_only=True, state_dir=space.state, task="0_1", execute=True)

    assert len(space.pairs("s")) == len(ROWS)
    assert space.state.is_symlink()


def test_what_root_writes_belongs_to_the_directory_s_owner(space):
    if os.geteuid():
        pytest.skip("needs root")
    for path in files.walk(space.state):
        os.chown(path, 1234, 5678)

    space.restore(rebuild=True, shard="0/1")
    report("checkpoint", "migrate", state_dir=space.state, kafka_version="3.9", execute=True)
    report("reset", local_only=True, state_dir=space.state, task="0_1", once="token", execute=True)
    space.restore(application_id="app", kafka_version="3.9")

    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in files.walk(space.state)} == {(1234, 5678)}


def test_a_second_run_is_turned_away_while_the_first_writes(space):
    request = api.RestoreRequest(state_dir=space.state, clues=api.Clues(layout=space.layout))
    codes = set()

    def run_others(_):
        before = snapshot(space.application_dir / "0_1")
        for line in (
            command_line("restore", **space.flags()),
            command_line("reset", "--local-only", "--execute", state_dir=space.state),
        ) * (not codes):
            codes.add(subprocess.run(line, capture_output=True, check=False).returncode)
        assert snapshot(space.application_dir / "0_1") == before

    with api.open_log_dirs([space.logs]) as logs:
        api.apply_restore(logs, api.plan_restore(logs, request), on_progress=run_others)

    assert (codes, len(space.pairs("s"))) == ({4}, 2 * len(ROWS))
