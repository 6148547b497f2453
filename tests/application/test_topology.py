import json
import random

import pytest

from streamctl.application.topology import read_topology
from streamctl.errors import UsageError
from tests.harness.parsers import SAMPLES

TEXT = (SAMPLES / "topology.txt").read_text()
SHOP = """Topologies:
   Sub-topology: 0
    Source: orders in (topics: [orders])
      --> keep the latest, by-user-repartition-sink
    Source: refunds (topics: [refunds])
      --> keep
    Sink: by-user-repartition-sink (topic: by-user-repartition)
      <-- orders in
    Processor: keep (stores: [latest])
      --> none
      <-- refunds
    Processor: keep the latest (stores: [latest])
      --> none
      <-- orders in

  Sub-topology: 1
    Source: by-user-repartition-source (topics: [by-user-repartition])
      --> sum
    Processor: sum (stores: [counts])
      --> none
      <-- by-user-repartition-source

"""
LINES = SHOP.splitlines(keepends=True)


def each_line(form):
    return "".join(form.format(line) for line in TEXT.splitlines())


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    return read_topology(tmp_path / "file")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8"),
        (TEXT, "utf-8-sig"),
        (TEXT.replace("\n", "\r\n"), "utf-16"),
        (each_line("app-1  | 2026-01-02 03:04:05 INFO [main] c.e.Main: {}\n"), "utf-8"),
        (each_line("\x1b[32m{}\x1b[0m\n"), "utf-8"),
        (json.dumps({"level": "INFO", "message": TEXT}).replace(">", "\\u003e"), "utf-8"),
        ("".join(json.dumps({"message": line, "level": "INFO"}) + "\n" for line in TEXT.splitlines()), "utf-8"),
        (TEXT.replace("\n", "#012"), "utf-8"),
        (TEXT.replace("\n", " "), "utf-8"),
        (each_line("{0}\n{0}\n"), "utf-8"),
        (TEXT + TEXT.removeprefix("Topologies:"), "utf-8"),
        (TEXT[TEXT.index("    Processor: rates") :] + TEXT, "utf-8"),
        (f"starting\n{TEXT}\nrestarting\n{TEXT}\nGET /health --> 200\n", "utf-8"),
    ],
)
def test_it_reads_as_people_copy_it(tmp_path, text, encoding):
    topology = read(tmp_path, text, encoding)

    assert topology.stores() == {"users.v2": 0, "counts": 0, "seen": 0, "rates": -1}
    assert [topology.feeding_topic(store) for store in ("users.v2", "counts", "rates")] == ["users", None, "rates"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no topology"),
        (TEXT[: TEXT.index("    Processor: counter")], "incomplete: matching leads to 'counter'"),
        (TEXT + TEXT.replace("seen", "other"), "2 topologies that differ"),
        (TEXT + TEXT.replace("[users]", "[people]"), "2 topologies that differ"),
        (TEXT + TEXT.replace("seen", "other").removeprefix("Topologies:"), "counter is described twice"),
        ("".join(reversed(LINES)), "out of order.*sum stands before"),
        ("".join(reversed(LINES[:14])), "out of order"),
        (SHOP.replace("Sub-topology: 0", "Sub-topology: 2"), "sub-topology 2 comes where sub-topology 0 is due"),
        (SHOP.replace("Sub-topology: 1", ""), "nothing joins"),
        (SHOP.replace("counts", "latest"), "stand in different sub-topologies"),
        (SHOP[: SHOP.index("Sub-topology: 1")], "incomplete.*by-user-repartition, which no source"),
        (TEXT[: TEXT.index("ology: 1")], "incomplete: it ends within"),
        ("Sub-topology: 0\n Source: in(topics: a) --> p\n Processor: p(stores: [s]) <-- in", "no supported version"),
        (TEXT.replace("seen", "../up"), "malformed list of stores"),
    ],
)
def test_a_text_that_cannot_be_trusted_is_refused(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, text)


def test_names_may_have_spaces(tmp_path):
    assert read(tmp_path, SHOP).users_of("latest") == {"keep": {"refunds"}, "keep the latest": {"orders"}}


def test_an_output_may_be_named_like_a_repartition_topic(tmp_path):
    text = SHOP[: SHOP.index("Sub-topology: 1")].replace("by-user-repartition-sink", "KSTREAM-SINK-0000000004")

    assert read(tmp_path, text).writers_of("by-user-repartition") == {0}


def meaning(tmp_path, text):
    try:
        topology = read(tmp_path, text)
    except UsageError:
        return None
    users = {store: (number, topology.users_of(store)) for store, number in topology.stores().items()}
    return users, {number: topology.sources_of(number) for number in topology.subtopologies()}


def cut():
    return (SHOP[:end] for end in range(len(SHOP)))


def with_a_line_lost_or_moved():
    for at, line in enumerate(LINES):
        rest = LINES[:at] + LINES[at + 1 :]
        yield "".join(rest)
        yield from ("".join([*rest[:to], line, *rest[to:]]) for to in range(len(LINES)))


def shuffled():
    for chance in map(random.Random, range(300)):
        reach = chance.choice([1.2, 2, 30])
        order = sorted(range(len(LINES)), key=lambda at: at + chance.uniform(0, reach))
        yield "".join(LINES[at] for at in order)


def interleaved(other):
    for chance in map(random.Random, range(300)):
        logs, text = [LINES[:], other.splitlines(keepends=True)], ""
        while any(logs):
            log, count = chance.choice(logs), chance.randint(1, 30)
            text += "".join(log[:count])
            del log[:count]
        yield text


@pytest.mark.parametrize("texts", [cut, with_a_line_lost_or_moved, shuffled, lambda: interleaved(SHOP)])
def test_a_disturbed_text_is_read_right_or_refused(tmp_path, texts):
    right = meaning(tmp_path, SHOP)

    found = {text: meaning(tmp_path, text) for text in texts()}

    assert [text for text, each in found.items() if each not in (right, None)] == []
    assert right in found.values()
    assert None in found.values()


@pytest.mark.parametrize("other", [TEXT, SHOP.replace("counts", "sums")])
def test_a_text_that_is_mixed_with_another_is_refused(tmp_path, other):
    assert [text for text in interleaved(other) if meaning(tmp_path, text)] == []
