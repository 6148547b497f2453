"""From shared flags to the values that operations take."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar

import typer

from streamctl.errors import AbsentError, InterruptedByUserError, UsageError
from streamctl.model.task import TaskId
from streamctl.model.topics import LogSource
from streamctl.model.units import show_size
from streamctl.model.version import KafkaVersion
from streamctl.operations.sources import open_cluster, open_log_dirs
from streamctl.output.report import Format, Report
from streamctl.output.streams import Output
from streamctl.settings.connection import Connection
from streamctl.settings.default_state import default_state_dirs
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration, parse_size, parse_time

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster
    from streamctl.snapshots.repository import Repository, Snapshot
    from streamctl.stores.end_offsets import Until

T = TypeVar("T")

_TARGETS = ("application_id", "topic", "repository", "state_dir", "command_config")


class Resources(TypedDict):
    """The keyword arguments of every operation that reads whole logs."""

    jobs: int
    memory: int


def output_of(context: typer.Context, output_format: Format, debug: bool, *, has_metrics: bool = False) -> Output:
    output: Output = context.obj
    command = context.command_path.partition(" ")[2]
    if output_format is Format.PROMETHEUS and not has_metrics:
        output.format = Format.TABLE
        raise UsageError(
            f"{command} has no metrics, so it cannot print the prometheus format.",
            "Only checkpoint show, doctor, verify, compaction and snapshot list can. For a script, pass -o json.",
        )
    output.format, output.debug = output_format, debug
    output.run = {"command": command, "target": _target_of(context)}
    return output


def _target_of(context: typer.Context) -> str:
    """What the flags name. A run that fails knows no more than that, and must have the labels of one that succeeds."""
    given = [context.params.get(name) or () for name in _TARGETS]
    names = [str(name) for each in given for name in (each if isinstance(each, list | tuple) else [each])]
    return " ".join(re.sub(r"(?<=://).*@", "", name).partition("?")[0] for name in names)  # A URL may hold a secret.


def state_dir_to_read(
    properties: Properties, flag: Path | None, application_id: str | None, output: Output, flags: str = "--state-dir"
) -> Path:
    """For a command that only reads. An empty default is a usage error, so that --missing-ok cannot excuse it."""
    if found := properties.state_dir(flag) or default_state_dir(properties, application_id, output):
        return found
    tried = " or ".join(map(str, default_state_dirs(properties.values)))
    whose = f" of application {application_id}" if application_id else ""
    raise UsageError(f"This command needs {flags}. There is no state{whose} in Streams' default directory, {tried}.")


def default_state_dir(properties: Properties, application_id: str | None, output: Output) -> Path | None:
    """Streams' own default, if it holds the application. The user is told that it is read."""
    from streamctl.state.directory import list_applications

    for path in default_state_dirs(properties.values):
        if any(application_id in (None, each.name) for each in list_applications(path)):
            output.warn([f"No state directory was named, so streamctl reads Streams' default directory, {path}."])
            return path
    return None


def seconds_of(timeout: str) -> float:
    """A timeout without a unit is in seconds."""
    return parse_duration(timeout if timeout.strip("0123456789.") else f"{timeout}s") / 1000


def connection_of(
    properties: Properties, servers: str | None, timeout: str, max_rate: str | None = None
) -> Connection | None:
    seconds = seconds_of(timeout)
    rate = None if max_rate is None else parse_size(max_rate.removesuffix("/s"))
    if rate is not None and rate < 1024:
        raise UsageError(
            "--max-rate is in bytes per second, and must be at least 1KiB.", "Give it a unit, as in 50MiB."
        )
    return properties.connection(servers, seconds, rate)


def resources_of(jobs: int | None, memory: str | None) -> Resources:
    from streamctl.workers.resources import LEAST_MEMORY, available_cores, default_memory

    if memory is not None and parse_size(memory) < LEAST_MEMORY:
        raise UsageError(f"--memory must be at least {show_size(LEAST_MEMORY)}.")
    budget = max(default_memory(), LEAST_MEMORY) if memory is None else parse_size(memory)
    return {"jobs": jobs or available_cores(), "memory": budget}


