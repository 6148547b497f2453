"""Rescale on a real broker, with changelogs that librdkafka's own partitioners have filled."""

import base64
import struct
from pathlib import Path

import pytest

import streamctl as api
from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.proxy import Proxy
from tests.harness.repairs import Handmade, follow, killed_and_finished, long, placed
from tests.harness.sweep import sweep

KEYS = [f"key-{number}".encode() for number in range(60)]
PARTITIONERS = {"murmur2": "murmur2_random", "crc32": "consistent", "fnv1a": "fnv1a"}
TOPOLOGY = """Topologies:
   Sub-topology: 0
    Source: in (topics: [{input}])
      --> table, out
    Processor: table (stores: [s])
      --> none
      <-- in
    Sink: out (topic: by-name-repartition)
      <-- in

  Sub-topology: 1
    Source: again (topics: [by-name-repartition])
      --> count
    Processor: count (stores: [t])
      --> none
      <-- again
"""


class Growing(Handmade):
    def where(self, count, partitioner="murmur2"):
        """The partition that a real producer gives each key."""
        known = vars(self.client).setdefault("places", {})
        if (count, partitioner) not in known:
            self.client.create_topic(topic := unique("probe"), count)
            self.client.send(topic, [(key, "") for key in KEYS], {"partitioner": PARTITIONERS[partitioner]})
            known[count, partitioner] = {each.key(): each.partition() for each in self.client.read(topic)}
        return known[count, partitioner]

    def fill(self, store, kind="timestamped-key-value", keys=KEYS, tail=b"", partitioner="murmur2", **facts):
        where = self.where(self.partitions, partitioner)
        return self.add_store(store, [Sent(key + tail, key, START, where[key]) for key in keys], kind, **facts)

    def expected(self, count, keys=KEYS, tail=b"", partitioner="murmur2"):
        return {key + tail: (self.where(count, partitioner)[key], key) for key in keys}

    def placed(self, store):
        return placed(self.client.read(self.changelog(store)))

    def grow(self, count):
        self.client.add_partitions(self.input, count)
        return self

    def rescale(self, **flags):
        return report("rescale", **self.flags(execute=True) | flags)

    def refusal(self, code, **flags):
        before = self.contents()
        message = streamctl("rescale", expect=code, **self.flags(execute=True) | flags).err
        assert self.contents() == before
        return message

    def with_repartition(self, count):
        self.queue, self.topology = f"{self.id}-by-name-repartition", self.home / "topology.txt"
        self.topology.write_text(TOPOLOGY.format(input=self.input))
        self.client.create_topic(self.queue, count)
        self.fill("s")
        self.partitions = count
        return self.fill("t", subtopology=1)


WINDOW = long(START) + bytes(4)


@pytest.fixture
def app(client, tmp_path):
    return Growing(client, tmp_path, 2)


@pytest.mark.parametrize(
    ("partitioner", "fold_path"), [("murmur2", "native"), ("crc32", "python")], indirect=["fold_path"]
)
def test_the_data_shows_the_partitioner_and_the_printed_command_undoes_the_rescale(app, partitioner, fold_path):
    app.fill("s", partitioner=partitioner).fill("w", "timestamped-window", tail=WINDOW, partitioner=partitioner)
    app.fill("after-windows", tail=long(START), partitioner=partitioner).restore()
    before, settings, rows = app.contents(), app.settings("w"), app.rows()

    done = app.grow(5).rescale(state_dir=app.state_dir)

    for store, tail in (("s", b""), ("w", WINDOW), ("after-windows", long(START))):
        assert app.placed(store) == app.expected(5, tail=tail, partitioner=partitioner)
    assert {each["partitioner"] for each in done["partitions"]} == {partitioner, f"{partitioner}:without-window"}
    assert (done["outdated_stores"], app.findings(), app.rows()) == (["w"], set(), app.logged_rows())
    assert app.client.commits(app.id) == {(app.input, number): 3 * (number == 0) for number in range(5)}
    undone = follow(*done["undo"])
    assert (app.contents(), app.settings("w"), app.rows()) == (before, settings, rows)
    assert "the inputs keep theirs" in " ".join(undone["warnings"])
    follow(*undone["undo"])
    assert app.placed("w") == app.expected(5, tail=WINDOW, partitioner=partitioner)


