"""Session stores."""

from typing import ClassVar

from streamctl.formats.base import Detail
from streamctl.formats.binary import MalformedError, i64_at
from streamctl.formats.segmented import Segmented
from streamctl.formats.table import Times
from streamctl.model.query import Query


class Session(Segmented):
    """The tail is the session's end and then its start. A query finds the sessions that overlap its times."""

    shape = "session"
    tail_size = 16
    details: ClassVar = {"session_start": Detail.TIME, "session_end": Detail.TIME}

    def read_tail(self, tail: bytes) -> dict[str, int]:
        end, start = i64_at(tail, 0), i64_at(tail, 8)
        if not 0 <= start <= end:
            raise MalformedError("the key does not end in the bounds of a session")
        return {"session_start": start, "session_end": end}

    def wanted_times(self, query: Query) -> Times:
        return Times(query.from_time)

    def wants_tail(self, tail: bytes, query: Query) -> bool:
        return super().wants_tail(tail, query) and i64_at(tail, 8) <= query.to_time
