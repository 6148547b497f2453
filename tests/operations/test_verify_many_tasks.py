"""An instance can have thousands of tasks, so verify asks the cluster about all of them at once."""

import shutil
from collections import Counter

import pytest

from streamctl import api
from streamctl.cluster.admin import Admin
from streamctl.cluster.connection import BrokerConnection
from streamctl.operations.erasure.run import check_erasure
from streamctl.operations.erasure.values import ErasureRequest
from streamctl.operations.verify.run import verify_state
from streamctl.operations.verify.values import VerifyRequest
from tests.harness.client import Sent
from tests.harness.logs import APP
from tests.harness.orders import START


@pytest.fixture(autouse=True)
def _no_topics(client):
    client.delete_everything()


def test_more_tasks_take_no_more_admin_requests(client, workspace, monkeypatch):
    topic, calls = f"{APP}-s-changelog", Counter()
    client.create_topic(topic, 12, {"cleanup.policy": "compact"})
    client.send(topic, [Sent(f"key-{number}", "v", START) for number in range(200)])
    workspace.declare("s", partitions=12)
    workspace.restore(from_log_dir=None, b=client.address)

    def count(name, method):
        monkeypatch.setattr(Admin, name, lambda *given, **named: calls.update([name]) or method(*given, **named))

    def requests_for(tasks):
        calls.clear()
        with api.open_cluster(api.Connection(client.address)) as cluster:
            result = verify_state(cluster, VerifyRequest(state_dir=workspace.state))
        assert (result.ok, len(result.stores)) == (True, tasks)
        return Counter(calls)

    for name in ("leaders", "bounds", "describe", "topic_ids"):
        count(name, getattr(Admin, name))
    of_all = requests_for(12)
    for partition in range(2, 12):
        shutil.rmtree(workspace.application_dir / f"0_{partition}")

    assert of_all["bounds"]
    assert of_all <= requests_for(2)


def test_small_partitions_are_fetched_together_with_the_same_findings(client, workspace, monkeypatch):
    topic, fetches, ask_fetch = f"{APP}-s-changelog", [], BrokerConnection.ask_fetch
    client.create_topic(topic, 40, {"cleanup.policy": "compact"})
    client.send(topic, [Sent(f"key-{number}", "v", START) for number in range(600)])
    client.transact({topic: [Sent("aborted", "v", START, 7)]}, commit=False)
    workspace.declare("s", partitions=40)
    workspace.restore(from_log_dir=None, b=client.address)
    producer = client.begin({topic: [Sent("open", "v", START, 9)]})
    monkeypatch.setattr(
        BrokerConnection, "ask_fetch", lambda *given, **named: fetches.append(1) or ask_fetch(*given, **named)
    )

    with api.open_cluster(api.Connection(client.address)) as cluster:
        assert verify_state(cluster, VerifyRequest(state_dir=workspace.state)).ok
        request = ErasureRequest(keys=["aborted", "open", "key-3"], application_id=APP, state_dir=workspace.state)
        found = {(each.key, each.kind.name) for each in check_erasure(cluster, request).occurrences}

    client.finish(producer, [topic], commit=False)
    assert found == {(b"aborted", "ABORTED"), (b"open", "OPEN"), (b"key-3", "LIVE"), (b"key-3", "ROW")}
    assert 0 < len(fetches) < 20
