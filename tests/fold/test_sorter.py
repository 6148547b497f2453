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


@pytest.mark.parametrize("latest_only", [True, False])
@pytest.mark.parametrize("memory", [60_000, 300_000, 1 << 30])
@pytest.mark.parametrize("keys", [40, 2_000, 1_000_000])
def test_short_runs_are_merged_in_memory_and_in_the_file(tmp_path, monkeypatch, keys, memory, latest_only):
    """One key comes so often that it spans blocks, in the middle of the log only, where it keeps runs from ending."""
    monkeypatch.setattr("streamctl.fold.sorter._RUN_ITEMS", 30)
    chance = random.Random(keys)
    items = [(b"%d" % (7 if 4_000 < n < 6_000 and n % 2 else chance.randrange(keys)), n) for n in range(12_000)]

    with Sorter(tmp_path, memory, latest_only=latest_only) as sorter:
        for start in range(0, len(items), 10):
            sorter.add(items[start : start + 10])
        result = list(chain.from_iterable(sorter.blocks()))

    assert result == sorted(dict(items).items() if latest_only else items)


def test_large_items_that_sort_together_come_in_blocks_that_fit_the_memory(tmp_path):
    memory = 8 << 20
    with Sorter(tmp_path, memory, latest_only=False) as sorter:
        for n in range(40):
            sorter.add([(b"large", bytes(100_000)), *((b"small-%d" % n, b"") for _ in range(500))])
        sizes = [sum(len(value) for _, value in block) for block in sorter.blocks()]

    assert sum(sizes) == 40 * 100_000
    assert max(sizes) <= memory // 8
