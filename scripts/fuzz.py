"""Fuzzes the parsers with atheris. The arguments are libFuzzer's, and PARSER=REGEX keeps to the names that match.

An input that fails is saved in build/. To try it again, give its file as the argument, with the same PARSER.
"""

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamctl"]):
    from tests.harness.parsers import PARSERS, REFUSALS

    CHOSEN = [name for name in PARSERS if re.search(os.environ.get("PARSER", ""), name)]
    for name in CHOSEN:  # So that the modules which are imported on first use are instrumented too.
        PARSERS[name].parse(PARSERS[name].sample)


def try_input(data):
    """Its first byte picks the parser."""
    name = CHOSEN[sum(data[:1]) % len(CHOSEN)]
    try:
        with contextlib.suppress(*REFUSALS):
            PARSERS[name].parse(data[1:])
    except BaseException:
        print(f"The parser {name!r} failed.", file=sys.stderr)
        raise


if __name__ == "__main__":
    if not CHOSEN:
        sys.exit(f"PARSER matches none of these: {', '.join(PARSERS)}.")
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as corpus:
        for number, name in enumerate(CHOSEN):
            Path(corpus, str(number)).write_bytes(bytes([number]) + PARSERS[name].sample)
        inputs = [] if any(not each.startswith("-") for each in sys.argv[1:]) else [corpus]
        atheris.Setup([*sys.argv, "-timeout=5", "-rss_limit_mb=1024", "-artifact_prefix=build/", *inputs], try_input)
        atheris.Fuzz()
