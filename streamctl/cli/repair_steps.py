"""The steps of a repair at the command line: plan, wait, ask, act."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from streamctl.application.evidence import Clues
from streamctl.cli import common
from streamctl.cluster.cluster import Cluster
from streamctl.errors import StreamctlError, UsageError
from streamctl.operations.repair.apply import apply_repair, require_applicable
from streamctl.operations.repair.checks import plan_to_carry_out, require_current
from streamctl.operations.repair.plan_file import load_repair_plan, save_repair_plan
from streamctl.operations.repair.rights import require_rights
from streamctl.operations.repair.values import RepairPlan, noun_for
from streamctl.operations.sources import open_cluster
from streamctl.output.reports.inspect import Decoding
from streamctl.output.reports.repair import plan_report, result_report, saved_plan_report
from streamctl.output.reports.reset_undo import Access
from streamctl.output.streams import Output
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration
from streamctl.settings.registry import RegistryAddress

_UNFINISHED = "The {} may be partly applied, so do not start the application. Run the same command again to finish it."


class Mode(NamedTuple):
    """The flags of the same names."""

    execute: bool
    dry_run: bool
    save_plan: Path | None
    plan: Path | None
    wait: str | None


@dataclass(frozen=True)
class Steps:
    """Takes the plan from a file or from the command, and then previews or applies it."""

    command: str
    output: Output
    properties: Properties
    access: Access
    timeout: str
    application_id: str | None
    mode: Mode
    scratch_dir: Path | None
    jobs: int | None = None
    memory: str | None = None

    def __post_init__(self) -> None:
        if self.mode.execute and self.mode.save_plan:
            raise UsageError("--execute does not go with --save-plan.", "Pass only one of the two flags.")
        common.require_a_way_to_confirm(
            self.output, noun_for(self.command), "carry it out", execute=self.mode.execute, dry_run=self._previews
        )

    def request_fields(
        self, state_dirs: Sequence[Path] | None, clues: Clues, backup_dir: Path | None
    ) -> dict[str, Any]:
        """Those of every RepairRequest. A settings file's state.dir counts only on a machine that has the state."""
        application_id = self.properties.application_id(self.application_id)
        if (
            not state_dirs
            and (stated := self.properties.state_dir(None))
            and (stated / (application_id or "")).is_dir()
        ):
            state_dirs = [stated]
        return {
            "application_id": application_id,
            "state_dirs": state_dirs or (),
            "clues": clues,
            "backup_dir": backup_dir,
            "wait": None if self._previews else self._seconds,
            "scratch_dir": self.scratch_dir,
        }

    def saved_plan(self, state_dirs: Sequence[Path] | None, flags: Mapping[str, object]) -> RepairPlan | None:
        """The plan of --plan. `flags` are those that say what to plan, which would be ignored in silence."""
        if self.mode.plan is None:
            return None
        if given := [name for name, value in flags.items() if value is not None and value is not False]:
            raise UsageError(f"--plan cannot be combined with {given[0]}.")
        plan, expected = load_repair_plan(self.mode.plan), self.properties.application_id(self.application_id)
        cloned = [expected] if plan.command == "clone" else []  # The settings may be those of the original.
        if plan.command != self.command or expected not in (None, plan.application_id, *cloned):
            raise UsageError(
                f"The plan {self.mode.plan} is for `streamctl {plan.command}` on application {plan.application_id}.",
                "Check that --plan names the right file, and that the settings are those of the same application.",
            )
        for path in (each.resolve() / plan.application_id for each in state_dirs or ()):
            if path.is_dir() and str(path) not in plan.application_dirs:
                raise UsageError(
                    f"The plan {self.mode.plan} does not cover the local state in {path}.", "Make a new plan."
                )
        return plan

    @contextmanager
    def connected(self) -> Iterator[Cluster]:
        connection = common.connection_of(self.properties, self.access.servers, self.timeout)
        with open_cluster(common.required(connection, "--bootstrap-server")) as cluster:
            yield cluster

    def replication_factor(self, flag: int | None) -> int | None:
        """Streams takes -1 for the broker's default."""
        stated = self.properties.values.get("replication.factor", "").strip()
        return flag or (int(stated) if stated.isdecimal() else None)

    def registry(self, flag: str | None) -> RegistryAddress | None:
        return self.properties.registry(flag, common.seconds_of(self.timeout))

    def resources(self) -> common.Resources:
        return common.resources_of(self.jobs, self.memory)

    def run(
        self,
        cluster: Cluster,
        plan: RepairPlan,
        decoding: Callable[[RepairPlan], Decoding] | None = None,
        *,
        registry: str | None = None,
    ) -> None:
        shown = decoding(plan) if decoding else None
        if self._previews:
            self._preview(cluster, plan, shown)
            return
        if not self.mode.execute or self._seconds:
            plan = require_applicable(cluster, plan, self._seconds)
        question = f"Carry out the {self.command} of {plan.application_id}?"
        if not (self.mode.execute or plan.is_empty or self.output.confirm(plan_report(plan, shown), question)):
            raise StreamctlError(f"The {self.command} was not confirmed. Nothing was changed.")
        self.output.warn(plan.warnings)
        resources = self.resources()
        if self.jobs is None and plan.is_small:
            resources["jobs"] = 1
        address = self.registry(registry) if plan.subjects else None
        with common.if_interrupted(_UNFINISHED.format(self.command)), self.output.progress("Writing") as on_progress:
            result = apply_repair(
                cluster, plan, **resources, scratch_dir=self.scratch_dir, registry=address, on_progress=on_progress
            )
        self.output.show(result_report(result, shown, self.access))

    def _preview(self, cluster: Cluster, plan: RepairPlan, shown: Decoding | None) -> None:
        """Fails on what would stop the repair even once the application has stopped."""
        if self.mode.plan:
            require_current(cluster, plan := plan_to_carry_out(cluster, plan))
        try:
            if not plan.is_empty:
                require_rights(cluster, plan)
        except StreamctlError as error:
            self.output.conclude(replace(plan_report(plan, shown), failure=error))
        if self.mode.save_plan:
            save_repair_plan(plan, self.mode.save_plan)
            self.output.show(saved_plan_report(plan, shown, self.mode.save_plan, self.access))
        else:
            self.output.show(plan_report(plan, shown))

    @property
    def _previews(self) -> bool:
        return self.mode.dry_run or self.mode.save_plan is not None

    @property
    def _seconds(self) -> float:
        return 0 if self.mode.wait is None else parse_duration(self.mode.wait) / 1000
