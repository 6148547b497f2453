import contextlib
import random

import pytest

from tests.harness.parsers import PARSERS, REFUSALS, mutated


@pytest.mark.parametrize("name", PARSERS)
def test_whatever_the_bytes_it_parses_or_refuses_in_words(name):
    (parse, sample), chance = PARSERS[name], random.Random(name)
    parse(sample)

    for _ in range(400):
        data = mutated(chance, sample)
        try:
            with contextlib.suppress(*REFUSALS):
                parse(data)
        except Exception as error:
            pytest.fail(f"{error!r} on {data[:2_000]!r}")
