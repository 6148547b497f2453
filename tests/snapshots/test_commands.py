"""What the commands make of a repository: flags, stores that come and go, existing state, and erasure."""

import json
import shutil

import pytest

import streamctl as api
from tests.harness.cli import at_terminal, report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import APP
from tests.harness.snapshots import Folder, Growing, create, restore, rows_in


@pytest.fixture
def place(tmp_path):
    return Folder(tmp_path / "snapshots")


@pytest.fixture
def store(workspace, place):
    return Growing(workspace, place)


def test_a_dry_run_writes_nothing(workspace, store, place):
    store.append([("a", "1"), ("b", "2")])

    planned = create(workspace, place, dry_run=True)

    assert (planned["snapshot"], planned["stores"][0]["offsets_to_read"]) == (None, 2)
    assert not place.path.exists()


def test_a_store_with_no_changelog_is_named_and_a_custom_one_is_saved(workspace, store, place):
    workspace.declare("scratch", logged=False, partitions=None)
    workspace.declare("own", "custom")
    workspace.write("own", [Sent("k", "1", 1), Sent("k", "2", 2)])
    store.append([("a", "1")])

    created = create(workspace, place)

    assert created["not_covered"] == [{"store": "scratch", "reason": "the store has no changelog"}]
    listed = report("inspect-store", from_snapshot=place.url)["stores"]
    assert {each["store"]: each["records"] for each in listed} == {"own": 2, "s": 1, "scratch": 0}
    assert {each["store"] for each in restore(workspace, place)["left"]} == {"own", "scratch"}
    streamctl("inspect-store", from_snapshot=place.url, store="scratch", expect=5)


def test_a_snapshot_remembers_the_formats_of_the_layout(workspace, place):
    workspace.declare("counts", "key-value", value_format="long")
    workspace.write("counts", [Sent("a", (42).to_bytes(8), 1)])
    create(workspace, place)
    create(workspace, place, layout=None)

    (row,) = report("inspect-store", from_snapshot=place.url, store="counts", key="a")["rows"]

    assert row["value"] == 42
    streamctl("inspect-store", from_snapshot=place.url, store="counts", key="b", expect=5)
    assert "Did you mean counts?" in streamctl("inspect-store", from_snapshot=place.url, store="count", expect=5).err


def test_a_repository_is_of_one_application(workspace, store, place):
    store.save(("a", "1"))
    other = {"application_id": "other", "expect": 2}

    assert f"of application {APP}, not of other" in create(workspace, place, **other)["error"]["message"]
    restore(workspace, place, **other)
    streamctl("inspect-store", from_snapshot=place.url, **other)
    streamctl("tombstones", from_snapshot=place.url, key="a", **other)


def test_a_snapshot_is_chosen_by_the_start_or_the_end_of_its_id(store):
    first, _ = store.save(("a", "1")), store.save(("a", "2"))

    assert [store.restored(snapshot=each) for each in (first, first[:-7], first[-6:])] == [{"a": "1"}] * 3
    for unclear in (first[:4], "nothing", ""):
        restore(store.space, store.place, snapshot=unclear, expect=5)


@pytest.mark.parametrize(
    "location",
    [
        "",
        "ftp://host/x",
        "https://host/x",
        "s3://",
        "s3://key:secret@bucket/x",
        "az://box/x?sig=secret",
        "s3://[x",
        "s3:/bucket/x",
        "file://",
    ],
)
def test_a_location_that_cannot_be_used_is_refused_without_its_secret(location):
    refused = streamctl("snapshot", "list", location, expect=2)

    assert "secret" not in refused.err


def test_a_file_url_is_a_directory_and_a_file_is_not(workspace, tmp_path):
    Growing(workspace, place := Folder(tmp_path / "my snapshots")).save(("a", "1"))

    assert len(report("snapshot", "list", place.path.as_uri())["snapshots"]) == 1
    streamctl("snapshot", "list", workspace.layout, expect=2)


def test_flags_that_do_not_go_with_a_snapshot_are_refused(workspace, store, place):
    store.save(("a", "1"))

    restore(workspace, place, until_offset=0, expect=2)
    workspace.restore(snapshot="x", expect=2)
    streamctl("inspect-store", from_snapshot=place.url, store="s", until_offset=0, expect=2)
    streamctl("inspect-store", from_snapshot=place.url, from_changelog=True, store="s", expect=2)
    streamctl("inspect-store", from_snapshot=place.url, prefix="a", expect=2)
    streamctl("tombstones", from_snapshot=place.url, expect=2)
    streamctl("tombstones", from_snapshot=place.url, key="a", topic="t", expect=2)


