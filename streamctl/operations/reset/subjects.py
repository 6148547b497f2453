"""The schema registry's subjects of the topics that a reset deletes."""

import re
from dataclasses import replace

from streamctl.errors import UnreachableError, UsageError
from streamctl.operations.reset.values import ResetPlan
from streamctl.registry.client import Registry
from streamctl.settings.registry import RegistryAddress

_SUBJECT = re.compile(r"(.+?)(?:-(?:pk|fk|vh))?-(?:key|value)")
"""A foreign-key join also serializes under its topic's name with -pk, -fk or -vh added."""


def plan_subjects(plan: ResetPlan, address: RegistryAddress | None) -> ResetPlan:
    if address is None:
        if plan.delete_subjects:
            raise UsageError("--delete-subjects needs --schema-registry, or schema.registry.url in the settings.")
        return plan
    registry = Registry(address)
    try:
        subjects = registry.subjects() if plan.doomed else set()
    except UnreachableError as error:
        if plan.delete_subjects:
            raise
        return replace(plan, warnings=(*plan.warnings, f"Subjects are not listed. {error}"))
    if plan.delete_subjects:
        # A registry with ACLs leaves hidden subjects out of its listing, but refuses a question that names one.
        unlisted = {f"{topic}-{part}" for topic in plan.doomed for part in ("key", "value")} - subjects
        subjects |= {name for name in sorted(unlisted) if registry.get(f"subjects/{name}/versions", list)}
    matches = filter(None, map(_SUBJECT.fullmatch, sorted(subjects)))
    return replace(plan, subjects=tuple(match[0] for match in matches if match[1] in plan.doomed))
