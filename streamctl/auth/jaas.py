"""The one login module of a sasl.jaas.config. No error repeats any of the text, which holds a password."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streamctl.errors import UsageError

_LONGEST = 1 << 16
_FLAGS = ("required", "requisite", "sufficient", "optional")
_TOKEN = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/
    | (?P<quote>["'])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)
    | (?P<mark>[=;]) | (?P<word>[^\s=;"'/]+)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


@dataclass(frozen=True)
class LoginModule:
    name: str = field(default="", repr=False)
    options: Mapping[str, str] = field(default_factory=dict, repr=False)


def parse_jaas(text: str) -> LoginModule:
    if len(text) > _LONGEST:
        raise _malformed("it is longer than 64 KiB")
    tokens = list(_tokens(text))
    shape, values = "".join(kind for kind, _ in tokens), [value for _, value in tokens]
    if not shape.startswith("ww") or values[1].lower() not in _FLAGS:
        raise _malformed("it does not begin with a login module and a flag such as required")
    if not shape.endswith(";"):
        raise _malformed("it does not end with a semicolon")
    if shape.count(";") > 1:
        raise _malformed("it has more than one login module")
    if not re.fullmatch(r"ww(w=w)*;", shape):
        raise _malformed("an option is not of the form name=value")
    return LoginModule(values[0], dict(zip(values[2:-1:3], values[4:-1:3], strict=True)))


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    """Each with its kind: a mark is its own, and w is a word, quoted or bare."""
    position = 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise _malformed(f"the quote, comment or slash at character {position + 1} is not closed or not quoted")
        position = token.end()
        if token["mark"]:
            yield token["mark"], ""
        elif token["word"] or token["quote"]:
            yield "w", token["word"] or _ESCAPE.sub(_unescaped, token["quoted"])


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8)) if escape[1][0] in "01234567" else _CONTROLS.get(escape[1], escape[1])


def _malformed(cause: str) -> UsageError:
    return UsageError(
        f"sasl.jaas.config is malformed: {cause}.",
        'Write it as in org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";',
    )
