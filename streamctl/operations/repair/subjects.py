"""Plans the schema subjects that go with renamed topics."""

import re
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from streamctl.registry.client import Registry
from streamctl.registry.subjects import Subject, read_subject
from streamctl.settings.registry import RegistryAddress

_SUBJECT = re.compile(r"(.+?)((?:-pk|-fk|-vh)?-(?:key|value))")
"""As the default strategy names them. A foreign-key join has three more pairs beside its registration topic's."""


def registry_flags(address: RegistryAddress | None, overwritten: Collection[Subject]) -> tuple[str, ...]:
    """For the undo command. The URL has no login in it."""
    return ("--schema-registry", address.url) if address and overwritten else ()


def plan_subjects(
    address: RegistryAddress | None, topics: Mapping[str, str | None]
) -> tuple[tuple[Subject, ...], tuple[Subject, ...]]:
    """The subjects as they should be, and those of them that are overwritten, as they are.

    `topics` has for each new topic the one whose subjects it gets, or None if it starts with none.
    """
    if address is None:
        return (), ()
    registry = Registry(address)
    names = registry.subjects()
    parts = [match.groups() for name in sorted(names) if (match := _SUBJECT.fullmatch(name))]
    wanted = {topic + end: Subject(topic + end, ()) for topic, end in parts if topic in topics}
    for new, old in topics.items():
        for end in (end for topic, end in parts if topic == old):
            wanted[new + end] = replace(read_subject(registry, f"{old}{end}"), name=new + end)
    return tuple(wanted.values()), tuple(read_subject(registry, name) for name in wanted if name in names)
