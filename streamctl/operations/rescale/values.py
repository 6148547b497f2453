"""What a rescale is asked."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streamctl.cluster.partitioners import Partitioner
from streamctl.errors import UsageError
from streamctl.formats.routing import Hashed
from streamctl.operations.repair.values import RepairRequest


@dataclass(frozen=True, kw_only=True)
class RescaleRequest(RepairRequest):
    partitioners: Collection[str] = ()
    """Each as --partitioner takes it."""
    topic_partitions: Mapping[str, int] = field(default_factory=dict)
    """The counts of named repartition topics."""
    partitions: int | None = None
    """The plan is then only a preview, for inputs that have grown to so many partitions."""
    input_topics: Collection[str] = ()
    """Those that grow in the preview. With none, all do."""


class Stated(NamedTuple):
    """What the user says of a store's keys."""

    partitioner: Partitioner
    hashed: Hashed | None


def spelled(partitioner: Partitioner, hashed: Hashed | None = None) -> str:
    return partitioner.name.lower() + (f":{hashed}" if hashed else "")


def parse_partitioners(texts: Iterable[str]) -> dict[str | None, Stated]:
    """By store, and under None for all other stores."""
    known = {spelled(each, hashed): Stated(each, hashed) for each in Partitioner for hashed in (None, *Hashed)}
    found: dict[str | None, Stated] = {}
    for text in texts:
        store, _, name = (part.strip() for part in text.rpartition("="))
        if (stated := known.get(name.lower().replace("fnv-1a", "fnv1a"))) is None:
            raise UsageError(
                f"{text!r} is not a partitioner.",
                f"Write {', '.join(map(spelled, Partitioner))}, or for one store STORE=murmur2. For keys that end in a "
                f"window, add one of {', '.join(f':{each}' for each in Hashed)}.",
            )
        if found.setdefault(store or None, stated) != stated:
            raise UsageError(f"--partitioner is given twice for {f'store {store}' if store else 'all stores'}.")
    return found
