"""Verify, on what a crash and a real cleaner leave. Each kind and version is in test_every_kind.py."""

from tests.harness.application import Application
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.orders import START, orders
from tests.harness.starts import copy_state, crash
from tests.harness.verification import allowances, faults
from tests.harness.waiting import wait_for


def test_a_crash_leaves_state_that_passes_and_an_old_copy_keeps_a_deleted_key(broker, client, tmp_path):
    app = Application(client, tmp_path, "3.9", "basic")
    app.create_inputs(1)
    changelog = app.changelog("latest")

    def latest(expect=0, **flags):
        flags = {"b": client.address, "state_dir": app.state_dir, "jobs": 1} | flags
        found = report("verify", expect=expect, **flags)
        return next((each for each in found.get("stores", ()) if each["store"] == "latest"), None), found

    client.send(app.topic("orders"), [Sent(key, "tea", START) for key in ("erased", "rewritten", "untouched")])
    with app.running() as instance:
        instance.drain()
        assert latest(4)[1]["error"]["code"] == "running"
    old = copy_state(app, tmp_path / "old")
    changes = [Sent("erased", None, START), Sent("rewritten", "rice", START)]
    client.send(app.topic("orders"), [*changes, *orders(seed=1, count=2_000, customers=2_000)])
    crash(app, Sent("nudge", "tea", START), app.state_dir / app.id / "0_0" / "rocksdb" / "latest")

    assert latest()[0]["ahead"] > 100
    assert latest(b=None, from_log_dir=broker.log_dir)[0]["ahead"] > 100
    assert latest(against=old)[0]["verdict"] == "matches"
    assert allowances(latest(state_dir=old)[0]) == {}

    def is_erased():
        client.send(changelog, [Sent("filler", "x")])  # The cleaner leaves the active segment alone.
        return b"erased" not in {each.key() for each in client.read(changelog)}

    client.configure(changelog, {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0", "delete.retention.ms": "0"})
    wait_for(is_erased, "the tombstone to be compacted away")

    store, found = latest(3, state_dir=old)
    assert (faults(store), allowances(store)) == ({"extra": 1}, {"not_checkable": 1})
    assert [(each["key"], each["found"]) for each in found["differences"]] == [("erased", "tea")]
