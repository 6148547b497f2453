"""What restore does with the state that it finds. RocksDB is real; the logs are made by hand."""

import json
import os
import shutil

import pytest

import streamctl as api
from streamctl.errors import StaleError
from streamctl.state import files
from streamctl.state.lock import hold_lock
from streamctl.state.tuning import table_formats
from tests.harness.cli import at_terminal, report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import COMPACTED, window_key
from tests.harness.orders import START
from tests.harness.stores import dump_database, dump_state, flip_byte, put_rows, snapshot

OLD, NEW = [("a", "1"), ("b", "1")], [("a", None), ("c", "2")]
TOPIC = "app-s-changelog"


@pytest.fixture
def space(workspace):
    workspace.declare("s")
    workspace.write("s", OLD)
    return workspace


def database(space, task="0_0", store="s"):
    return space.application_dir / task / "rocksdb" / store


def test_offsets_suit_the_version(space):
    space.write("s", [], partition=1)
    space.restore(kafka_version="4.2", state_dir=space.home / "old")
    space.restore(kafka_version="4.3")

    old = space.home / "old" / "app"
    assert (old / "0_0" / ".checkpoint").read_text() == f"0\n1\n{TOPIC} 0 1\n"
    assert (old / "0_1" / ".checkpoint").read_text() == f"0\n1\n{TOPIC} 1 -4\n"
    assert "offsets" not in dump_database(old / "0_0" / "rocksdb" / "s")
    assert dump_database(database(space))["offsets"] == {b"app-s-changelog-0": (1).to_bytes(8), b"status": bytes(8)}
    assert dump_database(database(space, "0_1"))["offsets"][b"app-s-changelog-1"] == (-4).to_bytes(8, signed=True)
    assert not list(space.application_dir.rglob(".checkpoint"))
    assert table_formats(database(space)) == {(5, 3)}
    assert not list(space.state.rglob("rocksdict-config.json"))


def test_an_empty_partition_needs_the_version_unless_the_application_is_at_least_once(space):
    space.write("s", [], partition=1)

    assert "Pass --kafka-version" in streamctl("restore", expect=8, **space.flags(kafka_version=None)).err
    assert not space.state.exists()
    streamctl("restore", **space.flags(kafka_version=None, command_property="processing.guarantee=at_least_once"))


def test_a_kind_that_the_version_lacks_is_refused(space):
    space.declare("s", "headers-key-value")

    assert "Kafka 4.2 does not have" in streamctl("restore", expect=7, **space.flags(kafka_version="4.2")).err
    assert space.restore(kafka_version=None)["offsets_in"] == "store"


def test_a_catch_up_reads_only_what_is_new_and_keeps_no_backup(space):
    space.restore()
    space.write("s", OLD + NEW)

    done = space.restore(layout=None, application_id="app", kafka_version=None)

    assert [(each["action"], each["records"], each["offset"]) for each in done["stores"]] == [("catch-up", 2, 3)]
    assert space.pairs("s") == [("b", "1"), ("c", "2")]
    assert not done["backups"]


def test_state_that_is_up_to_date_is_not_touched(space):
    space.restore()
    before = snapshot(space.application_dir / "0_0")

    assert space.restore()["stores"][0]["action"] == "up-to-date"
    assert snapshot(space.application_dir / "0_0") == before


def test_many_catch_ups_leave_few_files(space):
    for count in range(1, 25):
        space.write("s", [("k", str(number)) for number in range(count)])
        space.restore()

    assert space.pairs("s") == [("k", "23")]
    assert len(list(database(space).glob("*.sst"))) <= 20


def test_a_catch_up_to_4_3_moves_the_offset_into_the_store(space):
    space.restore(kafka_version="3.9")

    assert space.restore(kafka_version="4.3")["stores"][0]["action"] == "catch-up"
    assert not (space.application_dir / "0_0" / ".checkpoint").exists()
    assert dump_database(database(space))["offsets"][b"app-s-changelog-0"] == (1).to_bytes(8)


