"""Seeded changelogs for every kind of store."""

import struct

from streamctl.formats.kinds import FORMATS
from tests.harness.client import Sent
from tests.harness.logs import Workspace, session_key, window_key
from tests.harness.orders import START

KEYS = [b"", b"a", b"a\x00", b"ab", b"b", b"\xff"]
NAMES = {
    "outer-join": "j-outer-shared-join-store",
    "foreign-key-subscription": "j-subscription-store",
    "grace-buffer": "j-Buffer",
}
CONTEXT = struct.pack(">qqi1siiii", START, 0, 1, b"t", 0, 0, -1, -1)


def random_record(chance, shape, time):
    key, value = chance.choice(KEYS), chance.randbytes(chance.randrange(4))
    start = time // 20_000 * 20_000
    key, value = {
        "window": (window_key(key, start), value),
        "session": (session_key(key, start - chance.choice([0, 50_000]), start), value),
        "outer-join": (struct.pack(">qb", start, 1) + key, struct.pack(">biib", 1, 1, len(value) + 1, 1) + value),
        "foreign-key-subscription": (struct.pack(">i", len(key)) + key + b"pk", b"\x81\x03" + value),
        "grace-buffer": (
            struct.pack(">bq", 0, start) + key + bytes(4),
            CONTEXT + struct.pack(">i", len(value)) + value + bytes(8),
        ),
    }.get(shape, (key, value))
    return Sent(key, None if chance.random() < 0.25 else value, time, headers=chance.choice([None, [("h", b"1")]]))


def random_history(chance, shape, length):
    """Time mostly advances, and sometimes falls back further than any retention here."""
    times = [START + 5_000 * (step - chance.choice([0, 0, 0, 1, 5, 20, 80])) for step in range(length)]
    return [random_record(chance, shape, time) for time in times]


def prepare(home, kind):
    space, store = Workspace(home), NAMES.get(FORMATS[kind].shape, "s")
    space.declare(store, kind, retention="3m" if FORMATS[kind].expires else None)
    return space, store
