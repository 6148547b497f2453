"""Seeded queries on every queryable kind, against filtering all entries in plain Python."""

import random

import pytest

import streamctl as api
from streamctl.formats.kinds import FORMATS
from streamctl.state.database import Database
from tests.harness.client import Sent
from tests.harness.histories import KEYS, prepare, random_history
from tests.harness.logs import session_key, window_key
from tests.harness.orders import START

KINDS = [kind for kind, form in FORMATS.items() if not form.in_memory]


def open_view(space, store):
    return api.open_store(api.LocalState(path=space.state, include_expired=True), store)


def is_wanted(entry, query):
    details, key = entry.details, entry.key
    first = details.get("window_start", details.get("session_start", entry.timestamp))
    last = details.get("session_end", first)
    if "valid_to" in details:
        last = float("inf") if details["valid_to"] is None else details["valid_to"] - 1
    in_time = not query.limits_time or (last >= query.from_time and first <= query.to_time)
    in_range = key >= query.from_key and (query.to_key is None or key <= query.to_key)
    return in_time and in_range and query.key in (None, key) and key.startswith(query.prefix)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_query_finds_what_a_filter_would(tmp_path, kind):
    chance, form = random.Random(kind), FORMATS[kind]
    space, store = prepare(tmp_path, kind)
    space.write(store, random_history(chance, form.shape, 150))
    space.restore()
    view = open_view(space, store)
    everything = [found.entry for found in view.entries(api.Query(history=form.has_versions))]
    assert view.form.kind == kind
    assert everything

    for _ in range(25):
        fields = {
            name: chance.choice(KEYS)
            for name in chance.sample(["key", "prefix", "from_key", "to_key"], chance.randrange(3))
        }
        if (form.has_time or form.has_versions) and chance.random() < 0.5:
            fields["from_time"], fields["to_time"] = sorted(START + 20_000 * chance.randrange(25, 40) for _ in "ab")
        query = api.Query(reverse=chance.random() < 0.5, history=form.has_versions, **fields)

        found = [each.entry for each in view.entries(query)]

        expected = [entry for entry in everything if is_wanted(entry, query)]
        assert found == expected[:: -1 if query.reverse else 1], query


@pytest.mark.parametrize(
    "kind",
    [
        "key-value",
        "versioned",
        "window",
        "session",
        "time-ordered-window",
        "indexed-time-ordered-window",
        "time-ordered-session",
    ],
)
def test_a_key_lookup_does_not_scan(tmp_path, monkeypatch, kind):
    space, store = prepare(tmp_path, kind)
    shapes = {"window": lambda key: window_key(key, START), "session": lambda key: session_key(key, START, START)}
    logged_key = shapes.get(FORMATS[kind].shape, lambda key: key)
    space.write(store, [Sent(logged_key(f"k{number}"), "v", START) for number in range(1, 2_000)])
    space.restore()
    view, visited, scan = open_view(space, store), [], Database.scan
    monkeypatch.setattr(Database, "scan", lambda *a, **k: (visited.append(row) or row for row in scan(*a, **k)))

    assert [found.entry.key for found in view.entries(api.Query(key=b"k1"))] == [b"k1"]
    assert len(visited) < 10
