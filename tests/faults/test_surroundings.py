"""Disks, mounts, owners and paths as they are found in production."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

import streamctl as api
from streamctl.state import files
from tests.harness.cli import command_line, report, streamctl
from tests.harness.killing import tasks
from tests.harness.stores import dump_state, put_rows, snapshot

ROWS = [(f"key-{n:04}", "v" * 100) for n in range(2_000)]
MIGRATE = ("checkpoint", "migrate", "--kafka-version", "3.9", "--execute")
# It runs a shell command between the two tasks, after the check for room.
FILLING_MIGRATION = """
import os, pathlib, sys
import streamctl as api
from streamctl.output.streams import Format, Output

plan = api.plan_migration(api.MigrationRequest(state_dir=pathlib.Path.cwd(), kafka_version=api.KafkaVersion(3, 9)))
try:
    api.apply_migration(plan, on_progress=lambda progress: progress.done and os.system(sys.argv[1]))
except api.StreamctlError as error:
    sys.exit(Output(Format.JSON).fail(error))
"""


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
    return run_on_own_mount(space, preparation, command_line(*words, output="json", **flags))


def run_on_own_mount(space, preparation, command):
    """Runs with the state on a file system of its own, and afterwards copies what is there back."""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("needs user namespaces, to mount a file system")
    state, kept = shlex.quote(str(space.state)), shlex.quote(str(space.home / "kept"))
    script = f"""
        mv {state} {kept} && mkdir {state} && mount -t tmpfs -o size=4m none {state} && cd {state} || exit 99
        cp -a {kept}/. . && mkdir -m 700 lost+found && {preparation} || exit 99
        {shlex.join(command)}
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


def before_and_after(space, *words, **flags):
    """The tasks as they are, and as the command leaves a copy of them."""
    streamctl(*words, **flags | {"state_dir": shutil.copytree(space.state, space.home / "whole")})
    return tasks(space.application_dir), tasks(space.home / "whole" / space.application_dir.name)


@pytest.mark.slow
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
def test_a_disk_that_fills_at_any_point_of_a_catch_up_leaves_each_task_old_or_new(space):
    flags = space.flags(no_space_check=True)
    old, new = before_and_after(space, "restore", **flags)

    for kilobytes in (20, 120, 180):
        code, document = on_own_mount(space, leaving(kilobytes), "restore", **flags)
        left = tasks(space.application_dir)
        assert all(left[name] in (old[name], new[name]) for name in old), kilobytes
        assert (code, "No space left" in document["error"]["message"]) == (1 if left == old else 9, True), document
        assert not (space.application_dir / ".streamctl" / "staging").exists()

    space.restore()
    assert tasks(space.application_dir) == new


@pytest.mark.slow
def test_a_migration_that_would_not_fit_is_refused(space):
    old = tasks(space.application_dir)

    code, document = on_own_mount(space, leaving(20), *MIGRATE, state_dir=space.state)

    assert (code, "The migration needs" in document["error"]["message"]) == (1, True), document
    assert tasks(space.application_dir) == old


@pytest.mark.slow
def test_a_migration_counts_the_size_of_compressed_tables_that_it_will_write_uncompressed(space):
    database = space.application_dir / "0_0/rocksdb/s"
    put_rows(database, "keyValueWithTimestamp", {b"large-%d" % n: bytes(100_000) for n in range(30)})
    for options in database.glob("OPTIONS-*"):
        options.write_text(options.read_text().replace("kSnappyCompression", "kNoCompression"))

    code, document = on_own_mount(space, leaving(1_500), *MIGRATE, state_dir=space.state)

    assert (code, "The migration needs 3." in document["error"]["message"]) == (1, True), document


def test_a_migration_counts_the_copy_of_a_task_where_there_are_no_hard_links(space, monkeypatch):
    old = tasks(space.application_dir)
    needed = report(*MIGRATE[:-1], dry_run=True, state_dir=space.state)["space_needed"]
    monkeypatch.setattr(files, "free_space", lambda _: needed)

    with monkeypatch.context() as without_links:
        without_links.setattr(files, "link", lambda *_: False)
        assert "no hard links" in streamctl(*MIGRATE, state_dir=space.state, expect=1).err

    assert tasks(space.application_dir) == old
    streamctl(*MIGRATE, state_dir=space.state)


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [0, 8])
def test_a_disk_that_fills_in_mid_migration_is_exit_9_and_a_rerun_finishes(space, kilobytes):
    old, new = before_and_after(space, *MIGRATE, state_dir=space.state)

    code, document = run_on_own_mount(space, "true", [sys.executable, "-c", FILLING_MIGRATION, leaving(kilobytes)])

    assert (code, "No space left" in document["error"]["message"]) == (9, True), document
    assert tasks(space.application_dir) == {"0_0": new["0_0"], "0_1": old["0_1"]}
    assert not (space.application_dir / ".streamctl" / "staging").exists()
    streamctl(*MIGRATE, state_dir=space.state)
    assert tasks(space.application_dir) == new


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


@pytest.mark.slow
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
