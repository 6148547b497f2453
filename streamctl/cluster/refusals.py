"""Words for the ways in which a broker and the security settings disagree. Trying again mends none of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from streamctl.errors import DeniedError

_WRONG_HOST = (62, 64)
"""OpenSSL's codes for a certificate that is for another name, or another address."""
_ABOUT_OUR_CERTIFICATE = ("CERTIFICATE", "UNKNOWN_CA", "ACCESS_DENIED")
_NOTHING_IN_COMMON = ("ALERT_HANDSHAKE_FAILURE", "ALERT_PROTOCOL_VERSION", "UNSUPPORTED_PROTOCOL")


def of_login(broker: str, cause: str) -> DeniedError:
    return DeniedError(f"{broker} refused the login: {cause}.", "Check the user name and password, or the token.")


def of_mechanism(broker: str, mechanism: str, offered: Sequence[str]) -> DeniedError:
    if not offered:
        return of_protocol(broker, "takes no SASL login", "SSL or PLAINTEXT")
    return DeniedError(
        f"{broker} refused the login: it does not offer {mechanism}.", f"Set sasl.mechanism to {' or '.join(offered)}."
    )


def of_protocol(broker: str, fact: str, protocols: str) -> DeniedError:
    return DeniedError(
        f"The listener at {broker} {fact}.", f"Set security.protocol to {protocols}, or use another port."
    )


@contextmanager
def of_tls(broker: str) -> Iterator[None]:
    """Lets through what may be only a broken connection."""
    try:
        yield
    except OSError as error:
        reason = str(getattr(error, "reason", ""))
        if reason == "CERTIFICATE_VERIFY_FAILED":
            raise _of_its_certificate(broker, vars(error)["verify_code"], vars(error)["verify_message"]) from error
        words = reason.lower().replace("_", " ")
        if any(each in reason for each in _ABOUT_OUR_CERTIFICATE):
            raise DeniedError(
                f"{broker} wants a client certificate that it trusts: {words}.", "Check ssl.keystore.location."
            ) from error
        if any(each in reason for each in _NOTHING_IN_COMMON):
            raise DeniedError(
                f"{broker} refused the TLS handshake: {words}.",
                "Check ssl.enabled.protocols, and ssl.keystore.location if the broker wants a client certificate.",
            ) from error
        raise


def _of_its_certificate(broker: str, code: int, cause: str) -> DeniedError:
    if code in _WRONG_HOST:
        return DeniedError(
            f"The certificate of {broker} is for another host name.",
            "Use a host name that the certificate lists, or turn the check off with "
            "-X ssl.endpoint.identification.algorithm= (an empty value).",
        )
    return DeniedError(
        f"The certificate of {broker} is not trusted: {cause}.",
        "Check that ssl.truststore.location holds the authority that signed the broker's certificate.",
    )
