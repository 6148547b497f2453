"""S3, Google Cloud Storage and Azure, through obstore, which takes its credentials from the environment."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import IO, Any, Self, TypeVar

from obstore.exceptions import BaseError, GenericError, PermissionDeniedError, UnauthenticatedError
from obstore.store import ObjectStore, from_url

from streamctl.errors import DeniedError, NotFoundError, StreamctlError, UnreachableError, UsageError
from streamctl.retry import Retry, status_passes
from streamctl.snapshots.storage import CLOUDS, PIECE, StoredFile, copy_at_most

T = TypeVar("T")

_STATUS = re.compile(r"status code: ([0-9]{3})")
"""obstore tells the HTTP status of a failed listing only in its message."""
_SERVER_CODE = re.compile(r"<Code>(\w+)</Code>")
_CLIENT_OPTIONS = ("allow_http", "allow_invalid_certificates", "proxy_url", "proxy_ca_certificate", "proxy_excludes")
_URL = r"https?://[\w.:\[\]-]+(/[\w./%-]*)?"
_AT_ONCE = 1_000


@dataclass(frozen=True)
class Bucket:
    """A Storage. Each request can be sent twice to the same effect, and is repeated under the one retry policy."""

    url: str
    timeout: float

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.url, self.timeout)

    def list(self, folder: str) -> list[StoredFile]:
        found = self._run("listing", folder, lambda: self._store.list(folder, chunk_size=_AT_ONCE).collect())
        return [StoredFile(each["path"], each["size"], int(each["last_modified"].timestamp() * 1000)) for each in found]

    def read(self, name: str, target: IO[bytes], largest: int) -> None:
        def attempt() -> None:
            target.seek(0)
            target.truncate()
            size = (found := self._store.get(name)).meta["size"]
            copy_at_most(map(memoryview, found.stream(PIECE)), size, target, largest)

        self._run("reading", name, attempt)

    def write(self, name: str, data: bytes) -> None:
        """In one request, since a killed upload in parts would leave parts that are billed and cannot be listed."""
        try:
            self._run("writing", name, lambda: self._store.put(name, data, use_multipart=False))
        except FileNotFoundError as error:
            raise self._no_bucket() from error

    def delete(self, names: Collection[str]) -> None:
        ordered = sorted(names)
        for start in range(0, len(ordered), _AT_ONCE):
            self._delete(ordered[start : start + _AT_ONCE])

    def _delete(self, names: Any) -> None:
        try:
            self._run("deleting", names[0], lambda: self._store.delete(names))
        except FileNotFoundError:  # S3 does not mind, but the others stop at a file that is gone.
            for name in names if len(names) > 1 else ():
                self._delete([name])

    @cached_property
    def _store(self) -> ObjectStore:
        _check_variables(cloud := CLOUDS[self.url.partition(":")[0]])
        patience = f"{round(self.timeout * 500)}ms"
        options: Any = {"connect_timeout": patience, "read_timeout": patience, "timeout": "1h"}
        # Given any such option, obstore no longer reads the others from the environment.
        variables = {name: f"{cloud}_{name.upper()}" for name in _CLIENT_OPTIONS}
        options |= {name: os.environ[each] for name, each in variables.items() if os.environ.get(each)}
        try:
            return from_url(self.url, client_options=options, retry_config={"max_retries": 0})
        except (BaseError, ValueError) as error:
            raise UsageError(
                f"Cannot use the snapshot repository {self.url}: {_cause(error)}.",
                "Check the URL, and the AWS_*, GOOGLE_* or AZURE_* variables.",
            ) from error

    def _run(self, doing: str, name: str, attempt: Callable[[], T]) -> T:
        retry = Retry(self.timeout)
        while True:
            try:
                return attempt()
            except BaseError as error:
                status = int(found[1]) if (found := _STATUS.search(str(error))) else None
                failed = f"while {doing} {self.url}/{name}: {_cause(error)}."
                if refusal := self._refusal(error, status, failed):
                    raise refusal from error
                if not retry.again():
                    raise UnreachableError(
                        f"Cannot reach the snapshot repository {failed}",
                        "Check the credentials and the endpoint (AWS_ENDPOINT_URL for an S3 server of your own), or "
                        "allow more time with --timeout.",
                    ) from error

    def _refusal(self, error: BaseError, status: int | None, failed: str) -> StreamctlError | None:
        """None for a failure that may pass."""
        if isinstance(error, PermissionDeniedError | UnauthenticatedError) or status in (401, 403):
            return DeniedError(
                f"Access to the snapshot repository was denied {failed}",
                "Check the credentials in the environment, and what the bucket's policy allows them.",
            )
        if status == HTTPStatus.NOT_FOUND:
            return self._no_bucket()
        if "builder error" in str(error):
            return UsageError(
                f"Cannot send a request to the snapshot repository {self.url}.",
                "Check the endpoint's URL. An http:// endpoint also needs AWS_ALLOW_HTTP=true.",
            )
        if not isinstance(error, GenericError) or (status and not status_passes(status)):
            return UnreachableError(
                f"The snapshot repository refused the request {failed}",
                "Check the endpoint, and the bucket's region (AWS_REGION).",
            )
        return None

    def _no_bucket(self) -> NotFoundError:
        return NotFoundError(f"The bucket of {self.url} does not exist.", "Check the URL. streamctl creates no bucket.")


def _check_variables(cloud: str) -> None:
    """obstore panics at these mistakes. A secret that was saved with `echo` ends in a line break."""
    for name, value in os.environ.items():
        if not (name.startswith(f"{cloud}_") and value):
            continue
        if value != value.strip() and "\n" not in value.strip():
            raise UsageError(f"The variable {name} starts or ends with a space or a line break.", "Remove that.")
        if name.endswith(("_ENDPOINT", "_ENDPOINT_URL", "_ENDPOINT_URL_S3")) and not re.fullmatch(_URL, value):
            raise UsageError(f"The variable {name} is not a URL.", "Write it as in https://storage.example.com:9000.")


def _cause(error: Exception) -> str:
    """Not the server's whole answer, which can repeat the signed request and with it a session token."""
    text = str(error).partition("\n")[0]
    if found := _STATUS.search(text):
        return " ".join([f"HTTP status {found[1]}", *(f"({code})" for code in _SERVER_CODE.findall(str(error)))])
    return re.sub(r"\?\S*", "", text).rstrip(".")
