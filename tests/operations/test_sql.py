import csv
import io
import json
import socket
import struct
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import fastavro
import pytest

from streamctl.operations.sql import tables
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import Workspace, window_key
from tests.harness.stores import flip_byte, put_rows, snapshot

TIME = 1_772_323_200_000  # 2026-03-01T00:00Z
USERS = {"ann": {"country": "SE", "age": 30}, "bob": {"country": "FR", "age": 9, "tags": ["new"]}, "cy": {"age": 100}}
JOIN = "select key, c.value, u.value.country from counts c join users u using (key) order by 2 desc limit 10"
JOINED = [("bob", 10, "FR"), ("ann", 9, "SE"), ("cy", -1, None)]


def long(number):
    return struct.pack(">q", number)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("shop"))
    space.declare("counts", partitions=2)
    space.declare("users", "headers-key-value", partitions=2)
    space.declare("hourly-sales", "timestamped-window", retention="2h", partitions=2)
    space.write("counts", [Sent("ann", long(1), TIME), Sent("ann", long(9), TIME + 1), Sent("cy", long(-1), TIME)])
    space.write("counts", [Sent("bob", long(10), TIME), Sent("gone", long(5), TIME), Sent("gone", None, TIME)], 1)
    for partition, names in enumerate([("ann", "cy"), ("bob",)]):
        space.write("users", [Sent(n, json.dumps(USERS[n]), TIME, headers=[("h", b"\xff")]) for n in names], partition)
    hours = [TIME + n * 3_600_000 for n in range(3)]
    space.write("hourly-sales", [Sent(window_key("tea", at), struct.pack(">d", 1.5), at) for at in hours])
    space.write("hourly-sales", [], 1)
    space.restore()
    return space


def rows(space, query, **flags):
    return [tuple(row.values()) for row in report("sql", query, state_dir=space.state, **flags)["rows"]]


def with_values(space, values, **facts):
    space.declare("s", **facts)
    space.write("s", [Sent(f"k{n:05}", value, TIME) for n, value in enumerate(values)])
    space.restore()
    return space


def test_stores_are_joined_across_their_tasks_with_no_format_given(shop):
    before = snapshot(shop.state)

    answer = report("sql", JOIN, state_dir=shop.state)

    assert [tuple(row.values()) for row in answer["rows"]] == JOINED
    assert (answer["rows_read"], answer["undecoded"]) == ({"counts": 3, "users": 3}, {"counts": 0, "users": 0})
    assert ["--value-format counts=long" in each for each in answer["warnings"]] == [True]
    assert report("sql", JOIN, state_dir=shop.state, value_format="counts=long")["warnings"] == []
    assert snapshot(shop.state) == before
    assert not list(Path().iterdir())


def test_every_source_gives_the_same_answer_and_the_same_tables(shop, storage):
    logs = {"from_log_dir": shop.logs, "layout": shop.layout, "jobs": 1}
    report("snapshot", "create", to=storage.url, **logs)

    for source in (logs, {"from_snapshot": storage.url, "jobs": 1}):
        assert [tuple(row.values()) for row in report("sql", JOIN, **source)["rows"]] == JOINED
        listed = {(row["store"], row["column"]): row["type"] for row in report("sql", **source)["columns"]}
        assert (listed["counts", "value"], listed["hourly-sales", "window_start"]) == ("BIGINT", "TIMESTAMP")
        assert report("sql", 'select * from "hourly-sales"', save="s.parquet", overwrite=True, **source)["count"] == 2
    earlier = report("sql", "select value from counts where key = 'ann'", until_offset=0, **logs)
    assert earlier["rows"] == [{"value": 1}]


