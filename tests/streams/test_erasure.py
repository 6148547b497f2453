"""The erasure check on what a real application with every kind of store leaves."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.application import EXACTLY_ONCE, INPUTS, Application
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.erasure import found, verdicts
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.stores import dump_state

PARTS = "shop,windows,emit-on-close,final-sessions,joins,foreign-key,versioned,tables,in-memory,unlogged"
WHO = "to-be-forgotten"


@pytest.fixture(scope="module")
def app(client, tmp_path_factory):
    settings = {"processing.guarantee": EXACTLY_ONCE}
    app = Application(client, tmp_path_factory.mktemp("erasure"), "4.4", PARTS, settings=settings)
    app.create_inputs(1, INPUTS)
    for name in INPUTS[1:]:
        client.send(app.topic(name), [Sent(product, name, START) for product in PRODUCTS])
    last = [Sent(WHO, value, START + 200_000 + 20_000 * step) for step, value in enumerate(["tea", "bread", None])]
    client.send(app.topic("orders"), [*orders(seed=4, count=100), *last])
    app.process()
    return app


def ask(app, key, expect):
    flags = {"b": app.client.address, "application_id": app.id, "state_dir": app.state_dir, "jobs": 1}
    return report("tombstones", key=key, expect=expect, **flags)


def test_every_record_and_row_that_has_a_key_s_bytes_is_found(app):
    answer = ask(app, WHO, 3)

    changelogs = [topic for topic in app.client.topics() if topic.startswith(f"{app.id}-") and "changelog" in topic]
    with ThreadPoolExecutor(len(changelogs)) as pool:
        logs = dict(zip(changelogs, pool.map(app.client.read, changelogs), strict=True))
    logged = {topic: sum(WHO.encode() in each.key() for each in log) for topic, log in logs.items()}
    assert {topic: sum(found(answer, place=topic).values()) for topic in changelogs} == logged
    assert sum(map(bool, logged.values())) >= 19
    databases = dump_state(app.state_dir / app.id)
    for place in (row["place"] for row in answer["searched"] if row["area"] == "store"):
        families = [
            rows for path in databases if f"{path}/".startswith(f"{place}/") for rows in databases[path].values()
        ]
        assert sum(found(answer, place=place).values()) == sum(WHO.encode() in key for rows in families for key in rows)
    assert sum(found(answer, area="store").values()) == sum(
        WHO.encode() in key for families in databases.values() for rows in families.values() for key in rows
    )
    assert set(found(answer, area="store")) == {"row", "index", "history"}
    assert set(found(answer, store="wishes")) == {"old-value", "tombstone"}


def test_keys_that_it_never_saw_are_gone_beyond_doubt(app):
    answer = ask(app, ["customer", "to-be", "nobody"], 0)

    assert (set(verdicts(answer).values()), answer["doubts"]) == ({"gone"}, [])
    assert app.topic("orders") in str(answer["not_searched"])


def test_a_foreign_key_is_found_in_the_subscriptions(app):
    assert found(ask(app, "tea", 3), store="wished-subscription-store", area="topic")
