"""How Streams derives the partition counts of internal topics from those of the inputs."""

from collections.abc import Mapping

from streamctl.application.internal_topics import is_generated
from streamctl.application.topology import Topology
from streamctl.model.task import GLOBAL_SUBTOPOLOGY


class RequiredPartitions:
    """The number of partitions that Streams works out for each topic of a topology."""

    def __init__(self, prefix: str, internal: set[str], topology: Topology, topics: Mapping[str, int]) -> None:
        """`internal` are the repartition topics as the topology names them, without the application's `prefix`."""
        self._topology, self._prefix, self._topics, self.internal = topology, prefix, topics, internal
        self.joins = {
            store: frozenset().union(*inputs)
            for store, subtopology in topology.stores().items()
            if subtopology != GLOBAL_SUBTOPOLOGY and len(inputs := set(topology.users_of(store).values())) > 1
        }

    def actual(self, name: str) -> int | None:
        return self._topics.get(self._prefix + name if name in self.internal else name)

    def tasks(self, subtopology: int, above: frozenset[str] = frozenset()) -> int | None:
        counts = [self.expected(name, above) for name in self._topology.sources_of(subtopology) - above]
        return max(filter(None, counts), default=None)

    def expected(self, name: str, above: frozenset[str] = frozenset()) -> int | None:
        """As far as the description tells. `above` are the topics that wait for this answer, in a loop."""
        if name not in self.internal or not self.is_derived(name):
            return self.actual(name) or self.derived(name, above)
        return self.derived(name, above)

    def derived(self, name: str, above: frozenset[str] = frozenset()) -> int | None:
        if name not in self.internal:
            return None
        joined = self._joined_with(name)
        if partners := joined - self.internal:
            return max(filter(None, map(self.actual, partners)), default=None)
        writers = {writer for each in joined for writer in self._topology.writers_of(each)}
        return max(filter(None, (self.tasks(writer, above | joined) for writer in writers)), default=None)

    def is_derived(self, name: str) -> bool:
        """repartition() can be given any number, and its named topics look like all the others."""
        stem = name.removesuffix("-repartition")
        is_implicit = stem in self._topology.stores() or (is_generated(stem) and "-REPARTITION-" not in stem)
        return is_implicit or stem == name or bool(self._joined_with(name) - self.internal)

    def _joined_with(self, name: str) -> frozenset[str]:
        return frozenset([name]).union(*(inputs for inputs in self.joins.values() if name in inputs))