def _write_checkpoint(text):
    return lambda space: (space.application_dir / "0_0" / ".checkpoint").write_text(text)


def _age(space):
    shutil.rmtree(space.application_dir / ".streamctl")
    for path in space.application_dir.rglob("*"):
        os.utime(path, (0, 0))


@pytest.mark.parametrize(
    ("first", "spoil", "then", "reason"),
    [
        ("3.9", lambda space: (space.application_dir / "0_0" / ".checkpoint").unlink(), "3.9", "no saved offset"),
        ("3.9", _write_checkpoint(f"0\n1\n{TOPIC} 0 -1\n"), "3.9", "no saved offset"),
        ("3.9", _write_checkpoint(f"0\n1\n{TOPIC} 0 -4\n"), "3.9", "its offset is unknown"),
        ("3.9", _write_checkpoint("0\n2\n"), "3.9", "malformed at line 2"),
        ("3.9", lambda space: os.utime(min(database(space).glob("*.sst")), (2**31, 2**31)), "3.9", "not closed"),
        ("3.9", lambda space: put_rows(database(space), "default", {b"z": b"1"}), "3.9", "cannot read its RocksDB"),
        ("4.4", lambda space: put_rows(database(space), "offsets", {b"status": (1).to_bytes(8)}), "4.4", "not closed"),
        ("4.4", lambda space: None, "4.2", "written by Kafka 4.3 or later"),
        ("4.4", lambda space: space.declare("s", "key-value"), "4.4", "not key-value"),
        ("4.4", lambda space: flip_byte(min(database(space).glob("*.sst")), 5), "4.4", "damaged"),
        ("4.4", lambda space: (database(space) / "000099.sst").touch(), "4.4", "MANIFEST does not list"),
    ],
)
def test_state_that_cannot_be_trusted_is_rebuilt_and_set_aside(space, first, spoil, then, reason):
    space.restore(kafka_version=first)
    space.write("s", OLD + NEW)
    spoil(space)
    before = {path.name for path in database(space).iterdir()}

    done = space.restore(kafka_version=then)

    assert (done["stores"][0]["action"], done["stores"][0]["records"]) == ("rebuild", 4)
    assert reason in done["stores"][0]["reason"]
    assert space.pairs("s") == [("b", "1"), ("c", "2")]
    assert {path.name for path in database(space, ".streamctl/backup/0_0").iterdir()} == before


def test_segments_cut_for_another_retention_are_rebuilt(space):
    space.declare("s", "window", retention="1h")
    space.write("s", [Sent(window_key("k", START + 600_000), "v", START)])
    space.restore()
    space.declare("s", "window", retention="2m")

    assert "another retention" in space.restore()["stores"][0]["reason"]


def _another_cluster(space):
    (space.logs / "meta.properties").write_text("cluster.id=other\n")


@pytest.mark.parametrize(
    ("change", "reason"),
    [(lambda space: space.write("s", OLD[:1]), "beyond the log end 1"), (_another_cluster, "from cluster first")],
)
def test_the_last_good_copy_is_replaced_only_on_request(space, change, reason):
    (space.logs / "meta.properties").write_text("cluster.id=first\n")
    space.restore()
    change(space)
    before = snapshot(space.state)

    assert reason in streamctl("restore", expect=8, **space.flags()).err
    assert snapshot(space.state) == before
    assert space.restore(allow_rebuild=True)["stores"][0]["action"] == "rebuild"
    assert space.restore()["stores"][0]["action"] == "up-to-date"


def test_there_is_one_backup_per_task_and_none_after_purge(space):
    for _ in range(3):
        space.restore(rebuild=True)
    backups = space.application_dir / ".streamctl" / "backup"
    assert [path.name for path in backups.iterdir()] == ["0_0"]

    assert not space.restore(rebuild=True, purge=True)["backups"]
    assert not list(backups.iterdir())


