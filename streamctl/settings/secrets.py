"""Which settings must never be shown."""

import re

_SECRET = re.compile(
    r"password|passwd|passphrase|secret|credential|jaas\.?(config|options)|user\.?info|api\.?key|private\.?key"
    r"|(^|\.)(token|key|key\.pem|assertion|oauthbearer\.(config|extensions))$"
)
_ONLY_NAMES_ONE = re.compile(r"credentials\.(source|client\.id)$")


def is_secret(name: str) -> bool:
    """By the name alone, with any prefix and in any framework's spelling."""
    dotted = re.sub(r"[-_]", ".", name.lower())
    return bool(_SECRET.search(dotted)) and not _ONLY_NAMES_ONE.search(dotted)
