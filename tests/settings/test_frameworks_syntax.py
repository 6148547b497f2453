import random
import traceback
from pathlib import Path

import pytest
import yaml

from streamctl.errors import UsageError
from streamctl.settings.properties import Properties
from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.placeholders import expand
from streamctl.settings.sources.spring import matches
from streamctl.settings.sources.yaml_file import parse_yaml
from tests.settings.test_frameworks import SPRING


def placeholder(rng, known, depth):
    """A text, and what it stands for."""
    if depth == 0:
        return (text := rng.choice(["a", "b:1", "{c}", "$d", ""])), text
    (inner, value), (rest, rest_value) = (
        placeholder(rng, known, depth - 1),
        placeholder(rng, known, rng.randrange(depth)),
    )
    name = f"key.{len(known)}"
    if rng.random() < 0.5:
        return f"${{un.set:{inner}}}-{rest}", f"{value}-{rest_value}"
    known[name] = Entry(name, inner, "test")
    return f"${{{name}{rng.choice(['', ':', ':${un.set}'])}}}-{rest}", f"{value}-{rest_value}"


def test_placeholders_nest():
    for seed in range(300):
        known = {}
        text, value = placeholder(random.Random(seed), known, 4)
        assert expand(Entry("a", text, "test"), known.get).value == value, seed


def test_placeholders_that_multiply_are_cut_short():
    known = {f"k.{n}": Entry("k", f"${{k.{n + 1}:x}}" * 9, "test") for n in range(20)}

    assert "too many" in expand(known["k.0"], known.get).problem


def condition(rng, depth):
    if depth == 0:
        return (name := rng.choice(["on", "off", "1"])), name == "on"
    texts, truths = zip(*(condition(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 3))), strict=True)
    (sign, join), negated = rng.choice([(" & ", all), ("|", any)]), rng.random() < 0.5
    return f"{'!' * negated}({sign.join(texts)})", join(truths) != negated


def test_profile_expressions():
    for seed in range(300):
        text, truth = condition(random.Random(seed), 4)
        assert matches(text, ["on"]) == truth, text


@pytest.mark.parametrize("text", ["a & b | c", "(a", "a b", "!"])
def test_a_malformed_profile_expression_is_refused(text):
    with pytest.raises(UsageError, match="on-profile"):
        matches(text, [])


def test_yaml_of_any_style_flattens_alike():
    for seed in range(50):
        rng, tree, flat = random.Random(seed), {}, {}
        for _ in range(10):
            a, b, c = rng.choices("xyz", k=3)
            value = "".join(rng.choices("a1 :#'\"\n*@é", k=rng.randrange(6)))
            tree.setdefault(a, {}).setdefault(b, {})[c] = flat[f"{a}.{b}.{c}"] = value
        text = yaml.safe_dump(tree, default_flow_style=rng.choice([True, False]), default_style=rng.choice([None, "|"]))
        assert {entry.name: entry.value for entry in parse_yaml(text, Path("f"))[0]} == flat, seed


def multiplying(form):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * 9)}\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (multiplying("[%s]"), "aliases"),
        (multiplying("{<<: [%s]}"), "aliases"),
        ("a: &a [*a]", "levels deep"),
        ("a: " + "[" * 600 + "]" * 600, "levels deep"),
        ("a: 1\npassword: hunter2: x", "at line 2"),
        ("a: {b: 1}\na: {c: 1}", "Line 2 .* repeats"),
        ("password=hunter2", "not a YAML mapping"),
    ],
    ids=range(7),
)
def test_bad_yaml_is_refused_without_being_quoted(text, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        parse_yaml(text, Path("f"))

    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_malformed_escape_is_refused_with_its_line(tmp_path):
    (tmp_path / "file").write_text("a=1,\\\n 2\nstate.dir=C:\\users")

    with pytest.raises(UsageError, match="Line 3"):
        Properties.load(tmp_path / "file")


def test_a_garbled_file_is_read_or_refused(tmp_path):
    outcomes = set()
    for seed in range(150):
        rng, text = random.Random(seed), list(SPRING)
        for _ in range(2):
            text[rng.randrange(len(text))] = rng.choice([*"${}[]:&*!%\\\n\x01", "\\u"])
        (file := tmp_path / rng.choice(["a.yml", "a.properties"])).write_text("".join(text))
        try:
            outcomes.add(type(Properties.load(file)))
        except UsageError:
            outcomes.add(UsageError)

    assert outcomes == {Properties, UsageError}
