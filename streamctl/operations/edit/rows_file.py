"""Edits as JSON Lines, in the form that `inspect-store -o jsonl` prints."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from streamctl.errors import UsageError
from streamctl.formats.base import StoreFormat
from streamctl.operations.edit.values import EditAction, KeyEdit, Typed
from streamctl.operations.repair.sources import KeyChange, Logged
from streamctl.serdes.builtin import Serde, serde_named
from streamctl.textfile import read_text

_VERSION = 1
_ABSENT = msgspec.Raw(b"")
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Header(msgspec.Struct):
    key: str
    value: str | None
    value_format: str | None = None


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    """Keys and values stay text, since parsing would round their numbers. A misspelt field must not be ignored."""

    key: msgspec.Raw
    value: msgspec.Raw = _ABSENT
    key_format: str | None = None
    value_format: str | None = None
    partition: _Number | None = None
    window_start: _Number | None = None
    session_start: _Number | None = None
    session_end: _Number | None = None
    timestamp: Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)] | None = None
    headers: list[_Header] | None = None
    valid_to: int | None = None
    schema_version: int = _VERSION
    table: str = "rows"
    task: str | None = None
    offset: int | None = None
    sequence: int | None = None
    key_error: str | None = None
    value_error: str | None = None


def read_edits(
    path: Path, action: EditAction, keys: Callable[[str | None], Serde], values: Callable[[str | None], Serde]
) -> list[KeyEdit]:
    """`keys` and `values` give the format for a row's `key_format` and `value_format`."""
    edits = []
    for number, line in enumerate(read_text(path, "file of rows").split("\n"), 1):
        try:
            edits += [_edit(msgspec.json.decode(line, type=_Row), action, keys, values)] if line.strip() else []
        except (msgspec.MsgspecError, ValueError, RecursionError, UsageError) as error:
            raise UsageError(
                f"Line {number} of {path} is not a usable row: {str(error).rstrip('.')}.",
                'Write one row per line, as `streamctl inspect-store -o jsonl` does: {"key": "alice", "value": 42}.',
            ) from error
    if not edits:
        raise UsageError(f"{path} has no rows.", "Check the command that wrote the file.")
    return edits


def _edit(
    row: _Row, action: EditAction, keys: Callable[[str | None], Serde], values: Callable[[str | None], Serde]
) -> KeyEdit:
    if row.schema_version != _VERSION or row.table != "rows":
        raise ValueError("it is not from the table `rows` of schema version 1")
    if row.valid_to is not None:
        raise ValueError("it is a past version of its key, and only the current version can be edited")
    if bytes(row.key) == b"null":
        raise ValueError("its key is null")
    value = None
    if action is EditAction.PUT and bytes(row.value) == b"null":
        if row.value_format in ("json", "json-schema", "avro"):
            raise ValueError("its null may be a value. To delete the key, also set value_format to null")
        action = EditAction.DELETE
    elif action is EditAction.PUT:
        if not bytes(row.value):
            raise ValueError("it has no value. To delete the key, write null or pass --delete")
        value = _typed(row.value, values(row.value_format))
    headers = None if row.headers is None else tuple(map(_header, row.headers))
    times = row.window_start, row.session_start, row.session_end
    return KeyEdit(_typed(row.key, keys(row.key_format)), action, value, *times, row.partition, row.timestamp, headers)


def _typed(raw: msgspec.Raw, serde: Serde) -> Typed:
    text = bytes(raw).decode()
    is_quoted = text.startswith('"') and serde.name not in ("json", "json-schema", "avro", "protobuf")
    return Typed(json.loads(text) if is_quoted else text, serde)


def _header(header: _Header) -> tuple[str, bytes | None]:
    return header.key, None if header.value is None else serde_named(header.value_format or "string").encode(
        header.value
    )


def undo_rows(store_format: StoreFormat, changes: Iterable[tuple[int, KeyChange]]) -> str:
    """The rows that put the old records back, from the changes with their partitions. All bytes are given as hex."""
    lines = []
    for partition, change in changes:
        old = change.old or Logged(None, change.new.timestamp)
        (entry,) = store_format.logged_entries(old.record(change.key))
        headers = [{"key": name, "value": _hex(value), "value_format": "hex"} for name, value in old.headers]
        row = {"schema_version": _VERSION, "partition": partition, "key": entry.key.hex(), "key_format": "hex"}
        row |= {**entry.details, "value": _hex(old.value), "value_format": "hex", "timestamp": old.timestamp}
        lines.append(json.dumps({**row, "headers": headers}) + "\n")
    return "".join(lines)


def _hex(data: bytes | None) -> str | None:
    return None if data is None else data.hex()
