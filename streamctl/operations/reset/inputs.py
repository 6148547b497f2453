"""Which topics the application reads, and where each input partition is to be read from next."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import hides_any, internal_name, looks_internal, require_not_hidden
from streamctl.application.topology import Topology
from streamctl.errors import DeniedError, NotFoundError, UndecidedError, UsageError
from streamctl.model.names import listed, suggestion
from streamctl.model.retention import FOREVER
from streamctl.model.topics import Bounds, Commit, TopicPartition
from streamctl.model.units import now
from streamctl.operations.reset import values
from streamctl.operations.reset.ownership import OwnershipEvidence, decide_topic
from streamctl.operations.reset.ownership_evidence import sample_tasks
from streamctl.operations.reset.rerun import read_mark, token_of
from streamctl.operations.reset.rights import may_hide_inputs
from streamctl.operations.reset.values import ResetRequest, Seek

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def committed_inputs(ownership: OwnershipEvidence, topics: Collection[str]) -> set[str]:
    return {
        topic
        for topic in ownership.committed[ownership.application_id]
        if topic in topics
        and (not internal_name(topic, ownership.application_id) or decide_topic(topic, ownership).is_user_topic)
    }


def sees_every_input(
    cluster: "Cluster", application_id: str, topology: Topology | None, topics: Collection[str], request: ResetRequest
) -> bool:
    """Raises DeniedError for an input that is known to be hidden, if the request depends on seeing them all."""
    is_needed = request.all_input_topics or request.delete_group
    if topology:
        known = topology.input_topics() | {topic for topic in topology.looped_topics() if not looks_internal(topic)}
    else:
        tasks = sample_tasks(request.state_dirs, application_id) if is_needed else []
        known = {topic for task in tasks for store in task.stores.values() for topic, _ in store.position}
    if is_needed:
        require_not_hidden(cluster, known, topics)
    elif hides_any(cluster, known - set(topics)):
        return False
    return (topology is not None and not _has_pattern(topology)) or not may_hide_inputs(cluster)


def input_topics(
    ownership: OwnershipEvidence,
    topology: Topology | None,
    topics: Collection[str],
    request: ResetRequest,
    *,
    sees_all: bool,
) -> Mapping[str, Collection[int] | None]:
    """The inputs to move, each with its partitions, or None for all."""
    if not request.all_input_topics:
        return named_inputs(request, ownership.application_id)
    if not sees_all:
        raise DeniedError(
            f"ACLs may be hiding inputs of {ownership.application_id}, so --all-input-topics could miss some.",
            "Name the inputs with --input-topics instead, pass a --topology that names the inputs, or give the "
            "login Describe on every topic.",
        )
    found = committed_inputs(ownership, topics) | (topology.input_topics() if topology else set())
    if not (found or request.input_topics or request.missing_ok):
        raise UndecidedError(
            f"--all-input-topics found no input topic: group {ownership.application_id} has no committed offset "
            "on one.",
            "Name the inputs with `--input-topics A,B`, or pass `--topology FILE`.",
        )
    return {**dict.fromkeys(found - set(request.intermediate_topics)), **request.input_topics}


def left_unread(
    cluster: "Cluster", positions: Mapping[TopicPartition, int], bounds: Mapping[TopicPartition, Bounds]
) -> tuple[TopicPartition, ...]:
    """The partitions that have a record before the position from which the application will read."""
    inside = [each for each, position in positions.items() if position > bounds[each].start]
    # Compaction can leave a log's first record far beyond its start.
    first = cluster.first_offsets_from(inside, 0)
    return tuple(sorted(each for each in inside if positions[each] > first.get(each, bounds[each].start)))


def _has_pattern(topology: Topology) -> bool:
    return any(node.role == "Source" and not node.names for node in topology.nodes.values())


def choose_partitions(
    wanted: Mapping[str, Collection[int] | None], topics: Mapping[str, int], *, missing_ok: bool
) -> list[TopicPartition]:
    chosen = []
    for topic, numbers in sorted(wanted.items()):
        every = range(topics.get(topic, 0))
        if topic not in topics and not missing_ok:
            raise NotFoundError(f"There is no input topic {topic}.", suggestion(topic, topics))
        if every and (lacking := sorted(set(numbers or ()) - set(every))):
            raise NotFoundError(f"Topic {topic} has no partition {lacking[0]}. Its last partition is {every[-1]}.")
        chosen += [TopicPartition(topic, number) for number in every if numbers is None or number in numbers]
    return chosen


def named_inputs(request: ResetRequest, application_id: str) -> Mapping[str, Collection[int] | None]:
    """An export of the group's commits also lists its repartition topics, which are no inputs."""
    if request.input_topics or not isinstance(request.target, values.ToOffsets):
        return request.input_topics
    inputs: dict[str, list[int]] = {}
    for topic, number in request.target.offsets:
        if topic.endswith("-changelog") or not internal_name(topic, application_id):
            inputs.setdefault(topic, []).append(number)
    return inputs


