"""The settings in force."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamctl.errors import StreamctlError
from streamctl.operations.config import Check, Ignored, Setting
from streamctl.output.report import Report, Row, Table
from streamctl.settings.sources.resolution import Resolution
from streamctl.settings.uses import is_for_cluster, security_layer_of


class SettingRow(NamedTuple):
    name: str
    value: str | None
    source: str
    written_as: str | None
    through: list[str] | None
    problem: str | None


class IgnoredRow(NamedTuple):
    name: str
    source: str
    reason: str


class CheckRow(NamedTuple):
    service: str
    ok: bool
    answer: str


def config_report(
    resolution: Resolution,
    settings: Sequence[Setting],
    ignored: Sequence[Ignored],
    checks: Sequence[Check],
    refusal: StreamctlError | None,
) -> Report:
    """`refusal` is why the settings cannot be used."""
    rows = [
        SettingRow(each.name, each.value, each.source, each.written_as, list(each.through) or None, each.problem)
        for each in settings
    ]
    ignored_rows = [IgnoredRow(each.name, each.source, each.reason) for each in ignored]
    tables = [
        Table.of("settings", SettingRow, rows, optional=("written_as", "through", "problem")),
        Table.of("ignored", IgnoredRow, ignored_rows, "Ignored:" if ignored else ""),
        Table.of("checks", CheckRow, [CheckRow(each.service, not each.failure, each.answer) for each in checks]),
    ]
    failure = refusal or next((each.failure for each in checks if each.failure), None)
    facts: Row = {"form": resolution.form, "profiles": list(resolution.profiles), "ok": failure is None}
    profiles = ", ".join(resolution.profiles)
    closing = [
        f"The settings were read as {resolution.form.title()} reads them, with these profiles active: {profiles}."
    ]
    warnings = [*_warnings(resolution, settings), *_deployment_warnings(resolution, settings)]
    return Report("config", tables, facts, closing if resolution.profiles else [], warnings, failure)


def _warnings(resolution: Resolution, settings: Sequence[Setting]) -> Iterator[str]:
    for each in settings:
        written = resolution.settings.get(each.name)
        # A masked value may be a password with ${ in it by chance, so it must have a whole reference.
        if "${" in (each.value or "") or (written and re.search(r"\$\{[\w-]+:[^}$]+\}", written.value)):
            yield f"{each.name} has ${{...}} in it, which no provider in config.providers fills."
    unused = [
        each.name for each in settings if each.value and is_for_cluster(each.name) and security_layer_of(each.name)
    ]
    if unused and all(each.source == "default" for each in settings if each.name.endswith("security.protocol")):
        yield f"security.protocol is not set, so the connection is PLAINTEXT and does not use {', '.join(unused)}."


def _deployment_warnings(resolution: Resolution, settings: Sequence[Setting]) -> Iterator[str]:
    """Settings that may have other values where the application runs."""
    sources = {each.name: each.source for each in settings}
    from_file = {name: entry for name, entry in resolution.settings.items() if sources.get(name) == entry.source}
    for name, entry in from_file.items():
        if entry.unset:
            yield (
                f"{name} uses the default of {entry.unset[0]}, which is not set here. "
                "If the deployment sets that placeholder, set the same variable for streamctl."
            )
        if name == "state.dir" and entry.value and not entry.value.startswith("/"):
            yield (
                "state.dir is relative, so streamctl looks under its own working directory, not the application's. "
                "Pass --state-dir with the full path."
            )
    if imports := resolution.imports:
        yield f"{imports.name} ({imports.source}) is not followed, and the imported files may override these settings."
    for name, entry in resolution.by_profile.items():
        yield (
            f"{entry.source} sets {name} for a profile that is not active. "
            "If the application runs with that profile, pass -X spring.profiles.active=NAME."
        )
