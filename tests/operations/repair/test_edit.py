"""What `edit` appends to a changelog on a real broker, and what it refuses."""

import io
import json
import random
from pathlib import Path

import fastavro
import pytest

from tests.harness.cli import at_terminal, report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import session_key, window_key
from tests.harness.orders import START
from tests.harness.repairs import Handmade, follow, long

COUNTS = [Sent(f"customer-{n}", long(n), START + n, headers=[("till", b"1")]) for n in range(40)]
SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(scope="module")
def app(client, tmp_path_factory):
    return Handmade(client, tmp_path_factory.mktemp("edit"), partitions=3).add_store("counts", COUNTS)


def edit(app, store="counts", **flags):
    return report("edit", **app.flags(store=store, execute=not flags.get("dry_run")) | flags)


def refusal(app, expect, store="counts", **flags):
    before = app.log(store), set(Path().iterdir())
    refused = streamctl("edit", expect=expect, **app.flags(store=store, execute=True) | flags)
    assert (app.log(store), set(Path().iterdir())) == before
    return refused.err


def record_of(app, store, key):
    return [each for each in app.client.read(app.changelog(store)) if each.key() == key][-1]


def test_the_plan_shows_old_and_new_decoded_and_changes_nothing(app):
    before = app.log("counts"), app.client.topics()

    shown = streamctl(
        "edit", **app.flags(store="counts", key="customer-7", value=42, value_format="long", dry_run=True)
    )

    assert shown.out.splitlines()[2].split()[1:5] == ["customer-7", "put", "7", "42"]
    assert "output topics, joins and downstream stores keep" in shown.out
    assert (app.log("counts"), app.client.topics()) == before
    assert not list(Path().iterdir())


def test_a_put_keeps_the_partition_timestamp_and_headers_and_the_printed_command_undoes_it(app):
    old = record_of(app, "counts", b"customer-1")

    done = edit(app, key="customer-1", value=42, value_format="long")

    new = record_of(app, "counts", b"customer-1")
    assert (new.value(), new.partition(), new.timestamp()) == (long(42), old.partition(), old.timestamp())
    assert new.headers() == old.headers()
    assert app.journal not in app.client.topics()
    assert not edit(app, key="customer-1", value=42, value_format="long")["changed"]
    follow(*done["undo"])
    assert app.latest("counts")[b"customer-1"] == long(1)


def test_a_delete_can_be_repeated_and_reverted(app):
    edit(app, key="customer-2", delete=True)
    assert b"customer-2" not in app.latest("counts")
    assert not edit(app, key="customer-2", delete=True)["changed"]

    edit(app, key="customer-2", revert=True)
    assert app.latest("counts")[b"customer-2"] == long(2)


def test_a_revert_goes_to_the_previous_value_or_to_that_at_an_offset(app):
    first = record_of(app, "counts", b"customer-3").offset()
    app.write("counts", [Sent("customer-3", long(n), START + 50) for n in (30, 31, 31)])

    assert edit(app, key="customer-3", revert=True, value_format="long", dry_run=True)["keys"][0]["new"] == 30
    edit(app, key="customer-3", revert=True, until_offset=first)

    assert app.latest("counts")[b"customer-3"] == long(3)
    assert "no earlier value" in refusal(app, 5, key="customer-4", revert=True)


@pytest.mark.parametrize("partitioner", ["murmur2_random", "consistent"])
def test_a_new_key_goes_where_the_partitioner_of_the_other_keys_puts_it(app, partitioner):
    app.add_store(partitioner).client.send(app.changelog(partitioner), COUNTS, {"partitioner": partitioner})
    keys = [f"new-{n}" for n in range(6)]
    Path("rows.jsonl").write_text("".join(f'{{"key": "{key}", "value": 1}}\n' for key in keys))

    done = edit(app, partitioner, from_file="rows.jsonl", value_format="long")

    app.client.send(app.changelog(partitioner), [(key, "probe") for key in keys], {"partitioner": partitioner})
    expected = {key: record_of(app, partitioner, key.encode()).partition() for key in keys}
    assert {each["key"]: each["partition"] for each in done["keys"]} == expected


