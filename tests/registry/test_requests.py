"""What the real registry cannot show: logins, GUIDs, and how often it is asked."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from streamctl.cli.formats import Formats
from streamctl.errors import UnreachableError
from streamctl.registry.schemas import RegistrySchemas
from streamctl.serdes.choice import Serdes
from streamctl.settings.registry import RegistryAddress
from tests.harness.cli import streamctl
from tests.harness.logs import APP

GUID = uuid.UUID(int=7)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        answer = self.server.answers.get(self.path)
        self.send_response(self.server.status or (404 if answer is None else 200))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.status, running.answers = [], None, {"/schemas/types": []}
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def serde(server, name):
    return Serdes(RegistrySchemas(RegistryAddress(server.url))).named(name)


def test_an_unknown_id_is_asked_for_once(server):
    avro = serde(server, "avro")
    assert all("no schema with id 5" in avro.show(b"\0\0\0\0\5x").problem for _ in range(3))
    assert server.asked.count(("/schemas/ids/5", None)) == 1


def test_a_guid_in_a_header_is_followed_by_message_indexes(server):
    text = 'syntax = "proto3"; message A {} message B { int32 n = 1; }'
    server.answers[f"/schemas/guids/{GUID}"] = {"schemaType": "PROTOBUF", "schema": text}
    assert serde(server, "auto").show(b"\x08\x03", b"\x01" + GUID.bytes + b"\x02\x02").value == '{"n":3}'


def test_a_reference_cannot_name_a_file_outside_the_scratch_directory(server, tmp_path):
    references = [{"name": str(tmp_path / "a.proto"), "subject": "a", "version": 1}]
    server.answers["/schemas/ids/1"] = {"schemaType": "PROTOBUF", "schema": "", "references": references}
    server.answers["/subjects/a/versions/1?deleted=true"] = {"schema": "", "references": references}
    assert "not a relative path" in serde(server, "protobuf").show(b"\0\0\0\0\1\0").problem
    assert not (tmp_path / "a.proto").exists()


@pytest.mark.parametrize(
    ("setting", "sent"),
    [("basic.auth.user.info=u:hunter2", "Basic dTpodW50ZXIy"), ("bearer.auth.token=hunter2", "Bearer hunter2")],
)
def test_a_denied_login_ends_the_command_at_once_and_does_not_show(server, workspace, setting, sent):
    server.status = 401
    workspace.declare("s")
    workspace.write("s", [(f"k{n}", bytes([0, 0, 0, 0, n, 0])) for n in (1, 2, 3)])
    workspace.restore()
    settings = [f"schema.registry.url={server.url}", setting]
    result = streamctl("inspect-store", workspace.state, store="s", command_property=settings, debug=True, expect=6)
    assert server.asked == [(f"/schemas/ids/1?subject={APP}-s-changelog-value", sent)]
    assert "hunter2" not in result.out + result.err


def test_an_unusable_url_in_the_settings_matters_only_for_a_framed_record(workspace):
    workspace.declare("s")
    workspace.write("s", [("plain", "v"), ("framed", b"\0\0\0\0\1x")])
    workspace.restore()
    flags = {"store": "s", "command_property": "schema.registry.url=mock://a"}
    streamctl("inspect-store", workspace.state, key="plain", **flags)
    assert "URL is malformed" in streamctl("inspect-store", workspace.state, key="framed", expect=2, **flags).err


def test_a_map_reads_as_javas_serializer_registers_it(server):
    text = """syntax = "proto3"; package p; message A { repeated .p.A.CountsEntry counts = 1;
        message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message B { int32 n = 1; } }"""
    server.answers["/schemas/ids/1"] = {"schemaType": "PROTOBUF", "schema": text}
    protobuf = serde(server, "protobuf")
    assert protobuf.show(b"\0\0\0\0\1\0\n\5\n\1a\x10\2").value == '{"counts":{"a":2}}'
    assert protobuf.show(b"\0\0\0\0\1\4\0\2\x08\3").value == '{"n":3}'


def test_malformed_references_are_not_a_registrys(server):
    server.answers["/schemas/ids/1"] = {"schema": '"int"', "references": ["a"]}
    with pytest.raises(UnreachableError, match="does not answer like"):
        serde(server, "avro").show(b"\0\0\0\0\1\0")


def test_an_id_is_looked_up_in_the_context_of_its_subject(server):
    server.answers["/schemas/ids/1"] = {"schema": '"int"'}
    server.answers["/schemas/ids/1?subject=shop-s-changelog-value"] = {"schema": '"boolean"'}
    formats = Formats(Serdes(RegistrySchemas(RegistryAddress(server.url))), None, None, application_id="shop")

    assert formats.decoding("s").value.show(b"\0\0\0\0\1\1").value is True
    assert formats.decoding("s").key.show(b"\0\0\0\0\1\1").value == -1


def test_a_sampled_key_has_the_frame_that_its_subject_listed(server):
    server.answers["/subjects/t-key/versions?deleted=true"] = [1]
    server.answers["/subjects/t-key/versions/1?deleted=true"] = {"id": 1, "schema": '"string"'}
    server.answers["/schemas/ids/1"] = {"schema": '"int"'}
    server.answers["/schemas/ids/1?subject=t-key"] = {"schema": '"string"'}
    avro = serde(server, "avro")

    assert list(avro.catalog.frames_of("t-key")) == [avro.frame_of(b"\0\0\0\0\1\2a")]
    assert avro.show(b"\0\0\0\0\1\2a").value == "a"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "lists version 1"),
        ({"id": 1, "schema": '"string"', "ruleSet": {"domainRules": [{"kind": "TRANSFORM"}]}}, "encryption"),
    ],
)
def test_a_version_under_which_no_key_can_be_written_is_not_passed_over(server, answer, cause):
    server.answers["/subjects/t-key/versions?deleted=true"] = [1]
    server.answers["/subjects/t-key/versions/1?deleted=true"] = answer

    with pytest.raises(ValueError, match=cause):
        list(serde(server, "avro").catalog.frames_of("t-key"))


def test_a_context_strategy_needs_the_context_in_the_url():
    flags = {"command_property": "context.name.strategy=com.example.ByTenant"}

    assert "/contexts/" in streamctl("config", schema_registry="http://r", expect=2, **flags).err
    streamctl("config", schema_registry="http://r/contexts/.shop", **flags)
