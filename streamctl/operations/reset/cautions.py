"""What a plan warns of."""

from collections.abc import Collection, Iterator, Mapping

from streamctl.model.names import listed
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.ownership import TopicDecision
from streamctl.operations.reset.values import ResetPlan, ResetRequest, ShiftBy, ToOffsets


def about_inputs(
    plan: ResetPlan, unmoved: Collection[TopicPartition], expired: Collection[TopicPartition]
) -> Iterator[str]:
    if unmoved:
        yield f"These inputs have commits that stay where they are: {listed(sorted(unmoved))}. See --all-input-topics."
    if expired and plan.seeks and not plan.offsets_only:
        yield f"The oldest records of {listed(expired)} have expired, so reprocessing may not reproduce the state."
    if plan.unread:
        yield (
            "The state would be rebuilt from only part of the input: this reset deletes the state, and the "
            f"application will not read the earlier records of {listed(plan.unread)} again. "
            "To move the offsets and keep the state, use --offsets-only."
        )


def about_topics(verdicts: Mapping[str, TopicDecision], *, has_commits: bool) -> Iterator[str]:
    if read := [topic for topic, verdict in verdicts.items() if verdict.is_read]:
        yield f"Kept for another group's sake: {listed(read)}. Streams will restore from them. See --delete-topic."
    if not has_commits and (guessed := [topic for topic, verdict in verdicts.items() if verdict.is_by_name]):
        yield (
            f"The group has no commits that would tell its inputs from its internal topics, so {listed(guessed)} "
            "would go by name alone. --topology and --state-dir can tell, and --keep-topic keeps a topic."
        )


def about_request(plan: ResetPlan, topics: Collection[str], request: ResetRequest) -> Iterator[str]:
    from_end = isinstance(request.target, ShiftBy) and not request.uncommitted_at_start
    if from_end and (skipped := [seek.partition for seek in plan.seeks if seek.current is None and seek.target]):
        yield (
            f"The partitions {listed(skipped)} have no commit, so --shift-by counts from their end. Streams would have "
            "read them from their start, unless its auto.offset.reset says otherwise. "
            "Name only the partitions to move, or pass -X auto.offset.reset=earliest."
        )
    filed = set(request.target.offsets if isinstance(request.target, ToOffsets) else ())
    if unused := sorted(filed - {seek.partition for seek in plan.seeks}):
        yield f"The offsets file also has {listed(unused)}, which this reset does not move."
    named = {*request.input_topics, *request.intermediate_topics, *request.internal_topics, *request.delete_topics}
    if absent := sorted(named - set(topics)):
        yield f"These topics do not exist, and are passed over: {listed(absent)}."
    if request.intermediate_topics:
        yield "Kafka has deprecated --intermediate-topics, along with the through() operator that needed it."