def test_no_snapshot_yet_is_an_error_unless_it_is_expected(workspace, storage):
    Growing(workspace, storage).append([("a", "1")])
    commands = [
        ("snapshot", "list", storage.url),
        ("snapshot", "check", storage.url),
        ("snapshot", "prune", storage.url, "--keep-last", "1", "--execute"),
        ("inspect-store", "--from-snapshot", storage.url),
        ("tombstones", "--from-snapshot", storage.url, "--key", "a"),
        ("restore", "--from-snapshot", storage.url, "--state-dir", workspace.state),
    ]
    for command in commands:
        streamctl(*command, expect=5)
        assert report(*command, missing_ok=True)["missing"]

    built = workspace.restore(from_snapshot=storage.url, missing_ok=True)

    assert (built["snapshot"], workspace.pairs("s")) == (None, [("a", "1")])
    assert storage.names() == []


def test_with_no_changelog_existing_state_is_kept_replaced_or_refused_by_its_offset(workspace, store, place):
    first, _ = store.save(("a", "1")), store.save(("a", "2"))

    def action(**flags):
        return restore(workspace, place, "state", **flags)["stores"][0]["action"], workspace.pairs("s")

    assert action(snapshot=first) == ("build", [("a", "1")])
    assert action(snapshot=first) == ("up-to-date", [("a", "1")])
    assert action() == ("rebuild", [("a", "2")])
    assert "is newer than snapshot" in restore(workspace, place, "state", snapshot=first, expect=8)["error"]["message"]
    assert action(snapshot=first, rebuild=True) == ("rebuild", [("a", "1")])
    assert "No cluster was given" in restore(workspace, place, "state", snapshot=first)["warnings"][-1]


def test_state_that_can_be_caught_up_needs_no_file_of_the_snapshot(workspace, store, place):
    store.save(("a", "1"))
    workspace.restore()
    store.save(("b", "2"))
    for name in place.data_files():
        place.delete(name)

    (planned,) = restore(workspace, place, "state", from_log_dir=workspace.logs)["stores"]

    assert (planned["action"], planned["snapshot_records"]) == ("catch-up", None)
    assert workspace.pairs("s") == [("a", "1"), ("b", "2")]


def test_a_shard_or_a_task_takes_only_its_own_files(workspace, place):
    Growing(workspace, place, partitions=4).save(("a", "1"))
    place.delete(next(name for name in place.data_files() if "/s/0-" in name))

    restore(workspace, place, "shard", shard="1/2")
    restore(workspace, place, "task", task="0_2")

    assert [path[:3] for path in rows_in(workspace.home / "shard")] == ["0_1", "0_3"]
    assert [path[:3] for path in rows_in(workspace.home / "task")] == ["0_2"]


def give_topic_id(workspace, topic_id):
    (workspace.logs / f"{APP}-s-changelog-0" / "partition.metadata").write_text(f"version: 0\ntopic_id: {topic_id}")


@pytest.mark.parametrize("has_log", [False, True])
def test_a_store_that_was_built_from_an_empty_changelog_gets_the_snapshot_s_rows(workspace, store, place, has_log):
    store.append([])
    workspace.restore()
    store.save(("a", "1"), ("b", "2"))

    (built,) = restore(workspace, place, "state", from_log_dir=workspace.logs if has_log else None)["stores"]

    assert (built["snapshot_records"], workspace.pairs("s")) == (2, [("a", "1"), ("b", "2")])


def test_with_no_changelog_a_store_of_a_newer_topic_is_not_replaced(workspace, store, place):
    store.append([("a", "1"), ("b", "2")])
    give_topic_id(workspace, "old")
    store.save()
    workspace.write("s", [Sent("x", "1", 1)])
    give_topic_id(workspace, "new")
    workspace.restore()

    assert "of another topic" in restore(workspace, place, "state", purge=True, expect=8)["error"]["message"]
    assert workspace.pairs("s") == [("x", "1")]


def test_new_evidence_that_contradicts_the_remembered_layout_opens_the_question_again(workspace, place):
    workspace.declare("s", "key-value", logged=None, source_topic="orders")
    workspace.declare("own", "key-value")
    for name, topic in (("s", "orders"), ("s", "orders-v2"), ("own", None)):
        workspace.write(name, [Sent("a", "1", 1)] if name == "own" else [], topic=topic)
    create(workspace, place)
    (topology := workspace.home / "topology.txt").write_text(
        "Topologies:\n   Sub-topology: 0\n    Source: in (topics: [orders-v2])\n      --> table\n"
        "    Processor: table (stores: [s])\n      --> more\n      <-- in\n"
        "    Processor: more (stores: [own])\n      --> none\n      <-- table\n"
    )
    workspace.restore()
    shutil.copytree(workspace.application_dir / "0_0", workspace.application_dir / "1_0")

    def questions(**flags):
        found = create(workspace, place, layout=None, dry_run=True, **flags)["questions"]
        return {(each["store"], each["fact"]) for each in found}

    assert questions() == set()
    assert questions(topology=topology) == {("s", "changelog")}
    assert ("own", "subtopology") in questions(like=workspace.state)


