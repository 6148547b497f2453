"""An instance can have thousands of tasks, so verify asks the cluster about all of them at once."""

import shutil
from collections import Counter

from streamctl import api
from streamctl.cluster.admin import Admin
from streamctl.operations.verify.run import verify_state
from streamctl.operations.verify.values import VerifyRequest
from tests.harness.client import Sent
from tests.harness.logs import APP
from tests.harness.orders import START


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
