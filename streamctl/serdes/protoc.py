"""Compiles .proto text to a descriptor set. In a process of its own, as protoc prints its errors and can abort."""

import base64
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from streamctl.serdes.schemas import PROTOBUF, Schema, require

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
        return _compile({**dict(schema.references), _ROOT: schema.text}, _ROOT, [])
    # protoc gathers the imports of a stand-in, whose place the compiled file then takes.
    stand_in = 'syntax = "proto3";' + "".join(f"import {json.dumps(name)};" for name in root.dependency)
    files = FileDescriptorSet.FromString(_compile({**dict(schema.references), _ROOT: stand_in}, _ROOT, [])).file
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
    path = path.absolute()
    return _compile({}, str(path), list(path.parents))


def _compile(files: dict[str, str], root: str, includes: list[Path]) -> bytes:
    require(PROTOBUF, "grpc_tools")
    with tempfile.TemporaryDirectory(prefix="streamctl-") as scratch:
        sources, result = Path(scratch, "sources"), Path(scratch, "set")
        compiled = {name: file for name, text in files.items() if (file := _serialized(name, text)) is not None}
        _write(sources, _BUILT_IN | {name: text for name, text in files.items() if name not in compiled})
        Path(scratch, "given").write_bytes(FileDescriptorSet(file=compiled.values()).SerializeToString())
        paths = [f"-I{each}" for each in (*includes, sources, *_google_types())] + ["--descriptor_set_in=given"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *paths, "--include_imports", f"-o{result}", root]
        try:
            done = subprocess.run(command, cwd=scratch, capture_output=True, timeout=_SECONDS, check=False)
        except subprocess.TimeoutExpired as error:
            raise ValueError("the schema takes too long to compile") from error
        if done.returncode:
            reason = done.stderr.decode(errors="replace").partition("\n")[0]
            raise ValueError(f"the schema does not compile ({reason})")
        return result.read_bytes()


def _write(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        if not _SAFE_NAME.fullmatch(name):
            raise ValueError(f"the schema imports {name!r}, which is no relative path")
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())


def _google_types() -> list[Path]:
    """Where google/type/date.proto and its like are installed."""
    spec = importlib.util.find_spec("google.type")
    return [Path(each).parents[1] for each in (spec and spec.submodule_search_locations) or ()]
