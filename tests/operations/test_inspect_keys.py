"""Numbers that are guessed, keys that are pasted, and one key in every store."""

import csv
import io
import struct
import tomllib

import pytest

from streamctl.serdes.guess import number_format
from tests.harness.cli import at_terminal, report, streamctl
from tests.harness.client import Sent
from tests.harness.erasure import check, verdicts
from tests.harness.logs import session_key, window_key
from tests.harness.orders import START
from tests.harness.stores import flip_byte


def long(number):
    return struct.pack(">q", number)


def restored(space, **stores):
    for name, pairs in stores.items():
        space.declare(name)
        space.write(name, [Sent(key, value, START) for key, value in pairs])
    space.restore()
    return space


def table(*words, **flags):
    """The cells, cut where the line under the header has its gaps."""
    _, rule, *lines = streamctl(*words, **flags).out.split("\n\n")[0].splitlines()
    starts = [at for at, each in enumerate(rule) if each == "-" and rule[at - 1 : at] != "-"]
    return [[line[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True)] for line in lines]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ([long(0), long(42), long(-7), long(START)], "long"),
        ([struct.pack(">i", n) for n in (0, 65, -3)], "integer"),
        ([struct.pack(">d", n) for n in (0, 12.5, -0.1, 3e9)], "double"),
        ([], None),
        ([b"12345678", b"ABCDEFGH"], None),
        ([b"word"], None),
        ([long(1), b"\0\0\1"], None),
        ([long(1), struct.pack(">i", 1)], None),
        ([long(1), bytes.fromhex("9f3ac1d27e5b0864")], None),
        ([bytes.fromhex("c0a80001")], None),
        ([b"\0\0\0\0\7\4ab", b"\0\0\0\0\7\xd0\x8c\1"], None),
    ],
)
def test_only_evident_numbers_are_guessed(sample, expected):
    assert getattr(number_format(sample), "name", None) == expected


def test_a_table_shows_numbers_and_says_that_it_guessed_while_scripts_get_hex(workspace):
    space = restored(workspace, counts=[("a", long(42)), ("b", long(-1))])

    shown = streamctl("inspect-store", space.state, store="counts")

    assert [row[2] for row in table("inspect-store", space.state, store="counts")] == ["42", "-1"]
    assert "which is a guess" in shown.err
    assert "--value-format long" in shown.err
    for output in ("json", "jsonl", "csv"):
        for_scripts = streamctl("inspect-store", space.state, store="counts", output=output)
        assert ("000000000000002a" in for_scripts.out, for_scripts.err) == (True, "")
    for named, cell in (("long", "42"), ("hex", "0x000000000000002a"), ("auto", "0x000000000000002a")):
        settled = streamctl("inspect-store", space.state, store="counts", value_format=named)
        assert (cell in settled.out, settled.err) == (True, "")


def test_the_guess_is_for_the_whole_store_whichever_rows_are_shown(workspace):
    workspace.declare("s")
    workspace.write("s", [Sent("a", long(42), START)])
    workspace.write("s", [Sent("b", "some text", START)], partition=1)
    workspace.restore()

    assert table("inspect-store", workspace.state, store="s", key="a")[0][2] == "0x000000000000002a"


KEYS = {
    "longs": [long(-5), long(0), long(42)],
    "integers": [struct.pack(">i", n) for n in (7, 300)],
    "doubles": [struct.pack(">d", n) for n in (0.1, 2.0, 1e-7)],
    "binary": [b"\xff\xfe\0", b"\0\1\2\3\4"],
    "text": [b"42", b"0xcafe", b"tab\tand\nline", b"back\\tslash", "r\u202etl".encode(), b"=1+1", b"'a"],
    "json": [b'{"id":1,"s":"a b"}', b'{"id": 2, "s": "a,b"}', b'{\n  "id" : 3,\n  "s" : "c"\n}'],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key_format"), [*((name, None) for name in KEYS), ("json", "json"), ("binary", "long"), ("longs", "hex")]
)
def test_every_printed_key_can_be_pasted(workspace, name, key_format):
    space = restored(workspace, s=[(key, f"value {n}") for n, key in enumerate(KEYS[name])])
    flags = {"store": "s", "key_format": key_format}
    exported = csv.DictReader(io.StringIO(streamctl("inspect-store", space.state, output="csv", **flags).out))
    printed = {(key.partition(" (not")[0], value) for _, key, value, _ in table("inspect-store", space.state, **flags)}
    printed |= {(row["key"], row["value"]) for row in exported}
    assert len(printed) >= len(KEYS[name])

    for key, value in printed:
        logs = {"from_log_dir": space.logs, "layout": space.layout, "jobs": 1}
        assert [row["value"] for row in space.rows("s", key=key, key_format=key_format)] == [value], key
        history = report("inspect-store", key=key, history=True, **logs, **flags)["rows"]
        assert [row["value"] for row in history] == [value], key
        traces = check(space, key, 3, state_dir=space.state, key_format=key_format)["traces"]
        assert [(each["found"], each["count"]) for each in traces] == [("live", 1), ("row", 1)], key


