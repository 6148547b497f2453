"""Java's own key store format. Every fault is a ValueError whose text can be shown."""

import hashlib
import hmac
import io
from typing import Final, NamedTuple

MAGIC: Final = b"\xfe\xed\xfe\xed"

_KEY, _TRUSTED = 1, 2
_DIGEST = 20
_SUN_PROTECTOR = bytes.fromhex("060a2b060104012a02110101")
"""The object identifier 1.3.6.1.4.1.42.2.17.1.1, in DER."""


class Entry(NamedTuple):
    chain: list[bytes]
    """Certificates in DER, the entry's own first."""
    protected_key: bytes | None


def read_jks(data: bytes, password: str | None) -> list[Entry]:
    """Without a password its integrity is not checked, as in Java."""
    body, digest = data[:-_DIGEST], data[-_DIGEST:]
    stream = io.BytesIO(body)
    if _take(stream, 4) != MAGIC or (version := _number(stream, 4)) not in (1, 2):
        raise ValueError("it is a JKS store of an unknown version")
    entries = [_entry(stream, version) for _ in range(_number(stream, 4))]
    if password and not hmac.compare_digest(_sha1(_bytes_of(password), b"Mighty Aphrodite", body), digest):
        raise ValueError("its password is wrong, or it is damaged")
    return entries


def recover_key(protected: bytes, password: str) -> bytes:
    """As PKCS 8. The cipher is a chain of SHA-1 digests, started from a salt."""
    outer = io.BytesIO(_der_value(io.BytesIO(protected)))
    if not _der_value(outer).startswith(_SUN_PROTECTOR):
        raise ValueError("its key is protected in an unknown way")
    sealed, secret = _der_value(outer), _bytes_of(password)
    block, encrypted, check = sealed[:_DIGEST], sealed[_DIGEST:-_DIGEST], sealed[-_DIGEST:]
    pad = bytearray()
    while len(pad) < len(encrypted):
        pad += (block := _sha1(secret, block))
    key = bytes(a ^ b for a, b in zip(encrypted, pad, strict=False))
    if not hmac.compare_digest(_sha1(secret, key), check):
        raise ValueError("the password of its key, ssl.key.password, is wrong")
    return key


def _entry(stream: io.BytesIO, version: int) -> Entry:
    kind = _number(stream, 4)
    if kind not in (_KEY, _TRUSTED):
        raise ValueError("it has an entry of an unknown kind")
    _take(stream, _number(stream, 2) + 8)  # The alias and the date.
    key = _take(stream, _number(stream, 4)) if kind == _KEY else None
    count = _number(stream, 4) if kind == _KEY else 1
    return Entry([_certificate(stream, version) for _ in range(count)], key)


def _certificate(stream: io.BytesIO, version: int) -> bytes:
    if version == 2:
        _take(stream, _number(stream, 2))  # Its type, always X.509.
    return _take(stream, _number(stream, 4))


def _der_value(stream: io.BytesIO) -> bytes:
    length = _take(stream, 2)[1]
    return _take(stream, length if length < 0x80 else _number(stream, min(length - 0x80, 4)))


def _number(stream: io.BytesIO, size: int) -> int:
    return int.from_bytes(_take(stream, size))


def _take(stream: io.BytesIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("it is cut short or damaged")
    return data


def _bytes_of(password: str) -> bytes:
    return password.encode("utf-16-be", "surrogatepass")


def _sha1(*parts: bytes) -> bytes:
    return hashlib.sha1(b"".join(parts)).digest()
