"""What the broker knows of the topology of a group with group.protocol=streams (KIP-1071).

kafka-python has no StreamsGroupDescribe, so version 0 of it is laid out here for kafka-python to encode and decode.
"""

from typing import Any

from kafka.protocol.api_message import ApiMessage, ApiMessageData
from kafka.protocol.schemas import StructField

from streamctl.cluster.answers import GROUP_DENIED, TOPIC_DENIED, UNKNOWN_GROUP, is_ok, whole
from streamctl.cluster.calls import Calls

_API_KEY = 89


def _fields(**types: Any) -> list[dict[str, Any]]:
    """Each is a type, or a type with its fields. A ? at the end of a type allows null."""
    fields = []
    for name, given in types.items():
        kind, inner = given if isinstance(given, tuple) else (given, None)
        field = {"name": name, "type": kind.removesuffix("?"), "versions": "0+"}
        field |= {"nullableVersions": "0+", "default": "null"} if kind.endswith("?") else {}
        fields.append(field | ({"fields": inner} if inner else {}))
    return fields


def _message(kind: str, fields: list[dict[str, Any]]) -> dict[str, Any]:
    versions = {"validVersions": "0", "flexibleVersions": "0+"}
    return {
        "apiKey": _API_KEY,
        "type": kind,
        "name": f"StreamsGroupDescribe{kind.title()}",
        "fields": fields,
    } | versions


_PAIRS = ("[]Pair", _fields(Key="string", Value="string"))
_TOPICS = ("[]Topic", _fields(Name="string", Partitions="int32", Replicas="int16", Settings=_PAIRS))
_OFFSETS = ("[]TaskOffset", _fields(Subtopology="string", Partition="int32", Offset="int64"))
_TASKS = ("[]Tasks", _fields(Subtopology="string", Partitions="[]int32"))
_ASSIGNMENT = ("Assignment", _fields(Active=_TASKS, Standby=_TASKS, Warmup=_TASKS))
_SUBTOPOLOGY = _fields(Id="string", Sources="[]string", Sinks="[]string", Changelogs=_TOPICS, Repartitions=_TOPICS)
_MEMBER = _fields(
    Id="string",
    Epoch="int32",
    InstanceId="string?",
    Rack="string?",
    ClientId="string",
    ClientHost="string",
    TopologyEpoch="int32",
    ProcessId="string",
    Endpoint=("Endpoint?", _fields(Host="string", Port="uint16")),
    ClientTags=_PAIRS,
    Offsets=_OFFSETS,
    EndOffsets=_OFFSETS,
    Assigned=_ASSIGNMENT,
    Target=_ASSIGNMENT,
    IsClassic="bool",
)
_GROUP = _fields(
    ErrorCode="int16",
    ErrorMessage="string?",
    GroupId="string",
    State="string",
    Epoch="int32",
    AssignmentEpoch="int32",
    Topology=("Topology?", _fields(Epoch="int32", Subtopologies=("[]Subtopology?", _SUBTOPOLOGY))),
    Members=("[]Member", _MEMBER),
    AuthorizedOperations="int32",
)


class _LaidOutHere(ApiMessageData):  # type: ignore[misc]
    """Takes a message's layout from its class, and not from kafka-python's own files."""

    def __new__(cls, name: str, bases: tuple[type, ...], attributes: dict[str, Any], **_: Any) -> Any:
        if "_json" in attributes:  # The class of each version inherits it.
            attributes["_struct"] = StructField(attributes["_json"])
        return super().__new__(cls, name, bases, attributes, init=False)


class _Request(ApiMessage, metaclass=_LaidOutHere):  # type: ignore[misc]
    _json = _message("request", _fields(GroupIds="[]string", IncludeAuthorizedOperations="bool"))


class _Response(ApiMessage, metaclass=_LaidOutHere):  # type: ignore[misc]
    """kafka-python finds it by its API key."""

    _json = _message("response", _fields(ThrottleTimeMs="int32", Groups=("[]Group", _GROUP)))


def changelogs_of(calls: Calls, group: str) -> dict[str, int] | None:
    """Each changelog with its sub-topology, in one attempt. A source topic that serves as one is not listed.

    None if there is no such group of the streams protocol, or if the login may not describe it and all its topics.
    """
    if not calls.link().takes(_Request):
        return None
    for broker in calls.by_coordinator([group], skip_denied=True):
        answer = calls.ask(broker, _Request(group_ids=[group], include_authorized_operations=False), 0, 0)
        found = whole([group], {each.group_id: each for each in answer.groups})[group]
        exists = is_ok(found, f"group {group}", expected=[UNKNOWN_GROUP, GROUP_DENIED, TOPIC_DENIED])
        parts = found.topology.subtopologies if exists and found.topology else None
        if parts and all(each.id.isdecimal() for each in parts):
            return {topic.name: int(each.id) for each in parts for topic in each.changelogs}
    return None
