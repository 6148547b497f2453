import random
from itertools import chain

import pytest

from streamctl.fold.sorter import Sorter


@pytest.mark.parametrize("latest_only", [True, False])
@pytest.mark.parametrize("memory", [1, 20_000, 400_000, 1 << 30])
@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_sorting_in_memory(tmp_path, seed, memory, latest_only):
    chance = random.Random(seed)
    items = [(chance.randbytes(chance.randrange(3)), chance.choice([None, b"", b"v" * 900]), n) for n in range(3_000)]

    with Sorter(tmp_path, memory, latest_only=latest_only) as sorter:
        for start in range(0, len(items), 37):
            sorter.add(items[start : start + 37])
        result = list(chain.from_iterable(sorter.blocks()))
        assert not list(tmp_path.iterdir())

    kept = {item[0]: item for item in items}.values() if latest_only else items
    assert result == sorted(kept, key=lambda item: (item[0], item[2]))