def test_with_no_query_the_tables_are_listed(shop):
    listed = report("sql", state_dir=shop.state)["columns"]

    assert [(row["column"], row["type"]) for row in listed if row["store"] == "hourly-sales"][:7] == [
        ("task", "VARCHAR"),
        ("partition", "INTEGER"),
        ("key", "VARCHAR"),
        ("window_start", "TIMESTAMP"),
        ("sequence", "BIGINT"),
        ("value", "DOUBLE"),
        ("timestamp", "TIMESTAMP"),
    ]
    assert {
        "store": "users",
        "column": "value",
        "type": "STRUCT(country VARCHAR, age BIGINT, tags VARCHAR[])",
    } in listed


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("from counts where key = 'bob'", [("0_1", 1, "bob", 10, "2026-03-01T00:00:00.000Z", None)]),
        ("select count(*) from counts;", [(3,)]),
        ("select task, sum(value) from counts group by 1 order by 1 -- by task", [("0_0", 8), ("0_1", 10)]),
        ("select max(value.age) from users", [(100,)]),
        ("select headers, key_raw from users limit 1", [([{"key": "h", "value": "0xff"}], "0x616e6e")]),
        ("select count(*) from counts a, counts b where a.VALUE < b.value", [(3,)]),
        ("select count(*) from counts a natural join (select 9 as value)", [(1,)]),
        ("select c from counts t(a, b, c) limit 1", [("ann",)]),
        ("select #3 from counts limit 1", [("ann",)]),
        ("select to_json(c)->>'key' from counts c limit 1", [("ann",)]),
        ("select max(columns('val.*')) from counts", [(10,)]),
        ("with counts as (select value * 2 v from counts) select max(v) from counts", [(20,)]),
        ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select max(i) from n", [(3,)]),
        ("select (select max(value) from counts), 1 value, 2 value", [(10, 1, 2)]),
        ('select hour(window_start) from "hourly-sales"', [(1,), (2,)]),
        ("select column_name from (describe counts) limit 1", [("task",)]),
        ("select 1.50, 0.1::float, date '2026-01-02', ['nan'::double]", [(1.5, 0.1, "2026-01-02", ["NaN"])]),
        ("select '2026-01-01 01:00:00.000123+01'::timestamptz", [("2026-01-01T00:00:00.000123Z",)]),
    ],
)
def test_queries(shop, query, expected):
    assert rows(shop, query) == expected


def test_tasks_and_expired_rows_can_be_chosen(shop):
    assert rows(shop, "select key from counts", task="0_1") == [("bob",)]
    assert rows(shop, 'select count(*) from "hourly-sales"', include_expired=True) == [(3,)]


