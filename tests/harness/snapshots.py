"""Places for snapshots, read and spoilt without any of streamctl's code, and a changelog to take them of."""

import json
import os
import uuid
from unittest.mock import patch

from tests.harness import s3
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.logs import APP
from tests.harness.stores import dump_state


class _Place:
    def data_files(self):
        return [name for name in self.names() if name.startswith("data/")]

    def manifests(self):
        return [json.loads(self.read(name))["snapshot"] for name in self.names() if name.startswith("snapshots/")]

    def contents(self):
        return {name: self.read(name) for name in self.names()}


class Folder(_Place):
    def __init__(self, path):
        self.path, self.url = path, str(path)

    def names(self):
        return sorted(str(each.relative_to(self.path)) for each in self.path.rglob("*") if each.is_file())

    def read(self, name):
        return (self.path / name).read_bytes()

    def write(self, name, data):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(data)

    def delete(self, name):
        (self.path / name).unlink()


class Bucket(_Place):
    def __init__(self, server):
        self.server, self.url = server, f"s3://{s3.BUCKET}/{uuid.uuid4().hex}"
        self._store = server.client(self.url)

    def in_environment(self):
        """The server's keys and endpoint, and no other setting of a cloud."""
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        return patch.dict(os.environ, others | self.server.variables(), clear=True)

    def names(self):
        return sorted(each["path"] for each in self._store.list().collect())

    def size(self):
        return sum(each["size"] for each in self._store.list().collect())

    def read(self, name):
        return bytes(self._store.get(name).bytes())

    def write(self, name, data):
        self._store.put(name, data)

    def delete(self, name):
        self._store.delete(name)


def create(space, place, **flags):
    """A snapshot of a Workspace."""
    where = {"from_log_dir": space.logs, "layout": space.layout, "to": place.url, "jobs": 1}
    return report("snapshot", "create", **where | flags)


def restore(space, place, state="from-snapshot", **flags):
    """With no changelog, unless the flags name one."""
    where = {"from_snapshot": place.url, "state_dir": space.home / state, "kafka_version": "4.4", "jobs": 1}
    return report("restore", **where | flags)


def rows_in(state_dir, application_id=APP):
    """Without the databases that have no row, which a tombstone alone can leave."""
    return {path: rows for path, rows in dump_state(state_dir / application_id).items() if any(rows.values())}


class Growing:
    """A key-value store `s` of a Workspace, whose changelog is appended to."""

    def __init__(self, space, place, partitions=1):
        self.space, self.place, self._partitions, self._records, self._restores = space, place, partitions, [], 0
        space.declare("s", "key-value", partitions=partitions)

    def append(self, pairs):
        self._records += [Sent(key, value, 1) for key, value in pairs]
        for partition in range(self._partitions):
            self.space.write("s", self._records, partition)

    def save(self, *pairs, **flags):
        """Appends, and takes a snapshot. Returns its id."""
        self.append(pairs)
        return create(self.space, self.place, **flags).get("snapshot")

    def latest(self):
        return {key: value for key, value in {each.key: each.value for each in self._records}.items() if value}

    def restored(self, **flags):
        """The rows of a restore into a new directory. They are the same in every task."""
        self._restores += 1
        restore(self.space, self.place, state := f"restored-{self._restores}", **flags)
        first, *others = [rows["default"] for rows in dump_state(self.space.home / state / APP).values()]
        assert others == [first] * (self._partitions - 1)
        return {key.decode(): value.decode() for key, value in first.items()}
