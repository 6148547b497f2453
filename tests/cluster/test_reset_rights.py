"""A reset on a cluster that hides things from its login, or deletes no topic."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness.application import unique
from tests.harness.broker import OldBroker, write_properties
from tests.harness.certificates import Stores
from tests.harness.cli import streamctl
from tests.harness.client import Client
from tests.harness.foo import Foo
from tests.harness.secured import CLUSTER, EVERY_TOPIC, SecuredBroker


@contextmanager
def secured_broker(home, settings):
    broker = SecuredBroker(home / "broker", Stores(home), token_url=None)
    broker.settings |= settings
    with broker:
        yield broker


@pytest.fixture(scope="module")
def secured(java, tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured"), {}) as broker:
        yield broker


class Limited(Foo):
    """It is reset by a login that has the ACLs of docs/security.md, and those that a test adds."""

    def __init__(self, broker, state_dir):
        super().__init__(broker.client, state_dir)
        self.broker = broker

    def grant(self, *more):
        own = [f"READ GROUP {self.id}", f"DELETE GROUP {self.id}", f"READ TOPIC {self.input}"]
        self.broker.grant(*own, f"DELETE TOPIC {self.id}-*", *more)

    def reset(self, **flags):
        file = write_properties(Path("client.properties"), self.broker.settings_for("plain", "limited"))
        return streamctl("reset", **self.flags(b=None, command_config=file) | flags)

    def refusal(self, expect=6, **flags):
        before = self.everything()
        refused = self.reset(expect=expect, **flags)
        assert self.everything() == before
        return refused.err

    def add_input(self):
        self.client.create_topic(topic := unique("prices"))
        self.client.send(topic, [("k", "v")])
        self.client.commit(self.id, {(topic, 0): 1})
        return topic


@pytest.fixture
def foo(secured, tmp_path):
    return Limited(secured, tmp_path / "state")


def topology(source):
    Path("topology.txt").write_text(f"Sub-topology: 0\n Source: a (topics: {source})\n --> none\n")
    return "topology.txt"


@pytest.mark.parametrize(
    "flags", [{"input_topics": None, "all_input_topics": True}, {"delete_group": True}], ids=["all-inputs", "group"]
)
def test_commits_that_acls_may_hide_are_neither_left_nor_destroyed(foo, flags):
    prices = foo.add_input()
    both = f"[{foo.input}, {prices}]"
    foo.grant()

    assert "ACLs may be hiding" in foo.refusal(**flags)
    assert "ACLs may be hiding" in foo.refusal(execute=None, dry_run=True, **flags)
    assert "ACLs may be hiding" in foo.refusal(topology=topology("any.*"), **flags)
    assert prices in foo.refusal(topology=topology(both), **flags)
    foo.grant(EVERY_TOPIC)
    assert f"lacks Read on topic {prices}" in foo.refusal(**flags)
    foo.grant(f"READ TOPIC {prices}", EVERY_TOPIC)
    foo.reset(execute=None, dry_run=True, **flags)
    foo.grant(f"READ TOPIC {prices}")
    foo.reset(topology=topology(both), **flags)

    assert foo.client.commits(foo.id) == {(foo.input, 0): 0, (prices, 0): int("delete_group" in flags)}


def test_named_inputs_need_no_more_acls_and_get_a_warning(foo):
    foo.grant()

    assert "hiding other inputs" in foo.reset().err
    assert (foo.topics(), foo.client.commits(foo.id)) == (set(), {(foo.input, 0): 0})


def test_a_plan_does_not_delete_the_group_under_a_login_that_sees_less(foo):
    prices = foo.add_input()
    streamctl("reset", **foo.flags(execute=None, save_plan="plan.json", delete_group=True))
    foo.grant()

    assert prices in foo.refusal(input_topics=None, plan="plan.json")


def test_an_input_that_is_denied_by_name_is_known_from_the_local_state(foo):
    prices = foo.add_input()
    (foo.directory / "0_0" / "rocksdb" / "s").rename(foo.directory / "0_0" / "s")
    (foo.directory / "0_0" / "s.position").write_text(f"0\n1\n{prices} 0 0\n")
    foo.grant(EVERY_TOPIC, f"DESCRIBE TOPIC {prices} DENY")

    assert prices in foo.refusal(input_topics=None, all_input_topics=True)


def test_a_hidden_changelog_is_not_left_behind_a_rewound_input(foo):
    foo.broker.grant(f"READ GROUP {foo.id}", f"READ TOPIC {foo.input}")

    assert foo.changelog in foo.refusal()
    assert "hiding internal topics" in foo.refusal(state_dir=None)
    foo.reset(offsets_only=True)
    foo.broker.grant(f"READ GROUP {foo.id}", f"READ TOPIC {foo.input}", f"DELETE TOPIC {foo.changelog}")
    foo.reset()
    assert foo.topics() == set()


def test_the_topic_of_a_longer_id_survives_whether_its_group_is_hidden_or_only_listed(foo):
    theirs, ours = foo.create("bar-s-changelog"), foo.create("order-counts-changelog")
    foo.client.commit(f"{foo.id}-bar", {(foo.input, 0): 1})
    foo.grant()

    assert f"ACLs hide whether there is an application {foo.id}-bar" in foo.refusal(expect=8, state_dir=None)
    foo.grant(CLUSTER)
    assert ours in foo.reset(state_dir=None).out
    assert foo.topics() == {theirs}


def test_a_cluster_that_deletes_no_topic_is_refused_before_the_first_change(java, tmp_path):
    with secured_broker(tmp_path, {"delete.topic.enable": "false"}) as broker:
        foo = Limited(broker, tmp_path / "state")
        foo.grant()

        for flags in ({}, {"execute": None, "dry_run": True}, {"execute": None, "save_plan": "plan.json"}):
            assert "delete.topic.enable=false" in foo.refusal(**flags)
        assert not [*Path().glob("*.csv"), *Path().glob("plan.json")]
        foo.reset(offsets_only=True, shift_by=-1)
        foo.reset(keep_topic=foo.changelog, shift_by=-1)

        assert (foo.topics(), foo.client.commits(foo.id)) == ({foo.changelog}, {(foo.input, 0): 1})


def test_so_is_one_from_before_kraft(java, tmp_path):
    with OldBroker(tmp_path / "broker", {"delete.topic.enable": "false"}) as broker:
        foo = Foo(Client(broker.address), tmp_path / "state")
        before = foo.everything()

        assert "delete.topic.enable=false" in streamctl("reset", expect=6, **foo.flags()).err
        assert foo.everything() == before
