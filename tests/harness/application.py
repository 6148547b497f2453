"""Runs the sample Streams application of java/."""

import contextlib
import shutil
import uuid

from kafka import KafkaAdminClient
from kafka.admin import MemberToRemove

from tests.harness import jars
from tests.harness.broker import write_properties
from tests.harness.jvm import ExitedError, Jvm
from tests.harness.waiting import wait_for

AT_LEAST_ONCE, EXACTLY_ONCE = "at_least_once", "exactly_once_v2"
INPUTS = ("orders", "stock", "customers", "prices", "products")
TEXT = "org.apache.kafka.common.serialization.Serdes$StringSerde"

SETTINGS = {
    "default.key.serde": TEXT,
    "default.value.serde": TEXT,
    "commit.interval.ms": 200,
    "poll.ms": 50,
    "consumer.fetch.max.wait.ms": 50,
    "consumer.heartbeat.interval.ms": 300,
    "producer.transaction.timeout.ms": 120_000,
    # Hundreds of instances start in a run of the tests, and these spare each a third of its work.
    "rocksdb.config.setter": "QuickOpen",
    "metric.reporters": "",
    "auto.include.jmx.reporter": "false",
    "enable.metrics.push": "false",
    # No cache and no throttling by the wall clock: the output then depends on the input alone.
    "statestore.cache.max.bytes": 0,
    "__emit.interval.ms.kstreams.outer.join.spurious.results.fix__": 0,
    "__emit.interval.ms.kstreams.windowed.aggregation__": 0,
}


class FailedError(AssertionError):
    """The application exited, or went into its error state."""

    def __init__(self, message, log):
        super().__init__(message)
        self.log = log


def unique(name):
    return f"{name}{uuid.uuid4().hex[:8]}"


class Application:
    """One application id with its topics. Applications given the same `inputs` prefix read the same topics."""

    def __init__(self, client, home, version="4.4", parts="shop", *, name=None, inputs=None, settings=None):
        self.client, self.version = client, version
        self.id = name or unique("app")
        self.home = home / self.id
        self.home.mkdir(parents=True)
        self.state_dir = self.home / "state"
        self.inputs = f"{self.id}." if inputs is None else inputs
        self.output = f"{self.id}.results"
        self.jvm_options = ()
        self.settings = SETTINGS | {
            "application.id": self.id,
            "bootstrap.servers": client.address,
            "sample.parts": parts,
            "sample.topics": self.inputs,
            "sample.output": self.output,
        }
        if version in jars.OLD_STREAMS:
            del self.settings["rocksdb.config.setter"]
            self.settings["cache.max.bytes.buffering"] = 0
        self.settings |= settings or {}
        client.create_topic(self.output)

    def create_inputs(self, partitions=2, names=("orders",)):
        for name in names:
            self.client.create_topic(self.topic(name), partitions)

    def topic(self, name):
        return self.inputs + name

    def changelog(self, store):
        return f"{self.id}-{store}-changelog"

    def properties(self, state_dir=None, settings=None):
        """Writes the file that an instance runs with."""
        settings = self.settings | {"state.dir": state_dir or self.state_dir} | (settings or {})
        return write_properties(self.home / "streams.properties", settings)

    def describe(self):
        return Instance(self, self.properties()).describe()

    def results(self):
        return [(each.key().decode(), each.value().decode()) for each in self.client.read(self.output)]

    def start(self, state_dir=None, settings=None):
        # A copy, since the next instance may be started before this one has read its file.
        instance = Instance(self, shutil.copy(self.properties(state_dir, settings), self.home / unique("properties-")))
        instance.start()
        return instance

    @contextlib.contextmanager
    def running(self, state_dir=None, settings=None, *, linger=False):
        """An instance that has restored its stores. At the end it is closed and, unless it is to linger, evicted."""
        instance = self.start(state_dir, settings)
        try:
            wait_for(instance.is_ready, f"{self.id} to run")
            yield instance
            instance.close()
        finally:
            instance.kill()
        if not linger:
            self.client.empty_group(self.id)
        self.client.wait_for_markers([topic for topic in self.client.topics() if topic.startswith(self.id)])

    @contextlib.contextmanager
    def running_together(self, state_dirs):
        """Instances that join in one rebalance. An earlier one must still linger in the group.

        The broker ends no rebalance until that member rejoins or is evicted, which it is once the others wait.
        """
        lingering = self.client.members(self.id)
        assert lingering
        with contextlib.ExitStack() as stack:
            instances = []
            for state_dir in state_dirs:
                instances.append(self.start(state_dir))
                stack.callback(instances[-1].kill)
            everyone = len(lingering) + len(instances)
            wait_for(lambda: len(self.client.members(self.id)) == everyone, "the instances to join")
            with KafkaAdminClient(bootstrap_servers=self.client.address) as admin:
                admin.remove_group_members(self.id, [MemberToRemove(each.member_id) for each in lingering])
            wait_for(lambda: all(each.is_ready() for each in instances), f"{self.id} to run")
            yield instances

    def process(self, state_dir=None, settings=None):
        """Run until all input is processed."""
        with self.running(state_dir, settings) as instance:
            instance.drain()


class Instance:
    def __init__(self, application, properties):
        self._application = application
        self._log = application.home / f"{unique('run-')}.log"
        self._log.touch()
        self._files = {"properties": properties, "log": self._log}
        self._jvm = Jvm.take(application.version, application.jvm_options)
        self.pid = self._jvm.pid

    def describe(self):
        text = self.ask("describe", **self._files)
        self._jvm.give_back(has_run_streams=False)
        return text

    def start(self):
        self._jvm.tell({"ask": "start", **self._files})

    def ask(self, question, **request):
        try:
            return self._jvm.ask({"ask": question, **request})
        except ExitedError:
            self.kill()
            raise FailedError(f"the application exited; {self._trouble()}", self.log()) from None
        except TimeoutError as error:
            error.add_note(self._trouble())
            raise

    def log(self):
        return self._log.read_text()

    def _trouble(self):
        lines = [line for line in self.log().splitlines() if "Exception:" in line or " ERROR " in line]
        return "\n".join([f"see {self._log}", *lines[:10]])

    def is_ready(self):
        state = self.ask("state")
        if "ERROR" in state:
            raise FailedError(f"the application failed; {self._trouble()}", self.log())
        return state == "RUNNING" and self.ask("tasks") > 0

    def drain(self):
        """Wait until the group has committed every record of its inputs and internal topics."""
        application, client = self._application, self._application.client
        topology = self.ask("topology")
        wait_for(lambda: self.is_ready() and _is_drained(application, client, topology), "the input to drain")

    def close(self):
        if self._jvm:
            assert self.ask("close") == "closed"
            self._jvm.give_back(has_run_streams=True)
            self._jvm = None

    def kill(self):
        """With SIGKILL, unless it has been closed."""
        if self._jvm:
            self._jvm.kill()
            self._jvm = None


def _is_drained(application, client, topology):
    commits = client.commits(application.id)
    for topic in _consumed_topics(application, topology):
        for message in client.read(topic):
            if message.offset() >= commits.get((topic, message.partition()), 0):
                return False
    return commits == client.commits(application.id)


def _consumed_topics(application, topology):
    existing = application.client.topics()
    for section in topology.split("Sub-topology")[1:]:
        if "for global store" not in section:
            for listed in section.split("(topics: [")[1:]:
                name = listed.partition("]")[0]
                yield name if name in existing else f"{application.id}-{name}"
