"""A missing, cut or changed file is exit 7, and no row of it reaches a store."""

import hashlib
import json
import random

import pytest
import zstandard

from tests.harness.cli import report, streamctl
from tests.harness.logs import APP
from tests.harness.snapshots import Folder, Growing, create, restore


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


DAMAGE = {
    "missing": lambda place, name: place.delete(name),
    "cut": lambda place, name: place.write(name, place.read(name)[:-1]),
    "flipped": lambda place, name: place.write(name, flipped(place.read(name), 20)),
}


def three_snapshots(store):
    base = store.save(*((f"key-{number}", "v") for number in range(50)))
    return [base, store.save(("key-1", "later")), store.save(("key-2", None))]


def has_no_task(space):
    return not list((space.home / "from-snapshot" / APP).glob("0_*"))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_data_file_fails_just_the_snapshots_that_need_it(workspace, storage, damage):
    store = Growing(workspace, storage)
    saved, name = three_snapshots(store), storage.data_files()[1]
    DAMAGE[damage](storage, name)

    checked = report("snapshot", "check", storage.url, expect=7)

    assert [(each["file"], each["snapshots"]) for each in checked["damaged"]] == [(name, saved[1:])]
    assert [each["status"] for each in checked["snapshots"]] == ["whole", "damaged", "damaged"]
    streamctl("snapshot", "check", storage.url, quick=True, expect=0 if damage == "flipped" else 7)
    streamctl("snapshot", "check", storage.url, snapshot=saved[0])
    assert name in restore(workspace, storage, expect=7)["error"]["message"]
    assert has_no_task(workspace)
    streamctl("inspect-store", from_snapshot=storage.url, store="s", expect=7)
    assert len(store.restored(snapshot=saved[0])) == 50


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_new_snapshot_is_whole_again(workspace, damage, fold_path):
    store = Growing(workspace, place := Folder(workspace.home / "snapshots"))
    three_snapshots(store)
    DAMAGE[damage](place, place.data_files()[0])
    if damage == "flipped":
        create(workspace, place, merge=True, expect=7)
        create(workspace, place, full=True)
    else:
        streamctl("snapshot", "prune", place.url, keep_last=1, execute=True, expect=7)
        assert "is read from its start" in create(workspace, place)["warnings"][0]

    streamctl("snapshot", "prune", place.url, keep_last=1, execute=True)

    assert report("snapshot", "check", place.url)["whole"]
    assert store.restored() == store.latest()


@pytest.mark.slow
def test_every_flipped_bit_and_cut_of_a_manifest_is_found(workspace):
    Growing(workspace, place := Folder(workspace.home / "snapshots")).save(("a", "1"))
    whole = place.read(name := place.names()[-1])
    positions = [*range(100), *random.Random(1).sample(range(100, len(whole)), 40), len(whole) - 1]

    for spoilt in [*(flipped(whole, at) for at in positions), *(whole[:at] for at in positions[::10])]:
        place.write(name, spoilt)
        streamctl("snapshot", "list", place.url, expect=7)


def test_a_damaged_manifest_is_never_passed_over_and_can_be_pruned_by_its_id(workspace, storage):
    store = Growing(workspace, storage)
    saved = three_snapshots(store)
    DAMAGE["cut"](storage, f"snapshots/{saved[-1]}.json")
    before = storage.contents()

    restore(workspace, storage, expect=7)
    create(workspace, storage, expect=7)
    hint = report("snapshot", "prune", storage.url, keep_last=1, execute=True, expect=7)["error"]["hint"]
    assert report("snapshot", "check", storage.url, expect=7)["error"]["hint"].split("`")[1] == hint.split("`")[1]
    assert len(report("snapshot", "list", storage.url, expect=7)["snapshots"]) == 2
    assert storage.contents() == before

    streamctl(*hint.split("`")[1].split()[1:])
    store.save()
    assert store.restored() == store.latest()


def rewrite(place, edit, version=1):
    """Changes the manifest, and gives it the right checksum."""
    (manifest,) = place.manifests()
    name = f"snapshots/{manifest['id']}.json"
    edit(manifest)
    body = json.dumps(manifest)
    place.write(
        name,
        f'{{"version":{version},"sha256":"{hashlib.sha256(body.encode()).hexdigest()}","snapshot":{body}}}'.encode(),
    )


def only_layer(manifest):
    return manifest["stores"][0]["partitions"][0]["layers"][0]


EDITS = {
    "a store's name climbs out": lambda manifest: manifest["stores"][0].update(name=".."),
    "an application's id climbs out": lambda manifest: manifest.update(application_id="../x"),
    "a layer's folder climbs out": lambda manifest: only_layer(manifest).update(written_by="../.."),
    "it has another's id": lambda manifest: manifest.update(id="20200101T000000.000Z-000000"),
    "a changelog is not among the topics": lambda manifest: manifest.update(topics={}),
    "a kind is from a later release": lambda manifest: manifest["stores"][0].update(possible_kinds=["new"]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_manifest_is_not_trusted_for_its_checksum_alone(workspace, edit):
    Growing(workspace, place := Folder(workspace.home / "snapshots")).save(("a", "1"))
    rewrite(place, EDITS[edit])

    restore(workspace, place, expect=7)

    assert not (workspace.home / "from-snapshot").exists()


def test_a_newer_format_is_refused_and_a_new_field_is_not(workspace):
    store = Growing(workspace, place := Folder(workspace.home / "snapshots"))
    store.save(("a", "1"))
    rewrite(place, lambda manifest: manifest.update(comment="from a later release"))
    assert store.restored() == {"a": "1"}

    rewrite(place, lambda manifest: None, version=2)

    assert restore(workspace, place, expect=7)["error"]["hint"] == "Upgrade streamctl."
    streamctl("snapshot", "prune", place.url, keep_last=1, execute=True, expect=7)


CONTENTS = {
    "not zstd": lambda plain: plain,
    "another first line": lambda plain: zstandard.compress(b"x" + plain[1:]),
    "half a record": lambda plain: zstandard.compress(plain[:-1]),
    "keys out of order": lambda plain: zstandard.compress(plain + plain.partition(b"\n")[2]),
    "a huge record": lambda plain: zstandard.compress(plain + b"\xfe" * 28),
    "no key": lambda plain: zstandard.compress(plain + b"\xff" * 8 + bytes(20)),
}


@pytest.mark.parametrize("content", CONTENTS)
def test_a_data_file_is_not_trusted_for_its_checksum_alone(workspace, content, fold_path):
    Growing(workspace, place := Folder(workspace.home / "snapshots")).save(("a", "1"), ("b", "2"))
    (name,) = place.data_files()
    data = CONTENTS[content](zstandard.decompress(place.read(name), max_output_size=1 << 20))
    place.write(name[:-64] + (digest := hashlib.sha256(data).hexdigest()), data)
    rewrite(place, lambda manifest: only_layer(manifest).update(files=[{"sha256": digest, "size": len(data)}]))

    assert "is damaged" in restore(workspace, place, expect=7)["error"]["message"]
    assert has_no_task(workspace)
