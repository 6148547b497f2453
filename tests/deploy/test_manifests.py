"""Runs the arguments and variables of deploy/kubernetes. `make kubernetes` has an API server check their form."""

import os
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.cli.test_manual import COMMANDS
from tests.harness.application import unique
from tests.harness.cli import streamctl
from tests.harness.client import Sent
from tests.harness.manifests import DIRECTORY, FILES, pods_of
from tests.harness.snapshots import rows_in

PARTITIONS = 6
SNAPSHOTS = "s3://state/shop"


class Kubelet:
    """Runs the streamctl containers of pods in this process, with a directory for each volume."""

    def __init__(self, home, secrets):
        self._home, self._secrets = home, secrets

    def apply(self, file):
        """Returns the state directory of each pod's application container, if it has one."""
        states = []
        for pod in pods_of((DIRECTORY / file).read_text()):
            volumes = {each["name"]: self._volume(each) for each in pod["spec"]["volumes"]}
            for container in [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]:
                variables = self._variables(pod, container)
                mounts = {
                    each["mountPath"]: volumes[each["name"]] / expanded(each.get("subPathExpr", ""), variables)
                    for each in container.get("volumeMounts", ())
                }
                if container["image"] == "streamctl":
                    self._run(container, variables, mounts)
                else:
                    states.append(Path(on_host("/data/state", mounts)))
        return states

    def _run(self, container, variables, mounts):
        assert "command" not in container, "the image's entry point is streamctl"
        words = [on_host(expanded(each, variables), mounts) for each in container["args"]]
        (command,) = [each for name, each in COMMANDS.items() if tuple(words[: len(name)]) == name]
        # A misspelt variable would be ignored, and a client with no endpoint would ask a cloud.
        assert {name for name in variables if name.startswith("STREAM")} <= {each.envvar for each in command.params}
        assert "AWS_ENDPOINT_URL" in variables or not any("://" in each for each in words)
        for directory in mounts.values():
            directory.mkdir(exist_ok=True)
        with patch.dict(os.environ, {name: on_host(value, mounts) for name, value in variables.items()}, clear=True):
            streamctl(*words)

    def _variables(self, pod, container):
        fields = {"metadata.name": pod["metadata"]["name"]}
        fields |= {f"metadata.annotations['{name}']": at for name, at in pod["metadata"].get("annotations", {}).items()}
        variables = {}
        for each in container.get("envFrom", ()):
            variables |= self._secrets[each["secretRef"]["name"]]
        for each in container.get("env", ()):
            field = each.get("valueFrom", {}).get("fieldRef")
            variables[each["name"]] = fields[field["fieldPath"]] if field else expanded(each["value"], variables)
        return variables

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            (directory := self._home / claim["claimName"]).mkdir(exist_ok=True)
            return directory
        directory = Path(tempfile.mkdtemp(dir=self._home))
        for name, text in ({} if "emptyDir" in volume else self._secrets[volume["secret"]["secretName"]]).items():
            (directory / name).write_text(text)
        return directory


def expanded(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)


def on_host(value, mounts):
    """A path in a container has to lie on one of its volumes."""
    if not value.startswith("/"):
        return value
    (mount,) = [each for each in mounts if Path(value).is_relative_to(each)]
    return str(mounts[mount] / Path(value).relative_to(mount))


class Shop:
    """An application with one store, each of whose partitions has the same rows."""

    def __init__(self, client):
        self.client, self.id, self.rows = client, unique("shop"), {}
        self.topic = f"{self.id}-s-changelog"
        self.settings = {
            "app.properties": f"bootstrap.servers={client.address}\napplication.id={self.id}\n",
            "layout.toml": 'version = 1\n[stores.s]\nsubtopology = 0\nkind = "key-value"\n',
        }

    def process(self, key):
        if not self.rows:
            self.client.create_topic(self.topic, PARTITIONS, config={"cleanup.policy": "compact"})
        self.rows[key.encode()] = b"value"
        for partition in range(PARTITIONS):
            self.client.send(self.topic, [Sent(key, "value", partition=partition)])

    def assert_restored(self, states):
        expected = [{f"0_{task}/rocksdb/s": self.rows for task in (pod, pod + 3)} for pod in range(3)]
        found = [{path: rows["default"] for path, rows in rows_in(each, self.id).items()} for each in states]
        assert found == expected


@pytest.fixture
def shop(client):
    return Shop(client)


def test_every_manifest_is_run_here():
    assert set(re.findall(r'apply\("(.+?)"\)', Path(__file__).read_text())) >= {each.name for each in FILES} != set()


def test_the_init_container_passes_before_the_first_run_then_fills_a_volume_and_catches_it_up(shop, tmp_path):
    kubelet = Kubelet(tmp_path, {"shop-settings": shop.settings})
    assert not any(each.exists() for each in kubelet.apply("statefulset.yaml"))

    for key in ("first", "later"):
        shop.process(key)
        shop.assert_restored(kubelet.apply("statefulset.yaml"))


def test_the_pods_start_on_the_directories_that_the_job_has_filled(shop, tmp_path):
    kubelet = Kubelet(tmp_path, {"shop-settings": shop.settings})
    shop.process("before")
    kubelet.apply("fill-job.yaml")
    shop.assert_restored(filled := sorted((tmp_path / "shop-state").glob("*/state")))
    shop.process("meanwhile")

    assert kubelet.apply("statefulset-shared-claim.yaml") == filled
    shop.assert_restored(filled)


def test_new_volumes_are_filled_from_the_snapshots_of_the_cron_job(shop, s3_server, tmp_path):
    kubelet = Kubelet(tmp_path, {"shop-settings": shop.settings, "shop-bucket": s3_server.variables()})
    kubelet.apply("snapshot-cronjob.yaml")
    kubelet.apply("statefulset-from-snapshot.yaml")
    shop.process("only in the snapshot")
    kubelet.apply("snapshot-cronjob.yaml")
    assert len(s3_server.client(SNAPSHOTS).list("snapshots").collect()) == 1
    shop.client.configure(shop.topic, {"cleanup.policy": "compact,delete"})
    for partition in range(PARTITIONS):
        shop.client.delete_records(shop.topic, partition, 1)
    shop.process("only in the changelog")

    shop.assert_restored(kubelet.apply("statefulset-from-snapshot.yaml"))
