"""Reset beside Kafka's own resetter, and against applications that are, or seem, still running."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.harness import jars
from tests.harness.application import EXACTLY_ONCE, Application, unique
from tests.harness.cli import arguments, report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.sweep import sample_of

HOUR = 3_600_000
LATER = int(time.time() * 1000) - HOUR // 12


@pytest.fixture(scope="module")
def twins(client, tmp_path_factory):
    """Two real applications on the same inputs, with the topics and commits that they ended with."""
    home, inputs = tmp_path_factory.mktemp("twins"), unique("in") + "."
    apps = [Application(client, home, parts="shop,foreign-key", inputs=inputs) for _ in range(2)]
    apps[0].create_inputs(3, ("orders", "stock", "customers"))
    old = [order._replace(partition=n % 2) for n, order in enumerate(orders(seed=8, count=60))]
    client.send(apps[0].topic("orders"), [*old, Sent("recent", "tea", LATER, 0)])
    client.send(apps[0].topic("stock"), [Sent(product, "1", START) for product in PRODUCTS])
    client.send(apps[0].topic("customers"), [Sent("never read", "1", START, 0)] * 5)
    with ThreadPoolExecutor() as pool:
        list(pool.map(Application.process, apps))
    client.delete_records(apps[0].topic("orders"), 1, 10)
    client.send(apps[0].topic("stock"), [Sent("figs", "1", START)])
    return [(app, _own_topics(app), client.commits(app.id)) for app in apps]


def _own_topics(app):
    return {topic: count for topic, count in app.client.topics().items() if topic.startswith(f"{app.id}-")}


def _put_back(app, topics, commits):
    for topic in topics.keys() - _own_topics(app).keys():
        app.client.create_topic(topic, topics[topic])
    app.client.admin.delete_consumer_groups([app.id])[app.id].result()
    app.client.commit(app.id, commits)
    app.client.annotate_commits(app.id, "AgAAAZt5C6nn")


def _outcome(app):
    """The commits on the shared inputs, the topics that are left, and whether Streams' metadata was cleared."""
    commits = {key: at for key, at in app.client.commits(app.id).items() if key[0].startswith(app.inputs)}
    return commits, {topic.removeprefix(app.id) for topic in _own_topics(app)}, app.client.commit_metadata(app.id)


RESETTER_FLAGS = [
    {},
    {"to_earliest": True},
    {"to_latest": True},
    {"to_offset": 7},
    {"shift_by": -25},
    {"to_datetime": f"{datetime.fromtimestamp(START / 1000 + 50, UTC):%Y-%m-%dT%H:%M:%S}.000"},
    {"by_duration": "PT45M"},
    {"from_file": "offsets.csv"},
    {"intermediate_topics": "{inputs}stock"},
    {"internal_topics": "{id}-last-order-changelog,{id}-product-counts-repartition"},
    {"shift_by": 2, "config_file": "client.properties"},
]


@pytest.mark.parametrize(
    "flags", sample_of(RESETTER_FLAGS, 5, always=[{}]), ids=lambda flags: "-".join(flags) or "default"
)
def test_it_ends_with_the_same_commits_and_topics_as_kafka_s_resetter(twins, flags):
    (ours, *_), (theirs, *_) = twins
    inputs = [ours.topic("orders"), ours.topic("customers")]
    Path("offsets.csv").write_text("".join(f"{topic},{n},{20 * n + 3}\n" for topic in inputs for n in range(3)))
    Path("client.properties").write_text("auto.offset.reset=earliest\n")
    for twin in twins:
        _put_back(*twin)
    before = _outcome(ours)

    def line(app):
        filled = {
            name: value.format(id=app.id, inputs=app.inputs) if isinstance(value, str) else value
            for name, value in flags.items()
        }
        return arguments(
            bootstrap_server=app.client.address, application_id=app.id, input_topics=",".join(inputs), **filled
        )

    subprocess.run([*jars.resetter_command(), *line(theirs)], check=True, capture_output=True)
    done = streamctl("reset", *line(ours), execute=True)

    assert _outcome(ours) == _outcome(theirs) != before
    assert ("deprecated" in done.err) == ("intermediate_topics" in flags)


@pytest.fixture
def shop(client, tmp_path):
    app = Application(client, tmp_path, parts="counts")
    app.create_inputs()
    client.send(app.topic("orders"), orders(seed=9, count=30))
    return app


def on(app, **flags):
    own = {"b": app.client.address, "application_id": app.id, "input_topics": app.topic("orders")}
    return own | {"execute": True, "command_config": app.home / "streams.properties"} | flags


def test_members_that_linger_are_named_and_waited_out(shop):
    with shop.running(settings={"consumer.session.timeout.ms": 8_000}, linger=True) as instance:
        instance.drain()
        instance.kill()

    assert "-consumer on 127.0.0.1" in streamctl("reset", expect=4, **on(shop)).err
    streamctl("reset", **on(shop, wait="90s"))
    assert not _own_topics(shop)


@pytest.mark.parametrize("static", [False, True])
def test_force_evicts_only_when_executing_and_only_a_stopped_application_stays_out(shop, tmp_path, static):
    settings = {"processing.guarantee": EXACTLY_ONCE, "consumer.session.timeout.ms": 600_000}
    with shop.running(settings=settings | ({"group.instance.id": "one"} if static else {}), linger=True) as instance:
        instance.drain()
        (member,) = shop.client.members(shop.id)
        topics, commits = _own_topics(shop), shop.client.commits(shop.id)

        planned = streamctl("reset", **on(shop, force=True, execute=None, save_plan="plan.json"))
        assert "must be stopped first" in planned.err
        locked = streamctl("reset", expect=4, **on(shop, force=True))
        assert f"process {instance.pid} (java) holds its lock" in locked.err
        assert [each.member_id for each in shop.client.members(shop.id)] == [member.member_id]

        elsewhere = on(shop, force=True, command_config=None)
        assert "after the eviction" in streamctl("reset", expect=4, **elsewhere).err
        assert (_own_topics(shop), shop.client.commits(shop.id)) == (topics, commits)
        instance.drain()
        instance.kill()

    assert shop.client.members(shop.id)
    streamctl("reset", **on(shop, input_topics=None, plan="plan.json"))
    assert not _own_topics(shop)


def test_a_streams_group_is_never_forced_and_is_deleted_so_that_its_topology_can_change(shop):
    shop.settings["group.protocol"] = "streams"
    with shop.running() as instance:
        instance.drain()
        for flags in ({"force": True}, {"input_topics": None}):
            refused = streamctl("reset", expect=4, **on(shop, command_config=None, **flags))
            assert "under the streams protocol" in refused.err
        counts = sorted(instance.ask("key-value", store="order-counts"))

    assert report("reset", **on(shop, delete_group=True))["delete_group"]

    with shop.running(settings={"sample.parts": "shop,windows"}) as instance:
        instance.drain()
        assert sorted(instance.ask("key-value", store="order-counts")) == counts


def test_an_application_that_starts_after_an_unfinished_reset_is_not_upset_by_its_marks(shop):
    shop.process()
    (shop.state_dir / shop.id / ".streamctl").mkdir()
    (shop.state_dir / shop.id / ".streamctl" / "backup").touch()
    first_run = shop.results()
    streamctl("reset", expect=9, **on(shop))
    assert any(shop.client.commit_metadata(shop.id))

    shop.process()

    assert len(shop.results()) == 2 * len(first_run)
