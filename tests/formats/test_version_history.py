import random

import pytest

from streamctl.formats.binary import MalformedError
from streamctl.formats.version_history import KeyHistory, Run, Version


@pytest.mark.parametrize("seed", range(200))
def test_puts_in_any_order_give_each_value_its_span(seed):
    chance = random.Random(seed)
    puts = [
        Version(chance.randrange(40), chance.choice([None, b"", b"%d" % n])) for n in range(chance.randrange(1, 30))
    ]
    # Streams forgets a tombstone that has the very timestamp of the current value. A test on it holds us to that.
    puts = [put for n, put in enumerate(puts) if put.value is not None or put.valid_from not in dict(puts[:n])]
    history = KeyHistory(10, None, {})
    for put in puts:
        history.put(put)

    timeline = sorted(dict(puts).items())
    ends = [*(time for time, _ in timeline[1:]), None]
    expected = [(time, value, end) for (time, value), end in zip(timeline, ends, strict=True) if value is not None]
    runs = {segment: Run.unpack(run.pack()) for segment, run in sorted(history.runs.items())}
    past = [(*version, end) for run in runs.values() for version, end in run.spans() if version.value is not None]
    assert past + ([(*history.latest, None)] if history.latest else []) == expected
    assert all(end // 10 == segment for segment, run in runs.items() for _, end in run.spans())


def test_a_history_row_that_is_cut_anywhere_is_malformed():
    row = Run([Version(1, b"one"), Version(2, None), Version(3, b"three")], 4).pack()

    for size in range(len(row)):
        with pytest.raises(MalformedError):
            Run.unpack(row[:size])


def test_a_late_version_that_streams_has_put_first_is_read_in_its_place():
    row = Run([Version(436, b"bread"), Version(330, b"rice")], 468).pack()

    assert Run.unpack(row).spans() == [(Version(330, b"rice"), 436), (Version(436, b"bread"), 468)]
