"""The prediction of an instance's next start."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from streamctl.errors import CheckFailedError
from streamctl.model.names import listed, listed_tasks
from streamctl.model.units import counted
from streamctl.operations.doctor.findings import Check, Effect, Finding, Outcome
from streamctl.operations.doctor.prediction import Prediction
from streamctl.operations.doctor.run import Diagnosis
from streamctl.output.report import Report, Row, Table, as_text
from streamctl.output.reports.metrics import doctor_metrics


class TaskRow(NamedTuple):
    task: str
    outcome: Outcome
    records: int | None
    records_exact: bool
    next_start: str
    check: Check | None
    reason: str | None
    fix: str | None


class FindingRow(NamedTuple):
    check: Check
    effect: Effect
    ignored: bool
    task: str | None
    store: str | None
    reason: str
    fix: str


class LeftOutRow(NamedTuple):
    check: Check
    needs: str


def doctor_report(diagnosis: Diagnosis) -> Report:
    runtime = diagnosis.runtime
    findings = [_finding_row(each, diagnosis) for each in diagnosis.findings]
    left_out = [LeftOutRow(each.check, each.needs) for each in diagnosis.skipped]
    title = f"{diagnosis.application_id}{', once stopped,' if diagnosis.is_running else ''} on {runtime}:"
    tables = [
        Table.of(
            "tasks",
            TaskRow,
            map(_task_row, diagnosis.tasks),
            title if diagnosis.has_state_dir else "",
            for_scripts=("outcome", "records", "records_exact", "reason", "fix"),
            optional=("check",),
        ),
        Table.of("findings", FindingRow, findings, for_scripts=FindingRow._fields),
        Table.of("left_out", LeftOutRow, left_out, for_scripts=LeftOutRow._fields),
    ]
    facts: Row = {
        "application_id": diagnosis.application_id,
        "kafka_version": str(runtime.version) if runtime else None,
        "exactly_once": runtime.exactly_once if runtime else None,
        "guarantee_assumed": diagnosis.guarantee_assumed,
        "transactional_stores": runtime.transactional_stores if runtime else None,
        "cluster_only": not diagnosis.has_state_dir,
        "running": diagnosis.is_running,
        "ok": not diagnosis.problems,
    }
    closing = [*_explanations(diagnosis), *_not_checked(diagnosis), _summary(diagnosis)]
    return Report("doctor", tables, facts, closing, diagnosis.warnings, _failure(diagnosis), doctor_metrics(diagnosis))


def _task_row(task: Prediction) -> TaskRow:
    cause = (task.cause.check, task.cause.reason, task.cause.fix) if task.cause else (None, None, None)
    return TaskRow(str(task.task), task.outcome, task.records, task.is_exact, _in_words(task), *cause)


def _in_words(task: Prediction) -> str:
    if task.outcome not in (Outcome.REPLAY, Outcome.WIPE):
        return task.outcome
    amount = "" if task.records is None else f" {'' if task.is_exact else 'up to '}{counted(task.records, 'record')}"
    return ("replay" if task.outcome is Outcome.REPLAY else "wipe and rebuild") + amount


def _finding_row(finding: Finding, diagnosis: Diagnosis) -> FindingRow:
    ignored, task = finding.check in diagnosis.ignored, as_text(finding.task)
    return FindingRow(finding.check, finding.effect, ignored, task, finding.store, finding.reason, finding.fix)


def _explanations(diagnosis: Diagnosis) -> Iterator[str]:
    """Tasks that share a finding and its fix are listed together."""
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for each in diagnosis.findings:
        groups[each.check, each.effect, each.fix].append(each)
    for group in groups.values():
        first, tasks = group[0], sorted({each.task for each in group if each.task})
        severity = "ignored" if first.check in diagnosis.ignored else first.effect
        yield f"{first.check} ({severity}){f' in {listed_tasks(tasks)}' if tasks else ''}"
        reasons = list(dict.fromkeys(each.reason for each in group))
        yield from (f"  {reason}" for reason in reasons[:3])
        if len(reasons) > 3:
            yield f"  And {len(reasons) - 3} more. To see all of them, pass --output json."
        yield from (f"  fix: {first.fix}", "")


def _not_checked(diagnosis: Diagnosis) -> Iterator[str]:
    for needs in dict.fromkeys(each.needs for each in diagnosis.skipped):
        checks = [each.check for each in diagnosis.skipped if each.needs == needs]
        yield f"Not checked without {needs}: {listed(checks, len(checks))}."
    if diagnosis.guarantee_assumed and diagnosis.has_state_dir:
        yield (
            "The guarantee is assumed, as the settings do not state processing.guarantee. "
            "If the code sets the guarantee, run doctor again with --processing-guarantee."
        )


def _summary(diagnosis: Diagnosis) -> str:
    if not diagnosis.has_state_dir:
        problems = counted(len(diagnosis.problems), "problem")
        return f"The topology of {diagnosis.application_id} was checked against the cluster alone: {problems}."
    outcomes = Counter(task.outcome for task in diagnosis.tasks)
    parts = [f"{outcomes[outcome]} {outcome}" for outcome in Outcome if outcomes[outcome]]
    return counted(len(diagnosis.tasks), "task") + (f": {', '.join(parts)}." if parts else ".")


def _failure(diagnosis: Diagnosis) -> CheckFailedError | None:
    checks = list(dict.fromkeys(each.check for each in diagnosis.problems))
    if not checks:
        return None
    return CheckFailedError(
        f"The next start is not safe: {listed(checks)}.",
        f"Apply each finding's fix. To accept a finding instead, name its check, as in --ignore {checks[0]}.",
    )
