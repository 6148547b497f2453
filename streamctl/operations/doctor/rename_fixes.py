"""The two ways to keep the state of a store whose name changes: carry the state over, or keep the old name."""

import re
import shlex
from collections.abc import Mapping

from streamctl.application.internal_topics import is_numbered
from streamctl.operations.doctor.context import Deployment

CONFIRM = "To see which operator has which store, look at Topology.describe() of the version that runs now."

_CANNOT_BE_NAMED = re.compile(r".*(-store|(SUPPRESS|SUBSCRIPTION)-STATE-STORE-[0-9]+)")
_OLD_FILE = "OLD_TOPOLOGY"


def carry_over(deployment: Deployment, *pairs: str) -> str:
    """Sentences with the rename-store command, which repeats the flags that doctor was given."""
    given, clues = deployment.fixes, deployment.clues
    flags = {
        "--bootstrap-server": given.servers or "HOST",
        "--command-config": given.settings_file,
        "--application-id": given.application_id,
        "--state-dir": given.application_dir and given.application_dir.resolve().parent,
        "--from-topology": clues.from_topology or _OLD_FILE,
        "--topology": clues.topology,
    }
    words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    command = shlex.join(["streamctl", "rename-store", *words, *pairs, "--execute"])
    text = f"To carry the state over to the new topology, stop the application and run `{command}`."
    if clues.from_topology:
        return text
    return f"{text} {_OLD_FILE} is a file with Topology.describe() of the version that runs now."


def keep_names(store: str, shifts: Mapping[str, str]) -> str:
    """Follows `carry_over`. Naming one store renumbers the later ones, so all of them are named at once."""
    if _CANNOT_BE_NAMED.fullmatch(store) or not is_numbered(store):
        return f"Or give the store its old name back, {how_to_name(store)}."
    steps = [
        f'Materialized.as("{old}") for the operator of {new}'
        for old, new in sorted(shifts.items())
        if is_numbered(old) and not _CANNOT_BE_NAMED.fullmatch(old)
    ]
    return f"Or keep the old names in the code, and run doctor again: {'; '.join(steps)}."


def how_to_name(store: str) -> str:
    if not _CANNOT_BE_NAMED.fullmatch(store):
        return f'as in Materialized.as("{store}")'
    if is_numbered(store):
        return "by keeping the same number of operators before it in the code"
    return "in the code"