def test_where_the_keys_show_no_partitioner_the_partition_must_be_named(app):
    app.add_store("few", [Sent("a", "x", START, 0), Sent("twice", "x", START, 0), Sent("twice", "y", START, 1)])

    assert "Pass --partition" in refusal(app, 8, "few", key="b", value="x")
    assert "more than once" in refusal(app, 8, "few", key="twice", delete=True)
    assert "is in partition 0, not in 2" in refusal(app, 8, "few", key="a", value="y", partition=2)
    assert edit(app, "few", key="twice", delete=True, partition=1)["keys"][0]["old"] == "y"


@pytest.mark.parametrize(
    ("expect", "words", "flags"),
    [
        (8, "they are not text", {"key": "customer-5", "value": 42}),
        (8, "is in the format integer", {"key": "customer-5", "value": 42, "value_format": "integer"}),
        (8, "is in the format string", {"key": "customer-5", "value": 42, "value_format": "string"}),
        (2, "not a value in the format long", {"key": "customer-5", "value": "many", "value_format": "long"}),
        (8, "is in the format long", {"key": 5, "key_format": "long", "value": 1, "value_format": "long"}),
        (5, "no record of key 'nobody'", {"key": "nobody", "delete": True}),
        (2, "named by a key alone", {"key": "customer-5", "delete": True, "window_start": START}),
        (2, "exactly one of", {"key": "customer-5", "delete": True, "value": 1}),
        (2, "no terminal", {"key": "customer-5", "delete": True, "execute": False}),
        (2, "is not empty", {"key": "customer-5", "delete": True, "backup_dir": SAMPLES}),
    ],
)
def test_what_would_be_a_guess_or_a_mistake_is_refused(app, expect, words, flags):
    assert words in refusal(app, expect, **flags)


def test_what_inspect_store_prints_can_be_changed_and_written_back_as_an_editor_saves_it(app):
    values = ['{"total":0.10000000000000000001}', '"text"', "[1]"]
    app.add_store(
        "documents", [Sent(key, value, START) for key, value in zip((b"\xff", "é", "gone"), values, strict=True)]
    )
    flags = app.flags(store="documents", from_changelog=True, value_format="json", output="jsonl")
    printed = streamctl("inspect-store", **flags).out
    changed = printed.replace("0001}", "0002}").replace('[1], "value_format": "json"', 'null, "value_format": null')
    Path("rows.jsonl").write_text(changed + "\n", encoding="utf-16", newline="\r\n")
    before = app.latest("documents")

    done = edit(app, "documents", from_file="rows.jsonl")

    assert len(done["keys"]) == 2
    assert app.latest("documents") == {b"\xff": b'{"total":0.10000000000000000002}', "é".encode(): b'"text"'}
    follow(*done["undo"])
    assert app.latest("documents") == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"key": "customer-5", "vaule": 1}', "unknown field `vaule`"),
        ('{"key": "customer-5"}', "it has no value"),
        ('{"key": "customer-5", "value": null, "value_format": "json"}', "its null may be a value"),
        ('{"key": "customer-6", "value": 2}', "two different ways"),
        ('{"key": "customer-5", "value": 1, "timestamp": 99999999999999}', "lies in the future"),
        ("customer-5,1", "Line 2 of"),
    ],
)
def test_one_bad_row_stops_the_whole_file(app, line, words):
    Path("rows.jsonl").write_text(f'{{"key": "customer-6", "value": 1}}\n{line}\n')

    assert words in refusal(app, 2, from_file="rows.jsonl", value_format="long")