@pytest.mark.parametrize(("name", "absent"), [("longs", "0x000000000000002b"), ("json", '{"id" :4, "s":"a b"}')])
def test_a_pasted_key_that_is_absent_is_gone(workspace, name, absent):
    space = restored(workspace, s=[(key, "v") for key in KEYS[name]])

    streamctl("inspect-store", space.state, store="s", key=absent, expect=5)

    assert "guess" not in str(check(space, absent, 0, state_dir=space.state)["warnings"])


def test_a_guessed_format_can_find_a_key_but_never_shows_that_one_is_gone(workspace):
    pairs = [struct.pack(">ii", shop, customer) for shop, customer in ((1, 43), (2, 7))]  # They pass for longs.
    space = restored(workspace, s=[(key, "v") for key in (long(42), *pairs)])

    assert list(verdicts(check(space, ["42", "43"], 3)).values()) == ["live", "undecided"]
    assert "add --key-format long" in check(space, "43", 8)["error"]["hint"]
    check(space, "43", 0, key_format="long")
    check(space, "0000000000000042", 8)  # The number with zeros in front, or the bytes in hex?


@pytest.mark.parametrize("typed", ["0x2a", "abcd", "9" * 20])
def test_hex_that_the_named_format_cannot_have_written_is_not_taken_for_an_absent_key(workspace, typed):
    space = restored(workspace, s=[(long(42), "v")])
    flags = {"store": "s", "key": typed, "key_format": "long", "count": True, "expect": 2}

    assert "not a key in the format long" in check(space, typed, 8, key_format="long")["error"]["message"]
    streamctl("inspect-store", space.state, **flags)
    streamctl("inspect-store", from_log_dir=space.logs, layout=space.layout, history=True, **flags)


def test_json_with_other_spaces_and_other_escapes_is_not_gone(workspace):
    space = restored(workspace, s=[(rb'{ "id" : "\u00e9" }', "v")])

    assert "another spelling" in check(space, '{"id":"é"}', 8)["error"]["message"]


def test_the_spacing_of_a_json_key_does_not_matter_but_that_in_its_strings_does(workspace):
    space = restored(workspace, s=[(key, "v") for key in KEYS["json"]])

    for number, text in enumerate(("a b", "a,b", "c"), 1):
        assert len(space.rows("s", key=f' {{ "id":{number} ,"s" :"{text}"}}')) == 1
    streamctl("inspect-store", space.state, store="s", key='{"id":1,"s":"ab"}', expect=5)


def test_ranges_take_keys_as_they_are_printed(workspace):
    space = restored(workspace, s=[(long(n), str(n)) for n in (8, 9, 10, 11, 256)])

    assert [value for _, value in space.pairs("s", from_key=9, to_key=10)] == ["9", "10"]
    assert [value for _, value in space.pairs("s", prefix="0x00000000000001")] == ["256"]


def test_a_raw_key_can_be_pasted(workspace):
    workspace.declare("w", "timestamped-window", retention="1h")
    workspace.write("w", [Sent(window_key(key, START), key, START) for key in "ab"])
    workspace.restore()
    _, second = workspace.rows("w", raw=True)

    assert workspace.rows("w", raw=True, key=f"0x{second['key']}") == [second]


@pytest.mark.parametrize("key", ["a key with spaces " * 3 + "!", "k" * 150])
def test_a_terminal_shows_a_long_key_in_one_piece(workspace, key):
    space = restored(workspace, s=[(key, "a value " * 20), ("b", "c")])

    assert key in at_terminal("inspect-store", space.state, store="s")[1]


def test_formats_are_saved_in_the_layout_and_the_rest_of_the_file_stays(workspace):
    space = restored(workspace, **{"a.b": [("k", long(42))], "c": [("k", "v")]})
    space.layout.write_text(before := space.layout.read_text().replace('[stores."c"]', '\n# About c.\n[stores."c"]'))
    flags = {"store": "a.b", "layout": space.layout}

    streamctl("inspect-store", space.state, value_format="double", save_formats=True, **flags)
    streamctl("inspect-store", space.state, value_format="long", save_formats=True, **flags)

    assert space.layout.read_text() == before.replace("\n# About", 'value_format = "long"\n\n# About') + "\n"
    assert space.pairs(**flags) == [("k", 42)]
    assert streamctl("inspect-store", space.state, **flags).err == ""


