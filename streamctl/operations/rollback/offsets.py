"""The group's commits after a rollback: the inputs go back, and the repartition topics skip what came later."""

from collections.abc import Collection, Iterator, Mapping

from streamctl.errors import NotFoundError, StaleError
from streamctl.model.names import listed, suggestion
from streamctl.model.topics import Bounds, Commit, TopicPartition
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.values import Move, Write, WriteMethod
from streamctl.operations.reset.rights import may_hide_inputs
from streamctl.operations.rollback.values import RollbackPoint


def input_moves(
    draft: Draft, point: RollbackPoint, internal: Collection[str], intermediate: Collection[str]
) -> list[Move]:
    """An input that had no commit at the point loses its commit, so that Streams starts it as it would have then."""
    counts, skips = draft.cluster.topics(), _intermediate_moves(draft, point, internal, intermediate)
    internal = {*internal, *(each.topic for each in skips)}
    existed = {
        each: at for each, at in point.commits.items() if each.topic in point.topics or not point.lists_every_topic
    }
    wanted = {each: at for each, at in existed.items() if each.topic not in internal}
    later = [
        each for each in draft.commits if each.topic in counts and each.topic not in internal and each not in wanted
    ]
    topic_ids = draft.watch_topics({each.topic for each in (*wanted, *later)})
    bounds = draft.cluster.bounds([each for each in (*wanted, *later) if each.partition < counts.get(each.topic, 0)])
    if problems := list(unreachable(point, wanted, topic_ids, bounds)):
        raise StaleError(
            f"The inputs no longer reach back to {point.name}: {listed(problems, 4)}. The application could not "
            "process again what came after that point.",
            "Choose a later snapshot. To correct single keys instead, use `streamctl edit`.",
        )
    draft.warnings += _input_warnings(draft, wanted, [each for each in later if bounds[each].start])
    if unknown := sorted({each.topic for each in later} - {each.topic for each in wanted}):
        draft.warnings.append(
            f"There is no commit on {listed(unknown)} in {point.name}, so the application will read these inputs as if "
            "for the first time. Records count twice if the commits were only hidden from the login that saved it."
        )
    moves = [_move(draft, partition, commit.offset, commit.metadata) for partition, commit in wanted.items()]
    return sorted([*moves, *skips, *(_move(draft, each, None, "") for each in later)], key=lambda move: move.partition)


def _intermediate_moves(
    draft: Draft, point: RollbackPoint, internal: Collection[str], named: Collection[str]
) -> list[Move]:
    """The application writes the records of these topics again as it processes its input again."""
    counts, topology = draft.cluster.topics(), draft.evidence.topology
    if absent := sorted(set(named) - counts.keys()):
        raise NotFoundError(f"There is no intermediate topic {absent[0]}.", suggestion(absent[0], counts))
    topics = sorted(({*named, *(topology.looped_topics() if topology else ())} & counts.keys()) - set(internal))
    if topics:
        draft.warnings.append(
            f"The application both writes and reads {listed(topics)}, so its offsets there move to the end. Any "
            f"records that were still waiting there at {point.name} are not processed again."
        )
    bounds = draft.watch([TopicPartition(topic, number) for topic in topics for number in range(counts[topic])])
    return [_move(draft, each, at.end, point.commits.get(each, Commit(0)).metadata) for each, at in bounds.items()]


def queue_moves(
    draft: Draft, point: RollbackPoint, ends: Mapping[TopicPartition, int]
) -> tuple[list[Move], list[Write]]:
    """What repartition topics hold now came from input that will be processed again. What they held then comes back."""
    moves = [_move(draft, each, end, point.commits.get(each, Commit(0)).metadata) for each, end in sorted(ends.items())]
    writes = [Write(*each, WriteMethod.REQUEUE, source, size=0) for each, source in sorted(point.unprocessed.items())]
    return moves, writes


def changes_commit(move: Move, commits: Mapping[TopicPartition, Commit]) -> bool:
    return commits.get(move.partition) != (None if move.target is None else Commit(move.target, move.metadata))


def _move(draft: Draft, partition: TopicPartition, target: int | None, metadata: str) -> Move:
    current = draft.commits.get(partition)
    return Move(*partition, current.offset if current else None, target, metadata)


def unreachable(
    point: RollbackPoint,
    wanted: Mapping[TopicPartition, Commit],
    topic_ids: Mapping[str, str | None],
    bounds: Mapping[TopicPartition, Bounds],
) -> Iterator[str]:
    for partition, (offset, _) in sorted(wanted.items()):
        saved = point.topics.get(partition.topic)
        if partition not in bounds:
            yield f"{partition} no longer exists"
        elif saved and saved.id not in (None, topic_ids[partition.topic]):
            yield f"{partition} has been deleted and created again"
        elif not bounds[partition].start <= offset <= bounds[partition].end:
            start, _, end = bounds[partition]
            yield f"{partition} was at offset {offset}, and now goes from {start} to {end}"


def _input_warnings(
    draft: Draft, wanted: Collection[TopicPartition], trimmed: Collection[TopicPartition]
) -> Iterator[str]:
    described = draft.cluster.describe({each.topic for each in wanted})
    if compacted := sorted(topic for topic, info in described.items() if info.compacts):
        yield (
            f"These inputs are compacted: {listed(compacted)}. The application processes only the records that they "
            "still have, so counts and other aggregates may not reach the same values again."
        )
    if trimmed:
        yield (
            f"The application had not yet read {listed(trimmed)} at that point, and their oldest records have been "
            "deleted. Any that it has processed since will be missing from the state."
        )
    if may_hide_inputs(draft.cluster):
        yield (
            "ACLs may be hiding inputs of the application, whose offsets would not go back. To see every input, give "
            "the login Describe on every topic."
        )
