import json

import pytest

from streamctl.application.topology import read_topology
from streamctl.errors import UsageError
from tests.harness.parsers import SAMPLES

TEXT = (SAMPLES / "topology.txt").read_text()


def each_line(form):
    return "".join(form.format(line) for line in TEXT.splitlines())


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    return read_topology(tmp_path / "file")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8"),
        (TEXT, "utf-8-sig"),
        (TEXT.replace("\n", "\r\n"), "utf-16"),
        (each_line("app-1  | 2026-01-02 03:04:05 INFO [main] c.e.Main: {}\n"), "utf-8"),
        (each_line("\x1b[32m{}\x1b[0m\n"), "utf-8"),
        (json.dumps({"level": "INFO", "message": TEXT}).replace(">", "\\u003e"), "utf-8"),
        ("".join(json.dumps({"message": line, "level": "INFO"}) + "\n" for line in TEXT.splitlines()), "utf-8"),
        (TEXT.replace("\n", "#012"), "utf-8"),
        (TEXT.replace("\n", " "), "utf-8"),
        (f"starting\n{TEXT}\nrestarting\n{TEXT}\nGET /health --> 200\n", "utf-8"),
    ],
)
def test_it_reads_as_people_copy_it(tmp_path, text, encoding):
    topology = read(tmp_path, text, encoding)

    assert topology.stores() == {"users.v2": 0, "counts": 0, "seen": 0, "rates": -1}
    assert [topology.feeding_topic(store) for store in ("users.v2", "counts", "rates")] == ["users", None, "rates"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no topology"),
        (TEXT[: TEXT.index("    Processor: counter")], "incomplete: matching leads to 'counter'"),
        (TEXT + TEXT.replace("seen", "other"), "2 topologies that differ"),
        (TEXT.replace("seen", "../up"), "malformed list of stores"),
    ],
)
def test_a_text_that_cannot_be_trusted_is_refused(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, text)
