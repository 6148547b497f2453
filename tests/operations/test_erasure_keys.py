"""A key that is typed in the wrong way must never be called gone."""

import struct

import pytest

from streamctl.formats.binary import varint
from tests.harness.erasure import check, check_topic, verdicts
from tests.harness.logs import window_key
from tests.harness.orders import START

UUID = "123e4567-e89b-12d3-a456-426614174000"
LONGS = [struct.pack(">q", number) for number in (42, 43, -1)]


def framed(payload):
    return b"\0\0\0\0\7" + payload


MISFITS = {
    "text against longs": (LONGS, "forty-two", "auto"),
    "a fraction against longs": (LONGS, "42.5", "auto"),
    "too few bytes against longs, as a table prints bytes": (LONGS, "0x002a", "auto"),
    "a number against framed numbers of eight bytes": ([framed(varint(n)) for n in (9000, 9001)], "9000", "auto"),
    "a string against longs that are valid UTF-8": (LONGS[:2], "42", "string"),
    "an integer against longs": (LONGS, "42", "integer"),
    "a long against doubles": ([struct.pack(">d", 42)], "42", "long"),
    "a long against text of eight bytes": ([b"00000042"], "42", "long"),
    "a long against framed numbers of eight bytes": ([framed(varint(n)) for n in (9000, 9001)], "9000", "long"),
    "too few bytes against longs": (LONGS, "2a", "hex"),
    "text against a registry's framing": ([framed(b"\x0aalice")], "alice", "auto"),
    "JSON against a registry's framing": ([framed(b'{"id":1}')], '{"id":1}', "json"),
    "bytes without their framing": ([framed(b"\x0aalice")], b"\x0aalice".hex(), "hex"),
    "text against one framed key in many": ([*(b"k%d" % n for n in range(500)), framed(b"\2x")], "x", "auto"),
    "text against JSON strings": ([b'"alice"'], "alice", "auto"),
    "text against JSON objects": ([b"bob", b'{"id":"alice"}'], "alice", "string"),
    "quoted text against text": ([b"alice"], '"alice"', "auto"),
    "JSON in another order": ([b'{"a":1,"b":2}', b'{"b":30,"a":40}'], '{"b":2,"a":1}', "json"),
    "JSON of another type": ([b'{"id":"1"}'], '{"id":1}', "json"),
    "JSON with other escapes": ([b'{"id":"\\u00e9"}'], '{"id":"é"}', "json"),
    "a UUID in another case": ([UUID.encode()], UUID.upper(), "auto"),
    "a UUID that is stored in upper case": ([UUID.upper().encode()], UUID, "uuid"),
    "a UUID against its sixteen bytes": ([bytes.fromhex(UUID.replace("-", ""))], UUID, "uuid"),
    "text in another normal form": (["é".encode()], "e\u0301", "auto"),
    "text against UTF-16": (["alice".encode("utf-16")], "alice", "string"),
    "a long against pairs of longs": ([struct.pack(">qq", 1, 424242)], "424242", "long"),
    "a long against triples": ([struct.pack(">qqq", 1, 424242, 5)], "424242", "long"),
    "a UUID after Avro's length": ([b"H" + UUID.encode()], UUID, "auto"),
    "a UUID after Protobuf's length": ([b"\n$" + UUID.encode()], UUID, "auto"),
    "text after Avro's length": ([b"\nalice"], "alice", "auto"),
    "text that is stored padded": ([b"alice   "], "alice", "auto"),
    "a few bytes without their framing": ([framed(b"bob")], b"bob".hex(), "hex"),
    "bytes under another schema id": ([framed(b"\x0aalice")], (b"\0\0\0\0\x08\x0aalice").hex(), "hex"),
    "a row of a table": ([b"alice"], "alice,2026-01-01", "auto"),
    "a stray space": ([b"alice"], "alice ", "auto"),
}
FITS = {
    "long": (LONGS, "42", "44"),
    "integer": ([b"\0\0\0\x2a", b"text"], "42", str(int.from_bytes(b"word"))),
    "json": ([b'{"id": 1}', b'{"id": 2, "region": "eu"}'], '{"id": 1}', '{"id": 12}'),
    "uuid": ([UUID.encode()], UUID.upper(), UUID[:-1] + "1"),
    "hex": ([framed(b"\x0aalice"), framed(b"\6bob")], framed(b"\6bob").hex(), framed(b"\4al").hex()),
    "auto": (["zoë".encode(), b"a b", b""], "zoë", "zoe"),
}
WINDOWED_OR_NOT = pytest.mark.parametrize("frame", [bytes, lambda key: window_key(key, START)], ids=["plain", "window"])