def test_narrowing_keeps_the_other_stores_and_warns_of_a_wipe(space):
    for store in "st":
        space.declare(store, partitions=2)
        for partition in (0, 1):
            space.write(store, OLD, partition)

    narrowed = space.restore(store="s", partition=1, kafka_version="3.9")
    assert [(each["task"], each["store"]) for each in narrowed["stores"]] == [("0_1", "s")]
    assert narrowed["warnings"] == [
        "Under exactly-once, Streams will wipe task 0_1 and restore every store again, "
        "because store t has no saved offset."
    ]

    assert not space.restore(store="t", task="0_1", kafka_version="3.9")["warnings"]
    assert (space.application_dir / "0_1" / ".checkpoint").read_text() == f"0\n2\n{TOPIC} 1 1\napp-t-changelog 1 1\n"


def test_a_store_that_an_earlier_run_left_out_is_not_taken_for_one_in_memory(space):
    space.declare("t")
    space.write("t", OLD)
    space.restore(store="s")

    assert "t: which sub-topology" in streamctl("restore", expect=8, **space.flags(layout=None)).err


def test_skip_unknown_leaves_whole_tasks(space):
    space.declare("mystery", kind=None)
    space.declare("other", subtopology=1)
    for store in ("mystery", "other"):
        space.write(store, OLD)

    assert "mystery: which kind is the store" in streamctl("restore", expect=8, **space.flags()).err
    assert [each["task"] for each in space.restore(skip_unknown=True)["stores"]] == ["1_0"]
    assert not (space.application_dir / "0_0").exists()


def test_a_dry_run_shows_the_work_and_writes_nothing(space):
    size = space.write("s", OLD + NEW).stat().st_size

    (planned,) = space.restore(dry_run=True)["stores"]

    assert (planned["action"], planned["offsets_to_read"], planned["log_size"]) == ("build", 4, size)
    assert not space.state.exists()


def test_too_little_space_is_found_before_any_change(space, monkeypatch):
    monkeypatch.setattr(files, "free_space", lambda path: 10)

    assert "has 10 B free" in streamctl("restore", expect=1, **space.flags()).err
    assert not space.state.exists()
    assert space.restore(no_space_check=True)["stores"][0]["records"] == 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_keys_that_do_not_fit_the_kind_fail_and_publish_nothing(space, jobs):
    space.declare("s", "session", retention="1h")
    space.write("s", OLD, partition=1)

    assert "does not fit store s as a session store" in streamctl("restore", expect=8, **space.flags(jobs=jobs)).err
    assert sorted(path.name for path in space.application_dir.rglob("*")) == [".lock", ".streamctl"]


def _plan(space, source):
    request = api.RestoreRequest(state_dir=space.state, clues=api.Clues(layout=space.layout))
    return api.plan_restore(source, request)


def test_tasks_finished_before_an_interruption_are_kept(space):
    space.write("s", OLD, partition=1)

    def interrupt(progress):
        if progress.done > len(OLD):
            raise KeyboardInterrupt

    with api.open_log_dirs([space.logs]) as source, pytest.raises(KeyboardInterrupt):
        api.apply_restore(source, _plan(space, source), on_progress=interrupt)

    assert [each["action"] for each in space.restore(kafka_version=None)["stores"]] == ["up-to-date", "build"]


def test_a_failure_after_some_tasks_says_which_are_done(space):
    segment = space.write("s", OLD, partition=1)
    with api.open_log_dirs([space.logs]) as source:
        plan = _plan(space, source)
        segment.unlink()
        with pytest.raises(api.StreamctlError, match="finished and kept: 0_0") as raised:
            api.apply_restore(source, plan)

    assert raised.value.exit_code == 9


def test_state_that_changed_since_the_plan_is_left_alone(space):
    with api.open_log_dirs([space.logs]) as source:
        plan = _plan(space, source)
        (space.application_dir / "0_0").mkdir(parents=True)
        with pytest.raises(StaleError):
            api.apply_restore(source, plan)

    assert not list((space.application_dir / "0_0").iterdir())


