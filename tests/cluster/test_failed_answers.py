"""An error code, a silence or a gap in an answer is asked about again, and never taken for a value."""

import random
import time

import pytest

import streamctl as api
from streamctl.model.topics import Bounds, Commit, TopicPartition
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.proxy import Proxy, after, edited, lose_request, never_answer, silent_address

NO_LEADER, NOT_LEADER, LOADING, NO_COORDINATOR, NOT_COORDINATOR, NOT_CONTROLLER, NO_OFFSET_YET = (
    5,
    6,
    14,
    15,
    16,
    41,
    78,
)


@pytest.fixture
def proxy(client):
    with Proxy(client.address) as running:
        yield running


@pytest.fixture
def cluster(proxy):
    with api.open_cluster(api.Connection(proxy.address)) as opened:
        opened.cluster_id()
        proxy.reset()
        yield opened


def failing(parts, code, **values):
    """A fault that gives parts of an answer an error code, and the values that a broker sends with one."""

    def edit(response):
        for part in parts(response):
            for name, value in {"error_code": code, **values}.items():
                setattr(part, name, value)

    return edited(edit)


def partitions(answer):
    return [partition for topic in answer.topics for partition in topic.partitions]


def committed(answer):
    return [partition for group in answer.groups for partition in partitions(group)]


ERRORS = {
    "a new leader": ("ListOffsets", failing(partitions, NO_OFFSET_YET, offset=-1)),
    "an old leader": ("ListOffsets", failing(partitions, NOT_LEADER, offset=-1)),
    "a partition left out": ("ListOffsets", edited(lambda answer: answer.topics.clear())),
    "a topic": ("Metadata", failing(lambda answer: answer.topics, NO_LEADER, partitions=[])),
    "a broker with no cluster": ("Metadata", edited(lambda answer: (answer.brokers.clear(), answer.topics.clear()))),
    "no coordinator": ("FindCoordinator", failing(lambda answer: answer.coordinators, NO_COORDINATOR, port=-1)),
    "a group's commits": ("OffsetFetch", failing(lambda answer: answer.groups, NOT_COORDINATOR, topics=[])),
    "one commit": ("OffsetFetch", failing(committed, LOADING, committed_offset=-1)),
    "a group": ("DescribeGroups", failing(lambda answer: answer.groups, LOADING, group_state="")),
    "the groups": ("ListGroups", failing(lambda answer: [answer], LOADING, groups=[])),
}


@pytest.mark.parametrize("subject", ERRORS)
def test_an_error_that_passes_changes_nothing_and_one_that_stays_stops_a_reset(proxy, foo, subject):
    request, fault = ERRORS[subject]
    flags, before = foo.flags(b=proxy.address, to_datetime=1), foo.everything()

    def plan():
        planned = report("reset", **flags | {"execute": None, "dry_run": True})
        return {name: value for name, value in planned.items() if name not in ("token", "made_at")}

    expected, count = plan(), proxy.counts[request]
    assert count
    for number in range(count):
        proxy.reset()
        proxy.inject(fault, request, number + 1)
        assert plan() == expected

    proxy.inject(fault, request)
    refused = streamctl("reset", **flags, timeout="500ms", output="json", expect=6)
    assert "Cannot reach the cluster" in refused.out
    assert foo.everything() == before


def test_a_search_by_time_that_is_never_answered_is_not_the_end_of_the_log(proxy, foo):
    def lose_searches(request, forward):
        return None if (1234).to_bytes(8) in request.frame else forward()

    proxy.inject(lose_searches, "ListOffsets")

    refused = streamctl("reset", **foo.flags(b=proxy.address, to_datetime=1234, timeout="3s"), expect=6)

    assert "searching by time" in refused.err
    assert foo.client.commits(foo.id) == {(foo.input, 0): 3}


def test_a_change_that_a_broker_turns_away_is_sent_again(proxy, cluster, foo):
    proxy.inject(failing(partitions, NOT_COORDINATOR), "OffsetCommit", 1)
    proxy.inject(failing(lambda answer: answer.results, LOADING), "DeleteGroups", 1)
    proxy.inject(failing(lambda answer: answer.responses, NOT_CONTROLLER), "DeleteTopics", 1)

    assert cluster.groups.commit(foo.id, {TopicPartition(foo.input, 0): Commit(1)}) == {}
    cluster.groups.delete(foo.id)
    assert cluster.delete_topics([foo.changelog]) == {}

    assert [proxy.counts[each] for each in ("OffsetCommit", "DeleteGroups", "DeleteTopics")] == [2, 2, 2]
    assert proxy.counts["FindCoordinator"] == 4


