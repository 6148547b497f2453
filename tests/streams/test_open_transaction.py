"""A restore that meets an open transaction leaves an offset from which Streams replays all that it left out."""

from tests.harness.application import EXACTLY_ONCE, Application
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.orders import START


def test_streams_replays_the_committed_record_behind_a_transaction_that_was_open_at_offset_0(client, tmp_path):
    app = Application(client, tmp_path, "4.4", "upgraded", settings={"processing.guarantee": EXACTLY_ONCE})
    app.create_inputs(1)
    changelog, topology = app.changelog("upgraded"), tmp_path / "topology.txt"
    topology.write_text(app.describe())
    client.create_topic(changelog, config={"cleanup.policy": "compact"})
    producer = client.begin({changelog: [Sent("aborted", "1", START)]})
    client.send(changelog, [Sent("committed", "1", START)])
    flags = {"command_config": app.properties(), "topology": topology, "jobs": 1}

    restored = report("restore", kafka_version="4.4", assume_defaults=True, **flags)
    client.finish(producer, [changelog], commit=False)

    assert any("has an open transaction of producer" in warning for warning in restored["warnings"])
    with app.running() as instance:
        assert instance.ask("replayed") == {"upgraded": 1}
        assert [row[0] for row in instance.ask("key-value", store="upgraded")] == ["committed"]
