import random

import pytest

from streamctl.errors import UsageError
from streamctl.serdes.builtin import SERDES


@pytest.mark.parametrize(
    ("name", "data", "shown"),
    [
        ("auto", "grüße\n".encode(), "grüße\n"),
        ("string", b"\x00", "\x00"),
        ("long", b"\xff" * 7 + b"\xfe", -2),
        ("integer", b"\x00\x00\x01\x00", 256),
        ("short", b"\x80\x00", -32768),
        ("double", bytes.fromhex("3fb999999999999a"), 0.1),
        ("float", bytes.fromhex("3dcccccd"), 0.1),
        ("float", bytes.fromhex("7f7fffff"), 3.4028235e38),
        ("boolean", b"\x01", True),
        ("uuid", b"123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
        ("bytes", b"a\\\xfe", "a\\x5C\\xFE"),
        ("json", b'{"n":0.10000000000000000001,"s":"a b"}', '{"n":0.10000000000000000001,"s":"a b"}'),
        ("hex", b"\x00\xff", "00ff"),
        ("base64", b"\x00\xff", "AP8="),
    ],
)
def test_a_value_is_shown_and_reads_back(name, data, shown):
    assert SERDES[name].show(data).value == shown
    assert SERDES[name].parse(str(shown)) == data


@pytest.mark.parametrize("name", SERDES)
def test_any_bytes_survive_a_round_trip_through_the_format_that_is_named(name):
    chance = random.Random(name)
    for _ in range(300):
        data = chance.randbytes(chance.choice([0, 1, 2, 4, 8, 9]))
        value, shown_as, _ = SERDES[name].show(data)
        if value == value:  # Every NaN is shown alike.
            assert SERDES[shown_as].parse(str(value)) == data


def test_what_does_not_decode_is_hex_with_the_reason():
    assert SERDES["long"].show(b"abc") == ("616263", "hex", "not long: 3 bytes instead of 8")
    assert SERDES["auto"].show((7).to_bytes(8)) == ("0000000000000007", "hex", None)
    assert SERDES["json"].show(b"[" * 100_000).format == "hex"
    assert SERDES["json"].show(b"NaN").format == "hex"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("long", "1.5"),
        ("short", "40000"),
        ("float", "1e60"),
        ("boolean", "yes"),
        ("uuid", "x"),
        ("hex", "abc"),
        ("base64", "é"),
        ("json", "{"),
    ],
)
def test_a_key_that_does_not_fit_its_format_is_refused(name, text):
    with pytest.raises(UsageError, match=f"in the format {name}"):
        SERDES[name].parse(text)
