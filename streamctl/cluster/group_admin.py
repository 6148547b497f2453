"""Admin requests about groups and their commits."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka.protocol.admin import DeleteGroupsRequest
from kafka.protocol.consumer import LeaveGroupRequest, OffsetCommitRequest, OffsetFetchRequest

from streamctl.cluster import groups as coordinators
from streamctl.cluster.answers import (
    GROUP_DENIED,
    UNKNOWN_GROUP,
    UNKNOWN_TOPIC,
    BrokerError,
    allows,
    by_partition,
    by_topic,
    is_ok,
    name_of,
    whole,
)
from streamctl.cluster.calls import Calls
from streamctl.cluster.connection import Address
from streamctl.cluster.groups import Group
from streamctl.cluster.streams_groups import changelogs_of
from streamctl.model.names import listed
from streamctl.model.topics import Commit, Member, TopicPartition
from streamctl.retry import passes

_GROUPS_AT_ONCE = 500
_UNKNOWN_MEMBER, _REPLACED_MEMBER, _UNSTABLE_COMMIT = 25, 82, 88


class GroupAdmin:
    """Each change can be sent twice to the same effect, since the answer to the first may be lost."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def listed(self) -> list[Group]:
        """All that the login may see. It fails rather than leave out those whose coordinator is away."""
        return self._calls.run("listing groups", lambda: coordinators.every(self._calls))

    def named(self, groups: Collection[str], *, skip_denied: bool = False) -> dict[str, Group]:
        """Those that exist. A login that may not describe one is refused, where a listing would omit it."""
        return self._calls.run(
            f"describing {_words(groups)}",
            lambda: coordinators.named(self._calls, set(groups), skip_denied=skip_denied),
        )

    def assigned_by_streams(self, groups: Collection[str]) -> set[str]:
        """Those of the classic groups whose running members are Streams instances, and that the login may describe."""
        return {
            name for name, each in self._described(groups, skip_denied=True).items() if each.protocol_data == "stream"
        }

    def streams_changelogs(self, group: str) -> dict[str, int] | None:
        return self._calls.run(f"describing group {group}", lambda: changelogs_of(self._calls, group))

    def lacking(self, group: str, needed: Collection[str]) -> list[str]:
        """Those of the ACL operations that the broker says the login does not have on the group."""
        described = self._described([group])[group]
        return [right for right in needed if allows(described, right) is False]

    def commits(self, group: str) -> dict[TopicPartition, Commit]:
        return self.commits_of([group])[group]

    def commits_of(
        self, groups: Collection[str], *, skip_denied: bool = False
    ) -> dict[str, dict[TopicPartition, Commit]]:
        """A group that does not exist has none. With `skip_denied`, one that the login may not describe is left out."""

        def attempt() -> dict[str, dict[TopicPartition, Commit]]:
            return {
                group: {
                    each: Commit(at.committed_offset, at.metadata or "")
                    for each, at in partitions.items()
                    if is_ok(at, f"{each} in group {group}") and at.committed_offset >= 0
                }
                for broker, some in self._calls.by_coordinator(batch, skip_denied=skip_denied).items()
                for group, partitions in self._fetch(broker, some, skip_denied=skip_denied).items()
            }

        names = sorted(set(groups))
        found: dict[str, dict[TopicPartition, Commit]] = {}
        for start in range(0, len(names), _GROUPS_AT_ONCE):
            batch = names[start : start + _GROUPS_AT_ONCE]
            found |= self._calls.run(f"reading the commits of {_words(batch)}", attempt)
        return found

    def pending_commits(self, group: str) -> list[TopicPartition]:
        """The partitions for which an open transaction holds a newer commit. A broker before 2.5 does not tell."""

        def attempt() -> list[TopicPartition]:
            found = self._fetch(self._calls.coordinator(group), [group], stable=True)[group]
            return [each for each, at in found.items() if not is_ok(at, each, expected=[_UNSTABLE_COMMIT])]

        return self._calls.run(f"reading the commits of group {group}", attempt)

    def commit(self, group: str, commits: Mapping[TopicPartition, Commit]) -> dict[TopicPartition, str]:
        """Returns the partitions that were refused, with the reason."""
        topic = OffsetCommitRequest.OffsetCommitRequestTopic

        def entry(partition: TopicPartition) -> Any:
            offset, metadata = commits[partition]
            return topic.OffsetCommitRequestPartition(
                partition_index=partition.partition, committed_offset=offset, committed_metadata=metadata
            )

        def attempt() -> dict[TopicPartition, str]:
            topics = [topic(name=name, partitions=list(map(entry, some))) for name, some in by_topic(commits).items()]
            request = OffsetCommitRequest(group_id=group, member_id="", topics=topics)
            answers = whole(
                commits, by_partition(self._calls.ask(self._calls.coordinator(group), request, 2, 8).topics)
            )
            refused = {each: at.error_code for each, at in answers.items() if at.error_code}
            for partition, code in refused.items():
                if passes(code) and code != UNKNOWN_TOPIC:
                    raise BrokerError(code, partition)
            return {each: name_of(code) for each, code in refused.items()}

        return self._calls.run(f"committing for group {group}", attempt) if commits else {}

    def evict(self, group: str, members: Collection[Member]) -> None:
        """A member that has left meanwhile is no error. The caller looks at the group afterwards."""
        identity = LeaveGroupRequest.MemberIdentity
        leaving = [identity(member_id=each.id, group_instance_id=each.instance_id) for each in members]

        def attempt() -> None:
            request = LeaveGroupRequest(group_id=group, members=leaving)
            answer = self._calls.ask(self._calls.coordinator(group), request, 3, 5)
            for each in (answer, *answer.members):
                is_ok(each, f"group {group}", expected=[_UNKNOWN_MEMBER, _REPLACED_MEMBER, UNKNOWN_GROUP])

        self._calls.run(f"evicting the members of group {group}", attempt)

    def delete(self, group: str) -> None:
        def attempt() -> None:
            answer = self._calls.ask(self._calls.coordinator(group), DeleteGroupsRequest(groups_names=[group]), 0, 2)
            result = whole([group], {each.group_id: each for each in answer.results})[group]
            is_ok(result, f"group {group}", expected=[UNKNOWN_GROUP])

        self._calls.run(f"deleting group {group}", attempt)

    def _described(self, groups: Collection[str], *, skip_denied: bool = False) -> dict[str, Any]:
        return self._calls.run(
            f"describing {_words(groups)}",
            lambda: coordinators.described(self._calls, set(groups), skip_denied=skip_denied),
        )

    def _fetch(
        self, broker: Address, groups: Collection[str], *, skip_denied: bool = False, stable: bool = False
    ) -> dict[str, dict[TopicPartition, Any]]:
        def ask(oldest: int, newest: int, **fields: Any) -> Any:
            return self._calls.ask(broker, OffsetFetchRequest(require_stable=stable, **fields), oldest, newest)

        if self._calls.link(broker).takes(OffsetFetchRequest, 8):
            wanted = [OffsetFetchRequest.OffsetFetchRequestGroup(group_id=group, topics=None) for group in groups]
            answers = whole(groups, {each.group_id: each for each in ask(8, 8, groups=wanted).groups})
        else:
            answers = {group: ask(2, 7, group_id=group, topics=None) for group in groups}
        found = {}
        for group, answer in answers.items():
            if not (skip_denied and answer.error_code == GROUP_DENIED):
                exists = is_ok(answer, f"group {group}", expected=[UNKNOWN_GROUP])
                found[group] = by_partition(answer.topics) if exists else {}
        return found


def _words(groups: Collection[str]) -> str:
    return f"group{'s' * (len(groups) > 1)} {listed(sorted(groups))}"
