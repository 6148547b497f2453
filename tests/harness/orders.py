"""Seeded input for the sample application."""

import random
import time

from tests.harness.client import Sent

# Recent, or the broker would expire window changelogs. On the hour, which every window and
# segment of the sample divides, so that they fall alike in every run.
START = (int(time.time()) // 3600 - 2) * 3_600_000
PRODUCTS = ["apples", "bread", "coffee", "dates", "milk", "olives", "rice", "tea"]


def orders(seed, count, *, start=START, customers=20):
    """About one order every two seconds. Some arrive late, and some are tombstones."""
    chance = random.Random(seed)
    made = []
    for number in range(count):
        lateness = chance.choice([0] * 12 + [5_000, 30_000, 100_000, 400_000])
        made.append(
            Sent(
                f"customer-{chance.randrange(customers)}",
                None if chance.random() < 0.1 else chance.choice(PRODUCTS),
                start + number * 2_000 + chance.randrange(1_000) - lateness,
                headers=chance.choice([None, [("till", b"%d" % chance.randrange(3)), ("note", None)]]),
            )
        )
    return made
