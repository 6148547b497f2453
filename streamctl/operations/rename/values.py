"""What a rename is asked, and the mapping that comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamctl.operations.repair.values import Renamed, RepairRequest
from streamctl.settings.registry import RegistryAddress


@dataclass(frozen=True, kw_only=True)
class RenameRequest(RepairRequest):
    """`clues.from_topology` is the old topology, and `clues.topology` the new one. A layout file has the old names."""

    pairs: Mapping[str, str | None] = field(default_factory=dict)
    """New names by old ones, of stores and of repartition topics. None for a store that was removed."""
    overwrite: bool = False
    registry: RegistryAddress | None = None


@dataclass(frozen=True)
class NameMapping:
    """All of it applies at once. Topics lack the application id."""

    stores: Mapping[str, str]
    topics: Mapping[str, str]
    """Both have only the names that change."""
    vacated: frozenset[str]
    """The old names, of stores and topics, whose owner is renamed or removed."""
    fresh: frozenset[str]
    """The names that go to something new, which must start empty whatever an earlier version has left there."""
    subtopologies: Mapping[str, int]
    """By new name, the sub-topology of each store, if the new topology is known."""
    reasons: tuple[Renamed, ...]