def test_an_error_that_does_not_pass_is_named_at_once(proxy, cluster, foo):
    proxy.inject(failing(partitions, 43, offset=-1), "ListOffsets")

    with pytest.raises(api.StreamctlError, match=f"UNSUPPORTED_FOR_MESSAGE_FORMAT for {foo.input}"):
        cluster.first_offsets_from([TopicPartition(foo.input, 0)], 1)

    assert proxy.counts["ListOffsets"] == 1


@pytest.mark.parametrize(
    ("fault", "number"), [(never_answer, 1), (after(lambda: time.sleep(1.2)), None)], ids=["silent once", "always slow"]
)
def test_a_silent_broker_is_asked_again_and_a_slow_one_is_waited_for(proxy, foo, fault, number):
    proxy.inject(fault, "OffsetFetch", number)

    with api.open_cluster(api.Connection(proxy.address, timeout=8)) as cluster:
        assert cluster.commits(foo.id) == {(foo.input, 0): 3}

    assert proxy.counts["OffsetFetch"] > 1


def test_a_broker_that_hangs_up_again_and_again_is_not_said_to_want_a_login(proxy, foo):
    for number in range(1, 5):
        proxy.inject(lose_request, "Metadata", number)

    with api.open_cluster(api.Connection(proxy.address)) as cluster:
        assert cluster.bounds([TopicPartition(foo.input, 0)]) == {(foo.input, 0): Bounds(0, 3, 3)}


def test_bootstrap_addresses_that_never_answer_are_passed_over(foo, workspace, fold_path, monkeypatch):
    monkeypatch.setattr(random, "shuffle", lambda addresses: None)
    foo.client.send(foo.changelog, [Sent("k", "v")])
    workspace.declare("s")
    restoring = {"state_dir": workspace.state, "layout": workspace.layout, "kafka_version": "4.4"}

    with silent_address() as first, silent_address() as second:
        own = {"b": f"{first},{second},{foo.client.address}", "application_id": foo.id}
        assert report("discover", b=own["b"]) == report("discover", b=foo.client.address)
        streamctl("restore", **own, **restoring)
        rows = workspace.pairs("s")
        streamctl("reset", **foo.flags(**own))

    assert foo.client.commits(foo.id) == {(foo.input, 0): 0}
    assert rows == [("k", "v")]


def test_a_group_with_no_name_is_read_like_any_other(cluster, foo):
    assert cluster.groups.commit("", {TopicPartition(foo.input, 0): Commit(2)}) == {}

    assert "" in cluster.group_ids()
    assert cluster.committed_topics([""]) == {"": {foo.input}}
    streamctl("reset", **foo.flags())
    streamctl("tombstones", b=foo.client.address, topic=foo.input)


def test_the_commits_of_many_groups_take_few_requests(proxy, cluster, foo):
    absent = [f"{foo.id}-{number}" for number in range(1_200)]

    found = cluster.committed_topics([foo.id, *absent])

    assert found == {foo.id: {foo.input}} | {group: set() for group in absent}
    assert proxy.counts == {"FindCoordinator": 3, "OffsetFetch": 3}


def test_one_group_that_cannot_be_read_is_named_and_not_taken_for_empty(proxy, foo):
    def one(answer):
        return [each for each in answer.groups if each.group_id == foo.id]

    proxy.inject(failing(one, LOADING, topics=[]), "OffsetFetch")

    with (
        api.open_cluster(api.Connection(proxy.address, timeout=2)) as cluster,
        pytest.raises(api.StreamctlError, match=f"COORDINATOR_LOAD_IN_PROGRESS for group {foo.id}"),
    ):
        cluster.committed_topics(["another", foo.id])


def test_discover_says_when_the_login_may_not_see_every_group(proxy, foo):
    assert "ACLs" not in str(report("discover", b=proxy.address))

    proxy.inject(edited(lambda answer: setattr(answer, "authorized_operations", set())), "Metadata")

    assert "ACLs may hide other applications" in str(report("discover", b=proxy.address))


def test_discover_asks_for_the_states_that_a_listing_lacks(proxy, foo):
    proxy.inject(edited(lambda answer: [setattr(each, "group_state", "") for each in answer.groups]), "ListGroups")

    found = report("discover", b=proxy.address)["applications"]

    assert [each["state"] for each in found if each["application_id"] == foo.id] == ["Empty"]
