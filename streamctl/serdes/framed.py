"""The formats that have schemas, and the default format where there is a registry."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from streamctl.errors import UsageError
from streamctl.serdes.builtin import AUTO, Serde, Shown
from streamctl.serdes.catalog import Catalog, Frame
from streamctl.serdes.schemas import KINDS, Codec, MissingExtraError, typed_values
from streamctl.serdes.wire import split_id

_LONG = 8


@dataclass(frozen=True)
class SchemaSerde(Serde):
    catalog: Catalog

    @classmethod
    def of(cls, kind: str, catalog: Catalog) -> "SchemaSerde":
        def refuse(_: object) -> NoReturn:
            raise UsageError(
                f"Keys in the format {kind} cannot be searched by prefix or range.",
                "Look up one key with --key, or give the bytes with --key-format hex.",
            )

        return cls(kind, refuse, refuse, catalog)

    def show(self, data: bytes | None, header: bytes | None = None) -> Shown:
        if data is None:
            return Shown(None, None)
        try:
            prefix, codec = self.frame_of(data, header)
            return Shown(codec.decode(data[len(prefix) :]), self.name)
        except (ValueError, RecursionError) as error:
            return Shown(data.hex(), "hex", f"not {self.name}: {error}")

    def frame_of(self, data: bytes, header: bytes | None = None) -> Frame:
        frame = self.catalog.frame_of(data, header)
        if frame.codec.kind != self.name:
            raise ValueError(f"its schema is {frame.codec.kind}")
        return frame


@dataclass(frozen=True)
class AutoSerde(Serde):
    """The format auto where there is a registry: it also decodes whatever carries a schema id."""

    catalog: Catalog

    @classmethod
    def of(cls, catalog: Catalog) -> "AutoSerde":
        return cls(AUTO.name, AUTO.decode, AUTO.encode, catalog)

    def of_kind(self, kind: str) -> SchemaSerde:
        return replace(SchemaSerde.of(kind, self.catalog), recipe=(self.of_kind, (kind,)))

    def of_most(self, stored: Sequence[tuple[bytes, bytes | None]]) -> SchemaSerde | None:
        """The format with schemas that most of these keys or values have, each given with its header."""
        counts = Counter(self.show(*each).format for each in stored)
        return next((self.of_kind(kind) for kind in KINDS if 2 * counts[kind] > len(stored)), None)

    def show(self, data: bytes | None, header: bytes | None = None) -> Shown:
        if data is None or (header is None and not _looks_framed(data)):
            return AUTO.show(data)
        try:
            prefix, codec = self.catalog.frame_of(data, header)
            return Shown(codec.decode(data[len(prefix) :]), codec.kind)
        except MissingExtraError as error:
            return Shown(data.hex(), "hex", f"{error} {error.hint}")
        except (ValueError, RecursionError) as error:
            # Every large long starts as a frame does.
            return Shown(data.hex(), "hex", None if header is None and len(data) == _LONG else f"not decoded: {error}")


def bodies_of(text: str, codecs: Iterable[Codec]) -> dict[Codec, list[bytes] | str]:
    """For each codec, the bytes that it may have written for a typed key, or why it cannot have written any."""
    values, distinct = typed_values(text), list(dict.fromkeys(codecs))
    reduced = []
    for codec in distinct:
        with suppress(ValueError, RecursionError):
            codec.encodings(values[0])
            reduced.append(codec.without_defaults(values[0]))
    return {codec: _bodies(codec, values, reduced) for codec in distinct}


def _bodies(codec: Codec, values: list[Any], fallbacks: list[Any]) -> list[bytes] | str:
    reasons: list[str] = []
    for tier in (values, fallbacks):
        found: list[bytes] = []
        for value in tier:
            try:
                found += codec.encodings(value)
            except (ValueError, RecursionError) as error:
                reasons.append(str(error))
        if found:
            return list(dict.fromkeys(found))
    return reasons[0]


def _looks_framed(data: bytes) -> bool:
    """No schema has the id 0, with which every small long starts."""
    return data[:1] == b"\x00" and (tagged := split_id(data)) is not None and tagged.schema_id != 0