def test_only_the_named_stores_are_read_and_damage_is_an_error(workspace):
    workspace.declare("other")
    workspace.write("other", [Sent(f"k{n:05}", "v" * 100, TIME) for n in range(3000)])
    space = with_values(workspace, ["v"])
    flip_byte(table := next((space.application_dir / "0_0/rocksdb/other").glob("*.sst")), table.stat().st_size // 2)

    assert rows(space, "select count(*) from s") == [(1,)]
    assert streamctl("sql", "select count(*) from other", state_dir=space.state, expect=7).out == ""


def test_a_value_that_does_not_decode_is_reported_and_keeps_its_bytes(workspace):
    space = with_values(workspace, [long(1), b"abc", long(2)], value_format="long")

    answer = report("sql", "select sum(value) total, count(*) n from s", state_dir=space.state, layout=space.layout)

    assert (answer["rows"], answer["undecoded"]) == ([{"total": 3, "n": 3}], {"s": 1})
    query = answer["warnings"][0].rpartition("query: ")[2]
    (row,) = report("sql", query, state_dir=space.state, layout=space.layout)["rows"]
    assert (row["key"], row["value"], row["value_error"]) == (
        "k00001",
        None,
        "not long: 3 bytes instead of 8 (0x616263)",
    )


def test_the_types_of_json_fields_hold_every_row_and_not_just_a_sample(workspace):
    values = [json.dumps({"n": 1, "m": 1, "id": 1})] * 6000
    values[3000] = json.dumps({"n": 1.6, "m": "one", "id": 2**64 + 1, "rare": {"deep": True}})
    values[3001], values[3002] = "{broken", '{"n": "\\ud800"}'
    space = with_values(workspace, values)

    answer = report("sql", "select value.* from s where value.rare.deep", state_dir=space.state)

    assert answer["rows"] == [{"n": 1.6, "m": "one", "id": 2**64 + 1, "rare": {"deep": True}}]
    assert answer["undecoded"] == {"s": 2}


@pytest.mark.parametrize(
    "values",
    [
        [{f"user-{n}": n} for n in range(300)],
        [{"a": 1, "A": 2}, {"": 3}],
        [{'it\'s "odd"': [[1], []], "e": {}}],
        [{"a": 1}, [1, "x"]],
        [{"a": 2**53 + 1}, {"a": 1.5}],
        [{"a": 2**64 + 1}, {"a": 1.5}],
        [{"a": 2**63 - 1}, {"a": -(2**63)}, {"a": 1}],
        [json.loads('{"a":' * 40 + "1" + "}" * 40)],
    ],
)
def test_json_of_any_form_comes_through(workspace, values):
    space = with_values(workspace, map(json.dumps, values))

    assert rows(space, "select value from s order by key") == [(each,) for each in values]


@pytest.mark.slow
def test_rows_far_larger_than_those_of_the_sample_fit_in_the_memory(workspace):
    workspace.write("s", [Sent("other", '{"t":"v"}', TIME)], partition=1)
    space = with_values(workspace, ["{}"] * 300, kind="key-value", partitions=2)
    large = {b"k00150-%03d" % n: b'{"t":"%s"}' % (b"%08d" % n * 25_000) for n in range(600)}
    put_rows(space.application_dir / "0_0/rocksdb/s", "default", large)

    query = "select task, count(*), sum(length(value.t)) from s group by 1 order by 1"
    assert rows(space, query, memory="256MiB") == [("0_0", 900, 120_000_000), ("0_1", 1, 1)]


def test_other_bytes_and_empty_stores(workspace):
    workspace.declare("empty")
    workspace.write("empty", [])
    space = with_values(workspace, [b"\xff\0\1"])

    answer = report("sql", "select value from s", state_dir=space.state)

    assert answer["rows"] == [{"value": "0xff0001"}]
    assert "--value-format s=FORMAT" in answer["warnings"][0]
    assert rows(space, "from empty") == []
    assert "No row of store empty" in report("sql", state_dir=space.state)["warnings"][0]
    assert streamctl("sql", "from empty", state_dir=space.state).out == "No rows.\n"


def test_avro_fields_have_the_types_of_their_schema(workspace):
    fields = {
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "stock": {"type": "map", "values": "int"},
        "ratio": "double",
        "never": ["null", "long"],
    }
    schema = {"type": "record", "name": "R", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    Path("r.avsc").write_text(json.dumps(schema))
    record = {"at": datetime(2026, 3, 1, tzinfo=UTC), "day": date(2026, 1, 2), "price": Decimal("12.10")}
    record |= {"stock": {"tea": 3}, "ratio": float("inf"), "never": None}
    fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
    space = with_values(workspace, [body.getvalue()] * 3)

    query = "select month(value.at), value.day + 1, sum(value.price), value.stock['tea'], isinf(value.ratio), "
    assert rows(space, f"{query} typeof(value.never) from s group by all", value_format="avro:r.avsc") == [
        (3, "2026-01-03", 36.3, 3, True, "BIGINT")
    ]


@pytest.mark.slow
def test_protobuf_fields_have_their_types_in_worker_processes_too(workspace, monkeypatch):
    Path("m.proto").write_text(
        'syntax = "proto3"; import "google/protobuf/timestamp.proto"; '
        "message M { int64 n = 1; google.protobuf.Timestamp at = 2; repeated sint64 more = 3; M next = 4; }"
    )
    workspace.write("s", [Sent("other", b"\x08\x0a\x1a\x01\x03", TIME)], partition=1)
    space = with_values(workspace, [b"\x08\x09\x12\x02\x08\x3c"], partitions=2)
    monkeypatch.setattr(tables, "is_small_job", lambda _: False)

    query = "select max(value.n), max(minute(value.at)), min(value.more[1]) from s"
    assert rows(space, query, value_format="s=protobuf:m.proto", jobs=2) == [(10, 1, -2)]


def test_results_are_saved_as_parquet_csv_or_json_lines(shop):
    query = (
        'select key, value, value::hugeint * 1000000000000000001 big, timestamp, \'=x\' "a""%s" from counts order by 2'
    )

    for name in ("r.parquet", "r.csv", "r.jsonl"):
        assert report("sql", query, state_dir=shop.state, save=name)["count"] == 3

    with duckdb.connect() as reader:
        assert reader.execute("from 'r.parquet'").fetchall()[1] == (
            "ann",
            9,
            9 * 10**18 + 9,
            datetime(2026, 3, 1, 0, 0, 0, 1000),
            "=x",
        )
    saved = {"key": "cy", "value": -1, "big": -(10**18) - 1, "timestamp": "2026-03-01T00:00:00.000Z", 'a"%s': "=x"}
    assert json.loads(Path("r.jsonl").read_text().splitlines()[0]) == saved
    assert next(csv.DictReader(Path("r.csv").read_text().splitlines())) == {n: str(v) for n, v in saved.items()} | {
        'a"%s': "'=x"
    }


@pytest.mark.parametrize("name", ["r.parquet", "r.csv"])
def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_result(shop, name):
    Path(name).write_text("old")
    failing = "select case when range < 300000 then 1 else error('no') end from range(400000)"

    assert "--overwrite" in streamctl("sql", "select 1", state_dir=shop.state, save=name, expect=2).err
    streamctl("sql", failing, state_dir=shop.state, save=name, overwrite=True, expect=2)

    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "old"}
    streamctl("sql", "select 1", state_dir=shop.state, save=name, overwrite=True)
    assert Path(name).read_bytes() != b"old"


@pytest.mark.parametrize("name", ["r.parquet", "r.csv"])
def test_a_file_that_is_replaced_keeps_its_permissions_and_the_link_to_it(shop, name):
    (private := Path("private")).touch(0o640)
    Path(name).symlink_to(private)

    streamctl("sql", "select 1", state_dir=shop.state, save=name, overwrite=True)

    assert (Path(name).is_symlink(), private.stat().st_mode & 0o777, private.stat().st_size > 0) == (True, 0o640, True)


def test_a_table_has_every_column_that_the_query_selects(shop):
    assert (
        "headers" in streamctl("sql", "select count(*), count(headers) headers from counts", state_dir=shop.state).out
    )


@pytest.mark.parametrize(
    ("query", "flags", "code", "message"),
    [
        ("from count", {}, 5, "Did you mean counts?"),
        ("from hourly-sales", {}, 2, "double quotes"),
        ("from a.b", {}, 2, "double quotes"),
        ("select nope from counts", {}, 2, "with no query"),
        ("show tables", {}, 2, "with no query"),
        ("", {}, 2, "one SELECT"),
        ("select 1; select 2", {}, 2, "one SELECT"),
        ("copy counts to 'x.csv'", {}, 2, "--save"),
        ("select key::int from counts", {}, 2, "Could not convert"),
        ("select 1", {"save": "x.xlsx"}, 2, ".parquet"),
        ("select 1", {"save": "s3://bucket/x.csv"}, 2, "not a URL"),
        ("select 1", {"value_format": "count=long"}, 5, "Did you mean counts?"),
        ("select 1", {"value_format": "counts=lung"}, 2, "no format 'lung'"),
        ("select 1", {"value_format": ["long", "json"]}, 2, "Two formats"),
        ("select list(range) from range(100000000)", {"memory": "200MiB"}, 1, "--memory"),
    ],
)
def test_a_wrong_query_gets_a_clear_answer(shop, query, flags, code, message):
    failed = streamctl("sql", query, state_dir=shop.state, expect=code, **flags)

    assert (message in failed.err, failed.out) == (True, ""), failed.err


def test_a_query_reaches_no_file_and_no_network(shop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for source in (shop.layout, f"http://127.0.0.1:{server.getsockname()[1]}/x.csv"):
            failed = streamctl("sql", f"from read_text('{source}')", state_dir=shop.state, expect=2)
            assert "no file or URL" in failed.err
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_scratch_directory_may_have_any_name_and_is_left_empty(shop, tmp_path):
    (scratch := tmp_path / "it's [a]=b*").mkdir()

    assert rows(shop, JOIN, scratch_dir=scratch) == JOINED
    assert not list(scratch.iterdir())


def test_names_of_columns_stay_text(shop):
    query = 'select 1 "a_b|\x1b[31m"'

    assert "a_b|\\x1b[31m" in streamctl("sql", query, state_dir=shop.state).out
    assert "a_b\\|" in streamctl("sql", query, state_dir=shop.state, output="markdown").out


@pytest.mark.slow
def test_only_this_command_needs_duckdb_and_it_names_the_extra(shop):
    program = "import sys; sys.modules.update(duckdb=None, arro3=None); "
    program += "import streamctl.api, streamctl.__main__ as m; m.main()"

    def without_duckdb(*words):
        return subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)

    assert without_duckdb("--help").returncode == without_duckdb("inspect-store", shop.state).returncode == 0
    refused = without_duckdb("sql", "select 1", "--state-dir", shop.state)
    assert (refused.returncode, "pip install '.[sql]'" in refused.stderr) == (2, True)
