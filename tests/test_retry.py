"""The retry policy by itself, on a clock of the test's own."""

import pytest

from streamctl.retry import Retry


class Clock:
    now = 0.0

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("streamctl.retry.time", clock := Clock())
    clock.monotonic = lambda: clock.now
    return clock


def silences(clock, retry):
    """How long each attempt waits for a broker that never answers."""
    waits = []
    while not waits or retry.again(TimeoutError()):
        waits.append(retry.patience)
        clock.sleep(waits[-1])
    return waits


def test_a_silent_broker_is_left_soon_and_a_slow_one_gets_half_of_the_timeout(clock):
    waits = silences(clock, Retry(32))

    assert waits[:3] == [4, 8, 16]
    assert clock.now == pytest.approx(32)


@pytest.mark.parametrize("timeout", [0.3, 1, 30, 3600])
def test_no_attempt_uses_up_the_timeout_and_together_they_do(clock, timeout):
    assert max(silences(clock, Retry(timeout))) <= timeout / 2
    assert clock.now == pytest.approx(timeout, rel=0.1)


def test_failures_that_come_at_once_are_repeated_ever_more_slowly_until_the_timeout(clock):
    retry, times = Retry(30), [0]
    while retry.again(ConnectionRefusedError()):
        times.append(clock.now)

    assert times[1] < 0.1
    assert len(times) < 40
    assert 29 <= times[-1] <= 30


def test_progress_gives_the_next_failure_the_whole_timeout(clock):
    retry = Retry(30)
    assert retry.again()
    clock.sleep(100)
    assert not retry.again()

    retry.succeeded()

    assert retry.again()
