"""Does what a reset prints about the way back, and has a real application judge the outcome."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.orders import orders

STORE = "order-counts"


class Shop(Application):
    """It has processed its input, and is stopped."""

    def __init__(self, client, home):
        super().__init__(client, home, parts="counts,unlogged")
        self.create_inputs()
        client.send(self.topic("orders"), orders(seed=4, count=60))
        self.counts, self.unlogged, _ = self.observe()
        assert self.counts
        self.commits, self.first_results = client.commits(self.id), self.results()

    def observe(self):
        """The rows of a logged and of an unlogged store once the input is drained, and how many records it replayed."""
        with self.running() as instance:
            instance.drain()
            counts, unlogged = (sorted(instance.ask("key-value", store=store)) for store in (STORE, "unlogged"))
            return counts, unlogged, sum(instance.ask("replayed").values())

    def reset(self, **flags):
        shutil.copy(self.properties(), "my app.properties")
        return streamctl("reset", command_config="my app.properties", execute=True, **flags).out


@pytest.fixture(scope="module")
def shop(client, tmp_path_factory):
    """The tests run in their order, from those that change nothing for good to the one that loses the state."""
    return Shop(client, tmp_path_factory.mktemp("shop"))


def offered(printed):
    return re.findall(r"^To put the .* back: (.*)$", printed, re.MULTILINE)


def follow(printed):
    """In a shell, and from another directory."""
    assert offered(printed)
    Path("elsewhere").mkdir()
    for command in offered(printed):
        script = f'streamctl() {{ "$PYTHON" -m streamctl "$@"; }}; {command}'
        subprocess.run(["bash", "-c", script], cwd="elsewhere", env=os.environ | {"PYTHON": sys.executable}, check=True)


@pytest.mark.parametrize("form", ["offsets-only", "local-only", "no-topic-deleted"])
def test_the_application_resumes_as_if_nothing_had_happened(shop, form):
    topics = [topic for topic in shop.client.topics() if topic.startswith(f"{shop.id}-")]
    flags = {
        "offsets-only": {"offsets_only": True, "all_input_topics": True},
        "local-only": {"local_only": True},
        "no-topic-deleted": {"all_input_topics": True, "keep_topic": topics, "delete_group": True},
    }
    printed = shop.reset(**flags[form])
    assert shop.client.commits(shop.id) != shop.commits or not list(shop.state_dir.glob("*/0_0"))

    follow(printed)

    assert shop.observe() == (shop.counts, shop.unlogged, 0)
    assert shop.results() == shop.first_results


def test_purged_state_is_said_to_be_gone_and_only_logged_stores_are_rebuilt(shop):
    printed = shop.reset(local_only=True, purge=True)

    assert "cannot be brought back" in printed
    assert not offered(printed)
    counts, unlogged, replayed = shop.observe()
    assert (counts, unlogged) == (shop.counts, []) != (shop.counts, shop.unlogged)
    assert replayed > 0


def test_a_full_reset_with_a_backup_is_undone_by_the_printed_rollback(shop):
    results = shop.results()
    printed = shop.reset(all_input_topics=True, backup_dir="saved")
    (logs,) = re.findall(r"The changelogs are saved in (.*), where --from-log-dir reads them", printed)
    saved = report("inspect-store", store=STORE, from_log_dir=logs, application_id=shop.id, assume_defaults=True)
    assert len(saved["rows"]) == len(shop.counts)

    follow(printed)

    assert (shop.observe()[0], shop.results()) == (shop.counts, results)


@pytest.mark.parametrize("flags", [{}, {"purge": True}], ids=str)
def test_a_full_reset_offers_no_way_back_and_what_it_says_instead_holds(shop, flags):
    printed = shop.reset(all_input_topics=True, **flags)

    assert "The state cannot be brought back" in printed
    assert not offered(printed)
    old_state = re.findall(r"The old local state is in (.*), where inspect-store reads it", printed)
    assert len(old_state) == ("purge" not in flags)
    for path in old_state:
        assert len(report("inspect-store", store=STORE, state_dir=path)["rows"]) == len(shop.counts)
    assert shop.observe()[:2] == (shop.counts, shop.unlogged)


def test_from_the_old_offsets_alone_the_application_goes_on_without_its_state(shop):
    printed = shop.reset(all_input_topics=True)
    (saved,) = re.findall(r"The old offsets are in (.*)\. Offsets alone do not bring", printed)

    shop.reset(offsets_only=True, from_file=saved)

    assert shop.observe()[0] == []