@WINDOWED_OR_NOT
@pytest.mark.parametrize("case", MISFITS)
def test_a_key_that_does_not_fit_the_stored_ones_exits_8(workspace, case, frame):
    stored, key, key_format = MISFITS[case]

    answer = check_topic(workspace, [(frame(each), "v") for each in stored], key, 8, key_format=key_format)

    assert (answer["gone"], [row["verdict"] for row in answer["keys"]]) == (False, ["undecided"])
    assert answer["searched"][0]["count"] == len(stored)


@WINDOWED_OR_NOT
@pytest.mark.parametrize("key_format", FITS)
def test_a_key_that_fits_is_found_or_gone(workspace, key_format, frame):
    stored, present, absent = FITS[key_format]
    workspace.declare("s", "key-value" if frame is bytes else "window")
    workspace.write("s", [(frame(each), "v") for each in stored])

    answer = check(workspace, [present, absent], 3, key_format=key_format)

    assert [row["verdict"] for row in answer["keys"]] == ["live", "gone"]


def test_stores_with_different_formats_are_checked_apart(workspace):
    workspace.declare("names")
    workspace.declare("numbers")
    workspace.write("names", [("alice", "v")])
    workspace.write("numbers", [(LONGS[0], "v")])

    error = check(workspace, "bob", 8)["error"]

    assert "app-numbers-changelog" in error["message"]
    assert "may have the format long" in error["hint"]
    assert "app-numbers-changelog" in str(check(workspace, "bob", 0, store="names")["not_searched"])
    assert "Did you mean names?" in check(workspace, "bob", 5, store="name")["error"]["hint"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_a_keys_file_reads_the_same_however_it_was_saved(workspace, encoding):
    path = workspace.home / "keys.txt"
    path.write_bytes("alice\r\n\r\nzoë\r\n#1\r\nalice\r\n \r\n\r\n".encode(encoding))

    answer = check_topic(workspace, [("alice", "v"), ("zoë", None)], None, 3, keys_from=path)

    assert verdicts(answer) == {"alice": "live", "zoë": "tombstone-remains", "#1": "gone"}


def test_a_line_with_spaces_around_it_is_looked_for_both_ways(workspace):
    path = workspace.home / "keys.txt"
    path.write_text("a \n\ufeff b")

    answer = check_topic(workspace, [("a", "v"), (" b", "v")], None, 3, keys_from=path)

    assert verdicts(answer) == {"a": "live", "a ": "gone", "b": "gone", " b": "live"}


@pytest.mark.parametrize(
    ("content", "words"), [(None, "Cannot read"), (b"\r\n", "no key"), (b"PK\3\4\0\0", "not a text")]
)
def test_an_unusable_keys_file_exits_2(workspace, content, words):
    path = workspace.home / "keys.txt"
    if content is not None:
        path.write_bytes(content)

    assert words in check_topic(workspace, [("a", "v")], None, 2, keys_from=path)["error"]["message"]


def test_thousands_of_keys_each_get_their_answer(workspace):
    path = workspace.home / "keys.txt"
    path.write_text("\n".join(f"user-{number}" for number in range(3000)))
    records = [(window_key(f"user-{number}", START), "v") for number in range(0, 9000, 3)]

    answer = check_topic(workspace, records, None, 3, keys_from=path)

    assert list(verdicts(answer).values()) == ["live", "gone", "gone"] * 1000
