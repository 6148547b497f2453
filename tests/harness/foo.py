"""An application to reset, made by hand on a real broker."""

from tests.harness.application import unique
from tests.harness.stores import snapshot


class Foo:
    """An application that has read its three input records into store `s`."""

    def __init__(self, client, state_dir):
        self.client, self.state_dir, self.id, self.input = client, state_dir, unique("foo"), unique("input")
        self.directory = state_dir / self.id
        client.create_topic(self.input)
        client.send(self.input, [("k", "v")] * 3)
        client.commit(self.id, {(self.input, 0): 3})
        self.changelog = self.create("s-changelog")
        self.add_store(self.id, "s")

    def add_store(self, application_id, name):
        (self.state_dir / application_id / "0_0" / "rocksdb" / name).mkdir(parents=True)

    def create(self, suffix):
        self.client.create_topic(f"{self.id}-{suffix}")
        return f"{self.id}-{suffix}"

    def flags(self, **flags):
        own = {"b": self.client.address, "application_id": self.id, "input_topics": self.input}
        return own | {"state_dir": self.state_dir, "execute": True} | flags

    def topics(self):
        return {topic for topic in self.client.topics() if topic.startswith(f"{self.id}-")}

    def everything(self):
        return self.topics(), self.client.commits(self.id), snapshot(self.state_dir)
