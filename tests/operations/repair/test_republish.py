"""Republishing the stores of an application that is made by hand on a real broker."""

import random
import shutil
from itertools import count

import pytest

from streamctl.formats.kinds import FORMATS
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.histories import NAMES, random_history
from tests.harness.killing import killed_at
from tests.harness.orders import START
from tests.harness.proxy import Proxy
from tests.harness.repairs import Handmade, follow
from tests.harness.sweep import IS_WHOLE, sweep

ROWS = [Sent(f"key-{n}", f"value-{n // 8}", START + n, n % 2) for n in range(12)]
ON_DISK = [kind for kind, store_format in FORMATS.items() if not store_format.in_memory]


class Stocked(Handmade):
    def __init__(self, client, home, partitions=2):
        super().__init__(client, home, partitions)
        self.add_store("table", [each._replace(partition=each.partition % partitions) for each in ROWS * 2])
        self.topic = self.changelog("table")
        self.restore()
        self.before = self.rows()

    def republish_flags(self, **flags):
        return self.flags(state_dir=self.state_dir, execute=True) | flags

    def republish(self, **flags):
        return report("republish", **self.republish_flags(**flags))

    def refusal(self, expect=8, **flags):
        before = self.client.topics(), self.rows()
        refused = streamctl("republish", expect=expect, **self.republish_flags(**flags))
        assert (self.client.topics(), self.rows()) == before
        return refused.err

    def cut(self, before):
        """Leaves the topic with the retention that has cut it."""
        self.client.configure(self.topic, {"cleanup.policy": "delete"})
        self.client.delete_records(self.topic, 0, before)

    def correct_the_retention(self):
        self.client.configure(self.topic, {"cleanup.policy": "compact"})

    def verify(self, **flags):
        return streamctl("verify", **self.flags(state_dir=self.state_dir, jobs=1) | flags)


@pytest.fixture
def app(client, tmp_path):
    return Stocked(client, tmp_path)


def test_random_histories_of_every_kind_go_from_records_to_rows_to_records_to_the_same_rows(client, tmp_path):
    app, chance = Handmade(client, tmp_path, partitions=3), random.Random(17)
    for kind in ON_DISK:
        shape = FORMATS[kind].shape
        records = [each._replace(partition=n) for n in range(3) for each in random_history(chance, shape, 150)]
        app.add_store(f"{kind}-{NAMES.get(shape, 'store')}", records, kind)
    app.restore(jobs=1)
    settings = {store: app.settings(store) for store in app.stores}
    for future in client.admin.delete_topics(list(map(app.changelog, app.stores))).values():
        future.result()
    first = shutil.copytree(app.state_dir, tmp_path / "first")

    report("republish", **app.flags(state_dir=app.state_dir, execute=True, jobs=2))

    app.restore(again := tmp_path / "again", jobs=1)
    assert app.rows() == app.rows(first)
    assert {store: app.settings(store) for store in app.stores} == settings
    assert {path.split("/")[2 if "/rocksdb/" in path else 1] for path in app.rows()} == set(app.stores)
    # A versioned store may spell a delete as a tombstone or as a gap, so its versions are compared.
    assert without_versions(app.rows(again)) == without_versions(app.rows())
    versions = [
        report("inspect-store", state_dir=each, store="versioned-store", history=True) for each in (first, again)
    ]
    assert versions[0]["rows"] == versions[1]["rows"] != []


def without_versions(rows):
    return {path: each for path, each in rows.items() if "versioned" not in path}


def test_a_whole_changelog_is_left_alone_and_a_deleted_one_is_created_again(app):
    assert not app.republish()["changed"]
    app.client.delete_topic(app.topic)
    assert "streamctl republish" in app.verify(expect=8).err

    done = app.republish()

    assert ([each["records"] for each in done["writes"]], done["undo"]) == ([6, 6], [])
    assert (app.rows(), app.logged_rows(), app.findings()) == (app.before, app.before, set())
    app.verify()
    assert not app.republish()["changed"]


def test_a_cut_changelog_gets_only_what_it_has_lost_once_its_retention_is_corrected(app):
    app.cut(before=10)
    assert "streamctl republish" in app.verify().err
    assert "--add-config cleanup.policy=compact" in app.refusal()
    app.correct_the_retention()
    cut = app.latest("table")

    done = app.republish()

    assert [(each["partition"], each["method"], each["records"]) for each in done["writes"]] == [(0, "fill", 4)]
    assert (done["outdated_stores"], app.logged_rows(), app.findings()) == ([], app.before, set())
    follow(*done["undo"])
    assert app.latest("table") == cut


def test_each_task_comes_from_its_best_copy_and_one_without_a_copy_is_named(app):
    standby = shutil.copytree(app.state_dir, app.home / "standby")
    app.write("table", [Sent("key-0", "newer", START, 0)])
    app.restore()
    rows, elsewhere = app.rows(), shutil.copytree(app.state_dir, app.home / "elsewhere")
    for state_dir in (app.state_dir, standby):
        shutil.rmtree(state_dir / app.id / "0_1")
    app.client.delete_topic(app.topic)

    printed = streamctl("republish", **app.republish_flags(state_dir=[standby, app.state_dir])).out

    assert "no given disk has a copy; its changelog is empty" in printed
    assert "--state-dir DIR --task 0_0 " in printed
    assert app.rows(standby) == app.rows()
    assert [each["partition"] for each in app.republish(state_dir=elsewhere)["writes"]] == [1]
    assert app.logged_rows() == rows


