"""Killed commands, commands that run at once, and an S3 server that drops requests."""

import os
import shutil
import signal
import subprocess
import time
from itertools import count

import pytest

import streamctl as api
from tests.harness import s3
from tests.harness.cli import command_line, report, streamctl
from tests.harness.killing import killed_at
from tests.harness.logs import APP
from tests.harness.proxy import after, lose_request, lose_response, silent_address
from tests.harness.snapshots import Bucket, Folder, Growing, create, restore
from tests.harness.waiting import PATIENCE

BASE = [(f"key-{number}", "v") for number in range(50)]


@pytest.fixture
def proxy(bucket, monkeypatch):
    with s3.HttpProxy(bucket.server) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.server.variables(running.port)["AWS_ENDPOINT_URL"])
        yield running


def create_words(space, place, *more):
    return ("snapshot", "create", "--from-log-dir", space.logs, "--to", place.url, "--jobs", "1", *more)


def prune_words(place):
    return ("snapshot", "prune", place.url, "--keep-last", "1", "--execute")


def beside(*words):
    """In a process of its own, while this one is held in a request."""
    return lambda: subprocess.run(command_line(*words), check=True, capture_output=True, timeout=PATIENCE)


def abandon_markers(place):
    for marker in place.path.glob("running/*"):
        os.utime(marker, (0, time.time() - 31 * 60))


def assert_only_needed_files(place):
    (manifest,) = place.manifests()
    layers = [layer for each in manifest["stores"][0]["partitions"] for layer in each["layers"]]
    assert len(place.names()) == 1 + sum(len(layer["files"]) for layer in layers)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_create_killed_before_each_write_leaves_whole_snapshots_and_files_that_prune_removes(workspace, sent):
    store = Growing(workspace, place := Folder(workspace.home / "snapshots"), partitions=2)
    store.save(*BASE)
    before, original = store.latest(), shutil.copytree(place.path, workspace.home / "original")
    store.append([("key-1", None), ("new", "v")])
    outcomes = set()

    for step in count():
        shutil.rmtree(place.path)
        shutil.copytree(original, place.path)
        if not killed_at(step, place.path, *create_words(workspace, place, "--merge"), sent=sent):
            break
        outcomes.add(saved := len(report("snapshot", "check", place.url)["snapshots"]))
        assert store.restored() == (before if saved == 1 else store.latest())
        store.save()
        abandon_markers(place)
        streamctl(*prune_words(place))
        assert store.restored() == store.latest()
        assert_only_needed_files(place)

    assert outcomes == {1, 2}
    assert step > 8


@pytest.mark.slow
def test_a_prune_killed_before_each_change_leaves_whole_snapshots_and_a_rerun_finishes(workspace):
    store = Growing(workspace, place := Folder(workspace.home / "snapshots"))
    for pairs in (BASE, [("key-1", None)], [("key-2", None)]):
        store.save(*pairs, merge=True)
    original = shutil.copytree(place.path, workspace.home / "original")

    for step in count():
        shutil.rmtree(place.path)
        shutil.copytree(original, place.path)
        if not killed_at(step, place.path, *prune_words(place)):
            break
        assert report("snapshot", "check", place.url)["whole"]
        abandon_markers(place)
        streamctl(*prune_words(place))
        assert store.restored() == store.latest()
        assert_only_needed_files(place)

    assert step > 6


def test_a_create_killed_before_each_write_to_a_bucket_leaves_whole_snapshots(workspace, bucket, proxy):
    store = Growing(workspace, bucket)
    store.save(*BASE)
    before = store.latest()
    store.append([("key-1", None)])

    for writes in range(1, 5):  # The marker, the data file, the manifest, and the marker's removal.
        process = subprocess.Popen(command_line(*create_words(workspace, bucket)))

        def is_wanted(request, writes=writes):
            return request.writes and sum(each.writes for each in proxy.requests) == writes

        proxy.strike(lambda *_, process=process: process.kill(), is_wanted)
        assert process.wait(PATIENCE) == -signal.SIGKILL
        assert store.restored() == (before if writes < 4 else store.latest())

    done = report(*prune_words(bucket))
    assert done["held_back_files"] == 1
    assert report("snapshot", "check", bucket.url)["whole"]


