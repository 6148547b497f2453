"""Finds where the whole batches of a fetch end. That takes a step for each batch, so the kernel does it if it can."""

from streamctl.fold.path import is_native
from streamctl.log import batch


def whole_batches(data: bytes, until: int = batch.NO_LIMIT) -> tuple[int, int, tuple[int, int]]:
    """As `streamctl.log.batch.whole_batches`."""
    if is_native():
        from streamctl.fold import _kernel

        return _kernel.whole_batches(data, until)
    return batch.whole_batches(data, until)
