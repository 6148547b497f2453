"""What may be shown of a setting."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from streamctl.errors import StreamctlError
from streamctl.settings.sources.entries import Entry
from streamctl.settings.uses import is_unfamiliar

MASK = "********"
_KAFKAS_WORDS = re.compile(
    r"(SASL_)?(SSL|PLAINTEXT)|PLAIN|SCRAM-SHA-(256|512)|OAUTHBEARER|GSSAPI|AWS_MSK_IAM|JKS|PKCS12|PEM|https|none"
    r"|at_least_once|exactly_once(_beta|_v2)?|read_(un)?committed|earliest|latest|true|false|USER_INFO|",
    re.IGNORECASE,
)
_PUBLIC_SHAPES = {
    "bootstrap.servers": re.compile(r"(?>(\w+://)?([\w.-]+|\[[\w:.%]+\]):[0-9]{1,5}([,\s]+|$))+"),
    "schema.registry.url": re.compile(r"https?://[^@?\s]+"),
    "state.dir": re.compile(r"(/[\w.-]+)+/?"),
}
"""A value of this shape is what its name says, wherever it came from, and other commands print it too."""
_JOINED_SECRET = re.compile(r"\.(password|passphrase|secret|token|key|jaas\.config|user\.info)\s*=")
"""A mistaken backslash at the end of a line makes the next line part of the value."""

_SECRET = re.compile(
    r"password|passwd|passphrase|secret|credential|jaas\.?(config|options)|user\.?info|api\.?key|private\.?key"
    r"|(^|\.)(token|key|key\.pem|assertion|oauthbearer\.(config|extensions))$"
)
_NOT_SECRET = re.compile(r"credentials\.(source|client\.id)$")


def shown_value(name: str, entry: Entry) -> str:
    if is_secret(name) or is_unfamiliar(name) or _is_hidden(name, entry) or "PRIVATE KEY" in entry.value:
        return MASK
    if "-----BEGIN" in entry.value:
        return "(PEM text)"
    return without_login(entry.value)


def without_login(text: str) -> str:
    """A password can hold any sign, so all up to the last @ goes. So does a query, which may carry a token."""
    if "@" in text and ":" in text.rpartition("@")[0]:
        scheme = re.match(r"\w+://|", text)
        text = f"{scheme[0] if scheme else ''}{MASK}@{text.rpartition('@')[2]}"
    return re.sub(r"\?.*", f"?{MASK}", text, flags=re.DOTALL) if "://" in text else text


def shown_name(entry: Entry) -> str:
    """A line that has lost its continuation mark reads as a name, though it may be a piece of a secret."""
    is_name = re.fullmatch(r"acks|retries|[\w%,\[\]-]+(\.[\w\[\]-]+)+", entry.name) and entry.value.strip("= ")
    return entry.name if is_name else MASK


@contextmanager
def masking_errors(entries: Mapping[str, Entry]) -> Iterator[None]:
    """Keeps what came through a provider or a placeholder out of an error that quotes a value."""
    try:
        yield
    except StreamctlError as error:
        values = [entry.value for name, entry in entries.items() if _is_hidden(name, entry)]
        pieces = {piece for value in values for piece in (value, *re.split(r"[,\s]+", value)) if len(piece) > 3}
        message, hint = error.message, error.hint
        for piece in sorted(pieces | {repr(piece)[1:-1] for piece in pieces}, key=len, reverse=True):
            pattern = re.compile(rf"(?<![\w.]){re.escape(piece)}(?!\.?\w)", re.IGNORECASE)
            message, hint = pattern.sub(MASK, message), pattern.sub(MASK, hint)
        if (message, hint) == (error.message, error.hint):
            raise
        raise type(error)(message, hint) from None


def _is_hidden(name: str, entry: Entry) -> bool:
    if _JOINED_SECRET.search(entry.value) and not is_secret(entry.name):
        return True
    is_plain = _KAFKAS_WORDS.fullmatch(entry.value) or (
        name in _PUBLIC_SHAPES and _PUBLIC_SHAPES[name].fullmatch(entry.value)
    )
    return bool(entry.through) and not is_plain


def is_secret(name: str) -> bool:
    """By the name alone, with any prefix and in any framework's spelling."""
    dotted = re.sub(r"[-_]", ".", name.lower())
    return bool(_SECRET.search(dotted)) and not _NOT_SECRET.search(dotted)