def test_two_creates_at_once_both_make_whole_snapshots(workspace, bucket, proxy):
    store = Growing(workspace, bucket)
    store.save(*BASE)
    store.append([("key-1", None)])
    struck = proxy.strike(
        after(beside(*create_words(workspace, bucket, "--merge"))), lambda each: each.writes and "/data/" in each.path
    )

    store.save()

    _, *both = report("snapshot", "check", bucket.url)["snapshots"]
    assert (len(struck), len(both)) == (1, 2)
    assert [store.restored(snapshot=each["snapshot"]) for each in both] == [store.latest()] * 2


def test_another_create_and_a_prune_at_each_request_of_a_create_lose_nothing(workspace, bucket, proxy):
    """The other create merges, so the prune takes away the snapshot that the first one builds on."""
    outcomes = set()
    for number in count(1):
        proxy.fault = None
        store = Growing(workspace, place := Bucket(bucket.server))
        store.save(*BASE)
        store.append([("key-1", None)])
        repository = api.open_repository(place.url)

        def overtake(repository=repository):
            with api.open_log_dirs([workspace.logs]) as logs:
                api.apply_snapshot(
                    logs, api.plan_snapshot(logs, api.SnapshotRequest(repository=repository, merge=True))
                )
            api.apply_prune(api.plan_prune(api.PruneRequest(repository=repository, keep_last=1)))

        struck = proxy.strike(after(overtake), lambda request, number=number: request.number == number)
        with api.open_log_dirs([workspace.logs]) as logs:
            try:
                api.apply_snapshot(logs, api.plan_snapshot(logs, api.SnapshotRequest(repository=repository)))
                outcomes.add("saved")
            except api.StaleError:
                outcomes.add("asked to run again")
        proxy.fault = None
        if not struck:
            break
        for each in report("snapshot", "check", place.url)["snapshots"]:
            rows = report("inspect-store", from_snapshot=place.url, snapshot=each["snapshot"], store="s", jobs=1)[
                "rows"
            ]
            assert {row["key"]: row["value"] for row in rows} == store.latest()

    assert outcomes == {"saved", "asked to run again"}
    assert number > 8


def test_a_create_at_each_request_of_a_prune_loses_nothing(workspace, bucket, proxy):
    for number in count(1):
        proxy.fault = None
        store = Growing(workspace, place := Bucket(bucket.server))
        store.save(*BASE)
        store.save(("key-1", None), merge=True)
        store.append([("key-2", None)])

        def take(place=place):
            with api.open_log_dirs([workspace.logs]) as logs:
                request = api.SnapshotRequest(repository=api.open_repository(place.url))
                api.apply_snapshot(logs, api.plan_snapshot(logs, request))

        struck = proxy.strike(after(take), lambda request, number=number: request.number == number)
        streamctl(*prune_words(place))
        proxy.fault = None
        if not struck:
            break
        assert report("snapshot", "check", place.url)["whole"]
        assert report("inspect-store", from_snapshot=place.url, store="s", count=True, jobs=1)["count"] == 48

    assert number > 10


def test_a_create_that_was_paused_for_long_saves_nothing(workspace, bucket, proxy, monkeypatch):
    store, clock = Growing(workspace, bucket), time.time
    for stage in ("/data/", "/snapshots/"):
        monkeypatch.setattr("time.time", clock)
        pause = after(lambda: monkeypatch.setattr("time.time", lambda: clock() + 16 * 60))
        proxy.strike(pause, lambda each, stage=stage: each.writes and stage in each.path)

        store.save(*BASE, expect=8)

        assert bucket.manifests() == []


