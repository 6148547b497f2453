"""The records that wait to be processed, and the commits of the new partitions."""

import math
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping

from streamctl.cluster.partitioners import Partitioner
from streamctl.errors import UndecidedError
from streamctl.log.scan import BatchStatus, scan
from streamctl.model.commit_metadata import CommitMetadata
from streamctl.model.names import listed
from streamctl.model.topics import Bounds, Span, TopicPartition
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.shapes import Shapes, partitions_of
from streamctl.operations.repair.values import Move
from streamctl.operations.rescale.counts import Counts

_MAY_BE_PROCESSED = (BatchStatus.COMMITTED, BatchStatus.OPEN)


def waiting_spans(draft: Draft, bounds: Mapping[TopicPartition, Bounds]) -> list[Span]:
    starts = {each: draft.commits[each].offset if each in draft.commits else 0 for each in bounds}
    return [Span(each, max(starts[each], at.start), at.stable) for each, at in sorted(bounds.items())]


def seek_command(draft: Draft, topics: str, *where: str) -> str:
    group = ["-b", draft.cluster.servers, "--application-id", draft.application_id]
    return shlex.join(["streamctl", "reset", *group, "--offsets-only", "--input-topics", topics, *where, "--execute"])


def stranded_input(draft: Draft, topic: str, counts: Counts, partitioners: Collection[Partitioner]) -> dict[Span, int]:
    """The offset of the last unprocessed record whose key belongs in another partition, in each span that has one.

    An open transaction may still be committed. Of several partitioners, each counts that could have placed the records.
    """
    cluster, count, plausible = draft.cluster, counts.of(topic), set(partitioners)
    old, bounds = counts.old_tasks.get(topic, count), cluster.bounds(partitions_of(cluster.topics(), [topic]))
    last: dict[Partitioner, dict[Span, int]] = {each: {} for each in partitioners}
    spans = [each._replace(stop=bounds[each.partition].end) for each in waiting_spans(draft, bounds)]
    for span in (each for each in spans if each.length > 0):
        batches = (batch for batch, status in scan(cluster, span) if status in _MAY_BE_PROCESSED)
        for records in (batch.records(span.start, span.stop) for batch in batches):
            for each, found in last.items():
                if strays := [e for e in records if each.partition_of(e[0], count) != span.partition.partition]:
                    found[span] = strays[-1][4]
                if any(each.partition_of(e[0], old) != span.partition.partition for e in strays):
                    plausible.discard(each)
    return max((last[each] for each in sorted(plausible)), key=len, default=min(last.values(), key=len))


def stranded_error(draft: Draft, stranded: Mapping[Span, int], *, is_guess: bool) -> UndecidedError:
    places = (f"{span.partition} from offset {span.start} to {last}" for span, last in stranded.items())
    topics = ",".join(sorted({span.partition.topic for span in stranded}))
    return UndecidedError(
        "These inputs have unprocessed records whose keys now belong in other partitions, so that a task without "
        f"their state would process them: {listed(places, 20)}.",
        "Stop the producers, and note each partition's end offset in ends.csv, in lines of topic,partition,offset. "
        "Produce every unprocessed record to its topic again, in order and with its key and timestamp, so that it gets "
        f"its new partition. Move the commits with `{seek_command(draft, topics, '--from-file', 'ends.csv')}`, and run "
        "the rescale again."
        + " If no store is fed straight from such an input, pass --topology." * (draft.evidence.topology is None)
        + " No store shows the producers' partitioner, so first try naming it with --partitioner." * is_guess,
    )


def plan_moves(
    draft: Draft, counts: Counts, shapes: Shapes, queues: Mapping[TopicPartition, Bounds], requeued: Collection[str]
) -> Iterator[Move]:
    """Every partition gets a commit, with the stream time of the tasks whose keys it takes over."""
    committed = {topic: number + 1 for topic, number in sorted(draft.commits)}
    known = {*counts.inputs, *counts.internal} if shapes.grown or shapes.removed else set(requeued)
    for topic in sorted(known & {*committed, *requeued}):
        old, new, now = counts.old_tasks.get(topic) or committed[topic], counts.of(topic), draft.cluster.topics()[topic]
        if topic not in requeued and (new == now if topic in counts.internal else new <= old):
            continue
        partitions = [TopicPartition(topic, number) for number in range(new)]
        bounds = queues if topic in counts.internal else draft.cluster.bounds(partitions[:now])
        for partition in partitions:
            start, _, end = bounds[partition] if shapes.keeps(partition) else Bounds(0, 0, 0)
            current = draft.commits[partition].offset if partition in draft.commits else None
            target = end if topic in counts.internal else start if current is None else current
            step = math.gcd(old, new)  # A hash that is n among the new partitions is n modulo this among the old.
            givers = (TopicPartition(topic, number) for number in range(partition.partition % step, old, step))
            metadata = _merged(draft, (draft.commits[each].metadata for each in givers if each in draft.commits))
            yield Move(*partition, current, target, metadata)


def _merged(draft: Draft, texts: Iterable[str]) -> str:
    """The earliest of each time, so that no record is dropped as late and no window is left unemitted."""
    if not (found := [each for each in map(CommitMetadata.parse, texts) if each]):
        return ""
    stores = sorted({store for each in found for store in each.emitted})
    marks = {store: {each.emitted.get(store, -1) for each in found} for store in stores}
    draft.warnings += [
        f"The old tasks of store {store} have emitted their closed windows up to different times. A new task goes on "
        "from the earliest, so it may emit a window a second time."
        for store in stores
        if len(marks[store]) > 1
    ]
    emitted = {store: min(times) for store, times in marks.items() if min(times) >= 0}
    return str(CommitMetadata(min(each.time for each in found), emitted))
