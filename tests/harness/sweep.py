"""Runs a command once undisturbed, and then once for each fault that can befall its requests."""

import json
import os
import random
import re
from difflib import unified_diff
from pprint import pformat

from tests.harness.proxy import lose_request, lose_response

IS_WHOLE = os.environ.get("SWEEP") == "all"
"""`make sweep` sets it. Otherwise a sample is run, which SWEEP_SEED chooses."""
SAMPLE = 4
CHANGES = {"OffsetCommit", "DeleteGroups", "DeleteTopics", "LeaveGroup", "Produce", "CreateTopics", "DeleteRecords"}
CHANGES |= {"CreatePartitions"}
"""Every sample loses each answer to these."""

_BY_THE_CLOCK = re.compile(r"second|made_at|created_at")


def sample_of(cases, count, *, always=()):
    """All the cases for `make sweep`. Otherwise those in `always`, and `count` of the others."""
    others = [each for each in cases if each not in always]
    chosen = random.Random(f"{others} {os.environ.get('SWEEP_SEED', 0)}").sample(others, count)
    return [each for each in cases if IS_WHOLE or each in always or each in chosen]


def sweep(proxy, name, run, *, changes=False):
    """`run` gives a command's whole outcome. It calls its argument just before the command.

    Returns the undisturbed one.
    """
    expected = run(proxy.reset)
    kinds = (lose_request, lose_response) if changes else (lose_request,)
    faults = [(kind, api, n + 1) for api, count in sorted(proxy.counts.items()) for n in range(count) for kind in kinds]
    if not IS_WHOLE:
        chosen = random.Random(f"{name} {os.environ.get('SWEEP_SEED', 0)}").sample(faults, min(SAMPLE, len(faults)))
        faults = [each for each in faults if each in chosen or (each[0] is lose_response and each[1] in CHANGES)]
    struck = 0
    for kind, api, number in faults:

        def start(fault=(kind, api, number)):
            proxy.reset()
            proxy.inject(*fault)

        try:
            outcome = run(start)
            assert outcome == expected, "\n".join(
                unified_diff(*(pformat(each).split("\n") for each in (expected, outcome)))
            )
        except AssertionError as error:
            error.add_note(f"after {kind.__name__} at {api} {number}")
            raise
        struck += len(proxy.struck)
    # A command that polls makes a few requests more in one run than in another.
    assert struck > len(faults) / 2
    return expected


def comparable(result, *own):
    """A command's JSON and warnings, without what the clock decides, and the names that are this run's own."""
    text = json.dumps([json.loads(result.out, object_hook=_timeless), result.err])
    for name in own:
        text = text.replace(str(name), "*")
    return json.loads(re.sub(r"\d{8}T\d{6}Z", "*", text))


def _timeless(fields):
    return {name: value for name, value in fields.items() if not _BY_THE_CLOCK.search(name)}
