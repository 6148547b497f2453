import re
import shlex
from collections import Counter

import pytest

from streamctl.cli import demo
from tests.harness.cli import streamctl
from tests.harness.orders import orders


def commands_in(text):
    return [shlex.split(line)[2:] for line in text.splitlines() if line.startswith("$ streamctl")]


def only(monkeypatch, *names):
    tour = {purpose: line for purpose, line in demo._TOUR.items() if line.split()[0] in names}
    monkeypatch.setattr(demo, "_TOUR", tour)


@pytest.mark.slow
def test_the_tour_runs_and_every_command_that_it_prints_can_be_typed(tmp_path, monkeypatch):
    shown = streamctl("demo", dir=tmp_path).out
    tour, further = shown.split("# That was the tour.")

    assert "Applied 2,416 records" in tour
    assert "The key is in 6 of 7 searched stores" in tour
    counts = Counter(each.key for each in orders(seed=7, count=300, customers=40) if each.value)
    assert re.search(r"product\n.*\n(\S+) +(\d+)", tour).groups() == ("customer-10", str(max(counts.values())))
    assert "1 store: 1 matching." in tour
    assert "The state of store product-counts (under new/shop) would be lost" in tour
    assert "# doctor exits 3 here" in tour
    assert "streamctl_checkpoint_saved_offset{" in tour
    assert len(shown.splitlines()) < 200

    monkeypatch.chdir(tmp_path)
    for command in commands_in(tour):
        again = streamctl(*command, expect=3 if command[0] == "doctor" else 0).out
        assert command[0] not in ("inspect-store", "sql", "verify") or again in tour
    assert len([streamctl(*command) for command in commands_in(further)]) > 3
    assert sum(path.stat().st_size for path in (tmp_path / "logs").rglob("*.log")) < 1_000_000
    assert "not an empty directory" in streamctl("demo", dir=tmp_path, expect=2).err


def test_without_the_sql_extra_that_step_is_skipped_with_the_way_to_install_it(tmp_path, monkeypatch):
    only(monkeypatch, "sql")
    monkeypatch.setattr("streamctl.operations.sql.run.find_spec", lambda name: None)

    skipped = streamctl("demo", dir=tmp_path).out.partition("# Skipped: ")[2]

    assert "[sql]" in skipped


@pytest.mark.parametrize("name", ["sql", "verify", "doctor"])
def test_a_step_that_fails_ends_the_demo(name, tmp_path, monkeypatch):
    """No earlier step has built the state."""
    only(monkeypatch, name)

    assert "That was the tour" not in streamctl("demo", dir=tmp_path, expect=5).out
