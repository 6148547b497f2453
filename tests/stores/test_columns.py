import random
from functools import partial

import pytest

from streamctl.formats.kinds import FORMATS
from tests.harness.cli import streamctl
from tests.harness.histories import prepare, random_history

KINDS = [kind for kind, each in FORMATS.items() if not each.in_memory]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_are_printed_in_blocks_equal_those_printed_one_by_one(tmp_path, kind):
    space, store = prepare(tmp_path, kind)
    space.write(store, random_history(random.Random(kind), FORMATS[kind].shape, 120))
    space.restore()

    for formats in ({}, {"key_format": "string", "value_format": "short"}):
        printed = partial(
            streamctl, "inspect-store", space.state, store=store, layout=space.layout, output="jsonl", **formats
        )
        assert printed().out == printed(limit=1000).out != ""
