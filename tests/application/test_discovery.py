"""Weighing the evidence, and the layout file."""

import shutil

import pytest

from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import session_key, window_key
from tests.harness.orders import START

VERSION_1 = """
version = 1
application_id = "app"
ignore = ["old"]

[stores."a.b"]
subtopology = 2
kind = "versioned"
logged = true
partitions = 3
retention = "1h"
segment_interval = "7m"

[stores.rates]
subtopology = "global"
kind = "timestamped-key-value"
source_topic = "rates"
verbatim = true

[stores.scratch]
subtopology = 0
kind = "key-value"
logged = false
"""


def stores_of(**flags):
    return {each.pop("store"): each for each in report("discover", **flags)["stores"]}


def topology(path, *subtopologies):
    sections = [
        f"Sub-topology: {n}\nSource: s{n} (topics: [in{n}])\n--> p{n}\nProcessor: p{n} (stores: [{stores}])\n<-- s{n}\n"
        for n, stores in enumerate(subtopologies)
    ]
    path.write_text("Topologies:\n" + "".join(sections))
    return path


def as_streams_would_leave_it(workspace):
    workspace.restore(kafka_version="3.9")
    shutil.rmtree(workspace.application_dir / ".streamctl")
    return {"like": workspace.state, "from_log_dir": workspace.logs}


def test_a_layout_of_version_1_reads_and_is_saved_without_loss(tmp_path):
    (tmp_path / "first.toml").write_text(VERSION_1.replace("\n", "\r\n"), encoding="utf-8-sig", newline="")

    first = report("discover", layout=tmp_path / "first.toml", save=tmp_path / "second.toml", check=True)
    second = report("discover", layout=tmp_path / "second.toml")

    versioned = first["stores"][0]
    assert (versioned["changelog"], versioned["retention_ms"], versioned["segment_interval_ms"]) == (
        "app-a.b-changelog",
        3_600_000,
        420_000,
    )
    assert (second["stores"], second["ignored"]) == (first["stores"], ["old"])
    assert (
        "may hold your edits"
        in streamctl("discover", layout=tmp_path / "first.toml", save=tmp_path / "second.toml", expect=2).err
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "", "no version"),
        ("version = 1", "version = 2", "Version 2 is not known"),
        ('kind = "versioned"', "kind = versioned", "not valid TOML"),
        ('"versioned"', '"versionned"', "Did you mean versioned"),
        ("partitions = 3", "partition = 3", "Did you mean partitions"),
        ("partitions = 3", "partitions = true", "wrong type"),
        ('"1h"', "3600000", "in quotes and with a unit"),
        ('"7m"', '"0s"', "above zero"),
        ("subtopology = 2", 'subtopology = "2_0"', "as the 2 of task 2_0"),
        ('"a.b"', "a.b", "Quote a store name"),
        ('"a.b"', '"../b"', "not a valid store name"),
        ("verbatim = true", "logged = true", "both source_topic and logged"),
    ],
)
def test_a_mistake_in_a_layout_is_named(tmp_path, old, new, cause):
    (tmp_path / "layout.toml").write_text(VERSION_1.replace(old, new))

    assert cause in streamctl("discover", layout=tmp_path / "layout.toml", expect=2).err


def test_open_facts_are_saved_as_comments_that_settle_them_when_uncommented(workspace):
    workspace.write("s", [("k", "v")])
    clues = {"from_log_dir": workspace.logs, "application_id": "app", "topology": topology(workspace.home / "t", "s")}
    streamctl("discover", save=workspace.layout, check=True, expect=8, **clues)
    text = workspace.layout.read_text()

    assert "subtopology = 0  # topology" in text
    streamctl("restore", expect=8, **workspace.flags())
    workspace.layout.write_text(text.replace("# kind =", "kind ="))
    assert workspace.restore()["stores"][0]["kind"] == "timestamped-key-value"


@pytest.mark.parametrize("time", [START, 5_000])
@pytest.mark.parametrize("key", [b"text", (5).to_bytes(8), b"\x00\x00\x00\x00\x01avro"])
def test_key_shapes_tell_windows_from_sessions(workspace, key, time):
    workspace.write("windows", [Sent(window_key(key, time), "v", time + 9)])
    workspace.write("sessions", [Sent(session_key(key, time - 9, time), "v", time)])
    workspace.write("plain", [Sent(key + b"a long enough ending", "v", time)])

    stores = stores_of(from_log_dir=workspace.logs, application_id="app", assume_defaults=True)

    assert {name: each["kind"] for name, each in stores.items()} == {
        "windows": "timestamped-window",
        "sessions": "session",
        "plain": "timestamped-key-value",
    }


def test_a_store_missing_from_a_whole_copy_is_in_memory_but_from_a_partial_one_is_open(workspace):
    workspace.declare("s")
    for partition in (0, 1):
        workspace.write("s", [("k", "v")], partition)
    clues = as_streams_would_leave_it(workspace)
    for partition in (0, 1):
        workspace.write("cache", [("k", "v")], partition)

    assert stores_of(**clues)["cache"]["kind"] == "in-memory-key-value"
    assert (
        "stores are taken to be in memory, as the state directory has no trace of them: cache"
        in streamctl("discover", **clues).err
    )
    shutil.rmtree(workspace.application_dir / "0_1")
    assert stores_of(**clues)["cache"]["kind"] is None
    assert (
        stores_of(**clues, topology=topology(workspace.home / "t", "s, cache"))["cache"]["kind"]
        == "in-memory-key-value"
    )


def test_the_topology_overrules_a_copy_from_before_it_changed(workspace):
    for store in ("moved", "removed"):
        workspace.declare(store)
        workspace.write(store, [("k", "v")])
    clues = as_streams_would_leave_it(workspace)

    found = report("discover", **clues, topology=topology(workspace.home / "t", "", "moved"))

    assert [(each["store"], each["subtopology"], each["kind"]) for each in found["stores"]] == [("moved", "1", None)]
    assert found["ignored"] == ["removed"]
    assert "has store moved in another task" in found["warnings"][1]


def test_two_global_stores_in_one_checkpoint_are_told_apart_by_their_rows(workspace):
    for store, topic in (("a", "second"), ("b", "first")):
        workspace.declare(store, subtopology="global", logged=None, source_topic=topic, verbatim=True)
        workspace.write(store, [("k", f"from {topic}")], topic=topic)
        workspace.write(store, [], partition=1, topic=topic)
    clues = as_streams_would_leave_it(workspace)

    stores = stores_of(**clues)

    assert {name: (each["changelog"], each["verbatim"]) for name, each in stores.items()} == {
        "a": ("second", True),
        "b": ("first", True),
    }
    assert (
        workspace.application_dir / "global" / ".checkpoint"
    ).read_text() == "0\n4\nfirst 0 1\nfirst 1 0\nsecond 0 1\nsecond 1 0\n"


def test_without_topic_settings_the_segments_suggest_a_retention(workspace):
    workspace.declare("w", "window", retention="10m")
    workspace.write("w", [Sent(window_key("k", START + n * 60_000), "v", START) for n in range(12)])
    clues = as_streams_would_leave_it(workspace)

    assert "w: what is the store's retention?" in streamctl("discover", check=True, expect=8, **clues).err
    assert stores_of(assume_defaults=True, **clues)["w"]["segment_interval_ms"] == 300_000
