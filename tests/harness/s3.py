"""A real S3 server on loopback, SeaweedFS, and a proxy in front of it that can lose or hold any request."""

import contextlib
import json
import shutil
import subprocess
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from obstore.store import S3Store

from tests.harness import jars
from tests.harness.ports import free_ports
from tests.harness.waiting import PATIENCE, wait_for

HOST, BUCKET = "127.0.0.1", "state"
KEY, SECRET = "operator", "battery-staple"
READER_KEY = "reader"
_VERSION = "4.18"
_SERVICES = ("master", "volume", "filer", "s3")


class S3Server:
    def __init__(self, home):
        self._home, self._ports = home, free_ports(2 * len(_SERVICES))
        self.port = self._ports[_SERVICES.index("s3")]

    @staticmethod
    def can_be_installed():
        return bool(shutil.which("weed") or shutil.which("micromamba"))

    def __enter__(self):
        self._home.mkdir(parents=True, exist_ok=True)
        rights = {KEY: ["Admin", "Read", "Write", "List"], READER_KEY: ["Read", "List"]}
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
            for key, actions in rights.items()
        ]
        (config := self._home / "s3.json").write_text(json.dumps({"identities": identities}))
        names = [f"{service}.port{suffix}" for suffix in ("", ".grpc") for service in _SERVICES]
        flags = dict(zip(names, self._ports, strict=True)) | {"dir": self._home, "s3.config": config}
        flags |= {"ip": HOST, "ip.bind": HOST, "s3.port.iceberg": 0, "master.telemetry": "false", "volume.max": 100}
        with (self._home / "weed.log").open("w") as log:
            command = [_weed(), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._home)
        try:
            wait_for(self._make_bucket, "the bucket")
            self.client(f"s3://{BUCKET}").put("ready", b"The first write waits some 15 s for the server's volumes.")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        for port in self._ports:  # It has no flag for the place of these.
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def variables(self, port=None):
        """Always with keys and an endpoint, without which a client would ask a cloud's metadata service."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port or self.port}",
            "AWS_ALLOW_HTTP": "true",
        }

    def client(self, url):
        keys = {"access_key_id": KEY, "secret_access_key": SECRET, "endpoint": f"http://{HOST}:{self.port}"}
        return S3Store.from_url(url, **keys, client_options={"allow_http": True, "timeout": f"{PATIENCE}s"})

    def _make_bucket(self):
        """obstore cannot make a bucket."""
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}"]
        signed += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--noproxy", "*"]
        command = ["curl", "--fail", "--request", "PUT", *signed, f"http://{HOST}:{self.port}/{BUCKET}"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _weed():
    install = (
        "micromamba",
        "create",
        "--yes",
        "--channel",
        "conda-forge",
        "--prefix",
        "{}/env",
        f"seaweedfs={_VERSION}",
    )
    return shutil.which("weed") or jars.cached(f"seaweedfs-{_VERSION}", *install) / "env" / "bin" / "weed"


class Request(NamedTuple):
    number: int
    """Among all requests, from 1."""
    method: str
    path: str

    @property
    def writes(self):
        return self.method != "GET"


class Response(NamedTuple):
    status: int
    headers: list
    body: bytes


def answer_503(request, forward):
    return Response(503, [("Content-Length", "0")], b"")


def cut_response(request, forward):
    """The connection breaks in the middle of the body."""
    response = forward()
    return response._replace(body=response.body[: len(response.body) // 2])


class HttpProxy:
    """`fault` is as those of proxy.py: it gets each request and a function that gets the server's response."""

    def __init__(self, server):
        self.requests, self.fault = [], None
        lock, proxy = threading.Lock(), self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with lock:
                    proxy.requests.append(request := Request(len(proxy.requests) + 1, self.command, self.path))

                def forward():
                    with contextlib.closing(HTTPConnection(HOST, server.port, PATIENCE)) as upstream:
                        upstream.request(self.command, self.path, body, dict(self.headers))
                        got = upstream.getresponse()
                        data = got.read()
                    kept = [each for each in got.getheaders() if each[0] not in ("Content-Length", "Transfer-Encoding")]
                    return Response(got.status, [*kept, ("Content-Length", str(len(data)))], data)

                if response := proxy.fault(request, forward) if proxy.fault else forward():
                    with contextlib.suppress(OSError):
                        self.send_response_only(response.status)
                        for header in response.headers:
                            self.send_header(*header)
                        self.end_headers()
                        self.wfile.write(response.body)

            do_GET = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.port = self._server.server_port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def strike(self, fault, is_wanted):
        """At the first request that is wanted. Requests are counted from the start. Returns a list that gets it."""
        struck, once = [], threading.Lock()

        def choose(request, forward):
            if is_wanted(request) and once.acquire(blocking=False):
                struck.append(request)
                return fault(request, forward)
            return forward()

        self.requests, self.fault = [], choose
        return struck