def test_a_disk_that_was_not_given_catches_up_on_a_table(app):
    app.fill("s").restore()

    assert app.grow(3).rescale()["outdated_stores"] == []

    assert {each["action"] for each in app.restore()["stores"]} == {"catch-up", "build"}
    assert app.rows() == app.logged_rows()


def test_a_preview_shows_each_partitions_size_and_changes_nothing(app):
    before = app.fill("s").contents()

    shown = app.rescale(execute=False, dry_run=True, partitions=4)["partitions"]

    homes = [[key for key, at in app.where(4).items() if at == number] for number in range(4)]
    assert [(each["records"], each["size"]) for each in shown] == [(len(e), 2 * len(b"".join(e))) for e in homes]
    assert app.contents() == before
    assert "only with --dry-run" in app.refusal(2, partitions=4)
    assert "cannot take partitions away" in app.refusal(2, partitions=1, execute=False, dry_run=True)


def test_where_the_data_cannot_tell_the_flag_does(client, tmp_path):
    app = Growing(client, tmp_path, 1).fill("s").fill("w", tail=long(START)).grow(3)

    assert "s: 60 records in 1 partition, which fit crc32, fnv1a, murmur2" in app.refusal(8)
    assert "murmur2:whole-key, murmur2:without-window" in app.refusal(8, partitioner="murmur2")
    assert "is not a partitioner" in app.refusal(2, partitioner="md5")
    assert "no store x" in app.refusal(5, partitioner="x=crc32")
    app.rescale(partitioner=["crc32", "w=murmur2:without-window"])

    assert app.placed("s") == app.expected(3, partitioner="crc32")
    assert app.placed("w") == app.expected(3, tail=long(START))


def test_a_store_with_keys_of_its_own_is_refused_whatever_the_flag_says(app):
    app.fill("s").add_store("own", [Sent(key, "v", START, at % 2) for at, key in enumerate(KEYS)])
    assert not app.rescale()["changed"]

    assert "Store own is not partitioned by its keys" in app.grow(4).refusal(7, partitioner="murmur2")


def test_a_table_whose_changelog_is_its_source_topic_is_refused(app):
    app.client.send(app.input, [Sent(key, "v", START) for key in KEYS] + [Sent("k", None, START, 0)])
    with app.layout.open("a") as layout:
        layout.write(f'[stores.table]\nsubtopology = 0\nkind = "timestamped-key-value"\nsource_topic = "{app.input}"\n')

    Path("topology.txt").write_text(TOPOLOGY.format(input=app.input).replace("[s]", "[table]"))
    from_the_topology = {"layout": None, "application_id": app.id, "topology": "topology.txt"}
    app.fill("t")

    for flags in ({"partitions": 4, "execute": False, "dry_run": True}, {}, from_the_topology):
        assert f"store table is its source topic {app.input}" in app.refusal(7, **flags)
        if "partitions" in flags:
            app.grow(4)


def test_only_unprocessed_input_that_lies_away_from_its_task_is_refused(app):
    stray = next(key for key, at in app.where(4).items() if at == 2)
    app.fill("s").client.send(app.input, [Sent(stray, "early")])
    app.grow(4).client.send(app.input, [Sent(key, "late") for key in KEYS])

    assert f"{app.input}-0 from offset 3 to 3" in app.refusal(8)

    app.client.commit(app.id, {(app.input, 0): 4})
    app.rescale()
    assert app.client.commits(app.id)[app.input, 2] == 0


