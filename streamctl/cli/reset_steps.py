"""The steps of a reset at the command line: plan, wait, ask, act."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.liveness import Liveness
from streamctl.cli import common
from streamctl.errors import DeniedError, StreamctlError, UndecidedError, UsageError
from streamctl.operations.reset import values
from streamctl.operations.reset.apply import apply_reset, require_applicable, require_feasible
from streamctl.operations.reset.offsets_file import read_offsets_file
from streamctl.operations.reset.plan import plan_reset, read_evidence
from streamctl.operations.reset.plan_file import load_plan, require_on_this_machine, save_plan
from streamctl.operations.reset.staleness import require_current, require_no_new_owner
from streamctl.operations.reset.values import ResetPlan, ResetRequest
from streamctl.operations.sources import open_cluster
from streamctl.output.reports.reset import plan_report, result_report, saved_plan_report
from streamctl.output.reports.reset_undo import Access
from streamctl.output.streams import Output
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration, parse_time

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster
    from streamctl.settings.registry import RegistryAddress

# Fields of a request that a settings file or a variable may fill in for every command.
_FROM_SETTINGS = {
    "application_id",
    "state_dirs",
    "topology",
    "layout",
    "missing_ok",
    "read_committed",
    "uncommitted_at_start",
}
_FLAGS = {
    "target": "an offset target, such as --shift-by",
    "delete_topics": "--delete-topic",
    "keep_topics": "--keep-topic",
    "tasks": "--task",
}
_UNFINISHED = (
    "The reset may be partly applied, so do not start the application. Run the same command again to "
    "finish the reset, or with --dry-run to see what is left."
)


def target_of(
    request: ResetRequest,
    earliest: bool,
    latest: bool,
    offset: int | None,
    shift: int | None,
    time: str | None,
    duration: str | None,
    file: Path | None,
) -> values.Target:
    if earliest + latest + sum(each is not None for each in (offset, shift, time, duration, file)) > 1:
        raise UsageError(
            "Give only one of --to-earliest, --to-latest, --to-offset, --to-datetime, --shift-by, "
            "--by-duration and --from-file."
        )
    if offset is not None:
        return values.ToOffset(offset)
    if shift is not None:
        return values.ShiftBy(shift)
    if time is not None:
        return values.ToTime(parse_time(time))
    if duration is not None:
        return values.ByDuration(parse_duration(duration.removeprefix("-")) * (-1 if duration.startswith("-") else 1))
    if file is not None:
        return values.ToOffsets(read_offsets_file(file, read_evidence(request).application_id))
    return values.ToLatest() if latest else values.ToEarliest()


class Steps:
    """Takes the plan from a file, or makes one, and then previews or applies it."""

    def __init__(
        self, output: Output, request: ResetRequest, properties: Properties, plan_file: Path | None, *, local_only: bool
    ) -> None:
        self._output, self._request, self._properties = output, request, properties
        self._saved = _load(plan_file, request, local_only) if plan_file else None
        self._is_local = self._saved.local_only if self._saved else local_only
        self._cluster: Cluster | None = None
        self._registry: RegistryAddress | None = None
        if local_only:
            _allow_only(request, {"tasks", "once", "purge"}, "--local-only")

    @contextmanager
    def connected(self, servers: str | None, registry: str | None, timeout: str) -> Iterator[None]:
        if self._is_local:
            yield
            return
        connection = common.required(common.connection_of(self._properties, servers, timeout), "--bootstrap-server")
        self._registry = self._properties.registry(registry, connection.timeout)
        with open_cluster(connection) as self._cluster:
            yield

    def preview(self, save_as: Path | None, access: Access) -> None:
        plan = self._plan()
        try:
            require_feasible(self._cluster, plan)
        except (UndecidedError, DeniedError) as error:
            self._output.show(replace(plan_report(plan), failure=error))
            raise
        if save_as:
            save_plan(plan, save_as)
        self._output.show(saved_plan_report(plan, save_as, access) if save_as else plan_report(plan))

    def act(self, *, wait: float, ask: bool, offsets_dir: Path | None, access: Access) -> None:
        plan = self._plan()
        if wait:
            require_feasible(self._cluster, plan)
            Liveness(self._cluster, plan.application_id, plan.application_dirs).wait(wait)
            plan = self._plan()  # An application commits once more as it stops.
        if ask:
            require_applicable(self._cluster, plan)
            if not self._output.confirm(plan_report(plan), f"Reset {plan.application_id}?"):
                raise StreamctlError("The reset was not confirmed. Nothing was changed.")
        heartbeat = self._properties.heartbeat
        with common.if_interrupted(_UNFINISHED):
            result = apply_reset(
                self._cluster, plan, registry=self._registry, offsets_dir=offsets_dir, heartbeat=heartbeat
            )
        self._output.show(result_report(result, access))

    def _plan(self) -> ResetPlan:
        if self._saved is None:
            return plan_reset(self._cluster, self._request, self._registry)
        if self._cluster:
            require_no_new_owner(self._cluster, self._saved, require_current(self._cluster, self._saved))
        return self._saved


def _load(path: Path, request: ResetRequest, local_only: bool) -> ResetPlan:
    _allow_only(request, {"force"}, "--plan")
    plan = load_plan(path, application_id=request.application_id, state_dirs=request.state_dirs, local_only=local_only)
    require_on_this_machine(plan)  # So that a dry run fails too.
    return replace(plan, force=plan.force or request.force)


def _allow_only(request: ResetRequest, allowed: set[str], flag: str) -> None:
    """Refuses a flag that `flag` would otherwise ignore in silence."""
    plain = ResetRequest()
    for name in (each.name for each in fields(request) if each.name not in allowed | _FROM_SETTINGS):
        if getattr(request, name) != getattr(plain, name):
            raise UsageError(f"{flag} cannot be combined with {_FLAGS.get(name, '--' + name.replace('_', '-'))}.")
