"""Records what this release offers and stores. tests/contract holds every later release to that."""

import contextlib
import tarfile
import tempfile
from pathlib import Path

import streamctl as api
from streamctl.stores.repair_history import history_topic
from tests.harness import contract, json_tour
from tests.harness.broker import Broker
from tests.harness.cli import streamctl
from tests.harness.client import Client


def record(directory):
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, Broker(Path(name, "broker")) as broker, contextlib.chdir(name):
        client = Client(broker.address)
        repaired, repair_lines = json_tour.of_snapshots_and_repairs(client, Path(name, "repairs"))
        recorded = {
            "command-line": contract.command_lines(),
            "exit-codes": contract.exit_code_lines(),
            "python": contract.shortest_python_lines(),
            "json-without-a-cluster": json_tour.on_the_demo(Path(name)),
            "json-with-a-cluster": json_tour.on_a_cluster(client, Path(name, "tour")),
            "json-of-snapshots-and-repairs": repair_lines,
        }
        for kind, lines in recorded.items():
            (directory / f"{kind}.txt").write_text("".join(f"{line}\n" for line in sorted(set(lines))))
        _pack(directory / "stored.tar.xz", _store_everything(client, Path(name, "stored")))
        (history, *_) = client.read(history_topic(repaired.id))
        (repaired.home / "history-record").write_bytes(history.value())
        _pack(directory / "repairs.tar.xz", sorted(repaired.home.iterdir()))


def _pack(target, paths):
    with tarfile.open(target, "w:xz") as archive:
        for path in paths:
            archive.add(path, path.name)


def _store_everything(client, home):
    """One of each file that restore, discover and reset write, for the application `app`."""
    space = json_tour.small_application(client, home, "app")
    cluster = {"b": client.address, "application_id": "app"}
    restore = cluster | {"layout": space.layout, "kafka_version": "4.4"}
    for name in ("restored", "cleared"):
        streamctl("restore", state_dir=home / name, **restore)
    streamctl("discover", like=home / "restored", save=home / "saved.toml", **cluster)
    streamctl("reset", local_only=True, state_dir=home / "cleared", once="first", execute=True)
    _interrupt_a_shard(client, space, home / "half-filled")
    streamctl("reset", all_input_topics=True, dry_run=True, save_plan=home / "plan.json", **cluster)
    streamctl("reset", all_input_topics=True, execute=True, backup_dir=home / "backup", **cluster)
    return [home / name for name in ("restored", "cleared", "half-filled", "saved.toml", "plan.json", "backup")]


def _interrupt_a_shard(client, space, state_dir):
    def interrupt(_):
        raise KeyboardInterrupt

    request = api.RestoreRequest(state_dir=state_dir, clues=api.Clues(layout=space.layout), shard=api.Shard(0, 1))
    with api.open_cluster(api.Connection(client.address)) as cluster, contextlib.suppress(KeyboardInterrupt):
        api.apply_restore(cluster, api.plan_restore(cluster, request), on_progress=interrupt)


if __name__ == "__main__":
    record(contract.RELEASES / api.__version__.rpartition(".")[0])
