"""Where in a log the erasure check finds a key."""

import random
import struct
from collections import Counter

import pytest

from streamctl.fold.search import BytePatterns
from streamctl.formats.kinds import FORMATS
from tests.harness.cli import streamctl
from tests.harness.client import Sent
from tests.harness.erasure import check, check_topic, found, verdicts
from tests.harness.histories import KEYS, prepare, random_history
from tests.harness.logs import session_key, window_key
from tests.harness.orders import START

SHAPES = {form.shape: kind for kind, form in reversed(FORMATS.items()) if form.shape != "suppress-buffer"}
INNER = {
    "window": slice(-12),
    "session": slice(-16),
    "outer-join": slice(9, None),
    "foreign-key-subscription": slice(4, -2),
    "grace-buffer": slice(9, -4),
}


def model(history, shape, key):
    records = [each for each in history if each.key[INNER.get(shape, slice(None))] == key]
    records.sort(key=lambda each: each.timestamp if shape == "versioned" else 0)
    live = sum(value is not None for value in {each.key: each.value for each in records}.values())
    tombstones = sum(each.value is None for each in records)
    return dict(+Counter({"live": live, "tombstone": tombstones, "old-value": len(records) - live - tombstones}))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_kind_of_changelog_gives_the_counts_of_a_model(tmp_path, shape):
    space, store = prepare(tmp_path, SHAPES[shape])
    history = random_history(random.Random(shape), shape, 300)
    space.write(store, history)
    keys = [*KEYS[1:], b"abc"]

    answer = check(space, [key.hex() for key in keys], 3, key_format="hex")

    assert [found(answer, key=key.hex()) for key in keys] == [model(history, shape, key) for key in keys]
    assert verdicts(answer)[b"abc".hex()] == "gone"


def test_each_verdict_and_its_exit_code(workspace):
    workspace.declare("s", partitions=2)
    workspace.write("s", [("back", "1"), ("back", None), ("back", "2"), ("user-12", "1")])
    workspace.write("s", [("deleted", "1"), ("deleted", "2"), ("deleted", None), ("marked", None)], partition=1)

    answer = check(workspace, ["back", "deleted", "marked", "user-1"], 3)

    assert list(verdicts(answer).values()) == ["live", "values-remain", "tombstone-remains", "gone"]
    assert [
        (row["partition"], row["found"], row["first_offset"], row["last_offset"])
        for row in answer["traces"]
        if row["key"] == "deleted"
    ] == [(1, "old-value", 0, 1), (1, "tombstone", 2, 2)]
    assert not check(workspace, "marked", 3)["gone"]
    assert check(workspace, "user-1", 0)["gone"]
    assert check(workspace, list(verdicts(answer)), 3, jobs=2) == answer


@pytest.mark.parametrize(
    "frame",
    [
        lambda key: window_key(key, START, 7),
        lambda key: session_key(key, START, START + 1),
        lambda key: key + struct.pack(">q", START),
        lambda key: window_key(session_key(key, START, START), START),
    ],
    ids=["window", "session", "suppressed-window", "session-in-window"],
)
def test_a_topic_of_unknown_kind_is_searched_inside_its_keys(workspace, frame):
    records = [Sent(frame(key), "v", START) for key in (b"user-12", b"user-12345")]

    answer = check_topic(workspace, records, ["user-12", "user-1", "ser-12"], 3)

    assert verdicts(answer) == {"user-12": "live", "user-1": "gone", "ser-12": "gone"}


def test_a_wrong_kind_in_the_layout_hides_no_key(workspace):
    workspace.declare("s", "session")
    workspace.write("s", [(window_key("somebody", START), "v")])

    assert found(check(workspace, "somebody", 3)) == {"live": 1}


def test_a_subscription_shows_both_of_its_keys(workspace):
    workspace.declare("j-subscription-store", "foreign-key-subscription")
    workspace.write("j-subscription-store", [(b"\0\0\0\3teaalice", b"\x81\x03alice\0\0\0\0")])
    sent = [("tea", b"\x01\x03" + bytes(16) + b"bob\0\0\0\1"), ("tea", b"\x80\x00carol")]
    workspace.write(None, sent, topic="app-j-subscription-registration-topic")

    answer = check(workspace, ["tea", "alice", "bob", "carol", "teaalice", "ice"], 3, all_partitions=True)

    assert [found(answer, key=key) for key in verdicts(answer)] == [
        {"live": 1, "in-transit": 2},
        {"live": 1},
        {"in-value": 1},
        {"in-value": 1},
        {},
        {},
    ]