def test_a_layout_file_is_made_for_the_formats_and_names_a_schema_from_its_own_directory(workspace, monkeypatch):
    space = restored(workspace, s=[("k", b"\x04hi")])
    monkeypatch.chdir(space.home)
    (space.home / "v.avsc").write_text('"string"')
    (space.home / "conf").mkdir()

    streamctl("inspect-store", "state", store="s", value_format="avro:v.avsc", layout="conf/l.toml", save_formats=True)

    saved = tomllib.loads((space.home / "conf/l.toml").read_text())
    assert saved == {"version": 1, "stores": {"s": {"value_format": "avro:../v.avsc"}}}
    assert space.pairs("s", layout="conf/l.toml") == [("k", "hi")]


def test_a_layout_that_cannot_take_the_formats_is_left_alone(workspace):
    space = restored(workspace, s=[("k", "v")])
    space.layout.write_text(text := "version = 1\nstores = { s = { logged = true } }\n")

    flags = {"store": "s", "layout": space.layout, "value_format": "string", "save_formats": True}
    assert 'value_format = "string"' in streamctl("inspect-store", space.state, expect=2, **flags).err
    assert space.layout.read_text() == text


@pytest.fixture
def shop(workspace):
    workspace.declare("visits", "session", retention="1h")
    workspace.declare("cache", "in-memory-key-value")
    workspace.write("visits", [Sent(session_key(key, START, START + 5), "two", START) for key in ("7", "70")])
    workspace.write("cache", [Sent("7", "cached", START)])
    return restored(workspace, counts=[("7", long(42)), ("ann", long(1))], ids=[(long(7), "ann")], other=[("x", "y")])


def test_a_key_is_found_in_every_store_that_has_it(shop):
    found = report("inspect-store", shop.state, key=7)

    assert [(row["store"], row["task"], row["value"], row["session_end"]) for row in found["rows"]] == [
        ("counts", "0_0", "000000000000002a", None),
        ("ids", "0_0", "ann", None),
        ("visits", "0_0", "two", START + 5),
    ]
    assert found["searched"] == ["counts", "ids", "other", "visits"]
    assert [(row[0], row[2], row[5]) for row in table("inspect-store", shop.state, key=7)] == [
        ("counts", "7", "42"),
        ("ids", "7", "ann"),
        ("visits", "7", "two"),
    ]
    assert report("inspect-store", shop.state, key=7, store=["ids", "other"], count=True)["counts"] == [
        {"store": "ids", "count": 1},
        {"store": "other", "count": 0},
    ]
    assert "in-memory stores" in streamctl("inspect-store", shop.state, key="nobody", expect=5).err


def test_a_key_is_found_in_changelogs_and_snapshots_too(shop):
    logs = {"from_log_dir": shop.logs, "layout": shop.layout, "jobs": 1}
    report("snapshot", "create", to=shop.home / "snapshots", **logs)

    assert [row["store"] for row in report("inspect-store", key=7, **logs)["rows"]] == [
        "cache",
        "counts",
        "ids",
        "visits",
    ]
    saved = report("inspect-store", key=7, from_snapshot=shop.home / "snapshots", jobs=1)["rows"]
    assert {row["store"] for row in saved} >= {"counts", "ids", "visits"}


def test_a_store_whose_format_cannot_have_the_key_is_passed_over(shop):
    shop.declare("ids", key_format="long")

    assert [row["store"] for row in report("inspect-store", shop.state, key="ann", layout=shop.layout)["rows"]] == [
        "counts"
    ]


def test_a_store_whose_format_cannot_be_used_does_not_pass_for_searched(shop):
    shop.declare("ids", key_format="avro:missing.avsc")

    assert "missing.avsc" in streamctl("inspect-store", shop.state, key="ann", layout=shop.layout, expect=(2, 5)).err


def test_a_damaged_store_fails_the_search_but_hides_no_other_store(shop):
    flip_byte(next((shop.application_dir / "0_0/rocksdb/other").glob("*.sst")), 10)

    found = report("inspect-store", shop.state, key=7, expect=7)

    assert (len(found["rows"]), found["not_searched"], found["error"]["code"]) == (3, ["other"], "damaged")
    streamctl("inspect-store", shop.state, key="x", expect=7)
