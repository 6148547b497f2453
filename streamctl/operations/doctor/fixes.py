"""The command lines that findings offer as their fix."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from streamctl.application.evidence import Clues
from streamctl.model.task import TaskId
from streamctl.model.version import Runtime
from streamctl.state.staging import backup_path
from streamctl.stores.local import LocalTask


@dataclass(frozen=True)
class FixCommands:
    """Each command repeats the flags that doctor was given, so that it can be run as it stands."""

    application_id: str
    application_dir: Path | None
    servers: str | None
    settings_file: Path | None
    clues: Clues
    runtime: Runtime | None = None

    def restore(self, *flags: str) -> str:
        return self._command("restore", *self._cluster_flags, *self._version_flags, *self._clue_flags, *flags)

    def migrate(self) -> str:
        is_at_least_once = self.runtime and not self.runtime.exactly_once
        guarantee = ["--processing-guarantee", "at_least_once"] if is_at_least_once else []
        return self._command("checkpoint migrate", *self._version_flags, *guarantee, *self._clue_flags, "--execute")

    def republish(self) -> str:
        return self._command("republish", *self._cluster_flags, *self._clue_flags, "--dry-run")

    def rescale(self) -> str:
        return self._command("rescale", *self._cluster_flags, *self._clue_flags, "--dry-run")

    def clear(self, task: TaskId) -> str:
        return self._command("reset", "--local-only", "--task", str(task), "--execute")

    def configure(self, topic: str, settings: str) -> str:
        words = [*self._cluster_flags, "--alter", "--topic", topic, "--add-config", settings]
        return f"kafka-configs {shlex.join(words)}"

    def reprocess_advice(self) -> str:
        """A sentence that ends in a command. The changelogs may be the only copy, so the command saves them."""
        command = self._command("reset", *self._cluster_flags, "--all-input-topics", "--backup-dir", "DIR", "--dry-run")
        return (
            "Only if the input topics still hold their whole history, you can reset the application so that it "
            f"computes its state again. To preview the reset: {command}"
        )

    def _command(self, name: str, *flags: str) -> str:
        state_dir = ["--state-dir", str(self.application_dir.resolve().parent)] if self.application_dir else []
        return f"streamctl {name} {shlex.join([*state_dir, '--application-id', self.application_id, *flags])}"

    @property
    def _cluster_flags(self) -> list[str]:
        settings = ["--command-config", str(self.settings_file)] if self.settings_file else []
        return ["--bootstrap-server", self.servers or "HOST", *settings]

    @property
    def _version_flags(self) -> list[str]:
        return ["--kafka-version", str(self.runtime.version)] if self.runtime else []

    @property
    def _clue_flags(self) -> list[str]:
        given = {"--topology": self.clues.topology, "--layout": self.clues.layout}
        return [word for flag, path in given.items() if path for word in (flag, str(path))]


def save_first(task: LocalTask, then: str) -> str:
    """Advice for a task whose directory holds rows that no changelog may have. `then` is a sentence."""
    copy = shlex.join(["cp", "-a", str(task.path.resolve()), "DIR"])
    return f"The directory of task {task.id} may be the only copy of its rows. Save it first, with `{copy}`. {then}"


def backup_notice(application_dir: Path, task: TaskId) -> str:
    """For a finding whose fix is a bare command that replaces rows which the changelog may no longer have."""
    backup = backup_path(application_dir, task)
    return f"The fix moves the task's present rows to {backup}. That backup may then be their only copy."