def plan_seeks(
    cluster: "Cluster",
    inputs: list[TopicPartition],
    bounds: Mapping[TopicPartition, Bounds],
    commits: Mapping[TopicPartition, Commit],
    request: ResetRequest,
) -> tuple[Seek, ...]:
    """`bounds` are those of the inputs and of the intermediate topics."""
    target = request.target
    if isinstance(target, values.ToOffsets) and (lacking := [each for each in inputs if each not in target.offsets]):
        raise UsageError(
            f"The offsets file has no line for {listed(lacking)}.",
            "Add a line for each of these partitions, or leave out --input-topics to move only the partitions "
            "in the file.",
        )
    if isinstance(target, values.ShiftBy) and request.delete_group and inputs and not commits:
        raise UndecidedError(
            "The group has no committed offset for --shift-by to count from. An unfinished reset with "
            "--delete-group may have deleted the offsets.",
            "Commit the offsets that the earlier reset saved, with `--offsets-only --from-file FILE`, or "
            "choose another target, such as --to-earliest.",
        )
    if isinstance(target, values.ByDuration):
        target = values.ToTime(min(max(now() - target.milliseconds, 0), FOREVER))
    by_time = cluster.first_offsets_from(inputs, target.time) if isinstance(target, values.ToTime) else {}
    seeks = []
    for partition, (start, stable, end) in bounds.items():
        commit = commits.get(partition)
        log = _Log(partition, start, stable if request.read_committed else end, commit.offset if commit else None)
        mark = read_mark(commit) if commit else None
        if commit and mark and mark.token == token_of(request):
            seeks.append(Seek(partition, mark.previous, commit.offset, log.end, "already moved by an unfinished reset"))
        elif partition.topic in request.intermediate_topics and partition not in inputs:
            seeks.append(log.seek(log.end, "intermediate topic, so moved to the end"))
        else:
            seeks.append(_seek_to_target(log, target, by_time.get(partition), request))
    return tuple(seeks)


@dataclass(frozen=True)
class _Log:
    partition: TopicPartition
    start: int
    end: int
    current: int | None

    def seek(self, wanted: int, note: str = "") -> Seek:
        target = min(max(wanted, self.start), self.end)
        clamp = f"{wanted} is {'before the start' if wanted < target else 'beyond the end'}" if wanted != target else ""
        return Seek(self.partition, self.current, target, self.end, "; ".join(filter(None, (note, clamp))))


def _seek_to_target(log: _Log, target: values.Target, by_time: int | None, request: ResetRequest) -> Seek:
    match target:
        case values.ToEarliest():
            return log.seek(log.start)
        case values.ToLatest():
            return log.seek(log.end)
        case values.ToOffset(offset):
            return log.seek(offset)
        case values.ToOffsets(offsets):
            return log.seek(offsets[log.partition])
        case values.ShiftBy(records) if log.current is not None:
            return log.seek(log.current + records)
        case values.ShiftBy(records):
            name, origin = ("start", log.start) if request.uncommitted_at_start else ("end", log.end)
            return log.seek(origin + records, f"no commit, so shifted from the {name}")
        case _:
            return (
                log.seek(log.end, "no record at or after that time, so moved to the end")
                if by_time is None
                else log.seek(by_time)
            )
