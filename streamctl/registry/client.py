"""Lists and deletes subjects."""

import base64
import json
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from streamctl.errors import UnreachableError
from streamctl.settings.registry import RegistryAddress

_NOT_FOUND = 404


class Registry:
    def __init__(self, address: RegistryAddress) -> None:
        self._address = address

    def subjects(self) -> set[str]:
        try:
            listed = json.loads(self._call("GET", "subjects") or b"")
        except ValueError:
            listed = None
        if not isinstance(listed, list):
            raise UnreachableError(f"{self._address.url} does not answer like a schema registry.", "Check the URL.")
        return set(map(str, listed))

    def delete(self, subject: str) -> None:
        """A soft delete: records that carry the schemas' ids can still be read. An absent subject is no error."""
        self._call("DELETE", f"subjects/{quote(subject, safe='')}")

    def _call(self, method: str, path: str) -> bytes | None:
        request = Request(f"{self._address.url}/{path}", method=method)
        if self._address.login:
            # Unredirected, so that the password goes to no other host.
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(self._address.login.encode()).decode()}"
            )
        try:
            with urlopen(request, timeout=self._address.timeout) as response:
                return bytes(response.read())
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code == _NOT_FOUND:
                return None
            raise UnreachableError(
                f"The schema registry at {self._address.url} failed: {getattr(error, 'reason', error)}.",
                "Check the URL and basic.auth.user.info.",
            ) from error
