"""How to reach a schema registry."""

from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from streamctl.errors import UsageError
from streamctl.settings.connection import DEFAULT_TIMEOUT


@dataclass(frozen=True)
class RegistryAddress:
    url: str
    """Of several, the first is used. A login in it is moved to `login`, so that the URL can be shown."""
    login: str | None = field(default=None, repr=False)
    """user:password"""
    timeout: float = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url.split(",")[0].strip())
            is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise UsageError("The schema registry's URL is malformed.", "Write it as in https://registry:8081.")
        login, _, host = parts.netloc.rpartition("@")
        object.__setattr__(self, "url", f"{parts.scheme}://{host}{parts.path.rstrip('/')}")
        object.__setattr__(self, "login", unquote(login) or self.login)
