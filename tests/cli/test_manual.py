"""The manual says what the command line does."""

import re
import shlex
from pathlib import Path

import pytest

import streamctl as api
from scripts.make_man import DIRECTORY, examples_of, pages
from streamctl.cli.main import command_line
from tests.harness import contract
from tests.harness.cli import streamctl

ROOT = Path(__file__).parents[2]
DOCUMENTS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def leaves(words=(), command=None):
    command = command or command_line()
    children = getattr(command, "commands", None)
    if children is None:
        return {words: command}
    return {path: leaf for word, child in children.items() for path, leaf in leaves((*words, word), child).items()}


COMMANDS = leaves()


def test_the_pages_are_those_that_the_command_line_gives():
    assert {path.name: path.read_text() for path in DIRECTORY.iterdir()} == pages(), "run make man"


def test_every_command_has_a_page_and_one_place_in_the_help_and_in_the_main_page(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    modules = [path for path in (ROOT / "streamctl" / "cli").glob("*.py") if path.stem != "main"]
    defined = [path.stem for path in modules if re.search("^(EXAMPLES|SUBCOMMANDS)", path.read_text(), re.MULTILINE)]
    panels = re.findall(r"╭─ (.+?) ─+╮\n(.+?)╰", streamctl("--help").out, re.DOTALL)
    in_help = [(title, name) for title, rows in panels for name in re.findall(r"^│ ([a-z]\S+)", rows, re.MULTILINE)]
    page = (DIRECTORY / "streamctl.1").read_text().replace("\\-", "-").partition(".SH COMMANDS")[2].partition(".SH")[0]
    sections = {part.partition("\n")[0]: part for part in page.split(".SS ")[1:]}

    assert sorted(name.replace("-", "_") for _, name in in_help) == sorted(defined)
    assert all(f"\\fBstreamctl-{name}\\fR" in sections[title] for title, name in in_help)
    assert all((DIRECTORY / f"streamctl-{'-'.join(words)}.1").is_file() for words in COMMANDS)


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_page_has_every_option_of_the_help_which_groups_them_and_opens_with_examples(words, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = streamctl(*words, "--help").out
    page = (DIRECTORY / f"streamctl-{'-'.join(words)}.1").read_text().replace("\\-", "-")

    options = set(re.findall(r"^│ (--[a-z-]+)", shown, re.MULTILINE)) - {"--help"}
    assert options == set(re.findall(r"^\\fB(--[a-z-]+)", page, re.MULTILINE)) != set()
    assert all(isinstance(each.rich_help_panel, str) for each in COMMANDS[words].params if each.opts[0][0] == "-")
    assert len(re.findall(rf"^ +# .+\n +streamctl {' '.join(words)}", shown.partition("╭")[0], re.MULTILINE)) in (2, 3)
    assert not re.search(r"<bool>|[<>]=", shown)


def test_every_example_has_only_flags_that_exist():
    texts = [path.read_text().replace("\\\n", " ") for path in DOCUMENTS]
    lines = [line for text in texts for line in re.findall(r"^(?:\$ )?streamctl ([^|>#\n]+)", text, re.MULTILINE)]
    lines += [line for text in texts for line in re.findall(r"`(?:streamctl )?([a-z][^`\n]* --[^`\n]+)`", text)]
    lines += [line.removeprefix("streamctl ") for command in COMMANDS.values() for _, line in examples_of(command)]
    examples = [(words, line) for line in lines for words in COMMANDS if line.split()[: len(words)] == list(words)]

    for words, line in examples:
        known = {name for each in COMMANDS[words].params for name in each.opts}
        assert {word for word in shlex.split(line) if re.fullmatch("--?[a-zA-Z][a-z-]*", word)} <= known, line
    assert len(examples) > 40


def test_every_link_leads_somewhere():
    for path in DOCUMENTS:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            text = (path.parent / target if target else path).read_text()
            headings = {
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall("^#+ (.*)", text, re.M)
            }
            assert heading in {"", *headings}, (path, target, heading)


def quoted_in(*pages):
    return {name for page in pages for name in re.findall(r"`(\w+)", (ROOT / "docs" / page).read_text())}


def test_the_scripting_page_names_all_of_the_api():
    assert set(api.__all__) - quoted_in("scripting.md") == set()


def test_the_manual_names_every_json_field_of_a_release():
    lines = [line for path in contract.RELEASES.glob("*/json-*.txt") for line in path.read_text().splitlines()]
    fields = {match[1] for line in lines if (match := re.search(r"\.(\w+?)(_format|_error)?$", line))}

    assert fields - quoted_in("scripting.md", "inspect.md") == set()
