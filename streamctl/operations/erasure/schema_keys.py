"""Serializes the keys to search for under every version of their schema, and checks that none was missed.

Only the parent process talks to the registry. Workers get plain bytes, and hand back the keys that they sampled.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from streamctl.errors import UndecidedError, UsageError
from streamctl.operations.erasure.key_format import KeyFormatCheck, format_mismatch, is_written_like
from streamctl.operations.erasure.search_keys import SearchKeys, quoted
from streamctl.operations.erasure.values import Doubt
from streamctl.serdes.builtin import AUTO
from streamctl.serdes.catalog import Frame
from streamctl.serdes.framed import SchemaSerde, bodies_of
from streamctl.serdes.pasted import printed_bytes
from streamctl.serdes.schemas import AVRO, JSON_SCHEMA, PROTOBUF, Codec, as_json, typed_values

_HINT = (
    "Give the key's exact bytes with --key-format hex. If the stores have different key formats, run one check for "
    "each format, with --store or --topic."
)


class SchemaKeys:
    def __init__(self, texts: Sequence[str], serde: SchemaSerde, topics: Iterable[str]) -> None:
        if not texts or not all(texts):
            raise UsageError(
                "The key to look for is empty.", "If --key comes from a shell variable, check that it is set."
            )
        self._texts, self._serde = {AUTO.parse(text): text for text in texts}, serde
        self._frames: dict[Frame, None] = {}
        self._unreadable: list[Doubt] = []
        self._bodies: dict[bytes, dict[Codec, list[bytes] | str]] = {}
        for subject in (f"{topic}-key" for topic in topics):
            try:
                self._frames |= {
                    each: None for each in serde.catalog.frames_of(subject) if each.codec.kind == serde.name
                }
            except ValueError as error:
                message = f"A version of the subject {subject} cannot be read: {error}."
                self._unreadable.append(Doubt(UndecidedError(message, _HINT)))

    def search_keys(self) -> SearchKeys:
        """The keys under every schema id that is known so far."""
        serialized: dict[bytes, set[bytes]] = defaultdict(set)
        bodies: dict[bytes, set[bytes]] = defaultdict(set)
        for key, text in self._texts.items():
            if text.startswith("0x") and (printed := printed_bytes(text, self._serde)):
                serialized[printed].add(key)  # As a key that does not decode is printed.
            self._bodies[key] = bodies_of(text, (frame.codec for frame in self._frames))
            for prefix, codec in self._frames:
                for body in () if isinstance(found := self._bodies[key][codec], str) else found:
                    serialized[prefix + body].add(key)
                    bodies[body].add(key)
        return SearchKeys(self._serde.name, tuple(self._texts), {}, _frozen(serialized), _frozen(bodies))

    def add_sampled_schemas(self, checks: Mapping[str, KeyFormatCheck]) -> bool:
        """Adds the schema ids of the sampled keys. True if some are new, as when they belong to another subject."""
        before = len(self._frames)
        for check in checks.values():
            self._frames |= {found[0]: None for decodings in check.samples if (found := self._read(decodings))}
        return len(self._frames) > before

    def doubts(self, checks: Mapping[str, KeyFormatCheck]) -> Iterator[Doubt]:
        yield from self._unreadable
        for where, check in checks.items():
            read = [(decodings[0], self._read(decodings)) for decodings in check.samples]
            if mismatched_key := next(
                (key for key, found in read if not (found and self._is_reproducible(*found))), None
            ):
                yield Doubt(UndecidedError(format_mismatch(self._serde.name, where, mismatched_key), _HINT))
            elif self._serde.name == JSON_SCHEMA:
                yield from self._json_doubts(where, [found for _, found in read if found])
        used = {found[0].codec for check in checks.values() for each in check.samples if (found := self._read(each))}
        for key, bodies in self._bodies.items():
            reasons = {codec: each for codec, each in bodies.items() if isinstance(each, str)}
            # The other messages of a .proto file are candidates too, and need not fit.
            relevant = [each for codec, each in reasons.items() if codec in used or codec.kind != PROTOBUF]
            if reason := next(iter(reasons.values() if len(reasons) == len(bodies) else relevant), None):
                message = f"{quoted(key)} cannot be written in every schema that the stored keys may have: {reason}."
                yield Doubt(UndecidedError(message, _HINT), frozenset([key]))
            elif self._serde.name == AVRO and (field := _omitted_field(self._texts[key], bodies)):
                message = f"{quoted(key)} leaves out the field {field}, so only the field's default was searched for."
                yield Doubt(UndecidedError(message, "Give every field of the key's schema in --key."), frozenset([key]))

    def _read(self, decodings: Sequence[bytes]) -> tuple[Frame, bytes] | None:
        for key in decodings:
            with suppress(ValueError, RecursionError):
                frame = self._serde.frame_of(key)
                frame.codec.decode(body := key[len(frame.prefix) :])
                return frame, body
        return None

    def _is_reproducible(self, frame: Frame, body: bytes) -> bool:
        """Whether typing a stored key would find it."""
        if self._serde.name == JSON_SCHEMA:
            return True
        found = bodies_of(as_json(frame.codec.decode(body)), [frame.codec])[frame.codec]
        return not isinstance(found, str) and body in found

    def _json_doubts(self, where: str, stored: Sequence[tuple[Frame, bytes]]) -> Iterator[Doubt]:
        for key, bodies in self._bodies.items():
            for frame, body in stored:
                if isinstance(found := bodies[frame.codec], str) or not is_written_like(found, body):
                    message = f"{quoted(key)} is not written like the keys of {where}, such as {quoted(body)}."
                    yield Doubt(
                        UndecidedError(message, f"Write the key exactly as the stored keys are written. {_HINT}"),
                        frozenset([key]),
                    )
                    break


def _omitted_field(text: str, bodies: Mapping[Codec, list[bytes] | str]) -> str | None:
    typed = set(_field_names(typed_values(text)[0]))
    written = (json.loads(as_json(codec.decode(each[0]))) for codec, each in bodies.items() if isinstance(each, list))
    return next((name for value in written for name in _field_names(value) if name not in typed), None)


def _field_names(value: object) -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield name
        yield from (f"{name}.{each}" for each in _field_names(inner))


def _frozen(keys: Mapping[bytes, set[bytes]]) -> dict[bytes, frozenset[bytes]]:
    return {data: frozenset(each) for data, each in keys.items() if data}
