"""Text from records stays text in every output."""

import csv
import io
import json
import subprocess

import pytest

from tests.harness.cli import at_terminal, command_line, streamctl

HOSTILE = [
    "\x1b[2Jcleared",
    "=1+1",
    "'quoted",
    "@cmd",
    "[bold]x[/bold]",
    "a|b",
    "line\nbreak",
    "007",
    "<b>_i_</b>",
    "\u202eevil\x9b",
    " padded ",
]


@pytest.fixture
def flags(workspace):
    workspace.declare("s", "key-value")
    workspace.write("s", [(f"{number:02}", value) for number, value in enumerate(HOSTILE)])
    workspace.restore()
    return {"state_dir": workspace.state, "store": "s", "value_format": "string"}


@pytest.mark.parametrize("output", ["table", "json", "jsonl", "csv", "markdown"])
def test_no_control_character_gets_through(flags, output):
    assert not {"\x1b", "\x9b", "\u202e"} & set(streamctl("inspect-store", output=output, **flags).out)


def test_json_gives_the_text_back_exactly(flags):
    document = streamctl("inspect-store", output="json", **flags).json
    lines = [json.loads(line) for line in streamctl("inspect-store", output="jsonl", **flags).out.splitlines()]

    assert [row["value"] for row in document["rows"]] == [line["value"] for line in lines] == HOSTILE
    assert document["schema_version"] == lines[0]["schema_version"] == 1


def test_csv_holds_no_formula(flags):
    values = [
        row["value"] for row in csv.DictReader(io.StringIO(streamctl("inspect-store", output="csv", **flags).out))
    ]

    assert values[1:8] == ["'=1+1", "''quoted", "'@cmd", *HOSTILE[4:8]]


def test_tables_keep_one_line_per_row_and_do_not_take_text_for_numbers(flags):
    plain = streamctl("inspect-store", **flags).out.splitlines()
    markdown = streamctl("inspect-store", output="markdown", **flags).out.splitlines()

    assert len(plain) == len(markdown) == len(HOSTILE) + 2
    assert plain[9].split() == ["0_0", "07", "007"]
    assert [line.split(" | ")[2].strip(" |") for line in (markdown[7], markdown[10])] == [r"a\|b", r"\<b\>\_i\_\</b\>"]


def test_a_terminal_shows_markup_and_escapes_as_text(flags):
    _, shown = at_terminal("inspect-store", **flags)

    assert "[bold]x[/bold]" in shown
    assert r"\x1b[2Jcleared" in shown


def test_json_values_are_embedded_with_every_digit_and_odd_floats_stay_json(workspace):
    workspace.declare("s")
    workspace.write("s", [(bytes.fromhex("7ff8000000000000"), '{\n "n": 0.10000000000000000001}')])
    workspace.restore()

    shown = streamctl(
        "inspect-store", workspace.state, store="s", key_format="double", value_format="json", output="jsonl"
    )

    assert '"key": "NaN"' in shown.out
    assert '"value": {"n":0.10000000000000000001}' in shown.out


def test_a_closed_pipe_ends_quietly(workspace):
    workspace.declare("s")
    workspace.write("s", [(f"{number:05}", "v" * 100) for number in range(3_000)])
    workspace.restore()
    command = command_line("inspect-store", workspace.state, store="s")

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