def test_values_are_searched_when_asked(workspace):
    records = [("order-1", '{"by":"user-12"}'), (None, b"\0\x0euser-13B")]

    assert check_topic(workspace, records, "user-12", 0)["gone"]
    answer = check_topic(workspace, records, ["user-12", "user-13", "user-1"], 3, in_values=True)
    assert found(answer, key="user-12") == found(answer, key="user-13") == {"in-value": 1}


def test_a_key_that_is_part_of_others_is_gone_with_a_warning(workspace):
    answer = check_topic(workspace, [("eu|alice", "v"), ("bobby", "v")], ["alice", "bob"], 0)

    assert [(row["key"], row["other_key"]) for row in answer["similar"]] == [("alice", "eu|alice")]
    assert "eu|alice" in answer["warnings"][0]


def test_a_named_topic_is_searched_beside_the_application_s(workspace):
    workspace.declare("s")
    workspace.write("s", [("a", "1")])
    workspace.write(None, [("b", "1")], topic="input")

    assert check(workspace, "b", 0)["gone"]
    answer = check(workspace, ["a", "b"], 3, application_id="app", topic="input")
    assert [row["place"] for row in answer["traces"]] == ["app-s-changelog", "input"]


@pytest.mark.parametrize(
    ("held", "reason"), [([0], "Partition 1 of app-s-"), ([1], "Partition 0 of app-s-"), ([], "No partition of app-s-")]
)
def test_no_key_is_gone_from_partitions_that_a_log_directory_lacks(workspace, held, reason):
    workspace.declare("s", partitions=2)
    workspace.declare("whole")
    workspace.write("whole", [("a", "1")])
    for partition in held:
        workspace.write("s", [("a", "1")], partition)

    answer = check(workspace, "b", 8, all_partitions=True)

    assert verdicts(answer) == {"b": "undecided"}
    assert reason in answer["error"]["message"]
    assert verdicts(check(workspace, "a", 3)) == {"a": "live"}


def test_a_log_directory_alone_does_not_show_that_it_has_every_partition(workspace):
    assert "--all-partitions" in check_topic(workspace, [("a", "1")], "b", 8, all_partitions=None)["error"]["hint"]


def test_people_are_told_what_was_and_was_not_searched(workspace):
    workspace.declare("s")
    workspace.write("s", [("a", "1"), ("a", None)])

    shown = streamctl("tombstones", from_log_dir=workspace.logs, layout=workspace.layout, key="a", expect=3).out

    assert "deleted, but old values remain" in shown
    assert "2 records in 1 partition (app-s-changelog)" in shown
    assert all(words in shown for words in ("Input and output", "Other replicas", "--state-dir", "not yet compacted"))


def test_missing_ok_passes_over_an_absent_topic_but_not_over_the_others(workspace):
    assert check_topic(workspace, [("a", "1")], "a", 5, topic=["t", "absent"])
    assert check_topic(workspace, [("a", "1")], "a", 3, topic=["t", "absent"], missing_ok=True)
    assert check_topic(workspace, [("a", "1")], "a", 0, topic="absent", missing_ok=True)["missing"]


@pytest.mark.parametrize(
    ("key", "flags"), [("", {}), ("a", {"partition": 0}), ("a", {"key_format": "long"}), (None, {"in_values": True})]
)
def test_wrong_usage_exits_2(workspace, key, flags):
    assert check_topic(workspace, [("a", "1")], key, 2, **flags)["error"]["code"] == "usage"


@pytest.mark.parametrize("seed", range(5))
def test_needles_are_found_wherever_a_plain_search_finds_them(seed):
    chance = random.Random(seed)

    def some(least, most):
        return bytes(chance.choices(b"a(\0\xff"[: seed + 2], k=chance.randint(least, most)))

    needles = {some(3, 20) for _ in range(200)} | {b"a" * size + b"." for size in range(1, 700)}
    compiled = BytePatterns(frozenset(needles))
    for data in [some(0, 9) + chance.choice(sorted(needles))[-90 : chance.choice([-1, None])] for _ in range(40)]:
        expected = {(at, each) for each in needles if each in data for at in range(99) if data.startswith(each, at)}
        assert sorted(compiled.find(data)) == sorted(expected)
        assert compiled.occur_in(data) == bool(expected)