def test_a_newer_copy_on_another_machine_is_not_passed_over_after_a_standby_was_republished(app):
    standby = shutil.copytree(app.state_dir, app.home / "standby")
    app.write("table", [Sent("key-0", "newer", START, 0)])
    app.restore()
    app.client.delete_topic(app.topic)
    app.republish(state_dir=standby)

    assert "has been written to since" in app.refusal()

    done = app.republish(allow_outdated=True)
    assert ([each["partition"] for each in done["writes"]], app.latest("table")[b"key-0"]) == ([0], b"newer")
    assert "do not have the offsets that are saved there" in done["warnings"][0]


def test_a_copy_that_crashed_is_used_only_if_allowed(app):
    app.restore(crashed := app.home / "crashed", kafka_version="3.9")
    (crashed / app.id / "0_0" / ".checkpoint").unlink()
    app.client.delete_topic(app.topic)

    assert "--allow-unclean" in app.refusal(state_dir=[app.state_dir, crashed])

    assert "has no saved offset" in app.republish(state_dir=crashed, allow_unclean=True)["warnings"][0]
    assert app.logged_rows() == app.before


def test_a_copy_from_before_the_application_went_on_without_its_state_is_used_only_if_allowed(app):
    app.client.delete_topic(app.topic)
    app.client.create_topic(app.topic, 2, {"cleanup.policy": "compact"})
    app.write("table", [Sent("key-0", "from scratch", START, 0), Sent("other", "x", START, 0)])

    assert "--allow-outdated" in app.refusal()

    assert [each["method"] for each in app.republish(allow_outdated=True)["writes"]] == ["replace", "fill"]
    assert (app.logged_rows(), app.settings("table")["cleanup.policy"]) == (app.before, "compact")


def test_a_copy_that_has_missed_deleted_records_is_used_only_if_allowed(app):
    app.write(
        "table", [Sent("key-0", None, START, 0), Sent("key-2", "missed", START, 0), Sent("key-4", "kept", START, 0)]
    )
    app.cut(before=14)
    app.correct_the_retention()

    assert "the records up to 14 are deleted" in app.refusal()

    app.republish(allow_outdated=True)
    assert (app.latest("table")[b"key-4"], app.latest("table")[b"key-2"]) == (b"kept", b"value-0")
    assert (app.rows(), app.findings()) == (app.logged_rows(), set())


def test_killed_at_any_step_or_with_a_request_lost_the_result_is_the_same(client, tmp_path):
    app = Stocked(client, tmp_path, partitions=1)
    for step in count(step=1 if IS_WHOLE else 3):
        client.delete_topic(app.topic)
        if not killed_at(step, app.home, "republish", **app.republish_flags()):
            break
        assert app.findings() & {"unfinished-repair", "changelog-missing"}

        app.republish()

        assert (len(app.log("table")), app.findings(), app.rows()) == (12, set(), app.before), step

    def run(start):
        client.delete_topic(app.topic)
        start()
        app.republish(b=proxy.address)
        return len(app.log("table")), app.findings(), app.logged_rows()

    with Proxy(client.address) as proxy:
        assert sweep(proxy, "republish", run, changes=IS_WHOLE) == (12, set(), app.before)


def test_a_new_topic_that_has_outgrown_the_copy_s_offset_does_not_pass_for_a_whole_one(client, tmp_path):
    app = Stocked(client, tmp_path, partitions=1)
    before = app.latest("table")
    client.delete_topic(app.topic)
    client.create_topic(app.topic, 1, {"cleanup.policy": "compact"})
    app.write("table", [Sent(f"key-{n % 12}", "from scratch", START, 0) for n in range(36)])

    assert "--allow-outdated" in app.refusal()
    app.republish(allow_outdated=True)

    assert app.latest("table") == before


def test_a_key_that_only_a_republished_standby_had_goes_when_the_newer_copy_is_republished(client, tmp_path):
    app = Stocked(client, tmp_path, partitions=1)
    standby = shutil.copytree(app.state_dir, app.home / "standby")
    app.write("table", [Sent("key-0", None, START, 0)])
    app.restore()
    client.delete_topic(app.topic)
    app.republish(state_dir=standby)

    app.republish(allow_outdated=True)

    assert (b"key-0" in app.latest("table"), len(app.latest("table"))) == (False, 11)


def test_a_copy_that_lacks_one_deleted_offset_is_named(client, tmp_path):
    app = Stocked(client, tmp_path, partitions=1)
    app.write("table", [Sent("key-0", None, START, 0)])
    app.cut(before=25)
    app.correct_the_retention()

    assert any("has not read offset 24" in each for each in app.republish()["warnings"])