def start_workers(context: typer.Context, resources: Resources) -> None:
    """Forks the command's workers where that is safe. Call it after the imports, and before any lock or connection."""
    from streamctl.workers.processes import forking_early
    from streamctl.workers.resources import divide_memory

    context.with_resource(forking_early(divide_memory(resources["memory"], resources["jobs"]).workers))


def source_of(
    properties: Properties,
    servers: str | None,
    log_dirs: Sequence[Path] | None,
    timeout: str,
    max_rate: str | None = None,
) -> AbstractContextManager[LogSource]:
    """A log directory wins, since the settings that name a cluster may be there for every command."""
    if log_dirs:
        return open_log_dirs(log_dirs)
    return open_cluster(
        required(connection_of(properties, servers, timeout, max_rate), "--bootstrap-server or --from-log-dir")
    )


def repository_of(location: str, timeout: str) -> "Repository":
    from streamctl.snapshots.repository import open_repository

    return open_repository(location, seconds_of(timeout))


def snapshot_of(location: str | None, snapshot_id: str | None, timeout: str) -> "Snapshot | None":
    if location is None and snapshot_id is not None:
        raise UsageError("--snapshot needs --from-snapshot, which says where the snapshots are.")
    return None if location is None else repository_of(location, timeout).snapshot(snapshot_id)


def require_a_way_to_confirm(output: Output, noun: str, verb: str, *, execute: bool, dry_run: bool) -> None:
    if execute and dry_run:
        raise UsageError("--execute does not go with --dry-run.", "Pass only one of the two flags.")
    if not (execute or dry_run or output.can_ask):
        raise UsageError(
            f"There is no terminal at which to confirm the {noun}.",
            f"Pass --dry-run to see the plan, or --execute to {verb}.",
        )


def names_a_source(properties: Properties, servers: str | None, log_dirs: Sequence[Path] | None) -> bool:
    return bool(log_dirs or servers or properties.values.get("bootstrap.servers"))


def cluster_if_named(connection: Connection | None) -> AbstractContextManager["Cluster | None"]:
    return open_cluster(connection) if connection else nullcontext()


def required(value: T | None, flags: str) -> T:
    if value is None:
        raise UsageError(f"This command needs {flags}.")
    return value


def filled(values: Sequence[str] | None) -> Sequence[str]:
    """An empty list would mean "all", so an unset variable in a script must not pass for one."""
    if any(not value.strip(", \t") for value in values or ()):
        raise UsageError(
            "A flag that takes names was given an empty value.", "Check that each shell variable in the command is set."
        )
    return values or ()


def names_of(values: Sequence[str] | None) -> list[str]:
    """From a flag that can be repeated and also takes a list with commas."""
    return [name.strip() for value in filled(values) for name in value.split(",") if name.strip()]


def tasks_of(values: Sequence[str] | None) -> list[TaskId]:
    return [TaskId.parse(name) for name in names_of(values)]


def version_of(text: str | None) -> KafkaVersion | None:
    return None if text is None else KafkaVersion.parse(text)


def time_of(text: str | None) -> int | None:
    return None if text is None else parse_time(text)


def until_of(offset: int | None, time: str | None) -> "Until":
    from streamctl.stores.end_offsets import Until

    return Until(offset, time_of(time))


@contextmanager
def if_interrupted(hint: str = "") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as error:
        raise InterruptedByUserError("Interrupted.", hint) from error


@contextmanager
def tolerating_absence(missing_ok: bool, command: str, output: Output) -> Iterator[None]:
    try:
        yield
    except AbsentError as error:
        if not missing_ok:
            raise
        output.show(Report(command, [], {"missing": True}, warnings=[f"Nothing to do. {error}"]))
