"""The prediction of an instance's next start."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from streamctl.errors import CheckFailedError
from streamctl.model.names import listed, listed_tasks
from streamctl.model.units import counted
from streamctl.operations.doctor.findings import Finding, Outcome
from streamctl.operations.doctor.prediction import Prediction
from streamctl.operations.doctor.run import Diagnosis
from streamctl.output.report import Report, Row, Table, as_text

_TASKS = ("task", "outcome", "records", "records_exact", "next_start", "check", "reason", "fix")
_FINDINGS = ("check", "effect", "ignored", "task", "store", "reason", "fix")


def doctor_report(diagnosis: Diagnosis) -> Report:
    runtime = diagnosis.runtime
    findings = [_finding_row(each, diagnosis) for each in diagnosis.findings]
    left_out: list[Row] = [each._asdict() for each in diagnosis.omissions]
    title = f"{diagnosis.application_id}{', once stopped,' if diagnosis.is_running else ''} on {runtime}:"
    hidden = set(_TASKS) - {"task", "next_start", "check"}
    tables = [
        Table(
            "tasks",
            _TASKS,
            map(_task_row, diagnosis.tasks),
            title if diagnosis.has_state_dir else "",
            tuple(hidden),
            optional=("check",),
        ),
        Table("findings", _FINDINGS, findings, for_scripts=_FINDINGS),
        Table("left_out", ("check", "needs"), left_out, for_scripts=("check", "needs")),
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
    closing = [*_explanations(diagnosis), *_omissions(diagnosis), _summary(diagnosis)]
    return Report("doctor", tables, facts, closing, diagnosis.warnings, _failure(diagnosis))


def _task_row(task: Prediction) -> Row:
    cause = task.cause
    return {
        "task": str(task.task),
        "outcome": task.outcome,
        "records": task.records,
        "records_exact": task.is_exact,
        "next_start": _in_words(task),
        **({"check": cause.check, "reason": cause.reason, "fix": cause.fix} if cause else {}),
    }


def _in_words(task: Prediction) -> str:
    if task.outcome not in (Outcome.REPLAY, Outcome.WIPE):
        return task.outcome
    amount = "" if task.records is None else f" {'' if task.is_exact else 'up to '}{counted(task.records, 'record')}"
    return ("replay" if task.outcome is Outcome.REPLAY else "wipe and rebuild") + amount


def _finding_row(finding: Finding, diagnosis: Diagnosis) -> Row:
    return vars(finding) | {"task": as_text(finding.task), "ignored": finding.check in diagnosis.ignored}


def _explanations(diagnosis: Diagnosis) -> Iterator[str]:
    """Tasks that share a finding and its fix are told once."""
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for each in diagnosis.findings:
        groups[each.check, each.effect, each.fix].append(each)
    for group in groups.values():
        first, tasks = group[0], sorted({each.task for each in group if each.task})
        weight = "ignored" if first.check in diagnosis.ignored else first.effect
        yield f"{first.check} ({weight}){f' in {listed_tasks(tasks)}' if tasks else ''}"
        reasons = list(dict.fromkeys(each.reason for each in group))
        yield from (f"  {reason}" for reason in reasons[:3])
        if len(reasons) > 3:
            yield f"  And {len(reasons) - 3} more, which --output json lists."
        yield from (f"  fix: {first.fix}", "")


def _omissions(diagnosis: Diagnosis) -> Iterator[str]:
    for needs in dict.fromkeys(each.needs for each in diagnosis.omissions):
        checks = [each.check for each in diagnosis.omissions if each.needs == needs]
        yield f"Not checked without {needs}: {listed(checks, len(checks))}."
    if diagnosis.guarantee_assumed and diagnosis.has_state_dir:
        yield "The guarantee is assumed: the settings do not state it. If the code does, pass --processing-guarantee."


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
        f"The next start is not safe: {listed(checks)}.", "Each finding names its fix. --ignore CHECK waives a check."
    )
