"""Which of the topologies in one log is the application's. Spring prints one for each function of a process."""

from collections.abc import Collection, Sequence
from pathlib import Path

from streamctl.application.topology import Topology, read_topologies, several_topologies
from streamctl.application.topology_text import Node
from streamctl.model.names import changelog_topic, listed, store_of_changelog
from streamctl.model.topics import LogSource
from streamctl.stores.local import LocalTask


class SeveralTopologies(Topology):
    """Stands in until `choose` has been given the evidence. Whoever uses it sooner is told to choose."""

    def __init__(self, path: Path, options: Sequence[Topology]) -> None:
        self.path, self.options = path, options

    @property
    def nodes(self) -> dict[str, Node]:
        raise several_topologies(self.path, self.options)

    def choose(self, application_id: str, tasks: Sequence[LocalTask], source: LogSource | None) -> tuple[Topology, str]:
        """The topology, and a sentence that says why."""
        topics = source.topics() if source else {}
        read = {topic for task in tasks for store in task.stores.values() for topic, _ in store.position}
        read |= {topic for topic, _ in source.commits(application_id)} if source else set()
        stores = {name for task in tasks for name in task.stores}
        stores.update(filter(None, (store_of_changelog(application_id, topic) for topic in topics)))
        # Spring Cloud Stream names both after the function, unless the settings do.
        default_input = {f"{application_id.removesuffix('-applicationId')}-in-0"}
        left, reasons = list(self.options), []
        for reason, names_of, known in (
            ("it reads", Topology.input_topics, read),
            ("it has", Topology.stores, stores),
            ("it reads", Topology.input_topics, set() if read or stores else default_input),
        ):
            fitting = [each for each in left if known.intersection(names_of(each))]
            if 0 < len(fitting) < len(left):
                left = fitting
                reasons.append(f"{reason} {listed(sorted(known.intersection(names_of(left[0]))), 3)}")
        others = [each for each in self.options if each is not left[0]]
        if len(left) > 1 or any(_may_be_a_version_of(left[0], each, topics) for each in others):
            raise several_topologies(self.path, self.options)
        return left[0], (
            f"{self.path} holds {len(self.options)} topologies. Number {self.options.index(left[0]) + 1} is taken as "
            f"that of application {application_id}, because {' and '.join(reasons)}."
        )


def read_one_or_several(path: Path) -> Topology:
    topologies = read_topologies(path)
    return topologies[0] if len(topologies) == 1 else SeveralTopologies(path, topologies)


def _may_be_a_version_of(chosen: Topology, other: Topology, topics: Collection[str]) -> bool:
    """A log that spans a deployment has two versions of one application, and no evidence says which one is meant."""
    if not chosen.input_topics() & other.input_topics():
        return False
    # A store of the application's own would have made the other topology fit too. So these are under another id.
    suffixes = tuple(changelog_topic("", store) for store in other.stores())
    return not any(topic.endswith(suffixes) for topic in topics)