def test_a_prune_during_a_restore_either_spares_its_snapshot_or_stops_it_cleanly(workspace, bucket, proxy):
    store = Growing(workspace, bucket)
    old, new = store.save(*BASE), store.save(("key-1", None), merge=True)

    def is_data(request):
        return f"{bucket.url.rpartition('/')[2]}/data/" in request.path

    proxy.strike(after(beside(*prune_words(bucket))), is_data)
    stopped = restore(workspace, bucket, snapshot=old, expect=8)["error"]
    store.save(("key-2", None))
    struck = proxy.strike(after(beside(*prune_words(bucket))), is_data)

    assert "was pruned while it was being read" in stopped["message"]
    assert not list((workspace.home / "from-snapshot" / APP).glob("0_*"))
    assert store.restored() == store.latest()
    assert struck
    assert new not in [each["id"] for each in bucket.manifests()]


@pytest.mark.parametrize("fault", [lose_request, lose_response, s3.cut_response, s3.answer_503])
def test_every_request_can_fail_once(workspace, bucket, proxy, fault):
    def every_other(request, forward):
        """The same request is answered when it comes again."""
        earlier = [each for each in proxy.requests[: request.number] if each[1:] == request[1:]]
        return fault(request, forward) if len(earlier) % 2 else forward()

    store, proxy.fault = Growing(workspace, bucket), every_other

    store.save(*BASE)
    store.save(("key-1", None), merge=True)
    streamctl(*prune_words(bucket))

    assert report("snapshot", "check", bucket.url)["whole"]
    assert store.restored() == store.latest()
    assert_only_needed_files(bucket)


def test_a_server_that_stops_answering_is_exit_6_and_never_an_empty_repository(workspace, bucket, proxy, monkeypatch):
    store = Growing(workspace, bucket)
    store.save(*BASE)
    store.append([("key-1", None)])
    before, soon = bucket.contents(), {"timeout": "0.3", "expect": 6}

    proxy.fault = lambda request, forward: None if "/data/" in request.path else forward()
    create(workspace, bucket, **soon)
    restore(workspace, bucket, **soon)
    streamctl("snapshot", "check", bucket.url, **soon)
    streamctl("tombstones", from_snapshot=bucket.url, key="absent", jobs=1, **soon)
    with silent_address() as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        restore(workspace, bucket, missing_ok=True, **soon)

    assert bucket.contents() == before


def test_a_prune_that_is_cut_off_is_exit_9_and_a_rerun_finishes(workspace, bucket, proxy):
    store = Growing(workspace, bucket)
    store.save(*BASE)
    store.save(("key-1", None), merge=True)
    proxy.fault = lambda request, forward: forward() if len(bucket.manifests()) == 2 else None

    streamctl(*prune_words(bucket), timeout="2", expect=9)
    proxy.fault = None
    streamctl(*prune_words(bucket))

    assert_only_needed_files(bucket)


def test_wrong_settings_are_named_at_once_and_show_no_secret(workspace, bucket, proxy, monkeypatch):
    store = Growing(workspace, bucket)
    store.save(*BASE)
    assert not any(s3.SECRET.encode() in data for data in bucket.contents().values())
    assert "does not exist" in streamctl("snapshot", "list", "s3://absent/x", missing_ok=True, expect=5).err

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.READER_KEY)
    assert store.restored() == store.latest()
    assert "was denied while writing" in create(workspace, bucket, expect=6)["error"]["message"]

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    proxy.requests.clear()
    denied = streamctl("snapshot", "list", bucket.url, expect=6).err
    assert "HTTP status 403 (SignatureDoesNotMatch)" in denied
    assert ("wrong-secret" in denied, len(proxy.requests)) == (False, 1)

    monkeypatch.delenv("AWS_ALLOW_HTTP")
    assert "AWS_ALLOW_HTTP=true" in streamctl("snapshot", "list", bucket.url, expect=2).err


@pytest.mark.parametrize(
    ("name", "spoil"),
    [("AWS_ACCESS_KEY_ID", "{}\n".format), ("AWS_ENDPOINT_URL", lambda url: url.removeprefix("http://"))],
)
def test_a_variable_as_people_mistype_it_is_named(bucket, monkeypatch, name, spoil):
    monkeypatch.setenv(name, spoil(os.environ[name]))

    assert f"The variable {name}" in streamctl("snapshot", "list", bucket.url, expect=2).err
