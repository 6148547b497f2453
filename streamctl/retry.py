"""The one policy for requests that fail: which failures pass, how long to wait, and when to give up."""

import time
from http import HTTPStatus
from typing import Final

PASSING: Final = {
    -1: "UNKNOWN_SERVER_ERROR",
    3: "UNKNOWN_TOPIC_OR_PARTITION",  # From a broker that has yet to hear of a partition that others list.
    5: "LEADER_NOT_AVAILABLE",
    6: "NOT_LEADER_OR_FOLLOWER",
    7: "REQUEST_TIMED_OUT",
    8: "BROKER_NOT_AVAILABLE",
    9: "REPLICA_NOT_AVAILABLE",
    13: "NETWORK_EXCEPTION",
    14: "COORDINATOR_LOAD_IN_PROGRESS",
    15: "COORDINATOR_NOT_AVAILABLE",
    16: "NOT_COORDINATOR",
    19: "NOT_ENOUGH_REPLICAS",
    20: "NOT_ENOUGH_REPLICAS_AFTER_APPEND",
    41: "NOT_CONTROLLER",
    56: "KAFKA_STORAGE_ERROR",
    72: "LISTENER_NOT_FOUND",
    74: "FENCED_LEADER_EPOCH",
    75: "UNKNOWN_LEADER_EPOCH",
    78: "OFFSET_NOT_AVAILABLE",
    89: "THROTTLING_QUOTA_EXCEEDED",
    100: "UNKNOWN_TOPIC_ID",
    103: "INCONSISTENT_TOPIC_ID",
    # librdkafka's own, for a connection that failed.
    -166: "_TIMED_OUT_QUEUE",
    -181: "_SSL",
    -185: "_TIMED_OUT",
    -187: "_ALL_BROKERS_DOWN",
    -193: "_RESOLVE",
    -195: "_TRANSPORT",
}
"""Kafka's error codes after which to look the leader or coordinator up afresh, and ask again.

A connection of our own that fails raises OSError, which passes too.
"""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_LEAST_PATIENCE = 1.0


def passes(code: int) -> bool:
    return code in PASSING


def status_passes(status: int) -> bool:
    """The same for an answer over HTTP."""
    return status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or (
        status >= HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.NOT_IMPLEMENTED
    )


class Retry:
    """The attempts at one request. They go on until `timeout` seconds have passed with no progress."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._patience = max(timeout / 8, _LEAST_PATIENCE)
        self._deadline: float | None = None
        self._pause = _FIRST_PAUSE

    @property
    def patience(self) -> float:
        """Seconds for which the next attempt may hear nothing.

        It starts short, so that a silent broker is soon left for another. It doubles with each silence, so that a slow
        one gets its answer through.
        """
        left = self._timeout if self._deadline is None else self._deadline - time.monotonic()
        return min(self._patience, self._timeout / 2, max(left, _LEAST_PATIENCE))

    def again(self, error: object = None) -> bool:
        """After an attempt that failed: pauses and returns True, or returns False if the time is up."""
        silence = self.patience if isinstance(error, TimeoutError) else 0
        if self._deadline is None:
            self._deadline = time.monotonic() - silence + self._timeout
        if silence:
            self._patience = min(2 * self._patience, self._timeout)
        if time.monotonic() + self._pause >= self._deadline:
            return False
        time.sleep(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE, self._timeout / 10)
        return True

    def succeeded(self) -> None:
        """After progress, the next failure has the whole timeout again. The patience that was needed is kept."""
        self._deadline, self._pause = None, _FIRST_PAUSE