def test_a_held_lock_stops_it_and_what_a_killed_run_left_is_cleared(space):
    leftover = space.application_dir / ".streamctl" / "staging" / "0_0" / "half"
    leftover.mkdir(parents=True)
    with hold_lock(space.application_dir):
        before = snapshot(space.state)
        streamctl("restore", expect=4, **space.flags())
        assert snapshot(space.state) == before

    space.restore()
    assert not list(space.state.rglob("half"))


@pytest.mark.parametrize("link", ["0_0", "0_0/rocksdb", ".streamctl"])
def test_nothing_is_written_through_a_symbolic_link(space, link):
    space.restore()
    outside = shutil.move(space.application_dir / link, space.home / "outside")
    (space.application_dir / link).symlink_to(outside)
    space.write("s", OLD + NEW)
    before = snapshot(outside)

    assert "symbolic link" in streamctl("restore", expect=7, **space.flags()).err
    assert snapshot(outside) == before


@pytest.mark.parametrize("name", ["..", "../up", "", "a b"])
def test_an_application_id_cannot_climb_out(space, name):
    streamctl("restore", expect=2, **space.flags(application_id=name))


def test_a_copy_under_another_name_and_id_serves_as_like(space):
    space.restore(kafka_version="3.9")
    shutil.rmtree(space.application_dir / ".streamctl")
    copy = shutil.move(space.application_dir, space.home / "copy of state")
    space.write("s", NEW, topic="staging-s-changelog")

    space.restore(layout=None, like=copy, application_id="staging")

    assert dump_state(space.state / "staging")["0_0/rocksdb/s"]["keyValueWithTimestamp"].keys() == {b"c"}


def test_notes_of_version_1_are_read_and_a_later_version_is_refused(space):
    space.restore()
    note = {"cluster_id": "elsewhere", "topic": TOPIC, "topic_id": None, "offsets": {"0": 1}, "current_at": 0}
    note |= {
        "stream_time": -1,
        "retention": None,
        "identities": {},
        "written_at": 0,
        "assumed": False,
        "portable": False,
    }
    notes = {"version": 1, "stores": {"s": note}, "in_memory": []}
    path = space.application_dir / ".streamctl" / "notes" / "0_0.json"
    _another_cluster(space)

    path.write_text(json.dumps(notes))
    assert "from cluster elsewhere" in streamctl("restore", expect=8, **space.flags()).err
    path.write_text(json.dumps(notes | {"version": 2}))
    assert "newer streamctl" in streamctl("restore", expect=7, **space.flags()).err


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(space):
    code, shown = at_terminal("restore", **space.flags())

    assert code == 0
    assert "records/s" in shown
    assert " left" in shown
    assert streamctl("restore", **space.flags(rebuild=True)).err == ""


def test_the_application_s_properties_supply_its_id_and_state_directory(space, monkeypatch):
    settings = space.home / "app.properties"
    settings.write_text(f"application.id = app \nstate.dir={space.home / 'from-file'}\nnum.stream.threads=4\n")
    flags = space.flags(state_dir=None, command_config=settings)

    assert report("restore", **flags)["application_dir"] == str(space.home / "from-file" / "app")
    monkeypatch.setenv("STREAMCTL_STATE_DIR", str(space.home / "from-variable"))
    assert report("restore", **flags)["application_dir"] == str(space.home / "from-variable" / "app")
    assert report("restore", **flags | {"state_dir": space.state})["application_dir"] == str(space.application_dir)


@pytest.mark.parametrize("file_time", [0, 2_000_000_000])
def test_restoring_one_store_does_not_vouch_for_the_others(space, file_time):
    """The other is too old, or was written after its checkpoint."""
    space.declare("t")
    space.write("t", OLD)
    space.restore(kafka_version="3.9")
    _age(space)
    os.utime(next(database(space, store="t").glob("*.sst")), (file_time, file_time))
    space.write("s", OLD + NEW)
    space.write("t", [*OLD, COMPACTED, *NEW] if file_time == 0 else OLD + NEW)

    space.restore(store="s", kafka_version="3.9")

    assert [each["action"] for each in space.restore(kafka_version="3.9")["stores"]] == ["up-to-date", "rebuild"]