def test_missing_ok_does_not_hide_that_the_changelogs_of_earlier_snapshots_are_gone(workspace, store, place):
    workspace.write("other", [], topic="unrelated")
    assert create(workspace, place, missing_ok=True)["missing"]
    store.save(("a", "1"))
    shutil.rmtree(workspace.logs / f"{APP}-s-changelog-0")

    create(workspace, place, missing_ok=True, expect=5)


@pytest.mark.parametrize("topic_id", [None, "the-same"])
def test_a_log_that_was_cut_and_has_grown_again_is_noticed(workspace, store, place, topic_id):
    store.append([("a", "1"), ("b", "2")])
    if topic_id:
        give_topic_id(workspace, topic_id)
    store.save()
    workspace.write("s", [Sent("x", "1", 1), Sent("y", "2", 1), Sent("z", "3", 1)])

    refused = restore(workspace, place, from_log_dir=workspace.logs, expect=8)["error"]
    created = create(workspace, place)

    assert "is not the one that the snapshot saw there" in refused["message"]
    assert created["changes"] == [{"store": "s", "change": "recreated"}]
    assert store.restored() == {"x": "1", "y": "2", "z": "3"}
    create(workspace, place)
    assert "the last that hold the earlier data" in prune(place, keep_last=1)["warnings"][0]


def prune(place, **flags):
    return report("snapshot", "prune", place.url, **{"execute": not flags.get("dry_run")} | flags)


def ids(place):
    return [each["id"] for each in place.manifests()]


def test_prune_previews_and_then_deletes_only_its_own_files(workspace, storage):
    store = Growing(workspace, storage)
    saved = [store.save((f"k{number}", "v"), merge=number == 2) for number in range(4)]
    digest, folder = "0" * 64, f"data/{saved[0]}"
    foreign = ["README", "snapshots/notes.json", f"{folder}/s/0-{digest}.bak", f"data/x/s/0-{digest}", "running/x.json"]
    for name in foreign:
        storage.write(name, b"mine")
    before = storage.contents()

    planned = prune(storage, keep_last=2, dry_run=True)
    assert storage.contents() == before
    done = prune(storage, keep_last=2)

    assert [each["action"] for each in planned["snapshots"]] == ["remove", "remove", "keep", "keep"]
    gone = before.keys() - storage.contents().keys()
    assert {name.split("/")[1].removesuffix(".json") for name in gone} == set(saved[:2])
    assert planned["files"] == done["files"] == len(gone) - 2 == 2
    assert storage.contents().items() >= dict.fromkeys(foreign, b"mine").items()
    assert store.restored() == store.latest()
    assert report("snapshot", "check", storage.url)["whole"]


def test_keep_within_counts_from_the_newest_snapshot_and_adds_to_keep_last(store, place, monkeypatch):
    saved = []
    for hours in (0, 30, 40, 60):
        monkeypatch.setattr("time.time_ns", lambda hours=hours: (1_700_000_000 + hours * 3600) * 10**9)
        saved.append(store.save(("a", str(hours))))
    monkeypatch.undo()

    def kept(**flags):
        return [each["snapshot"] for each in prune(place, dry_run=True, **flags)["snapshots"] if each["reason"]]

    assert (kept(keep_within="1d"), kept(keep_within="0s")) == (saved[2:], saved[3:])
    assert (kept(keep_within="1h", keep_last=3), kept(snapshot=saved[1])) == (saved[1:], [saved[0], *saved[2:]])


def test_a_week_old_base_is_merged_and_a_clock_that_is_behind_still_makes_the_newest(store, place, monkeypatch):
    def at(days, *pairs):
        monkeypatch.setattr("time.time_ns", lambda: (1_700_000_000 + days * 86_400) * 10**9)
        store.save(*pairs)
        return len(place.manifests()[-1]["stores"][0]["partitions"][0]["layers"])

    assert [at(0, *((f"k{n}", "v") for n in range(99))), at(1, ("k1", None)), at(6), at(8)] == [1, 2, 2, 1]
    at(2, ("k2", "from the past"))
    assert store.restored() == store.latest()


