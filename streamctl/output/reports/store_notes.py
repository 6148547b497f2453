"""What an answer about stores says beside its rows: what was guessed, and how current it is."""

from collections.abc import Mapping

from streamctl.model.names import listed
from streamctl.model.topics import TopicPartition
from streamctl.serdes.guess import StoreSerdes
from streamctl.stores.query import StoreView


def guess_notes(serdes: Mapping[str, StoreSerdes], *, flags_name_stores: bool = False) -> list[str]:
    """What was guessed of each store, and the flags that settle it."""
    stores: dict[tuple[str, str], list[str]] = {}
    for store, each in serdes.items():
        for part in each.guessed:
            stores.setdefault((part, each.of(part).name), []).append(store)
    notes = []
    for (part, name), names in stores.items():
        flag = f"--{part}-format {f'{names[0]}=' * flags_name_stores}{name}"
        notes.append(
            f"The {part}s of store{'s' * (len(names) > 1)} {listed(names, len(names))} are read as {name}, which is a "
            f"guess. To settle it, pass {flag} or the right format, or set {part}_format in the layout file."
        )
    return notes


def tail_notes(tails: Mapping[str, Mapping[TopicPartition, int]]) -> list[str]:
    """Says up to which offsets the stores of a running application are current."""
    lines = [
        f"  {store}: {', '.join(_up_to(*each) for each in sorted(offsets.items()))}"
        for store, offsets in tails.items()
        if offsets
    ]
    heading = (
        "The application is running, so its changelogs were added to the rows on disk. What it has written since its "
        "last commit may be missing. The answer is current up to:"
    )
    return ["\n".join([heading, *lines])] if lines else []


def _up_to(partition: TopicPartition, offset: int) -> str:
    return (
        f"offset {offset} of partition {partition.partition}"
        if offset >= 0
        else f"the start of partition {partition.partition}"
    )


def view_warnings(view: StoreView) -> list[str]:
    return [*view.warnings, *tail_notes({view.name: view.current_to})]
