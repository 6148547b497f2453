"""Which kind the DSL has most likely given a window or session store that has no segment to show it.

This only orders the kinds, and settles nothing: the code can hand any aggregate a store of another kind.
"""

import math
from collections.abc import Sequence

from streamctl.application.evidence import Evidence
from streamctl.formats.kinds import FORMATS
from streamctl.model.topics import Record
from streamctl.stores import health
from streamctl.stores.local import possible_kinds


def likeliest_first(
    kinds: list[str], store: str, records: Sequence[Record], evidence: Evidence
) -> tuple[list[str], list[str]]:
    """The kinds, which come with the plain default first, and the evidence that has changed their order."""
    default = FORMATS.get(kinds[0])
    if len(kinds) == 1 or default is None or default.in_memory or default.shape not in ("window", "session"):
        return kinds, []
    on_close, has_headers = store in evidence.group.emitting_on_close, _has_headers_format(evidence)
    is_sliding = on_close and default.shape == "window" and _slides(kinds[0], records)

    def misfit(kind: str) -> tuple[bool, ...]:
        return (
            kind not in FORMATS or FORMATS[kind].shape != default.shape,
            on_close and "time-ordered" not in kind,
            has_headers and not kind.startswith("headers-"),
            is_sliding and not kind.startswith("indexed-"),
        )

    ordered = sorted(kinds, key=misfit)
    sources = ["commit metadata"] * on_close + ["the format of the other stores"] * has_headers
    return ordered, sources if ordered[0] != kinds[0] else []


def _has_headers_format(evidence: Evidence) -> bool:
    """dsl.store.format holds for the whole application, and a key-value store shows it even when it is empty."""
    copies = [store for task in evidence.tasks for store in task.stores.values() if not store.directory.segmented]
    kinds = {kind for copy in copies if health.shows_kind(copy) for kind in possible_kinds([copy])}
    return "headers-key-value" in kinds and "timestamped-key-value" not in kinds


def _slides(kind: str, records: Sequence[Record]) -> bool:
    """Other windows start at multiples of their advance, and sliding ones at any millisecond."""
    window = FORMATS[kind]
    starts = [window.logged_entries((key, None, 0, None, 0))[0].details["window_start"] for key, *_ in records]
    return math.gcd(*(start for start in starts if isinstance(start, int))) == 1
