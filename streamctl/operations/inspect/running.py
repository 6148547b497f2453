"""Brings the stores of a running application up to date from its cluster, and says what to do where that fails."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from streamctl.application.evidence import Clues
from streamctl.errors import NotFoundError, UndecidedError, UnreachableError, UsageError
from streamctl.fold.context import DEFAULT_MEMORY
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import LogSource
from streamctl.operations.inspect.changelog import ChangelogRequest
from streamctl.operations.inspect.in_memory import InMemoryStores
from streamctl.operations.inspect.local import LocalState, running_application, unflushed_warning
from streamctl.operations.inspect.tailed_store import NoTailError, TailReader
from streamctl.state.files import scratch_directory
from streamctl.stores.query import StoreView

_DISK_ONLY = "To see only what is on disk, add --disk-only."


@dataclass
class Tails:
    """Connects to the cluster only once an application turns out to be running."""

    connect: Callable[[], AbstractContextManager[LogSource]]
    clues: Clues = field(default_factory=Clues)
    is_optional: bool = False
    """Whether trouble with the cluster is only a warning, as where a settings file happens to name the cluster."""
    assume_defaults: bool = False
    jobs: int = 1
    memory: int = DEFAULT_MEMORY

    def __post_init__(self) -> None:
        self._stack, self._failure = ExitStack(), ""
        self._in_memory: dict[Path, InMemoryStores | None] = {}

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def added_to(self, view: StoreView, on_progress: OnProgress = ignore_progress) -> Iterator[StoreView]:
        """The store as it is now. The tail is kept in a scratch directory, which lasts as long as the context."""
        directory, holder = view.application_dir, view.holder
        if not (view.is_running and directory):
            yield view
            return
        others = [each for each in view.warnings if each != unflushed_warning(directory, holder)]
        with scratch_directory(view.scratch_dir) as scratch:
            try:
                with self._cluster() as source:
                    reader = TailReader(source, self.clues, self.assume_defaults, self.jobs, self.memory)
                    view = reader.current(replace(view, warnings=others), directory, scratch, on_progress)
            except NoTailError as error:
                view = replace(view, warnings=[unflushed_warning(directory, holder, str(error)), *others])
            yield view

    def in_memory(self, state: LocalState) -> InMemoryStores | None:
        """None unless the state is that of a running application."""
        if (directory := running_application(state)) and directory not in self._in_memory:
            request = ChangelogRequest(
                store="",
                application_id=directory.name,
                clues=self.clues,
                state_dir=directory.parent,
                tasks=state.tasks,
                partitions=state.partitions,
                assume_defaults=self.assume_defaults,
                include_expired=state.include_expired,
                scratch_dir=state.scratch_dir,
            )
            self._in_memory[directory] = None
            with suppress(NoTailError), self._cluster() as source:  # Each store on disk has the warning.
                self._in_memory[directory] = InMemoryStores.find(source, request, self.jobs, self.memory)
        return self._in_memory[directory] if directory else None

    @cached_property
    def _source(self) -> LogSource:
        return self._stack.enter_context(self.connect())

    @contextmanager
    def _cluster(self) -> Iterator[LogSource]:
        if self._failure:
            raise NoTailError(self._failure)
        try:
            yield self._source
        except (NotFoundError, UndecidedError, UnreachableError, UsageError) as error:
            if not self.is_optional:
                raise type(error)(error.message, f"{error.hint} {_DISK_ONLY}".strip()) from error
            reason = f"The changelog could not be added. {error.message}"
            self._failure = reason if isinstance(error, UnreachableError) else ""  # One wait is enough.
            raise NoTailError(reason) from error
