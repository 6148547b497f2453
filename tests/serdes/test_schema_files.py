import io
import json
import random
import sys
import uuid
from datetime import UTC, datetime, time
from decimal import Decimal
from pathlib import Path

import fastavro
import pytest

from streamctl.errors import UsageError
from streamctl.formats.binary import varint
from streamctl.serdes.choice import Serdes
from streamctl.serdes.framed import bodies_of
from streamctl.serdes.protoc import compile_file
from streamctl.serdes.schemas import as_json
from tests.harness.cli import streamctl

SAMPLES = Path(__file__).parents[1] / "samples"
CHAIN = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
FIXED = {"type": "fixed", "name": "F", "size": 4}
VALUES = [
    ("long", -(2**63), -(2**63)),
    ("float", 0.1, 0.1),
    ("string", "42", "42"),
    (["int", "long"], 5, 5),
    ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B", "B"),
    ({"type": "array", "items": "boolean"}, [True, False], [True, False]),
    ({"type": "map", "values": "int"}, {"b": 1, "a": 2}, {"b": 1, "a": 2}),
    (FIXED, b"\0\1\2\3", "AAECAw=="),
    (FIXED | {"logicalType": "decimal", "precision": 6, "scale": 2}, Decimal("-1.28"), "-1.28"),
    ({"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}, Decimal("1.28"), "1.28"),
    ({"type": "string", "logicalType": "uuid"}, uuid.UUID(int=1), str(uuid.UUID(int=1))),
    ({"type": "int", "logicalType": "time-millis"}, time(1, 2, 3, 4000), "01:02:03.004"),
    (
        {"type": "long", "logicalType": "timestamp-millis"},
        datetime(1969, 1, 1, 0, 0, 0, 1000, UTC),
        "1969-01-01T00:00:00.001Z",
    ),
    ({"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1, 2**63 - 1),
    ({"type": "long", "logicalType": "timestamp-nanos"}, 1, "1970-01-01T00:00:00.000000001Z"),
    (CHAIN, {"next": {"next": None}}, {"next": {"next": None}}),
]


def avro(directory, schema):
    (directory / "a.avsc").write_text(json.dumps(schema))
    return Serdes().named("avro:a.avsc", directory)


@pytest.mark.parametrize(("schema", "value", "shown"), VALUES)
def test_avro_reads_and_writes_what_fastavro_writes(tmp_path, schema, value, shown):
    fastavro.schemaless_writer(written := io.BytesIO(), schema, value)
    serde, body = avro(tmp_path, schema), written.getvalue()
    is_bytes = isinstance(schema, dict) and schema["type"] == "bytes"  # After an id, those have no length in front.
    for data in (body, b"\0\0\0\0\x09" + body[is_bytes:]):
        assert json.loads(as_json(serde.show(data).value)) == shown
    codec = serde.frame_of(body).codec
    assert body in bodies_of(shown if isinstance(shown, str) else json.dumps(shown), [codec])[codec]


@pytest.mark.parametrize(
    ("schema", "data", "reason"),
    [
        ({"type": "array", "items": "null"}, varint(2**62) + b"\0", "far more values"),
        ("bytes", varint(2**62), "ends too soon"),
        ("long", b"\xff" * 100, "64 bits"),
        ("int", b"\2\2", "left over"),
        (CHAIN, b"\2" * 100_000, "recursion"),
    ],
    ids=["count", "length", "number", "rest", "depth"],
)
def test_hostile_avro_is_hex_with_a_reason(tmp_path, schema, data, reason):
    shown = avro(tmp_path, schema).show(data)
    assert shown.value == data.hex()
    assert reason in shown.problem


def test_protobuf_from_a_file_and_from_a_descriptor_set(tmp_path):
    (tmp_path / "part.proto").write_text('syntax = "proto3"; message Part { double d = 1; }')
    (tmp_path / "a.proto").write_text(
        """syntax = "proto3"; package p; import "part.proto"; import "google/protobuf/timestamp.proto";
        import "google/type/date.proto"; import "confluent/meta.proto"; message A {}
        message B { uint64 n = 1; Part part = 2; google.protobuf.Timestamp at = 3; google.type.Date day = 4; }"""
    )
    (tmp_path / "a.desc").write_bytes(compile_file(tmp_path / "a.proto"))
    for written in ("protobuf:a.proto#B", "protobuf:a.desc#p.B"):
        serde = Serdes().named(written, tmp_path)
        for data in (b"\x08\x07\x1a\0", b"\0\0\0\0\1\2\2\x08\x07\x1a\0"):
            assert json.loads(serde.show(data).value) == {"n": "7", "at": "1970-01-01T00:00:00Z"}
    assert "fields that p.B lacks" in serde.show(b"\x28\x01").problem
    chance = random.Random(1)
    assert {serde.show(chance.randbytes(chance.randrange(8))).format for _ in range(3000)} == {"hex", "protobuf"}
    with pytest.raises(UsageError, match=r"p\.A.*p\.B"):
        Serdes().named("protobuf:a.desc", tmp_path)


@pytest.mark.parametrize("written", ["avro", "long:bad", "avro:none", "avro:bad", "protobuf:bad", "protobuf:bad.proto"])
def test_a_format_without_a_usable_schema_is_a_usage_error(tmp_path, written):
    for name in ("bad", "bad.proto"):
        (tmp_path / name).write_text("{nonsense")
    with pytest.raises(UsageError):
        Serdes().named(written, tmp_path)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(UsageError) as raised:
        avro(tmp_path, "int")
    assert "pip install '.[avro]'" in raised.value.hint
    assert "pip install './WHEEL[avro]'" in raised.value.hint


def test_a_saved_layout_keeps_its_formats(workspace):
    avro(workspace.home, "string")
    workspace.declare("s", key_format="avro:a.avsc", value_format="short")
    workspace.write("s", [(b"\2a", b"\0\1"), (b"\0\0\0\0\7\2a", b"\0\2"), (b"\2b", b"\0\3")])
    workspace.restore()
    saved = workspace.home / "saved.toml"
    streamctl("discover", layout=workspace.layout, from_log_dir=workspace.logs, like=workspace.state, save=saved)
    assert workspace.pairs("s", layout=saved, key="a") == [("a", 2), ("a", 1)]
    assert workspace.pairs("s", layout=saved, key="b", value_format="hex") == [("b", "0003")]


def test_an_avro_schema_may_have_comments(tmp_path):
    (tmp_path / "a.avsc").write_text(
        '/* A "licence" */\n{"type": "enum", // b\n"name": "E", "doc": "http://a/*", "symbols": ["A"]}'
    )
    assert Serdes().named("avro:a.avsc", tmp_path).show(b"\0").value == "A"


@pytest.mark.parametrize(
    ("schema", "cause"),
    [(FIXED | {"size": "4"}, "size of F"), ({"type": "array", "items": "shop.Item"}, "'shop.Item', which it does not")],
)
def test_a_fault_in_an_avro_schema_is_named(tmp_path, schema, cause):
    with pytest.raises(UsageError, match=cause):
        avro(tmp_path, schema)


def test_a_decimal_with_an_unusable_scale_is_its_bytes(tmp_path):
    schema = {"type": "bytes", "logicalType": "decimal", "precision": 10**11, "scale": 10**10}
    assert avro(tmp_path, schema).show(b"\2\1").value == "AQ=="


def test_a_long_does_not_pass_for_an_int(tmp_path):
    assert "32 bits" in avro(tmp_path, "int").show(varint(2**31)).problem


def test_bare_avro_that_also_reads_as_framed_keeps_its_value(tmp_path):
    fields = [{"name": "n", "type": "long"}, {"name": "s", "type": "string"}]
    serde = avro(tmp_path, {"type": "record", "name": "R", "fields": fields})
    assert json.loads(serde.show(b"\0\x0cabcd\2e").value) == {"n": 0, "s": "abcd\2e"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_proto_file_reads_as_windows_saves_it(tmp_path, encoding):
    text = (SAMPLES / "order.proto").read_text(encoding="utf-8")
    (tmp_path / "A.PROTO").write_text(text, encoding=encoding, newline="\r\n")
    assert Serdes().named("protobuf:A.PROTO", tmp_path).show(b"\x08\x07").value == '{"id":"7","name":"","counts":{}}'


def test_a_proto_file_is_refused_with_its_fault_and_not_with_a_warning(tmp_path):
    (tmp_path / "a.proto").write_text("message A {\n optional Nope a = 1; }")
    with pytest.raises(UsageError, match=r'\(line 2:11: "Nope" is not defined'):
        Serdes().named("protobuf:a.proto", tmp_path)


def beside(directory, **schemas):
    for name, schema in schemas.items():
        (directory / f"{name}.avsc").write_text(json.dumps(schema))


def shop(name, **fields):
    described = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": described}


def test_named_avro_types_are_found_in_the_files_beside(tmp_path):
    unit = {"type": "enum", "name": "Unit", "symbols": ["EUR", "USD"]}
    money, tax = shop("Money", cents="long", unit=unit), shop("Tax", unit=unit, of=["null", "Order"])
    beside(tmp_path, money=money, copy=money, rates=shop("Rates", tax=tax))
    (tmp_path / "broken.avsc").write_text("{")

    serde = avro(tmp_path, shop("Order", total="shop.Money", parts={"type": "array", "items": "Money"}, tax="Tax"))

    assert json.loads(serde.show(b"\x0e\2" + b"\2\4\0\0" + b"\2\0").value) == {
        "total": {"cents": 7, "unit": "USD"},
        "parts": [{"cents": 2, "unit": "EUR"}],
        "tax": {"unit": "USD", "of": None},
    }


def test_an_avro_type_that_two_files_define_differently_is_not_guessed(tmp_path):
    beside(tmp_path, new=shop("Money", cents="long"), old=shop("Money", cents="string"))

    with pytest.raises(UsageError, match=r"new\.avsc and old\.avsc define the type 'shop\.Money'"):
        avro(tmp_path, shop("Order", total="Money"))
    assert avro(tmp_path, shop("Order", a=shop("Money", cents="int"), b="Money")).show(b"\2\4").format == "avro"