def test_what_was_assumed_stays_an_open_question(space):
    space.declare("s", kind=None)
    space.restore(assume_defaults=True)

    assert "s: which kind is the store" in streamctl("restore", expect=8, **space.flags()).err
    assert space.restore(assume_defaults=True)["stores"][0]["action"] == "up-to-date"


def test_a_longer_retention_or_a_lost_segment_brings_the_rows_back(space):
    space.declare("s", "window", retention="10s")
    space.write("s", [Sent(window_key("k", START + n * 30_000), "v", START) for n in range(6)])
    space.restore()
    space.declare("s", "window", retention="2m")

    assert "another retention" in space.restore()["stores"][0]["reason"]
    shutil.rmtree(space.application_dir / "0_0" / "s" / f"s.{START}")
    assert f"s.{START} is gone" in space.restore()["stores"][0]["reason"]
    assert len(space.rows("s", include_expired=True)) == 6


def test_a_global_store_is_not_rebuilt_from_fewer_partitions_than_it_had(space):
    space.declare("s", subtopology="global", logged=None, source_topic="rates", verbatim=True, partitions=None)
    space.write("s", OLD, topic="rates")
    segment = space.write("s", NEW, partition=1, topic="rates")
    assert "above the highest one found" in space.restore(kafka_version="3.9")["warnings"][-1]
    shutil.rmtree(segment.parent)

    assert "rates-1 is not in" in streamctl("restore", expect=5, **space.flags(rebuild=True)).err


@pytest.mark.parametrize(("kind", "key"), [("window", "a key of plain text"), ("session", window_key("name", START))])
def test_a_stated_kind_is_held_against_the_keys(space, kind, key):
    space.declare("s", kind, retention="1h")
    space.write("s", [Sent(key, "v", START)])

    assert "does not fit store s" in streamctl("restore", expect=8, **space.flags()).err


def test_the_version_is_asked_for_when_the_state_does_not_show_one_or_shows_two(space):
    space.restore(kafka_version=None)
    space.write("s", [], partition=1)
    assert "Pass --kafka-version" in streamctl("restore", expect=8, **space.flags(kafka_version=None)).err

    space.restore(kafka_version="4.4")
    space.restore(kafka_version="3.9", state_dir=space.home / "old")
    assert (
        "Pass --kafka-version"
        in streamctl("restore", expect=8, **space.flags(kafka_version=None, like=space.home / "old")).err
    )


def test_notes_on_databases_that_streams_has_since_replaced_are_ignored(space):
    (space.logs / "meta.properties").write_text("cluster.id=first\n")
    space.restore()
    _another_cluster(space)
    (database(space) / "IDENTITY").write_text("made-by-streams")

    assert space.restore()["stores"][0]["action"] == "up-to-date"


def test_damaged_notes_stop_neither_reading_nor_a_restore(space):
    space.restore()
    (space.application_dir / ".streamctl" / "notes" / "0_0.json").write_text("{")

    assert "0_0.json is damaged" in streamctl("inspect-store", space.state, store="s").err
    assert [space.restore()["stores"][0]["action"] for _ in range(2)] == ["rebuild", "up-to-date"]


def test_the_application_s_own_directory_is_not_taken_for_the_state_directory(space):
    space.restore()

    assert "Pass its parent" in streamctl("restore", expect=2, **space.flags(state_dir=space.application_dir)).err


def test_missing_ok_goes_on_without_an_absent_copy_if_other_evidence_will_do(space):
    absent = {"like": space.home / "absent", "application_id": "app", "missing_ok": True}

    assert space.restore(layout=None, **absent)["missing"]
    assert space.restore(**absent)["stores"][0]["records"] == 2


def test_a_kind_that_the_version_lacks_is_no_open_question(workspace):
    workspace.declare("s", kind=None)
    workspace.write("s", [("a", "1", START)])

    asked = {each: streamctl("restore", expect=8, **workspace.flags(kafka_version=each)).err for each in ("4.2", "4.3")}

    assert ("headers" in asked["4.2"], "headers" in asked["4.3"]) == (False, True)
