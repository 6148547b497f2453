"""Kafka brokers on free loopback ports."""

import base64
import signal
import subprocess
import uuid
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.harness import jars
from tests.harness.ports import free_ports
from tests.harness.waiting import PATIENCE, wait_for

USER, PASSWORD = "operator", "correct-horse"

_QUICK = {
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 200,
    "log.segment.delete.delay.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.index.size.max.bytes": 1 << 16,
    "replica.high.watermark.checkpoint.interval.ms": 500,
}
SETTINGS = _QUICK | {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl.plain.sasl.jaas.config": (
        f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
    ),
    "share.coordinator.state.topic.replication.factor": 1,
    "group.streams.initial.rebalance.delay.ms": 0,
    "group.streams.min.heartbeat.interval.ms": 200,
    "group.streams.heartbeat.interval.ms": 200,
}
_REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "auto.leader.rebalance.enable": "false",
    "broker.session.timeout.ms": 3_000,
    "broker.heartbeat.interval.ms": 300,
}


def write_properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


class Server:
    """A JVM with a directory of its own, and a file of `settings` in it."""

    main, ready = "kafka.Kafka", "Kafka Server started"
    """Its class, and what it logs once it serves."""

    def __init__(self, home, settings, version=jars.BROKER):
        self.home, self.settings, self.version = home, settings, version
        self._java, self._process = jars.JAVA, None

    def __enter__(self):
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def is_running(self):
        return self._process is not None and self._process.poll() is None

    def prepare(self):
        self.home.mkdir(parents=True, exist_ok=True)
        write_properties(self.home / "server.properties", self.settings)

    def start(self):
        self.launch()
        self.wait_until_ready()

    def launch(self):
        with (self.home / "broker.log").open("w") as log:
            command = self._command(self.main, self.home / "server.properties")
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def wait_until_ready(self):
        try:
            wait_for(self._has_started, f"{self.main} to start")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self):
        """Gracefully: a broker hands its partitions over first."""
        self._process.terminate()
        self._process.wait(PATIENCE)

    def freeze(self):
        """Its connections stay open and go silent, as when its host is cut off. `kill` and `thaw` end that."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _command(self, *words):
        return [*self._java, "-cp", self._classpath(), *words]

    def _classpath(self):
        return jars.broker_classpath(self.version)

    def _has_started(self):
        log = (self.home / "broker.log").read_text()
        if not self.is_running:
            raise RuntimeError(f"{self.main} exited:\n{log[-4000:]}")
        return self.ready in log


class KafkaServer(Server):
    """A broker logs its start before its controller has told it of the cluster.

    An admin client that connects in between finds no controller, and does not ask again.
    """

    def _has_started(self):
        if not super()._has_started():
            return False
        try:
            cluster = AdminClient({"bootstrap.servers": self.address, "log_level": 0}).list_topics(timeout=2)
        except KafkaException:
            return False
        return cluster.controller_id in cluster.brokers and self.address in map(_address_of, cluster.brokers.values())


class Broker(KafkaServer):
    """A cluster of one, or with `joining` one more broker of that one's cluster."""

    def __init__(self, home, settings=None, *, joining=None, for_speed=False):
        """One for speed has the JVM's full compiler and segments of the usual size, and starts more slowly."""
        port, sasl, controller = free_ports(3)
        self.log_dir, self.address, self.sasl_address = home / "logs", f"127.0.0.1:{port}", f"127.0.0.1:{sasl}"
        self.cluster_id = joining.cluster_id if joining else _new_cluster_id()
        listeners = f"PLAINTEXT://{self.address},SASL://{self.sasl_address}"
        own = {
            "log.dirs": self.log_dir,
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        }
        super().__init__(home, SETTINGS | own)
        if joining:
            voters = joining.settings["controller.quorum.voters"]
            self.settings |= {"process.roles": "broker", "listeners": listeners, "controller.quorum.voters": voters}
        if for_speed:
            self._java = ["java", "-Xmx1g"]
            self.settings |= {"log.index.size.max.bytes": 10 << 20, "log.cleaner.backoff.ms": 15_000}
        self.settings |= settings or {}

    def prepare(self):
        super().prepare()
        flags = [f"--cluster-id={self.cluster_id}", "-c", self.home / "server.properties"]
        subprocess.run(self._command("kafka.tools.StorageTool", "format", *flags), capture_output=True, check=True)

    def configure(self, *flags):
        """What only Kafka's own tool can set."""
        command = [*jars.JAVA, "-cp", jars.tools_classpath(), "org.apache.kafka.tools.ConfigCommand"]
        subprocess.run(
            [*command, "--bootstrap-server", self.address, "--alter", *flags], capture_output=True, check=True
        )


