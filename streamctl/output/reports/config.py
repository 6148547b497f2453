"""The settings in force."""

import re
from collections.abc import Iterator, Sequence

from streamctl.errors import StreamctlError
from streamctl.operations.config import Check, Ignored, Setting
from streamctl.output.report import Report, Row, Table
from streamctl.settings.sources.resolution import Resolution
from streamctl.settings.uses import is_for_cluster, layer_of

_SETTINGS = ("name", "value", "source", "written_as", "through", "problem")


def config_report(
    resolution: Resolution,
    settings: Sequence[Setting],
    ignored: Sequence[Ignored],
    checks: Sequence[Check],
    refusal: StreamctlError | None,
) -> Report:
    """`refusal` is why the settings cannot be used."""
    rows: list[Row] = [vars(each) | {"through": list(each.through) or None} for each in settings]
    answers: list[Row] = [{"service": each.service, "ok": not each.failure, "answer": each.answer} for each in checks]
    tables = [
        Table("settings", _SETTINGS, rows, optional=_SETTINGS[3:]),
        Table("ignored", ("name", "source", "reason"), map(vars, ignored), "Ignored:" if ignored else ""),
        Table("checks", ("service", "ok", "answer"), answers),
    ]
    failure = refusal or next((each.failure for each in checks if each.failure), None)
    facts: Row = {"form": resolution.form, "profiles": list(resolution.profiles), "ok": failure is None}
    closing = [f"Read as {resolution.form.title()} would, with the profiles: {', '.join(resolution.profiles)}."]
    warnings = [*_warnings(resolution, settings), *_unseen(resolution, settings)]
    return Report("config", tables, facts, closing if resolution.profiles else [], warnings, failure)


def _warnings(resolution: Resolution, settings: Sequence[Setting]) -> Iterator[str]:
    for each in settings:
        written = resolution.settings.get(each.name)
        # A masked value may be a password with ${ in it by chance, so it must have a whole reference.
        if "${" in (each.value or "") or (written and re.search(r"\$\{[\w-]+:[^}$]+\}", written.value)):
            yield f"{each.name} has ${{...}} in it, which no provider in config.providers fills."
    unused = [each.name for each in settings if each.value and is_for_cluster(each.name) and layer_of(each.name)]
    if unused and all(each.source == "default" for each in settings if each.name.endswith("security.protocol")):
        yield f"security.protocol is not set, so the connection is PLAINTEXT and does not use {', '.join(unused)}."


def _unseen(resolution: Resolution, settings: Sequence[Setting]) -> Iterator[str]:
    """What the application may know where it runs, and streamctl does not."""
    sources = {each.name: each.source for each in settings}
    from_file = {name: entry for name, entry in resolution.settings.items() if sources.get(name) == entry.source}
    for name, entry in from_file.items():
        if entry.unset:
            yield f"{name} rests on the default of {entry.unset[0]}, which is not set here. A deployment may set it."
        if name == "state.dir" and entry.value and not entry.value.startswith("/"):
            yield "state.dir is relative, and streamctl starts from its own working directory, not the application's."
    if imports := resolution.imports:
        yield f"{imports.name} ({imports.source}) is not followed, and what it imports may override these settings."
    for name, entry in resolution.by_profile.items():
        yield (
            f"{entry.source} sets {name} for a profile that is not active. "
            "If the application runs with that profile, pass -X spring.profiles.active=NAME."
        )