def test_keys_that_lie_in_two_tasks_are_listed_and_the_others_are_moved_once_that_is_settled(app):
    """Somebody has grown the changelog by hand, and the application has run."""
    twice, new = [key for key, at in app.where(4).items() if at == 3][:2]
    app.fill("s", keys=[key for key in KEYS if key != new]).grow(4).client.add_partitions(app.changelog("s"), 4)
    app.write("s", [Sent(twice, twice, START, 3), Sent(new, new, START, 3)])

    listed = app.refusal(8)

    assert (f"key {twice.decode()} is in partitions 1, 3" in listed, listed.count("is in partitions")) == (True, 1)
    app.write("s", [Sent(twice, None, START, 1)])
    app.rescale()
    assert app.placed("s") == app.expected(4)


def test_waiting_repartition_records_go_to_their_new_partitions_and_come_back_with_the_undo(app):
    def waiting():
        commits = app.client.commits(app.id)
        records = [e for e in app.client.read(app.queue) if e.offset() >= commits.get((app.queue, e.partition()), 0)]
        return sorted((each.key(), each.partition(), each.headers()) for each in records)

    app.with_repartition(2).client.send(app.queue, [Sent(key, "v", START, headers=[("h", b"1")]) for key in KEYS])
    before = waiting()

    done = app.grow(3).rescale(topology=app.topology)

    assert waiting() == sorted((key, at, [("h", b"1")]) for key, at in app.where(3).items())
    assert "taken to follow the inputs" in " ".join(done["warnings"])
    follow(*done["undo"])
    assert waiting() == before


def test_a_repartition_topic_with_a_count_of_its_own_is_asked_about_and_kept(app):
    app.with_repartition(3).grow(4).client.commit(app.id, {(app.queue, 0): 0})
    assert "Pass --topology" in app.refusal(8)
    assert "--topic-partitions by-name-repartition=3" in app.refusal(8, topology=app.topology)

    app.rescale(topology=app.topology, topic_partitions="by-name-repartition=3")

    assert (app.placed("s"), app.placed("t"), app.client.topics()[app.queue]) == (app.expected(4), app.expected(3), 3)


def test_a_new_input_with_fewer_partitions_shrinks_the_state_and_a_missed_disk_is_recognised(client, tmp_path):
    app = Growing(client, tmp_path, 4).with_repartition(4)
    app.restore(), app.restore(missed := tmp_path / "missed")
    client.delete_topic(app.input), client.create_topic(app.input, 3)

    done = app.rescale(topology=app.topology, state_dir=app.state_dir)

    assert (app.placed("s"), app.placed("t"), done["outdated_stores"]) == (app.expected(3), app.expected(3), ["s", "t"])
    assert (app.findings(), app.rows()) == (set(), app.logged_rows())
    assert "other-log" in app.findings(missed)


def test_merged_tasks_go_on_from_the_earliest_stream_time_and_emitted_time(app):
    def metadata(time, emitted):
        return base64.b64encode(struct.pack(">bqii1sq", 2, time, 1, 1, b"s", emitted)).decode()

    app.fill("s").client.commit(app.id, {(app.input, 1): 0})
    app.client.annotate_commits(app.id, {(app.input, 0): metadata(900, 500), (app.input, 1): metadata(800, 600)})

    done = app.grow(3).rescale()

    assert app.client.commit_metadata(app.id) == {metadata(800, 500)}
    assert "may emit a window a second time" in " ".join(done["warnings"])


def test_a_saved_plan_holds_only_while_the_inputs_keep_their_partitions(app):
    request = api.RescaleRequest(clues=api.Clues(layout=app.fill("s").grow(3).layout))
    with api.open_cluster(api.Connection(app.client.address)) as cluster:
        api.save_repair_plan(api.plan_rescale(cluster, request), Path("plan.json"))
    app.grow(4)
    assert "no longer has 3 partitions" in app.refusal(8, plan="plan.json")

    app.rescale(execute=False, save_plan="plan.json")
    app.rescale(plan="plan.json")

    assert app.placed("s") == app.expected(4)


