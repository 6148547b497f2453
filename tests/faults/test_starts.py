"""An application that is started while streamctl writes its state."""

import shutil

import pytest

import streamctl as api
from tests.harness.application import Application, FailedError
from tests.harness.client import Sent
from tests.harness.killing import tasks
from tests.harness.orders import START
from tests.harness.starts import MODES, observe


def test_an_application_refuses_to_start_during_a_restore_or_a_migration_and_resumes_afterwards(client, tmp_path):
    app = Application(client, tmp_path, "4.2", "basic", settings=MODES["exactly-once"])
    app.create_inputs(2)
    client.send(app.topic("orders"), [Sent(f"key-{n}", "x", START, n % 2) for n in range(10)])
    app.process()
    like = shutil.move(app.state_dir, tmp_path / "like")
    refused = []

    def start_once(_):
        if app.version not in refused:
            before = tasks(app.state_dir / app.id)
            with pytest.raises(FailedError, match="Unable to initialize state"):
                app.process()
            assert tasks(app.state_dir / app.id) == before
            refused.append(app.version)

    request = api.RestoreRequest(
        state_dir=app.state_dir, application_id=app.id, clues=api.Clues(like=like), kafka_version=api.KafkaVersion(4, 2)
    )
    with api.open_cluster(api.Connection(client.address)) as cluster:
        api.apply_restore(cluster, api.plan_restore(cluster, request), on_progress=start_once)
    app.version = "4.4"
    plan = api.plan_migration(api.MigrationRequest(state_dir=app.state_dir, kafka_version=api.KafkaVersion(4, 4)))
    api.apply_migration(plan, on_progress=start_once)

    assert refused == ["4.2", "4.4"]
    assert observe(app) == {"0_0": ("resume", 0), "0_1": ("resume", 0)}