def test_windows_and_sessions_are_named_by_their_times_and_never_advance_stream_time(app):
    app.add_store("visits", [Sent(window_key("a", START + n), "x", START + n + 9, 0) for n in (0, 60_000)], "window")
    app.add_store("stays", [Sent(session_key("a", START, START + 5), "x", START + 5, 0)], "session")

    assert "--window-start" in refusal(app, 2, "visits", key="a", value="y")
    assert "stream time" in refusal(app, 2, "visits", key="a", value="y", window_start=START + 120_000, partition=0)
    edit(app, "visits", key="a", value="y", window_start=START)
    done = edit(app, "stays", key="a", delete=True, session_start=START, session_end=START + 5)

    assert app.log("visits")[-1] == (window_key("a", START), b"y", START + 9)
    assert app.latest("stays") == {}
    follow(*done["undo"])
    assert app.latest("stays") == {session_key("a", START, START + 5): b"x"}


def test_a_value_is_written_with_the_schema_and_the_id_of_the_one_it_replaces(app):
    fields = [{"name": "note", "type": ["null", "string"]}, {"name": "tags", "type": {"type": "map", "values": "int"}}]
    Path("value.avsc").write_text(json.dumps(schema := {"type": "record", "name": "V", "fields": fields}))
    Path("key.avsc").write_text('"string"')
    key, frame = b"\0\0\0\0\x03\x02a", b"\0\0\0\0\x07"
    app.add_store("avro", [Sent(key, frame + b"\0\0", START)])
    value = {"note": "fixed", "tags": {str(n): n for n in range(12)}}
    formats = {"key_format": "avro:key.avsc", "value_format": "avro:value.avsc"}

    assert "does not fit the avro schema" in refusal(app, 2, "avro", key="a", value='{"note": 1}', **formats)
    (row,) = edit(app, "avro", key="a", value=json.dumps(value), **formats)["keys"]

    written = app.latest("avro")[key]
    assert (written[:5], fastavro.schemaless_reader(io.BytesIO(written[5:]), schema)) == (frame, value)
    assert (row["old"], row["new"]) == ({"note": None, "tags": {}}, value)


@pytest.mark.parametrize(
    ("value_format", "old", "typed", "new"),
    [
        (
            "protobuf:m.proto",
            b"\0\0\0\0\x07\0",
            '{"tags": {"b": 2, "a": 1}}',
            b"\n\x05\n\x01a\x10\x01\n\x05\n\x01b\x10\x02",
        ),
        ("json-schema", b"\0\0\0\0\x07{}", '{"price": 0.10}', b'{"price":0.10}'),
    ],
    ids=["protobuf", "json-schema"],
)
def test_protobuf_and_json_values_keep_the_frame_too(app, value_format, old, typed, new):
    Path("m.proto").write_text('syntax = "proto3"; message M { map<string, int32> tags = 1; }')
    app.add_store(store := value_format.partition(":")[0], [Sent("a", old, START)])

    edit(app, store, key="a", value=typed, value_format=value_format)

    assert app.latest(store)[b"a"] == old.removesuffix(b"{}") + new


def test_many_rows_go_out_in_batches_that_the_topic_takes(app):
    app.add_store("narrow", [Sent("a", "x", START, 0)])
    app.client.configure(app.changelog("narrow"), {"max.message.bytes": "2000"})
    rows = {f"key-{n}": "v" * (n % 300) for n in range(3_000)}
    Path("rows.jsonl").write_text(
        "\n".join(json.dumps({"key": k, "value": v, "partition": 0}) for k, v in rows.items())
    )

    edit(app, "narrow", from_file="rows.jsonl")

    assert [(key.decode(), value.decode()) for key, value, _ in app.log("narrow")[1:]] == list(rows.items())
    assert "too large for topic" in refusal(app, 2, "narrow", key="a", value=random.Random(1).randbytes(4_000).hex())


def test_every_timestamp_is_written_as_it_is_and_a_large_value_is_compressed(app):
    app.add_store("exact", [Sent("a", "x", START, 0)])
    rows = [{"key": str(time), "value": "x", "timestamp": time, "partition": 0} for time in (0, -1, START)]
    rows[-1]["value"] *= 3_000_000
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))

    edit(app, "exact", from_file="rows.jsonl")

    assert app.raw_timestamps("exact") == [START, 0, -1, START]
    assert len(app.log("exact")[-1][1]) == 3_000_000


