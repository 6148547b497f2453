"""Which documents of a Spring Boot file are in force."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Final

from streamctl.errors import UsageError
from streamctl.settings.sources.documents import Document
from streamctl.settings.sources.scope import Scope, Settings, as_variable, other_profile_files, profile_files, variables
from streamctl.settings.sources.strays import setting_meant_by

ACTIVE: Final = "spring.profiles.active"

_CONDITIONS = ("spring.config.activate.on-profile", "spring.profiles")
_PLATFORM = "spring.config.activate.on-cloud-platform"
_VARIABLE = re.compile(r"SPRING_[A-Z0-9_]+")
"""As in a file that a container takes its environment from."""


def spring_scope(file: Path | None, documents: Sequence[Document], given: Document) -> tuple[Scope, list[str]]:
    documents = [[as_variable(each) if _VARIABLE.fullmatch(each.name) else each for each in one] for one in documents]
    above = [variables("SPRING_"), given]
    unconditional = [each for each in documents if not any(map(Scope([each]).get, (*_CONDITIONS, _PLATFORM)))]
    profiles = _profiles(Scope([*unconditional, *above]))
    every = [*documents, *(profile_files(file, profiles) if file else [])]
    return Scope([*(each for each in every if _is_active(Scope([each]), profiles)), *above]), profiles


def set_by_other_profiles(file: Path, documents: Sequence[Document], profiles: Sequence[str]) -> Settings:
    others = [each for each in documents if not _is_active(Scope([each]), profiles)]
    entries = [entry for document in (*others, *other_profile_files(file, profiles)) for entry in document]
    return {name: entry for entry in entries if (name := setting_meant_by(entry.name))}


def _profiles(scope: Scope) -> list[str]:
    waiting = [*scope.words("spring.profiles.include"), *scope.words(ACTIVE)]
    waiting = waiting or scope.words("spring.profiles.default") or ["default"]
    profiles: list[str] = []
    while waiting:
        if (profile := waiting.pop(0)) not in profiles:
            profiles.append(profile)
            waiting[:0] = scope.words(f"spring.profiles.group.{profile}")
    return profiles


def _is_active(document: Scope, profiles: Collection[str]) -> bool:
    platform = "kubernetes" if {"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"} <= set(os.environ) else "none"
    if document.text(_PLATFORM).lower() not in ("", platform):
        return False
    conditions = [word for name in _CONDITIONS for word in document.words(name)]
    return not conditions or any(matches(condition, profiles) for condition in conditions)


def matches(expression: str, profiles: Collection[str]) -> bool:
    """As in `prod & !(eu | us)`. Spring does not let & and | be mixed without brackets."""
    text = re.sub(r"[^\s!&|()]+", lambda name: "1" if name[0] in profiles else "0", expression)
    text, before = "(" + "".join(text.split()) + ")", ""
    while text != before and len(text) < 1000:
        before, text = text, text.replace("!0", "1").replace("!1", "0")
        text = re.sub(r"\([01](&[01])*\)", lambda group: "0" if "0" in group[0] else "1", text)
        text = re.sub(r"\([01](\|[01])+\)", lambda group: "1" if "1" in group[0] else "0", text)
    if text not in ("0", "1"):
        raise UsageError(f"{_CONDITIONS[0]} is malformed: {expression[:80]!r}.", "Write it as in a & (b | !c).")
    return text == "1"