def test_killed_at_any_step_a_rerun_finishes_the_rescale(client, tmp_path):
    def prepare():
        app = Growing(client, tmp_path, 2).fill("s").fill("v", "versioned")
        app.restore()
        return app.grow(3), app.flags(state_dir=app.state_dir, backup_dir=app.home / "backup", execute=True)

    for app, _ in killed_and_finished(prepare, tmp_path, "rescale", sample=12):
        assert (app.placed("s"), app.placed("v")) == (app.expected(3), app.expected(3))
        assert (len(app.log("v")), app.findings(), app.rows()) == (len(KEYS), set(), app.logged_rows())


def test_with_a_request_or_a_response_lost_the_result_is_the_same(client, tmp_path):
    def run(start):
        app = Growing(client, tmp_path, 1).fill("s").grow(2)
        start()
        app.rescale(b=proxy.address, partitioner="murmur2")
        return app.placed("s") == app.expected(2), len(app.log("s")), len(client.commits(app.id))

    with Proxy(client.address) as proxy:
        assert sweep(proxy, "rescale", run, changes=True)[0]


def test_waiting_records_follow_their_keys_in_topics_that_were_grown_by_hand(app):
    app.with_repartition(2).client.send(app.queue, [Sent(key, "v", START) for key in KEYS])
    for topic in (app.input, app.queue, app.changelog("s"), app.changelog("t")):
        app.client.add_partitions(topic, 4)

    app.rescale(topology=app.topology)

    commits = app.client.commits(app.id)
    waiting = [e for e in app.client.read(app.queue) if e.offset() >= commits.get((app.queue, e.partition()), 0)]
    assert sorted((each.key(), each.partition()) for each in waiting) == sorted(app.where(4).items())
    assert not app.rescale(topology=app.topology)["changed"]


def test_a_healthy_application_keeps_a_repartition_topic_that_never_followed_its_input(app):
    app.with_repartition(2).grow(4)
    app.client.commit(app.id, {(app.queue, 0): 0} | {(app.input, number): 0 for number in (1, 2, 3)})

    assert "Pass --topology" in app.refusal(8)


def test_stranded_input_is_not_excused_by_the_partitioner_of_another_store(app):
    old, new, other = app.where(2, "crc32"), app.where(4, "crc32"), app.where(4)
    stray = next(key for key in KEYS if old[key] == other[key] == 1 != new[key])
    app.fill("s", partitioner="crc32").fill("t").client.send(app.input, [Sent(stray, "early", START, 1)])

    assert f"{app.input}-1 from offset 0 to 0" in app.grow(4).refusal(8)


def test_input_in_an_open_transaction_is_stranded_too_and_the_printed_steps_settle_it(app):
    stray = next(key for key, at in app.where(4).items() if at == 3)
    producer = app.fill("s").client.begin({app.input: [Sent(stray, "early")]})

    refusal = app.grow(4).refusal(8)

    assert f"{app.input}-1 from offset 0 to 0" in refusal
    app.client.finish(producer, [app.input], commit=True)
    Path("ends.csv").write_text("".join(f"{app.input},{n},{app.client.end(app.input, n)}\n" for n in range(4)))
    app.client.send(app.input, [Sent(stray, "early")])
    follow(refusal.split("`")[1])
    app.rescale()
    assert app.client.commits(app.id)[app.input, 3] == 0


def test_waiting_records_of_a_custom_partitioner_are_skipped_by_the_printed_command(app):
    app.with_repartition(2).client.send(app.queue, [Sent(key, "v", START, 0) for key in KEYS])

    follow(app.grow(4).refusal(8, topology=app.topology).split("`")[1])

    app.rescale(topology=app.topology)
    assert app.client.commits(app.id)[app.queue, 0] == len(KEYS)


def test_the_flag_chooses_between_two_rules_that_the_data_both_proves(app):
    """Bytes of 0 do not change whether an FNV hash is even."""
    assert "fnv1a:whole-key" in app.fill("s", tail=long(0), partitioner="fnv1a").grow(3).refusal(8)

    app.rescale(partitioner="fnv1a:without-window")

    assert app.placed("s") == app.expected(3, tail=long(0), partitioner="fnv1a")
