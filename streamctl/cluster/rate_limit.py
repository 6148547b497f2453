"""Keeps reading below a number of bytes a second."""

import time

_LARGEST_FETCH, _SMALLEST_FETCH = 2 << 20, 16 << 10


class RateLimiter:
    def __init__(self, rate: int | None) -> None:
        self.is_limited = rate is not None
        self.fetch_size = _LARGEST_FETCH if rate is None else min(max(rate // 8, _SMALLEST_FETCH), _LARGEST_FETCH)
        self._rate = rate
        self._free_at = time.monotonic()

    def spend(self, size: int) -> None:
        """Waits until `size` bytes are paid for. A pause in reading earns no burst of more than one fetch."""
        if self._rate:
            now = time.monotonic()
            self._free_at = max(self._free_at + size / self._rate, now)
            time.sleep(self._free_at - now)
