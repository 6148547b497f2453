"""A real schema registry on a free loopback port."""

import contextlib
import json
import subprocess
from urllib.request import Request, urlopen

from tests.harness import jars
from tests.harness.ports import free_ports
from tests.harness.waiting import PATIENCE, wait_for


class Registry:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v7"

    def subjects(self):
        with urlopen(f"{self.url}/subjects", timeout=PATIENCE) as response:
            return set(json.load(response))

    def register(self, subject, schema='"string"', kind="AVRO", references=()):
        """Returns the id. Each reference is a name and a subject, of which version 1 is meant."""
        references = [{"name": name, "subject": other, "version": 1} for name, other in references]
        body = json.dumps({"schema": schema, "schemaType": kind, "references": references}).encode()
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        with urlopen(Request(f"{self.url}/subjects/{subject}/versions", body, headers), timeout=PATIENCE) as response:
            return json.load(response)["id"]

    def ids(self, subject):
        """Of its versions, the oldest first."""

        def get(path):
            with urlopen(f"{self.url}/subjects/{subject}/versions{path}", timeout=PATIENCE) as response:
                return json.load(response)

        return [get(f"/{version}")["id"] for version in sorted(get(""))]

    def answers(self):
        with contextlib.suppress(OSError):
            return self.subjects() is not None
        return False


@contextlib.contextmanager
def running_registry(home):
    (port,) = free_ports(1)
    command = [*jars.JAVA, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", jars.registry_jar()]
    with (
        (home / "registry.log").open("w") as log,
        subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as process,
    ):
        try:
            registry = Registry(port)
            wait_for(registry.answers, "the registry to start")
            yield registry
        finally:
            process.kill()
