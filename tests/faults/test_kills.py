"""Killed or interrupted before any one of its changes, a command leaves each task old or new, and a rerun finishes."""

import shutil
from itertools import count
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.foo import Foo
from tests.harness.killing import killed_at, tasks
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.starts import MODES, observe
from tests.harness.sweep import sample_of

pytestmark = pytest.mark.slow

STRIDES = {SIGKILL: 1, SIGINT: 4, SIGTERM: 4}
"""What a signal adds to a kill is the unwinding, which differs little from one step to the next."""


def write_logs(workspace, length):
    for partition in (0, 1):
        workspace.write("s", [(f"key-{n % 7}", f"{n}", START) for n in range(length)], partition)
        workspace.write("w", [(window_key("k", START + n * 6_000), "v", START) for n in range(length)], partition)


def kills(state_dir, words, flags, stride=1, sent=SIGKILL):
    """Leaves the state as each kill does, in turn, and at last as a whole run does."""
    pristine = shutil.copytree(state_dir, state_dir.with_name("pristine"))
    for step in count(0, stride):
        shutil.rmtree(state_dir)
        shutil.copytree(pristine, state_dir)
        was_killed = killed_at(step, state_dir, *words, sent=sent, **flags)
        yield step
        if not was_killed:
            return


@pytest.mark.parametrize(
    ("scenario", "sent"),
    [
        *((each, SIGKILL) for each in sample_of(["build", "catch-up", "rebuild"], 1, always=["catch-up"])),
        *((each, SIGKILL) for each in sample_of(["upgrade", "downgrade", "clear"], 1, always=["clear"])),
        *sample_of([("upgrade", SIGINT), ("downgrade", SIGTERM), ("clear", SIGINT)], 1),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_local_state_is_old_or_new(workspace, scenario, sent):
    workspace.declare("s", partitions=2)
    workspace.declare("w", "window", retention="2m", partitions=2)
    write_logs(workspace, 10)
    if scenario != "build":
        workspace.restore(kafka_version="3.9" if scenario in ("upgrade", "catch-up") else "4.4")
    write_logs(workspace, 20)
    acting = {"state_dir": workspace.state, "execute": True}
    words, flags = {
        "build": (["restore"], workspace.flags()),
        "catch-up": (["restore"], workspace.flags(kafka_version="3.9")),
        "rebuild": (["restore"], workspace.flags(rebuild=True)),
        "upgrade": (["checkpoint", "migrate"], acting | {"kafka_version": "4.4"}),
        "downgrade": (["checkpoint", "migrate"], acting | {"kafka_version": "3.9"}),
        "clear": (["reset"], acting | {"local_only": True, "application_id": "app"}),
    }[scenario]

    home = workspace.application_dir
    workspace.state.mkdir(exist_ok=True)
    old = tasks(home)
    streamctl(*words, **flags | {"state_dir": shutil.copytree(workspace.state, workspace.home / "whole")})
    new, mixtures = tasks(workspace.home / "whole" / home.name), set()

    stride = 1 if "migrate" in words else STRIDES[sent]  # A migration swaps its tasks in consecutive steps.
    for step in kills(workspace.state, words, flags, stride, sent):
        assert sent == SIGKILL or not list(home.glob(".streamctl/staging/*")), step
        left = tasks(home)
        assert all(left.get(name) in (old.get(name), new.get(name)) for name in {*old, *new, *left}), step
        mixtures.add(tuple(left.get(name) == new.get(name) for name in sorted({*old, *new})))
        streamctl(*words, **flags)
        assert tasks(home) == new, step
        assert not [*home.glob(".streamctl/staging"), *home.rglob("*.partial")], step

    assert len(mixtures) == 3, "it was killed before, between and after the two tasks"


@pytest.mark.parametrize("command", ["restore", "migrate"])
def test_a_real_application_starts_on_what_a_kill_leaves(client, tmp_path, command):
    app = Application(client, tmp_path, "4.2", "basic", settings=MODES["exactly-once"])
    app.create_inputs(2)
    client.send(app.topic("orders"), [Sent(f"key-{n}", "x", START, n % 2) for n in range(10)])
    app.process()
    state_dir = shutil.copytree(app.state_dir, tmp_path / "copy" / "state")
    if command == "restore":
        client.send(app.topic("orders"), [Sent(f"key-{n}", "y", START, n % 2) for n in range(6)])
        app.process()
    app.version, flags = "4.4", {"state_dir": state_dir, "kafka_version": "4.4"}
    words = {"restore": ["restore", "-b", client.address, "-j", 1], "migrate": ["checkpoint", "migrate", "--execute"]}
    old, starts = tasks(state_dir / app.id), {}

    for _ in kills(state_dir, words[command], flags, stride=3 if command == "restore" else 1):
        changed = sum(task != old[name] for name, task in tasks(state_dir / app.id).items())
        if changed not in starts:
            starts[changed] = observe(app, state_dir)

    behind, current = ("replay", 6) if command == "restore" else ("resume", 0), ("resume", 0)
    assert [sorted(each.values()) for each in starts.values()] == [[behind] * 2, [behind, current], [current] * 2]


@pytest.mark.parametrize(("delete_group", "sent"), sample_of([(False, SIGKILL), (True, SIGKILL), (True, SIGTERM)], 1))
def test_a_reset_ends_the_same_however_often_it_is_cut_short(client, tmp_path, delete_group, sent):
    flags = {"shift_by": -1, "delete_group": delete_group}
    for step in count(0, STRIDES[sent]):
        foo = Foo(client, tmp_path / str(step))
        other = foo.create("untouched")
        client.commit(foo.id, {(other, 0): 0})
        if killed_at(step, foo.state_dir, "reset", sent=sent, **foo.flags(**flags)):
            if foo.changelog not in foo.topics():  # Topics go last, since nothing brings them back.
                assert (client.commits(foo.id)[foo.input, 0], list(foo.directory.glob("0_*"))) == (2, [])
            report("reset", **foo.flags(**flags))
        else:
            step = None
        assert (foo.topics(), client.commits(foo.id)) == ({other}, {(foo.input, 0): 2, (other, 0): 0}), step
        assert list(foo.directory.glob("0_*")) == [], step
        assert not any("streamctl" in metadata for metadata in client.commit_metadata(foo.id)), step
        assert client.commits(f"{foo.id}.streamctl-reset") == {}, step
        if step is None:
            break
