"""Spoils stores, and reads what verify says of them."""

import random
import shutil

from rocksdict import Options, Rdict

from streamctl.formats.kinds import FORMATS
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.histories import prepare, random_history
from tests.harness.logs import APP, encode_batch
from tests.harness.orders import START
from tests.harness.stores import dump_database

KINDS = [kind for kind, form in FORMATS.items() if not form.in_memory]
WITHOUT_HEADERS = [kind for kind in KINDS if "headers" not in kind]
FAULTS = ("missing", "extra", "differing")


def edit(database, family, rows):
    """A value of None deletes."""
    options = {name: Options(raw_mode=True) for name in Rdict.list_cf(str(database))}
    opened = Rdict(str(database), Options(raw_mode=True), options)
    handle = opened.get_column_family(family)
    for key, value in rows.items():
        handle.delete(key) if value is None else handle.put(key, value)
    handle.close()
    opened.close()


def spoil(application_dir, store, kind, fault):
    """Removes, adds or alters one of the store's newest rows, and returns its task."""
    databases = [*application_dir.glob(f"*/rocksdb/{store}"), *application_dir.glob(f"*/{store}/{store}.*")]
    *_, key, value, path, family = max(
        (path.name.removeprefix(f"{store}.").zfill(20), _age(kind, key, value), key, value, path, family)
        for path in databases
        for family, rows in dump_database(path).items()
        for key, value in rows.items()
        if value and family != "offsets"
    )
    at = 0 if FORMATS[kind].segmented else len(key)
    if "time-ordered" in kind or kind == "grace-buffer":
        at = 17 if "session" in kind else 9
    changes = {
        "missing": {key: None},
        "extra": {key[:at] + b"new" + key[at:]: value},
        "differing": {key: value + b"!"},
    }
    edit(path, family, changes[fault])
    return path.relative_to(application_dir).parts[0]


def _age(kind, key, value):
    if kind == "versioned":
        return key[:8] + value[:8]
    return b"" if "time-ordered" in kind else key[-16:] if "session" in kind else key[-12:]


def faults(store):
    return {name: store[name] for name in FAULTS if store[name]}


def allowances(store):
    return {name: store[name] for name in ("not_checkable", "ahead", "expired", "equivalent") if store[name]}


def verify(space, expect=0, **flags):
    return report("verify", expect=expect, **space.flags(kafka_version=None) | flags)


def only(space, expect=0, **flags):
    (store,) = verify(space, expect, **flags)["stores"]
    return store


def restored(space, store, records, **flags):
    """With its offset in .checkpoint unless told otherwise, and no notes: as Streams would have left it."""
    space.write(store, records)
    space.restore(**{"kafka_version": "3.9"} | flags)
    shutil.rmtree(flags.get("state_dir", space.state) / APP / ".streamctl")


def save_offset(space, store, offset, state=None):
    """Streams believes this file before the offsets in a store."""
    path = (state or space.state) / APP / "0_0" / ".checkpoint"
    path.write_text(f"0\n1\n{APP}-{store}-changelog 0 {offset}\n")


def write_compacted(space, store, records, *, drop=()):
    """Leaves each key's last record, unless its offset is in `drop`."""
    last = {Sent(*record).key: offset for offset, record in enumerate(records)}
    kept = sorted(set(last.values()) - set(drop))
    space.write(store, []).write_bytes(b"".join(encode_batch([records[offset]], offset) for offset in kept))


def seeded(tmp_path, kind, seed=0):
    chance = random.Random(f"{kind} {seed}")
    space, store = prepare(tmp_path, kind)
    history = random_history(chance, FORMATS[kind].shape, 150)
    newest = next(each for each in reversed(history) if each.value)
    history.append(newest._replace(timestamp=START + 750_000))
    return space, store, history, chance
