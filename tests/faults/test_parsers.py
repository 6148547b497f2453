import contextlib
import random

import pytest

from tests.harness.parsers import PARSERS, REFUSALS, mutated


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_whatever_the_bytes_it_parses_or_refuses_in_words(name):
    (parse, sample, tries), chance = PARSERS[name], random.Random(name)
    parse(sample)

    for _ in range(tries):
        data = mutated(chance, sample)
        try:
            with contextlib.suppress(*REFUSALS):
                parse(data)
        except Exception as error:
            pytest.fail(f"{error!r} on {data[:2_000]!r}")


@pytest.mark.parametrize(
    ("name", "start", "repeated", "times", "cause"),
    [
        ("keys", b"", b"k", (64 << 20) + 1, "larger than 64 MiB"),
        ("pem store", b"", b"-", (16 << 20) + 1, "larger than 16 MiB"),
        ("settings in application.properties", b"", b"a=b\\\n", 20_001, "20,000 lines"),
        ("settings in application.properties", b"heartbeat.interval.ms=", b"9", 5_000, "must be a number"),
        ("settings in application.properties", b"state.dir=${env:A}", b"${a:", 200_000, "not allow A"),
        ("settings in application.yml", b"a: ", b"b", 1 << 20, "1 MiB"),
        ("settings in application.yml", b'a: "\\U', b"F", 8, "not valid YAML"),
        ("settings in application.yml", b"a: ", b"[", 60, "50 levels"),
        ("layout", b"", b"a.", 100_000, "1,000 levels"),
        ("layout", b"version = ", b"9", 5_000, "not valid TOML"),
        ("plan", b"", b"[", 100_000, "depth"),
        ("topology", b"Sub-topology: 0\n", b"Source: a (topics: ", 20_000, "no topology"),
    ],
)
def test_what_is_beyond_a_limit_is_refused_with_the_cause(name, start, repeated, times, cause):
    with pytest.raises(REFUSALS, match=cause):
        PARSERS[name].parse(start + repeated * times)


def test_a_layout_from_a_web_page_reads_like_a_clean_one():
    parse, sample, _ = PARSERS["layout"]

    assert parse(sample.replace(b" = ", "\xa0=\xa0".encode())) == parse(sample)


def test_a_wrong_value_in_a_plan_is_named_by_its_field():
    parse, sample, _ = PARSERS["plan"]

    with pytest.raises(REFUSALS, match=r"Expected `bool`, got `str` - at `\$\.purge`"):
        parse(sample.replace(b'"purge": false', b'"purge": "no"'))
