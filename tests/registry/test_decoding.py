"""Against a real registry. Confluent's serializers and fastavro write the records."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.api_pb2 import Api
from google.type.money_pb2 import Money

from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.erasure import check, verdicts
from tests.harness.logs import APP, window_key
from tests.harness.registry import running_registry
from tests.harness.repairs import Handmade


def record(name, **fields):
    described = [{"name": n, **(t if "default" in t else {"type": t})} for n, t in fields.items()]
    return {"type": "record", "name": name, "fields": described}


OLD_KEY = record("Key", id="string")
NEW_KEY = record("Key", id="string", region={"type": "string", "default": "eu"})


@pytest.fixture(scope="module")
def registry(java, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def avro(registry):
    def serialized(subject, schema, value):
        serializer = AvroSerializer(
            SchemaRegistryClient({"url": registry.url}),
            json.dumps(schema),
            conf={"subject.name.strategy": lambda *_: subject},
        )
        return serializer(value, SerializationContext("t", MessageField.VALUE))

    return serialized


def frame(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def stored(space, records, store="s", kind="timestamped-key-value", **facts):
    space.declare(store, kind, **facts)
    space.write(store, records)
    space.restore()


def test_the_default_format_decodes_avro_exactly_and_goes_on_after_bad_records(workspace, registry, avro):
    schema = record(
        "Order",
        n="long",
        price={"type": "bytes", "logicalType": "decimal", "precision": 40, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-micros"},
        day={"type": "int", "logicalType": "date"},
        ratio="double",
        blob=["null", "bytes"],
    )
    price, at = "-12345678901234567890123456789012.50", datetime(2024, 2, 29, 1, 2, 3, 4, UTC)
    value = {"n": 2**63 - 1, "price": Decimal(price), "at": at, "day": date(1969, 1, 2), "ratio": float("nan")}
    good = avro("orders-value", schema, value | {"blob": b"\xff"})
    stored(workspace, [("a", good[:-1]), ("b", frame(99999) + b"x"), ("c", good), ("d", "text"), ("e", bytes(8))])
    cut, unknown, order, text, count = workspace.rows("s", schema_registry=registry.url)
    assert (cut["value"], cut["value_error"]) == (good[:-1].hex(), "not decoded: the data ends too soon")
    assert "no schema with id 99999" in unknown["value_error"]
    assert order["value_format"] == "avro"
    assert order["value"] == {
        "n": 2**63 - 1,
        "price": price,
        "at": "2024-02-29T01:02:03.000004Z",
        "day": "1969-01-02",
        "ratio": "NaN",
        "blob": "/w==",
    }
    assert (text["value"], text["value_format"], count["value_error"]) == ("text", "string", None)


def test_avro_references_are_followed_for_an_id_in_a_header(workspace, registry):
    inner, outer = record("shop.Inner", n="int"), record("shop.Outer", a="shop.Inner", b="shop.Inner")
    registry.register("inner", json.dumps(inner))
    schema_id = registry.register("outer", json.dumps(outer), references=[("shop.Inner", "inner")])
    body = io.BytesIO()
    fastavro.schemaless_writer(body, record("shop.Outer", a=inner, b="shop.Inner"), {"a": {"n": 1}, "b": {"n": -2}})
    workspace.declare("s")
    workspace.write("s", [Sent("k", body.getvalue(), headers=[("__value_schema_id", frame(schema_id))])])
    flags = {"from_log_dir": workspace.logs, "layout": workspace.layout, "schema_registry": registry.url}
    assert workspace.pairs("s", key="k", history=True, **flags) == [("k", {"a": {"n": 1}, "b": {"n": -2}})]


def test_protobuf_with_references_and_message_indexes(workspace, registry):
    registry.register("part", 'syntax = "proto3"; package p; message Part { int64 n = 1; }', "PROTOBUF")
    text = """syntax = "proto3"; package p; import "p/part.proto";
        message First { string s = 1; }
        message Second { map<string, int32> m = 1; message Nested { Part part = 1; } }"""
    prefix = frame(registry.register("whole", text, "PROTOBUF", [("p/part.proto", "part")]))
    first, nested = prefix + b"\0\x0a\x01x", prefix + b"\x04\x02\x00\x0a\x02\x08\x07"
    stored(workspace, [(first, nested), (nested, prefix + b"\x02\x12")])
    flags = {"schema_registry": registry.url, "key_format": "protobuf", "value_format": "protobuf"}
    assert workspace.pairs("s", key='{"s": "x"}', **flags) == [({"s": "x"}, {"part": {"n": "7"}})]
    (row,) = workspace.rows("s", key='{"part": {"n": 7}}', **flags)
    assert "no message at [9]" in row["value_error"]
    del flags["value_format"]
    assert verdicts(check(workspace, '{"s": "x"}', 3, **flags)) == {'{"s": "x"}': "live"}


def test_protobuf_as_confluents_serializer_writes_it(workspace, registry):
    serializer = ProtobufSerializer(
        Money, SchemaRegistryClient({"url": registry.url}), {"subject.name.strategy": lambda *_: "money"}
    )
    stored(workspace, [("k", serializer(Money(currency_code="EUR", units=2**62), SerializationContext("t", "value")))])
    expected = {"currency_code": "EUR", "units": str(2**62), "nanos": 0}
    assert workspace.pairs("s", schema_registry=registry.url) == [("k", expected)]


def test_protobuf_whose_references_were_registered_as_descriptors(workspace, registry):
    serializer = ProtobufSerializer(Api, SchemaRegistryClient({"url": registry.url}), {"skip.known.types": False})
    value = serializer(Api(source_context={"file_name": "f"}), SerializationContext("api", "value"))
    stored(workspace, [("k", value)])
    assert workspace.rows("s", schema_registry=registry.url)[0]["value"]["source_context"] == {"file_name": "f"}


def test_a_json_key_is_found_in_any_order_but_never_wrongly_gone(workspace, registry):
    prefix = frame(registry.register("json", '{"$schema": "http://json-schema.org/draft-07/schema#"}', "JSON"))
    stored(workspace, [(prefix + b'{"z":1,"a":"x"}', prefix + b'{"n": 1.10}')])
    flags = {"schema_registry": registry.url, "key_format": "json-schema"}
    assert workspace.pairs("s", key='{"a": "x", "z": 1}', **flags) == [({"z": 1, "a": "x"}, {"n": 1.1})]
    check(workspace, '{"a": "x", "z": 1}', 8, **flags)
    check(workspace, '{"z": 1, "a": "x"}', 3, **flags)
    check(workspace, '{"z": 2, "a": "x"}', 0, **flags)


@pytest.mark.parametrize("kind", ["timestamped-key-value", "timestamped-window"])
def test_a_typed_key_finds_the_rows_of_every_version(workspace, registry, avro, kind):
    keys = [
        avro("keys", OLD_KEY, {"id": "a"}),
        avro("keys", OLD_KEY, {"id": "b"}),
        avro("keys", NEW_KEY, {"id": "b", "region": "eu"}),
        avro("keys", NEW_KEY, {"id": "b", "region": "us"}),
    ]
    if "window" in kind:
        keys = [window_key(key, 1000) for key in keys]
    records = [(key, f"v{n}") for n, key in enumerate(keys)]
    stored(workspace, records, kind=kind, key_format="avro", retention="forever" if "window" in kind else None)
    flags = {"schema_registry": registry.url, "layout": workspace.layout}

    def values(key, **more):
        return [value for _, value in workspace.pairs("s", key=key, **flags, **more)]

    assert values('{"id": "b"}') == values('{"region": "eu", "id": "b"}') == ["v1", "v2"]
    assert values('{"id": "b"}', history=True, from_log_dir=workspace.logs) == ["v1", "v2"]
    assert values('{"id": "b", "region": "us"}') == ["v3"]
    streamctl("inspect-store", workspace.state, store="s", key='{"id": "c"}', expect=5, **flags)
    assert (
        "no field di" in streamctl("inspect-store", workspace.state, store="s", key='{"di": 1}', expect=2, **flags).err
    )


def test_a_key_that_the_default_format_has_decoded_can_be_pasted(workspace, registry, avro):
    stored(workspace, [(avro("pasted", OLD_KEY, {"id": name}), name) for name in "ab"])
    flags = {"schema_registry": registry.url}

    assert '{"id":"b"}' in streamctl("inspect-store", workspace.state, store="s", **flags).out
    assert workspace.pairs("s", key='{"id":"b"}', **flags) == [({"id": "b"}, "b")]
    assert len(report("inspect-store", workspace.state, key='{"id": "b"}', **flags)["rows"]) == 1
    assert list(verdicts(check(workspace, ['{"id":"b"}', '{"id":"c"}'], 3, **flags)).values()) == ["live", "gone"]


def test_sql_has_the_fields_of_every_version_of_a_schema(workspace, registry, avro, monkeypatch):
    old, new = avro("rows", OLD_KEY, {"id": "a"}), avro("rows", NEW_KEY, {"id": "b", "region": "us"})
    workspace.write("s", [("b", new), ("c", frame(99998) + b"x")], partition=1)
    stored(workspace, [("a", old)], partitions=2)
    monkeypatch.setattr("streamctl.operations.sql.tables.is_small_job", lambda _: False)

    answer = report("sql", "select value.* from s", state_dir=workspace.state, schema_registry=registry.url, jobs=2)

    assert [tuple(row.values()) for row in answer["rows"]] == [("a", None), ("b", "us"), (None, None)]
    assert "no schema with id 99998" in answer["warnings"][0]


def test_erasure_covers_every_version_and_doubts_what_it_cannot_write(workspace, registry, avro):
    subject = f"{APP}-people-changelog-key"
    old, new = avro(subject, OLD_KEY, {"id": "zz"}), avro(subject, NEW_KEY, {"id": "aa", "region": "eu"})
    stored(workspace, [(new, "v"), (old, "v")], "people", key_format="avro")
    flags = {"schema_registry": registry.url, "state_dir": workspace.state, "jobs": 2}
    expected = {
        '{"id": "zz", "region": "eu"}': "live",
        '{"id": "aa"}': "live",
        '{"id": "no", "region": "eu"}': "gone",
        '{"id": "no"}': "undecided",
        '{"id": "zz", "region": "us"}': "undecided",
        "zz": "undecided",
    }
    assert verdicts(check(workspace, list(expected), 3, **flags)) == expected
    workspace.write("people", [(new, "v"), ("plain", "v")])
    check(workspace, '{"id": "no", "region": "eu"}', 8, **flags)


def test_erasure_doubts_the_same_bytes_under_an_id_that_no_sample_had(workspace, registry, avro):
    keys = [avro("strings", "string", f"k{n:03}") for n in range(40)]
    stored(workspace, [(key, "v") for key in [*keys, frame(88888) + b"\x08rare"]])
    answer = check(workspace, ["k039", "rare", "none"], 3, schema_registry=registry.url, key_format="avro")
    assert verdicts(answer) == {"k039": "live", "rare": "undecided", "none": "gone"}


def test_the_other_commands_take_formats_from_the_layout(workspace, registry, avro):
    key, one, two = (avro("strings", "string", each) for each in ("k", "one", "two"))
    stored(workspace, [(key, one)], key_format="avro", value_format="avro")
    workspace.write("s", [(key, two), (key, None), (key, two)])
    flags = {"from_log_dir": workspace.logs, "layout": workspace.layout, "schema_registry": registry.url, "jobs": 1}
    (difference,) = report("verify", state_dir=workspace.state, expect=3, **flags)["differences"]
    assert (difference["key"], difference["expected"], difference["found"]) == ("k", "two", "one")
    assert report("compaction", **flags)["most_rewritten"][0]["key"] == "k"
    assert report("tombstones", **flags)["tombstones"][0]["key"] == "k"


def test_a_wrong_path_is_not_taken_for_unknown_ids(workspace, registry):
    stored(workspace, [("k", frame(1) + b"x")])
    streamctl("inspect-store", workspace.state, store="s", schema_registry=f"{registry.url}/wrong", expect=6)


def test_a_schema_that_is_just_bytes_has_no_length(workspace, registry, avro):
    key, value = avro("blob-key", "bytes", b"id"), avro("blob-value", "bytes", b"\xffdata")
    stored(workspace, [(key, value), (avro("blob-key", "bytes", b"other"), value)])

    (row,) = workspace.rows("s", schema_registry=registry.url, key_format="avro", key="aWQ=")

    assert (row["key"], row["value"]) == ("aWQ=", "/2RhdGE=")


def test_an_edit_finds_a_key_under_its_old_schema_and_writes_what_confluent_s_serializer_would(
    client, tmp_path, registry, avro
):
    total = record("Total", amount="long")
    keys = [avro("edited-key", OLD_KEY, {"id": "a"}), avro("edited-key", NEW_KEY, {"id": "b", "region": "us"})]
    app = Handmade(client, tmp_path).add_store("s", [Sent(key, avro("edited", total, {"amount": 1})) for key in keys])
    flags = app.flags(store="s", schema_registry=registry.url, value='{"amount": 42}', execute=True)

    (row,) = report("edit", key='{"id": "a"}', **flags)["keys"]

    assert (row["old"], row["new"]) == ({"amount": 1}, {"amount": 42})
    assert app.log("s")[-1][:2] == (keys[0], avro("edited", total, {"amount": 42}))
    assert "written with 2 schemas" in streamctl("edit", key='{"id": "c"}', expect=8, **flags).err
