"""A one-node Kafka cluster on free loopback ports."""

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
    "log.cleaner.dedupe.buffer.size": 8 << 20,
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
    def __init__(self, home):
        self.home = home
        self.log_dir = home / "logs"
        self._port, sasl, controller = free_ports(3)
        self.address = f"127.0.0.1:{self._port}"
        self.sasl_address = f"127.0.0.1:{sasl}"
        self._listeners = {
            "listeners": (f"PLAINTEXT://{self.address},SASL://{self.sasl_address},CONTROLLER://127.0.0.1:{controller}"),
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        }

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        settings = SETTINGS | self._listeners | {"log.dirs": self.log_dir}
        config = write_properties(self.home / "server.properties", settings)
        java = [*jars.JAVA, "-cp", jars.broker_classpath()]
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        with (self.home / "broker.log").open("w") as log:
            formatter = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", config]
            subprocess.run([*java, *formatter], stdout=log, stderr=log, check=True)
            self._process = subprocess.Popen([*java, "kafka.Kafka", config], stdout=log, stderr=log)
        try:
            wait_for(self._has_started, "the broker to start")
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _has_started(self):
        log = (self.home / "broker.log").read_text()
        if self._process.poll() is not None:
            raise RuntimeError(f"the broker exited:\n{log[-4000:]}")
        return "Kafka Server started" in log
