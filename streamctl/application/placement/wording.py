"""What verify and doctor say of keys that are, or may be, misplaced."""

from typing import Final

from streamctl.application.placement.values import Placement, PlacementResult
from streamctl.model.layout import StoreLayout

REMEDY: Final = (
    "Rebuilding the store from its changelog does not help. Neither does a reset alone, unless the store follows "
    "a repartition topic, since the input's old records are still in their old partitions. Copy the input to a new "
    "topic, or add repartition() before the store, and then reset the application."
)


def explain_placement(store: StoreLayout, result: PlacementResult) -> str:
    """Of a result that is suspect."""
    *others, last = result.earlier_counts
    then = f"{', '.join(map(str, others))} and {last}" if others else str(last)
    then += " partition" if result.earlier_counts == (1,) else " partitions"
    now = f"there are now {result.count}"
    if not store.partitions.settled:
        now += " or more (a --layout file can give the number, which decides where each key belongs)"
    if result.placement is Placement.MISPLACED and result.routing:
        return (
            f"Partitions were added after the store was filled. Keys lie where {result.routing.partitioner} put them "
            f"among {then}, and {now}. Their new records go to other tasks, which do not have their rows."
        )
    doubt = "The keys do not tell that from chance, or from a store that is not partitioned by its key."
    if result.may_be_of_an_input:
        doubt = (
            "That is as it should be if the store's own input still has that many. "
            "To find out, run again with --bootstrap-server and --topology FILE."
        )
    return f"Cannot tell whether partitions were added. The keys lie as if placed among {then}, and {now}. {doubt}"
