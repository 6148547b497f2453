"""A real broker and the sample application with some data, for trying streamctl and the runbooks by hand."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from kafka.partitioner.default import murmur2

from tests.harness import jars
from tests.harness.application import EXACTLY_ONCE, Application, FailedError
from tests.harness.broker import Broker
from tests.harness.cli import command_line
from tests.harness.client import Client, Sent
from tests.harness.orders import START, orders
from tests.harness.waiting import wait_for

PARTITIONS = 3
VERSIONS = tuple(jars.STREAMS)
EAGER = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0", "delete.retention.ms": "0"}

INSTRUCTIONS = """
The broker is at {address}. Application "shop" has read topic "orders"
on Kafka 4.2, exactly-once, and is stopped. In another terminal:

  source {environment}/bin/activate
  cd {home}
  export STREAMCTL_COMMAND_CONFIG=app.properties

  streamctl inspect-store --store product-counts --value-format long
  streamctl doctor --topology topology.txt --kafka-version 4.2
  streamctl restore --like state --state-dir copy --kafka-version 4.2
  streamctl reset --all-input-topics

The commands of docs/runbooks.md work there as written, except those of "A new topology". Type here:
"""
MENU = f"""\
  Enter   start or stop the application
  4.3     start it on that version: {", ".join(VERSIONS)}
  crash   send more orders and kill it, for "A slow restart"
  lose    delete its state, for "A lost disk"
  clean   have the broker drop alice's tombstones, for "Prove an erasure"
  Ctrl-C  end the sandbox and delete its files
"""


class Sandbox:
    def __init__(self, client, home):
        settings = {"processing.guarantee": EXACTLY_ONCE}
        self.app = Application(client, home, "4.2", "shop,windows", name="shop", inputs="", settings=settings)
        self.client, self._rounds = client, count()
        self.running, self._instance = contextlib.ExitStack(), None

    def prepare(self):
        app = self.app
        app.create_inputs(PARTITIONS)
        self.client.send("orders", [Sent("alice", None, START)])
        self._send_orders()
        with app.running() as instance:
            instance.drain()
            (app.home / "topology.txt").write_text(instance.ask("topology"))
        shutil.copy(app.properties(), app.home / "app.properties")
        saving = "discover --command-config app.properties --like state --topology topology.txt --save layout.toml"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAMCTL_")}
        subprocess.run(
            command_line(*saving.split()), cwd=app.home, env=environment, stdout=subprocess.DEVNULL, check=True
        )

    def obey(self, word):
        if word in VERSIONS:
            self.stop()
            self.app.version = word
            return self.start()
        actions = {
            "": self.stop if self._instance else self.start,
            "crash": self.crash,
            "lose": self.lose,
            "clean": self.clean,
        }
        return actions.get(word, lambda: MENU)()

    def start(self):
        print(f"Starting on Kafka {self.app.version}.", flush=True)
        before = len(self.app.results())
        self._instance = self.running.enter_context(self.app.running())
        self._instance.drain()
        replayed, emitted = sum(self._instance.ask("replayed").values()), len(self.app.results()) - before
        return f"Running. It replayed {replayed} changelog records and emitted {emitted} results."

    def stop(self):
        self._instance = None
        self.running.close()
        return "Stopped."

    def kill(self):
        if self._instance:
            self._instance.kill()
        self.client.fence(self.app.id)
        self.stop()
        self.client.empty_group(self.app.id)

    def crash(self):
        self._send_orders()
        if not self._instance:
            self.start()
        self._instance.drain()
        self.kill()
        return "Killed."

    def lose(self):
        self.stop()
        shutil.rmtree(self.app.state_dir, ignore_errors=True)
        return "Stopped, and the state is gone."

    def clean(self):
        print("Waiting for the cleaner.", flush=True)
        for topic in self.client.topics():
            if (topic == "orders" or topic.startswith("shop-")) and self._mentions_alice(topic):
                self._compact(topic)
        return "No topic mentions alice."

    def _compact(self, topic):
        usual = self.client.settings(topic, ["cleanup.policy", *EAGER])
        self.client.configure(topic, EAGER | {"cleanup.policy": "compact"})
        # Only a write closes a segment. Repeating the latest record leaves a changelog's meaning as it is.
        last = [each for each in self.client.read(topic) if each.partition() == _partition_of("alice")][-1]

        def is_forgotten():
            self.client.send(topic, [Sent(last.key(), last.value(), 0, last.partition())])
            return not self._mentions_alice(topic)

        wait_for(is_forgotten, "the cleaner")
        self.client.configure(topic, usual)

    def _mentions_alice(self, topic):
        return any(each.key() == b"alice" for each in self.client.read(topic))

    def _send_orders(self):
        """One partition stays empty, since that is what makes a plain upgrade to 4.3 wipe a task."""
        number, idle = next(self._rounds), (_partition_of("alice") + 1) % PARTITIONS
        made = orders(seed=7 + number, count=1_000, start=START + number * 2_000_000, customers=60)
        self.client.send("orders", [each for each in made if _partition_of(each.key) != idle])


def _partition_of(key):
    return (murmur2(key.encode()) & 0x7FFFFFFF) % PARTITIONS


def serve(sandbox):
    for line in sys.stdin:
        try:
            print(sandbox.obey(line.strip()), flush=True)
        except (FailedError, TimeoutError) as error:
            sandbox.kill()
            lines = str(error).splitlines()
            print(*dict.fromkeys([lines[0], lines[-1]]), "Stopped.", sep="\n", flush=True)
    signal.pause()  # With no terminal, it serves until it is told to end.


def main():
    if missing := jars.missing_tools():
        sys.exit(f"The sandbox needs a JDK (17 or later) and Maven, and {', '.join(missing)} cannot be found.")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    print("Starting a broker and the sample application.\nThe first time, Maven fetches Kafka.", flush=True)
    with tempfile.TemporaryDirectory(prefix="streamctl-sandbox-") as home, Broker(Path(home, "broker")) as broker:
        sandbox = Sandbox(Client(broker.address), Path(home))
        sandbox.prepare()
        print(INSTRUCTIONS.format(address=broker.address, home=sandbox.app.home, environment=sys.prefix))
        print(MENU, flush=True)
        with sandbox.running:
            serve(sandbox)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
