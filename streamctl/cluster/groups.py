"""Which groups there are. Each function is one attempt, for `Calls.run`.

A broker leaves out of its listing, with no error, the groups of a partition of __consumer_offsets that it has just lost
or has yet to load. A question that names a group is never answered so. A listing therefore counts only between two such
questions that the same broker has answered.
"""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Any, NamedTuple

from kafka.protocol.admin import DescribeGroupsRequest, ListGroupsRequest

from streamctl.cluster.answers import (
    GROUP_DENIED,
    NO_LEADER,
    TOPIC_DENIED,
    UNKNOWN_TOPIC,
    BrokerError,
    allows,
    is_ok,
    whole,
)
from streamctl.cluster.calls import Calls
from streamctl.cluster.connection import Address
from streamctl.model.topics import Member

_OFFSETS_TOPIC, _USUAL_PARTITIONS = "__consumer_offsets", 50
_ABSENT = "Dead"
"""The state in which DescribeGroups gives a group that does not exist, or is not of the classic protocol."""


class Group(NamedTuple):
    id: str
    protocol: str
    """`streams` for KIP-1071, `consumer` for classic ones, and empty for a group that only has commits."""
    state: str
    """Empty in a listing by a broker before 2.6."""
    members: tuple[Member, ...] = ()
    """Known only of a classic group that was asked for by name."""


def every(calls: Calls) -> list[Group]:
    cluster = calls.metadata([_OFFSETS_TOPIC], expected=[UNKNOWN_TOPIC, TOPIC_DENIED], rights=True)
    leaders = cluster.leaders()
    if leaderless := [partition for partition, leader in leaders.items() if leader is None]:
        raise BrokerError(NO_LEADER, leaderless[0])
    # A login that may describe neither the topic nor the cluster is shown only some of the groups in any case.
    is_hidden = cluster.answer.topics[0].error_code == TOPIC_DENIED
    partitions = _USUAL_PARTITIONS if is_hidden and allows(cluster.answer, "Describe") else len(leaders)
    probes = calls.by_coordinator(_one_id_in_each(partitions), skip_denied=True)
    found: dict[str, Group] = {}
    for broker in {*probes, *(filter(None, leaders.values()) if leaders else cluster.brokers.values())}:
        _describe(calls, broker, probes.get(broker, []), skip_denied=True)
        found |= _listed(calls, broker, probes.get(broker, []))
    return sorted(found.values())


def named(calls: Calls, groups: Collection[str], *, skip_denied: bool) -> dict[str, Group]:
    """Those that exist, whatever their protocol."""
    found: dict[str, Group] = {}
    for broker, some in calls.by_coordinator(groups, skip_denied=skip_denied).items():
        described = _describe(calls, broker, some, skip_denied=skip_denied)
        unseen = [name for name, each in described.items() if each.group_state == _ABSENT]
        found |= {
            name: Group(name, each.protocol_type, each.group_state, tuple(map(_member, each.members)))
            for name, each in described.items()
            if name not in unseen
        }
        # A broker whose listing has no states is too old to have other protocols.
        if unseen and calls.link(broker).takes(ListGroupsRequest, 4):
            listed = _listed(calls, broker, unseen)
            found |= {name: listed[name] for name in unseen if name in listed}
    return found


def described(calls: Calls, groups: Collection[str], *, skip_denied: bool = False) -> dict[str, Any]:
    """As DescribeGroups has them, which sees only into groups of the classic protocol."""
    found: dict[str, Any] = {}
    for broker, some in calls.by_coordinator(groups, skip_denied=skip_denied).items():
        found |= _describe(calls, broker, some, skip_denied=skip_denied)
    return found


def _describe(calls: Calls, broker: Address, groups: Collection[str], *, skip_denied: bool) -> Mapping[str, Any]:
    if not groups:
        return {}
    answer = calls.ask(broker, DescribeGroupsRequest(groups=list(groups), include_authorized_operations=True), 0, 5)
    found = whole(groups, {each.group_id: each for each in answer.groups})
    expected = [GROUP_DENIED] if skip_denied else []
    return {name: each for name, each in found.items() if is_ok(each, f"group {name}", expected=expected)}


def _listed(calls: Calls, broker: Address, probes: Collection[str]) -> dict[str, Group]:
    """The broker has just described the groups in `probes`. It must still be their coordinator afterwards."""
    answer = calls.ask(broker, ListGroupsRequest(), 0, 5)
    is_ok(answer, "the list of groups")
    _describe(calls, broker, probes, skip_denied=True)
    return {each.group_id: Group(each.group_id, each.protocol_type, each.group_state) for each in answer.groups}


def _member(described: Any) -> Member:
    return Member(
        described.member_id, described.group_instance_id, described.client_id, described.client_host.lstrip("/")
    )


def _one_id_in_each(partitions: int) -> list[str]:
    """Made-up group ids. Kafka places a group by Java's hash of its id."""
    ids: dict[int, str] = {}
    names = (f"streamctl-probe-{number}" for number in count())
    while len(ids) < partitions:
        name, code = next(names), 0
        for letter in name:
            code = (31 * code + ord(letter) + 2**31) % 2**32 - 2**31
        ids.setdefault(abs(code) % partitions, name)
    return list(ids.values())
