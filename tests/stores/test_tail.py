"""A changelog's tail laid over a store gives the rows that catching the store up gives."""

import random
import shutil
from contextlib import closing, contextmanager
from functools import partial

import pytest

import streamctl as api
from streamctl.formats.kinds import FORMATS
from streamctl.operations.inspect.running import Tails
from streamctl.operations.inspect.sources import LocalStores
from streamctl.state.lock import hold_lock
from streamctl.stores.columns import column_blocks
from tests.harness.client import Sent
from tests.harness.histories import KEYS, prepare, random_history
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import put_rows, snapshot

KINDS = [kind for kind, each in FORMATS.items() if not each.in_memory]


@contextmanager
def current(space, store):
    state = api.LocalState(path=space.state, layout=space.layout, include_expired=True)
    tails = Tails(partial(api.open_log_dirs, [space.logs]), api.Clues(layout=space.layout))
    with hold_lock(space.application_dir), closing(tails), LocalStores(state, tails).opened(store) as view:
        yield view


def entries(view, query):
    return sorted((found.entry for found in view.entries(query)), key=repr)


def pairs(view):
    return [(each.key, each.value) for each in entries(view, api.Query())]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_store(tmp_path, kind):
    space, store = prepare(tmp_path, kind)
    space.declare(store, kind, retention="1h" if FORMATS[kind].expires else None)
    history = random_history(random.Random(kind), FORMATS[kind].shape, 120)
    space.write(store, history[:90])
    space.restore()
    space.write(store, history)
    space.restore(state_dir=tmp_path / "whole")
    whole = api.open_store(api.LocalState(path=tmp_path / "whole", layout=space.layout, include_expired=True), store)
    before = snapshot(space.application_dir / "0_0")

    with current(space, store) as view:
        for query in (api.Query(), api.Query(from_key=b"a", to_key=b"b", reverse=True), *map(api.Query, KEYS)):
            assert entries(view, query) == entries(whole, query)
        values = [value for block in column_blocks(view) for value in block.column("value")]
        assert values == [found.entry.value for found in view.entries(api.Query())] != []
        assert (list(view.current_to.values()), bool(view.parts[0].changes)) == ([119], kind != "versioned")
    assert snapshot(space.application_dir / "0_0") == before


def test_the_tail_hides_rows_of_an_older_column_family(workspace):
    workspace.declare("s")
    workspace.write("s", [Sent("a", "1", START)])
    workspace.restore()
    put_rows(workspace.application_dir / "0_0/rocksdb/s", "default", {b"b": b"old", b"c": b"old", b"d": b"old"})
    workspace.write("s", [Sent("a", "1", START), Sent("b", None, START), Sent("c", "new", START)])

    with current(workspace, "s") as view:
        assert pairs(view) == [(b"a", b"1"), (b"c", b"new"), (b"d", b"old")]
        assert entries(view, api.Query(b"b")) == []


def test_the_tail_starts_where_the_segment_that_is_furthest_behind_ends(workspace):
    early, late = (partial(window_key, start=START + minutes * 60_000) for minutes in (0, 40))
    records = [Sent(early("a"), "1", START), Sent(early("b"), "2", START), Sent(late("c"), "3", START)]
    workspace.declare("w", "timestamped-window", retention="1h")
    workspace.write("w", records[:1])
    workspace.restore(state_dir=workspace.home / "behind")
    workspace.write("w", records)
    workspace.restore()
    segment = f"app/0_0/w/w.{START}"
    shutil.rmtree(workspace.state / segment)
    shutil.copytree(workspace.home / "behind" / segment, workspace.state / segment)

    with current(workspace, "w") as view:
        assert pairs(view) == [(b"a", b"1"), (b"b", b"2"), (b"c", b"3")]


def test_an_in_memory_store_is_read_from_its_changelog_while_the_application_runs(workspace):
    for name, kind in (("s", "key-value"), ("cache", "in-memory-key-value")):
        workspace.declare(name, kind)
        workspace.write(name, [Sent("a", "1", START), Sent("b", "2", START), Sent("a", None, START)])
    workspace.restore()

    with current(workspace, "cache") as view:
        assert (pairs(view), list(view.current_to.values())) == ([(b"b", b"2")], [2])


@pytest.mark.parametrize("other", [[Sent("a", "1", START)], [Sent(key, "other", START) for key in "abcd"]])
def test_the_changelog_of_another_cluster_is_not_added(workspace, other):
    workspace.declare("s")
    workspace.write("s", [Sent(key, "1", START) for key in "abc"])
    workspace.restore()
    workspace.write("s", other)

    with pytest.raises(api.UndecidedError, match="not made from the changelog"), current(workspace, "s"):
        pass
