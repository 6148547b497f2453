"""What Streams keeps in the metadata of a commit."""

import base64
import struct
from typing import NamedTuple, Self

_START, _SIZE, _MARK = struct.Struct(">bq"), struct.Struct(">i"), struct.Struct(">q")
_VERSIONS = (1, 2)
_LONGEST = 32_767
"""Kafka's protocol carries no longer string."""


class CommitMetadata(NamedTuple):
    time: int
    """The partition's stream time."""
    emitted: dict[str, int]
    """By store, the close time up to which an emit-on-close aggregation has emitted its windows."""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for a text that Streams would ignore too."""
        if len(text) > _LONGEST:
            return None
        try:
            data = base64.b64decode(text, validate=True)
            (version, time), at, emitted = _START.unpack_from(data), _START.size + _SIZE.size, {}
            for _ in range(_SIZE.unpack_from(data, _START.size)[0] if len(data) > _START.size else 0):
                end = at + _SIZE.size + _SIZE.unpack_from(data, at)[0]
                if end < at + _SIZE.size:
                    return None
                emitted[data[at + _SIZE.size : end].decode()] = _MARK.unpack_from(data, end)[0]
                at = end + _MARK.size
        except (ValueError, struct.error):
            return None
        return cls(time, emitted) if version in _VERSIONS else None

    def __str__(self) -> str:
        parts = [_START.pack(_VERSIONS[-1], self.time), _SIZE.pack(len(self.emitted)) if self.emitted else b""]
        for store, time in self.emitted.items():
            parts += [_SIZE.pack(len(store.encode())), store.encode(), _MARK.pack(time)]
        return base64.b64encode(b"".join(parts)).decode()
