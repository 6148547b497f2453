"""Has a real kube-apiserver validate the manifests of deploy/kubernetes, or the files that are named.

The server and its etcd come from conda-forge, listen on loopback only, and run no pod.
"""

import json
import secrets
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPSConnection
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.harness import jars
from tests.harness.certificates import Party
from tests.harness.manifests import DIRECTORY, FILES, pods_of
from tests.harness.ports import free_ports
from tests.harness.waiting import PATIENCE, wait_for

HOST, VERSION = "127.0.0.1", "1.34"
# To show that the check can fail: a text of statefulset.yaml, a mistake in its place, and words of the refusal.
MISTAKES = [
    ("mountPath: /settings, readOnly", "mountPath: /settings, readOnyl", "unknown field"),
    ("  serviceName: shop\n", "  serviceName: shop\n  serviceName: other\n", "already set"),
    ('value: "4.4"', "value: 4.4", "cannot unmarshal number"),
    ("{name: settings, mountPath", "{name: setings, mountPath", "Not found"),
]


class ApiServer:
    def __init__(self, port, token, certificate):
        self._port, self._token, self._tls = port, token, ssl.create_default_context(cadata=certificate)

    def request(self, method, path, body=None):
        """The status, the text, and any warning."""
        headers = {"Authorization": f"Bearer {self._token}"} | ({"Content-Type": "application/yaml"} if body else {})
        with closing(HTTPSConnection(HOST, self._port, timeout=PATIENCE, context=self._tls)) as connection:
            connection.request(method, path, body and body.encode(), headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.getheader("Warning")

    def is_ready(self):
        with suppress(ConnectionError):
            paths = ("/readyz", "/api/v1/namespaces/default")
            return all(self.request("GET", path)[0] == HTTPStatus.OK for path in paths)
        return False

    def objection(self, text):
        """To a manifest, or to one of its pods: the server checks some parts of a template only in the pod."""
        return self._objection(text) or next(filter(None, map(self._objection, map(json.dumps, pods_of(text)))), None)

    def _objection(self, text):
        head = yaml.safe_load(text)
        group = "api/v1" if head["apiVersion"] == "v1" else f"apis/{head['apiVersion']}"
        path = f"/{group}/namespaces/default/{head['kind'].lower()}s?dryRun=All&fieldValidation=Strict"
        status, answer, warning = self.request("POST", path, text)
        return warning if status == HTTPStatus.CREATED else f"HTTP {status}: {answer.strip()}"


@contextmanager
def api_server(home):
    install = ("micromamba", "create", "--yes", "--channel", "conda-forge", "--prefix", "{}/env")
    programs = jars.cached(f"kubernetes-{VERSION}", *install, f"kubernetes-server={VERSION}", "etcd") / "env" / "bin"
    (port, *etcd_ports), token, party = free_ports(3), secrets.token_hex(), Party("kube-apiserver")
    clients, peers = (f"http://{HOST}:{each}" for each in etcd_ports)
    (home / "tokens.csv").write_text(f"{token},check,check,system:masters\n")
    (home / "certificate.pem").write_text(party.chain_pem)
    (home / "key.pem").write_bytes(
        party.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    )
    flags = {
        "etcd": {
            "data-dir": "etcd-data",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": clients,
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": port,
            "endpoint-reconciler-type": "none",  # Any other refuses a loopback address.
            "tls-cert-file": "certificate.pem",
            "tls-private-key-file": "key.pem",
            "token-auth-file": "tokens.csv",
            "anonymous-auth": "false",
            "service-account-issuer": f"https://{HOST}:{port}",
            "service-account-key-file": "key.pem",
            "service-account-signing-key-file": "key.pem",
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount",  # No controller runs that would make the default account.
        },
    }
    with ExitStack() as stack, (home / "log").open("w") as log:
        processes = []
        for program, own in flags.items():
            command = [programs / program, *(f"--{name}={value}" for name, value in own.items())]
            processes.append(stack.enter_context(subprocess.Popen(command, cwd=home, env={}, stdout=log, stderr=log)))
            stack.callback(processes[-1].kill)
        server = ApiServer(port, token, party.chain_pem)

        def is_ready():
            if any(each.poll() is not None for each in processes):
                sys.exit(f"A server has stopped:\n{(home / 'log').read_text()[-3_000:]}")
            return server.is_ready()

        wait_for(is_ready, "kube-apiserver")
        yield server


def main(files):
    failures = 0
    with tempfile.TemporaryDirectory() as home, api_server(Path(home)) as server:
        print("kube-apiserver", json.loads(server.request("GET", "/version")[1])["gitVersion"])
        for path in files:
            objection = server.objection(path.read_text())
            print(f"REFUSED {path.name}: {objection}" if objection else f"accepted {path.name}")
            failures += bool(objection)
        for right, wrong, words in MISTAKES:
            objection = server.objection((DIRECTORY / "statefulset.yaml").read_text().replace(right, wrong))
            is_caught = words in (objection or "")
            print(f"refused, as it must be: {wrong!r} ({words})" if is_caught else f"MISSED {wrong!r}: {objection}")
            failures += not is_caught
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(list(map(Path, sys.argv[1:])) or FILES))
