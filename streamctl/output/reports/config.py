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
    warnings = list(_warnings(resolution, settings))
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
