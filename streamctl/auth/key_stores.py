"""PEM, DER, PKCS12 and JKS stores, told apart by content and turned into PEM in memory.

Every fault is a ValueError whose text can be shown.
"""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cryptography import x509
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, pkcs12

from streamctl.auth import jks

_JCEKS = b"\xce\xce\xce\xce"
_KEY_BAG = re.compile(rb"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02]")
"""The identifier of a key in PKCS12, which keytool and OpenSSL leave readable. cryptography returns the first alone."""
_PEM = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----((?:[^-]|-(?!-))*+)-----END \1-----")


def trusted_certificates(data: bytes, password: str | None) -> str:
    if data.startswith(jks.MAGIC):
        ders = [entry.chain[0] for entry in jks.read_jks(data, password) if entry.chain]
    elif _is_pkcs12(data):
        ders = [each.public_bytes(Encoding.DER) for each in _read_pkcs12(data, password)[1]]
    else:
        ders = _loose_certificates(data)
    if not ders:
        raise ValueError("it holds no certificate")
    # They are not parsed here: public bundles hold old roots that only OpenSSL still takes.
    return "".join(_pem(b"CERTIFICATE", der).decode() for der in ders)


def identity(data: bytes, password: str | None, key_password: str | None) -> tuple[str, str]:
    """The certificate chain, and its key with no password."""
    if data.startswith(jks.MAGIC):
        key, certificates = _jks_identity(data, password, key_password or password or "")
    elif _is_pkcs12(data):
        _refuse_several_keys(len(_KEY_BAG.findall(data)))
        key, certificates = _read_pkcs12(data, password or key_password)
    else:
        key, certificates = _pem_key(data, key_password, "ssl.key.password"), _parsed(_loose_certificates(data))
    if key is None:
        raise ValueError("it holds no private key")
    chain = b"".join(each.public_bytes(Encoding.PEM) for each in _chain_of(key, certificates))
    plain = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return chain.decode(), plain.decode()


def private_key(data: bytes, password: str | None, password_name: str) -> PrivateKeyTypes:
    """In PEM, or as only the base64 within it."""
    if b"-----" not in data:
        data = _pem(b"ENCRYPTED PRIVATE KEY" if password else b"PRIVATE KEY", _decoded(data))
    if (key := _pem_key(data, password, password_name)) is None:
        raise ValueError("it holds no private key")
    return key


def _is_pkcs12(data: bytes) -> bool:
    """It is a sequence that begins with the version, 3."""
    if data.startswith(_JCEKS):
        raise ValueError("it is a JCEKS store, which must first be converted to PKCS12 with `keytool -importkeystore`")
    return bool(re.match(rb"\x30(\x80|\x81.|\x82..|\x83...|[\x00-\x7f])\x02\x01\x03", data, re.DOTALL))


def _read_pkcs12(data: bytes, password: str | None) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    with _failing_as("its password is wrong, or it is damaged" if password else "it needs a password"):
        key, own, others = pkcs12.load_key_and_certificates(data, password.encode() if password else None)
    return key, [own, *others] if own else others


def _jks_identity(
    data: bytes, password: str | None, key_password: str
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    keys = [(key, chain) for chain, key in jks.read_jks(data, password) if key]
    _refuse_several_keys(len(keys))
    if not keys:
        return None, []
    der = jks.recover_key(keys[0][0], key_password)
    with _failing_as("its key is damaged or of an unknown kind"):
        key = serialization.load_der_private_key(der, None)
    return key, _parsed(keys[0][1])


def _pem_key(data: bytes, password: str | None, password_name: str) -> PrivateKeyTypes | None:
    blocks = [each for each in _PEM.finditer(data) if each[1].endswith(b"PRIVATE KEY")]
    _refuse_several_keys(len(blocks))
    if not blocks:
        return None
    (block,) = blocks
    has_headers = b"Proc-Type:" in block[2]
    text = block[0] if has_headers else _pem(block[1], _decoded(block[2]))
    is_encrypted = has_headers or block[1].startswith(b"ENCRYPTED")
    with _failing_as(f"{password_name} is wrong or missing" if is_encrypted else "its key is damaged"):
        return serialization.load_pem_private_key(text, password.encode() if password and is_encrypted else None)


def _refuse_several_keys(keys: int) -> None:
    """Java chooses among them during the handshake, so taking the first could log in as someone else."""
    if keys > 1:
        raise ValueError(f"it holds {keys} private keys, and must hold one")


def _loose_certificates(data: bytes) -> list[bytes]:
    if blocks := _PEM.findall(data):
        return [_decoded(body) for label, body in blocks if label.endswith(b"CERTIFICATE")]
    with _failing_as("it is not PEM, PKCS12 or JKS"):
        x509.load_der_x509_certificate(data)
    return [data]


def _parsed(ders: Sequence[bytes]) -> list[x509.Certificate]:
    with _failing_as("a certificate in it is damaged"):
        return [x509.load_der_x509_certificate(der) for der in ders]


def _chain_of(key: PrivateKeyTypes, certificates: Sequence[x509.Certificate]) -> list[x509.Certificate]:
    """The key's own certificate and then its issuers, since a store may hold others too, in any order."""
    form = (Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    public, chain = key.public_key().public_bytes(*form), list[x509.Certificate]()
    with _failing_as("a certificate in it is damaged"):
        following = [each for each in certificates if each.public_key().public_bytes(*form) == public]
        while following:
            chain.append(following[0])
            following = [each for each in certificates if each.subject == chain[-1].issuer and each not in chain]
    if not chain:
        raise ValueError("it holds no certificate for its key")
    return chain


def _decoded(body: bytes) -> bytes:
    """A properties file's continuations leave PEM on one line, with or without spaces."""
    with _failing_as("its PEM text is damaged"):
        return base64.b64decode(b"".join(body.replace(b"\\n", b"").split()), validate=True)


def _pem(label: bytes, der: bytes) -> bytes:
    lines = re.findall(rb".{1,64}", base64.b64encode(der))
    return b"\n".join([b"-----BEGIN %s-----" % label, *lines, b"-----END %s-----\n" % label])


@contextmanager
def _failing_as(cause: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, UnsupportedAlgorithm, InternalError, x509.InvalidVersion):
        raise ValueError(cause) from None