class ZooKeeper(Server):
    main, ready = "org.apache.zookeeper.server.ZooKeeperServerMain", "binding to port"
    VERSION = "2.7.2"
    """Of the Kafka that brings it along."""

    def __init__(self, home):
        (port,) = free_ports(1)
        self.address = f"127.0.0.1:{port}"
        listening = {"clientPort": port, "clientPortAddress": "127.0.0.1", "admin.enableServer": "false"}
        super().__init__(home, {"dataDir": home / "data", "forceSync": "no", **listening}, self.VERSION)


class OldBroker(KafkaServer):
    """A cluster of one from before KRaft, with its ZooKeeper. Before 2.8 its topics have no ids."""

    ready = "[KafkaServer id=1] started"

    def __init__(self, home, settings=None, *, version="2.7.2"):
        (port,) = free_ports(1)
        self.log_dir, self.address = home / "logs", f"127.0.0.1:{port}"
        self._zookeeper = ZooKeeper(home / "zookeeper")
        own = {
            "broker.id": 1,
            "log.dirs": self.log_dir,
            "listeners": f"PLAINTEXT://{self.address}",
            "zookeeper.connect": self._zookeeper.address,
            "zookeeper.connection.timeout.ms": 60_000,
            "zookeeper.session.timeout.ms": 40_000,
        }
        super().__init__(home, _QUICK | own | (settings or {}), version)

    def __enter__(self):
        self._zookeeper.prepare()
        self._zookeeper.launch()
        try:
            return super().__enter__()
        except BaseException:
            self._zookeeper.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        self._zookeeper.kill()

    def _classpath(self):
        """The ZooKeeper client that came with Kafka before 2.4 cannot connect on Java 14 and later."""
        zookeeper = Path(jars.broker_classpath(ZooKeeper.VERSION)).parent.glob("zookeeper-*.jar")
        return ":".join([*map(str, zookeeper), super()._classpath()])


class ThreeBrokers:
    """Brokers 1 to 3, as `cluster[n]`. Their controller runs by itself, so any of them can be stopped."""

    def __init__(self, home, settings=None):
        (port,) = free_ports(1)
        shared = _REPLICATED | {"controller.quorum.voters": f"9@127.0.0.1:{port}"} | (settings or {})
        role = {"node.id": 9, "process.roles": "controller", "listeners": f"CONTROLLER://127.0.0.1:{port}"}
        self._controller = Broker(home / "controller", shared | role)
        self._brokers = {n: Broker(home / str(n), shared | {"node.id": n}, joining=self._controller) for n in (1, 2, 3)}
        self.address = ",".join(broker.address for broker in self._brokers.values())

    def __getitem__(self, number):
        return self._brokers[number]

    def __enter__(self):
        try:
            for server in (self._controller, *self._brokers.values()):
                server.prepare()
                server.launch()
            for broker in self._brokers.values():
                broker.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in (*self._brokers.values(), self._controller):
            server.kill()

    def revive(self):
        """Starts the brokers that are not running, and thaws the others."""
        for broker in self._brokers.values():
            broker.thaw()
        stopped = [broker for broker in self._brokers.values() if not broker.is_running]
        for broker in stopped:
            broker.launch()
        for broker in stopped:
            broker.wait_until_ready()


def _address_of(broker):
    return f"{broker.host}:{broker.port}"


def _new_cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
