"""Fuzzes the parsers with atheris. The arguments are libFuzzer's, and PARSER=text keeps to names with that text."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamctl"]):
    from tests.harness.parsers import PARSERS, REFUSALS

CHOSEN = [parser for name, parser in PARSERS.items() if os.environ.get("PARSER", "") in name]


def try_input(data):
    """Its first byte picks the parser."""
    with contextlib.suppress(*REFUSALS):
        CHOSEN[sum(data[:1]) % len(CHOSEN)].parse(data[1:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, parser in enumerate(CHOSEN):
            Path(corpus, str(number)).write_bytes(bytes([number]) + parser.sample)
        atheris.Setup([*sys.argv, "-timeout=5", "-rss_limit_mb=1024", corpus], try_input)
        atheris.Fuzz()
