import random

import pytest

from streamctl.auth.jaas import parse_jaas
from streamctl.errors import UsageError


@pytest.mark.parametrize(
    "text",
    [
        'a.B required username="u" password="p";',
        "  a.B  REQUIRED\n\tusername = 'u'\n password=p ; ",
        'a.B /* who; "me" */ optional username=u // the rest\n password="\\160";',
    ],
)
def test_it_reads_as_people_write_it(text):
    module = parse_jaas(text)

    assert (module.name, module.options) == ("a.B", {"username": "u", "password": "p"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('a.B password="hunter2";', "a flag"),
        ('a.B required password="hunter2"', "semicolon"),
        ('a.B required password="hunter2;', "character 23"),
        ("a.B required password hunter2;", "name=value"),
        ('a.B required; c.D required password="hunter2";', "more than one"),
        ("hunter2 " * 10_000, "64 KiB"),
    ],
    ids=range(6),
)
def test_a_fault_is_named_without_the_text(text, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        parse_jaas(text)

    assert "hunter2" not in raised.value.message + raised.value.hint


def test_any_password_survives_quoting():
    chance = random.Random(1)
    for _ in range(2_000):
        password = "".join(chance.choices("a1 ;=\"'\\/*é$\n", k=chance.randrange(12)))
        quoted = password.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

        assert parse_jaas(f'a.B required password="{quoted}";').options == {"password": password}


def test_any_text_is_read_or_refused():
    chance, outcomes = random.Random(2), set()
    for _ in range(5_000):
        pieces = chance.choices([" a", "=", ";", '"', "'", "\\", "/*", "*/", "//", "\n", "\0"], k=chance.randrange(9))
        try:
            outcomes.add(parse_jaas("a.B required " + "".join(pieces)).name)
        except UsageError:
            outcomes.add("refused")

    assert outcomes == {"a.B", "refused"}
