"""Compiles .proto text to a descriptor set. In a process of its own, as protoc prints its errors and can abort."""

import base64
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from streamctl.serdes.schemas import PROTOBUF, Schema, require
from streamctl.textfile import read_text

SPELT_OUT = "streamctl_map_entry"
"""A reserved name. It marks a map's entry that the schema has as a message, and that message indexes thus count."""

_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_NOISE = re.compile(r"WARNING|[IW][0-9]{4} |.*\bwarning: ")
_ROOT = "streamctl-root.proto"
_SAFE_NAME = re.compile(r"(?!.*\.\.)\w[\w./-]{0,200}")
_SECONDS = 60
# Confluent's registry knows these without a reference.
_BUILT_IN = {
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}


def compile_schema(schema: Schema) -> bytes:
    if (root := _serialized(_ROOT, schema.text)) is None:
        return _compile({**dict(schema.references), _ROOT: schema.text}, [])
    # protoc gathers the imports of a stand-in, whose place the compiled file then takes.
    stand_in = 'syntax = "proto3";' + "".join(f"import {json.dumps(name)};" for name in root.dependency)
    for message in _messages(root.message_type):
        message.reserved_name.extend([SPELT_OUT] if message.options.map_entry else [])
    files = FileDescriptorSet.FromString(_compile({**dict(schema.references), _ROOT: stand_in}, [])).file
    return FileDescriptorSet(file=[*files[:-1], root]).SerializeToString()


def _serialized(name: str, text: str) -> FileDescriptorProto | None:
    """Clients other than Java's register a descriptor in base64, and some registries hand that back."""
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        return None
    file.name = name
    return file if text else None


def compile_file(path: Path) -> bytes:
    """Imports are looked for beside the file, and then in each directory above it."""
    return _compile({_ROOT: read_text(path, "Protobuf schema")}, list(path.absolute().parents))


def _compile(files: dict[str, str], includes: list[Path]) -> bytes:
    require(PROTOBUF, "grpc_tools")
    with tempfile.TemporaryDirectory(prefix="streamctl-") as scratch:
        sources, result = Path(scratch, "sources"), Path(scratch, "set")
        compiled = {name: file for name, text in files.items() if (file := _serialized(name, text)) is not None}
        _write(sources, _BUILT_IN | {name: text for name, text in files.items() if name not in compiled})
        Path(scratch, "given").write_bytes(FileDescriptorSet(file=compiled.values()).SerializeToString())
        paths = [f"-I{each}" for each in (*includes, sources, *_google_types())] + ["--descriptor_set_in=given"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *paths, "--include_imports", f"-o{result}", _ROOT]
        try:
            done = subprocess.run(command, cwd=scratch, capture_output=True, timeout=_SECONDS, check=False)
        except subprocess.TimeoutExpired as error:
            raise ValueError("the schema takes too long to compile") from error
        if done.returncode:
            lines = done.stderr.decode(errors="replace").replace(f"{sources}/", "").splitlines()
            reason = next((line for line in lines if line and not _NOISE.match(line)), "protoc gave no reason")
            raise ValueError(f"the schema does not compile ({reason.replace(f'{_ROOT}:', 'line ').rstrip('.')})")
        return _with_maps(result.read_bytes())


def _with_maps(compiled: bytes) -> bytes:
    descriptors = FileDescriptorSet.FromString(compiled)
    for message in _messages(each for file in descriptors.file for each in file.message_type):
        if SPELT_OUT in message.reserved_name:
            message.options.map_entry = True
    return descriptors.SerializeToString()


def _messages(outer: Any) -> Iterator[Any]:
    for message in outer:
        yield message
        yield from _messages(message.nested_type)


def _write(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        if not _SAFE_NAME.fullmatch(name):
            raise ValueError(f"the schema imports {name!r}, which is not a relative path")
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        # Java's serializer registers a map as a message with this option, which protoc refuses.
        (directory / name).write_bytes(_MAP_ENTRY.sub(f'reserved "{SPELT_OUT}";', text).encode())


def _google_types() -> list[Path]:
    """Where google/type/date.proto and its like are installed."""
    spec = importlib.util.find_spec("google.type")
    return [Path(each).parents[1] for each in (spec and spec.submodule_search_locations) or ()]
