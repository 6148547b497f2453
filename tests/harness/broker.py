"""Kafka brokers on free loopback ports."""

import base64
import contextlib
import socket
import subprocess
import uuid

from tests.harness import jars
from tests.harness.waiting import wait_for

USER, PASSWORD = "operator", "correct-horse"

SETTINGS = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl.plain.sasl.jaas.config": (
        f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
    ),
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.streams.initial.rebalance.delay.ms": 0,
    "group.streams.min.heartbeat.interval.ms": 200,
    "group.streams.heartbeat.interval.ms": 200,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 200,
    "log.segment.delete.delay.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.index.size.max.bytes": 1 << 16,
    "replica.high.watermark.checkpoint.interval.ms": 500,
}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def write_properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


class Broker:
    """A cluster of one, or with `joining` one more broker of that one's cluster."""

    def __init__(self, home, settings=None, *, joining=None, for_speed=False):
        """One for speed has the JVM's full compiler and segments of the usual size, and starts more slowly."""
        self.home, self.log_dir = home, home / "logs"
        port, sasl, controller = free_ports(3)
        self.address, self.sasl_address = f"127.0.0.1:{port}", f"127.0.0.1:{sasl}"
        self._java = ["java", "-Xmx1g"] if for_speed else jars.JAVA
        self.cluster_id = joining.cluster_id if joining else _new_cluster_id()
        listeners = f"PLAINTEXT://{self.address},SASL://{self.sasl_address}"
        self.settings = SETTINGS | {
            "log.dirs": self.log_dir,
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        }
        if joining:
            voters = joining.settings["controller.quorum.voters"]
            self.settings |= {"process.roles": "broker", "listeners": listeners, "controller.quorum.voters": voters}
        if for_speed:
            self.settings |= {"log.index.size.max.bytes": 10 << 20, "log.cleaner.backoff.ms": 15_000}
        self.settings |= settings or {}

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        config = write_properties(self.home / "server.properties", self.settings)
        formatter = ["kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}", "-c", config]
        subprocess.run([*self._java, "-cp", jars.broker_classpath(), *formatter], capture_output=True, check=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [*self._java, "-cp", jars.broker_classpath(), "kafka.Kafka", self.home / "server.properties"]
        with (self.home / "broker.log").open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(self._has_started, "the broker to start")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()

    def configure(self, *flags):
        """What only Kafka's own tool can set."""
        command = [*jars.JAVA, "-cp", jars.tools_classpath(), "org.apache.kafka.tools.ConfigCommand"]
        subprocess.run(
            [*command, "--bootstrap-server", self.address, "--alter", *flags], capture_output=True, check=True
        )

    def _has_started(self):
        log = (self.home / "broker.log").read_text()
        if self._process.poll() is not None:
            raise RuntimeError(f"the broker exited:\n{log[-4000:]}")
        return "Kafka Server started" in log


def _new_cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