def test_a_clock_that_is_ahead_makes_no_snapshot_old_and_is_named(workspace, store, place, monkeypatch):
    store.save(("a", "1"))
    monkeypatch.setattr("time.time_ns", lambda: 4_000_000_000 * 10**9)
    store.save(("a", "2"))
    monkeypatch.undo()

    assert {each["action"] for each in prune(place, keep_within="7d")["snapshots"]} == {"keep"}
    assert "ahead of this machine's clock" in create(workspace, place)["warnings"][0]


def test_prune_needs_a_rule_and_a_confirmation(store, place):
    store.save(("a", "1"))
    newest = store.save(("a", "2"))

    prune(place, expect=2)
    prune(place, keep_last=0, expect=2)
    prune(place, keep_last=1, execute=False, expect=2)
    prune(place, keep_last=1, dry_run=True, execute=True, expect=2)
    assert at_terminal("snapshot", "prune", place.url, keep_last=1, typed="n\n")[0] == 1
    assert len(ids(place)) == 2
    assert at_terminal("snapshot", "prune", place.url, keep_last=1, typed="y\n")[0] == 0
    assert ids(place) == [newest]


def test_prune_deletes_nothing_through_a_symbolic_link(store, place, tmp_path):
    first, _ = store.save(("a", "1")), store.save(("a", "2"), merge=True)
    moved = (place.path / "data" / first).rename(tmp_path / "elsewhere")
    (place.path / "data" / first).symlink_to(moved)

    prune(place, keep_last=1, expect=7)

    assert len(list(moved.rglob("0-*"))) == 1


def test_a_deleted_key_is_found_until_a_merge_and_a_prune_remove_it(workspace, storage):
    store = Growing(workspace, storage)

    def verdict(expect=3, **flags):
        found = report("tombstones", from_snapshot=storage.url, key="mallory", jobs=1, expect=expect, **flags)
        return found["keys"][0]["verdict"], {(each["area"], each["found"]) for each in found["traces"]}

    store.save(("mallory", "secret"), *((f"key-{number}", "v") for number in range(50)))
    assert verdict() == ("live", {("snapshot", "live")})
    store.append([("mallory", None)])
    assert verdict(from_log_dir=workspace.logs)[0] == "values-remain"
    store.save()
    assert verdict() == ("values-remain", {("snapshot", "old-value"), ("snapshot", "tombstone")})
    store.save(merge=True)
    assert verdict()[0] == "values-remain"
    for name in [name for name in storage.names() if name.startswith("snapshots/")][:-1]:
        storage.delete(name)  # As a prune that was killed leaves it.
    assert verdict()[0] == "values-remain"
    prune(storage, keep_last=1)
    assert verdict(expect=0) == ("gone", set())
    assert store.restored() == store.latest()


def test_a_key_is_found_in_values_and_not_called_gone_if_a_file_cannot_be_read(store, place):
    store.save(("a", json.dumps({"friend": "mallory"})))
    flags = {"from_snapshot": place.url, "key": "mallory", "jobs": 1}

    assert report("tombstones", **flags)["gone"]
    assert report("tombstones", **flags, in_values=True, expect=3)["traces"][0]["found"] == "in-value"
    (name,) = place.data_files()
    place.write(partial := "/.".join(name.rsplit("/", 1)) + ".partial", b"half")
    streamctl("tombstones", **flags, expect=8)
    place.delete(partial)
    place.write(name, place.read(name)[:-1])
    streamctl("tombstones", **flags, expect=7)


def test_the_python_api_takes_checks_restores_and_prunes(workspace, store, place):
    store.save(("a", "1"))
    store.append([("a", "2")])
    repository = api.open_repository(place.path)
    with api.open_log_dirs([workspace.logs]) as logs:
        plan = api.plan_snapshot(logs, api.SnapshotRequest(repository=repository, merge=True))
        snapshot = api.apply_snapshot(logs, plan).snapshot
        with pytest.raises(api.StaleError, match="already been saved"):
            api.apply_snapshot(logs, plan)
    api.apply_prune(api.plan_prune(api.PruneRequest(repository=repository, keep_last=1)))
    source = api.SnapshotLog(repository.snapshot())
    api.apply_restore(source, api.plan_restore(source, api.RestoreRequest(state_dir=workspace.state)))

    assert list(api.list_snapshots(repository).manifests) == [snapshot.id]
    assert api.check_snapshots(repository).damaged_snapshots == []
    assert workspace.pairs("s") == [("a", "2")]