def test_at_a_terminal_the_plan_is_shown_and_nothing_is_written_without_a_yes(app):
    flags = app.flags(store="counts", key="customer-9", delete=True)

    code, shown = at_terminal("edit", typed="n\n", **flags)
    assert (code, "customer-9" in shown, b"customer-9" in app.latest("counts")) == (1, True, True)
    assert at_terminal("edit", typed="y\n", **flags)[0] == 0
    assert b"customer-9" not in app.latest("counts")


@pytest.mark.parametrize("kind", ["timestamped-key-value", "versioned"])
def test_a_revert_that_is_run_again_does_not_bring_the_bad_value_back(client, tmp_path, kind):
    made = Handmade(client, tmp_path).add_store("t", [Sent("a", "good", START), Sent("a", "bad", START + 1)], kind)
    flags = made.flags(store="t", key="a", revert=True, execute=True)
    report("edit", **flags)

    again = report("edit", **flags)

    assert ("not reverted again" in again["warnings"][0], made.latest("t")) == (True, {b"a": b"good"})


def test_json_that_is_exported_without_its_spaces_makes_no_second_key_and_no_new_value(client, tmp_path):
    made = Handmade(client, tmp_path).add_store("t", [Sent('{"id": 1}', '{"n": 1.10}', START)])
    for key_format in ("json", "string"):
        formats = {"key_format": key_format, "value_format": "json"}
        rows = streamctl("inspect-store", **made.flags(from_changelog=True, store="t", output="jsonl", **formats)).out
        Path("rows.jsonl").write_text(rows)
        streamctl("edit", **made.flags(store="t", from_file="rows.jsonl", execute=True))

    assert len(made.log("t")) == 1


def test_a_key_can_be_typed_as_a_table_prints_it(client, tmp_path):
    keys = {"42": long(42), "0x000000000000002b": long(43), "a\\tb": b"a\tb", '{"id":1}': b'{"id": 1}'}
    keys['{"id": 2}'] = b'{\n  "id" : 2\n}'
    made = Handmade(client, tmp_path).add_store("t", [Sent(key, "v", START) for key in keys.values()])

    for typed in keys:
        streamctl("edit", **made.flags(store="t", key=typed, delete=True, execute=True))

    assert [(key, value) for key, value, _ in made.log("t")[5:]] == [(key, None) for key in keys.values()]


def test_a_new_key_must_be_one_that_the_application_could_have_written(client, tmp_path):
    made = Handmade(client, tmp_path).add_store("n", [Sent(long(42), "v", START)])
    made.add_store("j", [Sent('{"id":1}', "v", START)])
    flags = {"value": "w", "partition": 0, "execute": True}

    streamctl("edit", expect=2, **made.flags(store="n", key="0x2a", key_format="long", **flags))
    assert '{"id":2}' in streamctl("edit", expect=8, **made.flags(store="j", key='{"id": 2}', **flags)).err

    assert (len(made.log("n")), len(made.log("j"))) == (1, 1)


def test_an_edit_that_could_not_be_undone_or_that_opens_a_future_window_is_refused(client, tmp_path, monkeypatch):
    made = Handmade(client, tmp_path, 2).add_store(
        "w", [Sent(window_key("a", START), "1", START, 0)], "timestamped-window"
    )
    flags = made.flags(store="w", key="a", value="2", execute=True, expect=2)
    future = streamctl("edit", **flags | {"key": "z", "window_start": "2100-01-01T00:00:00Z", "partition": 1})
    monkeypatch.setattr("streamctl.operations.edit.plan.LARGEST_FILE", 100)

    assert "lies in the future" in future.err
    assert "could not be undone" in streamctl("edit", **flags, window_start=START).err
