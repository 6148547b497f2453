"""With no --state-dir, the commands that only read try the directory that Streams takes with no state.dir."""

import pytest

from streamctl.settings import default_state
from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import APP
from tests.harness.stores import snapshot

READERS = {
    "checkpoint show": {},
    "verify": {"checksums": True, "jobs": 1},
    "doctor": {"kafka_version": "4.4", "processing_guarantee": "at_least_once"},
    "discover": {},
}


@pytest.fixture(autouse=True)
def default(tmp_path, monkeypatch):
    """Stands for /tmp/kafka-streams, where the machine may have real state."""
    monkeypatch.setattr(default_state, "USUAL_TMPDIR", str(tmp_path / "tmp"))
    for name in ("JAVA_OPTS", "JDK_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp" / "kafka-streams"


@pytest.fixture
def filled(workspace, default):
    workspace.declare("s")
    workspace.write("s", [Sent("a", "1", 1000)])
    workspace.restore(state_dir=default)
    return workspace


@pytest.mark.parametrize("command", READERS)
def test_the_default_is_read_and_named(filled, default, command):
    result = streamctl(*command.split(), **READERS[command], output="json")

    assert result.json["application_id"] == APP
    assert f"Streams' default directory, {default}." in result.err


@pytest.mark.parametrize("command", list(READERS)[:3])
def test_a_default_without_the_application_is_a_usage_error_even_with_missing_ok(filled, default, command):
    refused = streamctl(*command.split(), **READERS[command], application_id="other", missing_ok=True, expect=2)

    assert "needs --state-dir" in refused.err
    assert f"no state of application other in Streams' default directory, {default}." in refused.err


@pytest.mark.parametrize("words", [("inspect-store", "--store", "s"), ("sql", "select key from s")])
def test_the_rows_of_the_default_are_read(filled, default, words):
    result = streamctl(*words, output="json")

    assert [row["key"] for row in result.json["rows"]] == ["a"]
    assert f"Streams' default directory, {default}." in result.err


def test_the_flag_and_the_settings_win_even_if_their_directory_is_empty(filled):
    for flags in ({"state_dir": "none"}, {"command_property": "state.dir=none"}):
        assert "default" not in streamctl("checkpoint", "show", **flags, expect=5).err


def test_no_command_that_changes_state_takes_the_default(filled, default):
    before = snapshot(default)

    streamctl("checkpoint", "migrate", kafka_version="3.9", execute=True, expect=2)
    streamctl("reset", local_only=True, application_id=APP, execute=True, expect=2)
    streamctl("restore", **filled.flags(state_dir=None, rebuild=True), expect=2)

    assert snapshot(default) == before


@pytest.mark.parametrize("version", ["3.0", "4.4"])
def test_it_is_where_real_streams_puts_its_state(client, tmp_path, monkeypatch, version):
    app = Application(client, tmp_path, version, "counts")
    app.create_inputs(1)
    client.send(app.topic("orders"), [Sent("ann", "tea")])
    file = app.properties()
    file.write_text("".join(line for line in file.read_text().splitlines(True) if not line.startswith("state.dir")))
    monkeypatch.setattr(app, "properties", lambda *_: file)
    app.jvm_options = [f"-Djava.io.tmpdir={app.home}"]
    app.process()

    by_setting = report("checkpoint", "show", command_config=file, command_property=f"java.io.tmpdir={app.home}")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Xmx1g -Djava.io.tmpdir={app.home}")

    assert report("checkpoint", "show", command_config=file) == by_setting
    assert {each["lag"] for each in by_setting["offsets"]} == {0}
