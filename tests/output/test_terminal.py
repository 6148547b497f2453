"""What people see in a terminal of 80 columns."""

import shlex
import sys

import pytest

from streamctl.errors import UsageError
from streamctl.output import tables
from streamctl.output.report import Offset, Report, Table, Time
from streamctl.output.scripts import json_document
from streamctl.output.streams import Output

TOPICS = ("shop-KSTREAM-AGGREGATE-0000000003-changelog", "shop-product-counts-changelog")


@pytest.fixture(autouse=True)
def _narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def report_of(rows):
    return Report("test", [Table("rows", list(rows[0]), rows)])


def drawn(rows):
    lines = "".join(tables.terminal_text(report_of(rows))).splitlines()
    assert max(map(len, lines)) <= 80
    return [line.split() for line in lines]


def test_a_first_column_that_does_not_fit_becomes_headings():
    counts = {"records": 1, "superseded": 2, "tombstones": 3, "freeable": 4}

    lines = drawn([{"topic": topic, "partition": number, **counts} for topic in TOPICS for number in (0, 1)])

    rows = [list("01234"), list("11234")]
    assert lines[0] == ["partition", *counts]
    assert lines[2:] == [[f"{TOPICS[0]}:"], *rows, [f"{TOPICS[1]}:"], *rows]


def test_times_take_two_lines_before_a_row_takes_many():
    row = {"task": "0_0", "key": "customer-10", "start": Time(0), "end": Time(1), "value": "0x0000000000000001"}

    lines = drawn([row, row])

    shown = [["customer-10", "1970-01-01", "1970-01-01", row["value"]], ["T00:00:00.000Z", "T00:00:00.001Z"]]
    assert lines[2:] == [["task", "0_0:"], *shown, *shown]


def test_what_fits_in_no_other_way_is_a_paragraph_for_each_row():
    row = dict.fromkeys("abcde", TOPICS[1])

    assert drawn([row, row])[:6] == [*([name, TOPICS[1]] for name in row), []]


def test_an_unknown_offset_is_a_word_for_people_and_a_number_for_scripts():
    rows = [{"offset": Offset(-4)}, {"offset": Offset(4)}]

    assert drawn(rows)[2:] == [["none"], ["4"]]
    assert '{"offset": -4}' in "".join(json_document(report_of(rows)))


@pytest.mark.parametrize(("is_terminal", "count"), [(True, 3), (False, 2)])
def test_an_error_is_wrapped_between_words_and_only_for_a_terminal(capsys, monkeypatch, is_terminal, count):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)

    Output().fail(UsageError("Wrong.", "Pass " + "--state-dir " * 10))

    shown = capsys.readouterr().err
    assert (len(shown.splitlines()), shown.split().count("--state-dir")) == (count, 10)


def test_a_long_command_is_continued_as_a_shell_would_read_it():
    command = "streamctl verify" + " --store product-counts" * 8

    lines = tables.continued(command)

    assert max(map(len, lines)) <= 80
    assert shlex.split("\n".join(lines).replace("\\\n", "")) == command.split()
