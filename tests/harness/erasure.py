"""Shorthands for the erasure check's tests."""

from collections import Counter

from tests.harness.cli import report


def check(space, key, expect, **flags):
    """Of the workspace's application. A flag of None takes a default away."""
    defaults = {"from_log_dir": space.logs, "layout": space.layout, "jobs": 1}
    return report("tombstones", key=key, expect=expect, **defaults | flags)


def check_topic(space, records, key, expect, **flags):
    """Of a topic of which nothing else is known."""
    space.write(None, records, topic="t")
    return check(space, key, expect, **{"layout": None, "topic": "t", "all_partitions": True} | flags)


def verdicts(answer):
    return {row["key"]: row["verdict"] for row in answer["keys"]}


def found(answer, **wanted):
    """How many of each sort, among the traces that have the wanted fields."""
    counts = Counter()
    for row in answer["traces"]:
        if wanted.items() <= row.items():
            counts[row["found"]] += row["count"]
    return dict(counts)
