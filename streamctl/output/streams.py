"""Data goes to stdout. Warnings, errors, questions and progress go to stderr."""

import io
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from streamctl.errors import StreamctlError, explain, hint_for
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.output import scripts, tables
from streamctl.output.report import Format, Report
from streamctl.output.text import inert


class ReaderLeftError(Exception):
    """Whoever was reading stdout has stopped, as `head` does."""


class Output:
    def __init__(self, output_format: Format = Format.TABLE, *, debug: bool = False) -> None:
        self.format, self.debug = output_format, debug
        self.run = {"command": "", "target": ""}
        """The labels of the metrics about the run itself."""
        self._document_begun = False
        self._warned: set[str] = set()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")

    def show(self, report: Report) -> None:
        self.warn(report.warnings)
        if self.format is Format.PROMETHEUS:
            from streamctl.output.prometheus import metrics_text

            text = metrics_text(report, self.run)
            self._document_begun = True
            self._write(text)
            return
        renderers = {
            Format.TABLE: tables.terminal_text if sys.stdout.isatty() else tables.plain_text,
            Format.MARKDOWN: tables.markdown_text,
            Format.JSON: scripts.json_document,
            Format.JSONL: scripts.json_lines,
            Format.CSV: scripts.csv_lines,
        }
        self._document_begun = self.format is Format.JSON
        self._write(renderers[self.format](report))

    def conclude(self, report: Report) -> None:
        """Shows a report, and then fails if it says so, even if nobody has read it to the end."""
        with suppress(*([ReaderLeftError] if report.failure else [])):
            self.show(report)
        if report.failure:
            raise report.failure

    def say(self, *lines: str) -> None:
        self._write(f"{inert(line)}\n" for line in lines)

    def echo_command(self, command: str) -> None:
        self.say(*(tables.continued(f"$ {command}") if sys.stdout.isatty() else [f"$ {command}"]))

    def warn(self, warnings: Iterable[str]) -> None:
        """Each is told once, so a command can warn before its work and still have them in its report."""
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                _tell("warning", warning)

    def fail(self, error: BaseException) -> int:
        """Reports a failure, and returns its exit code."""
        if self.debug:
            traceback.print_exception(error)
        explained = explain(error)
        _tell("error", explained.message)
        if explained.hint:
            _tell("hint", explained.hint)
        if not self._document_begun:
            with suppress(ReaderLeftError, StreamctlError):
                self._write(self._for_scripts(explained))
        return explained.exit_code

    def _for_scripts(self, failure: StreamctlError) -> list[str]:
        if self.format is Format.PROMETHEUS:
            from streamctl.output.prometheus import failure_text

            return [failure_text(failure.exit_code, self.run)]
        return [scripts.json_failure(failure)] if self.format in (Format.JSON, Format.JSONL) else []

    @property
    def can_ask(self) -> bool:
        return sys.stdin.isatty() and sys.stderr.isatty()

    def confirm(self, plan: Report, question: str) -> bool:
        """Shows the plan beside the question, so that stdout holds only the outcome."""
        self.warn(plan.warnings)
        sys.stderr.writelines(tables.terminal_text(plan))
        sys.stderr.write(f"\n{inert(question)} [y/N] ")
        sys.stderr.flush()
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextmanager
    def progress(self, label: str, unit: str = "records") -> Iterator[OnProgress]:
        if not sys.stderr.isatty():
            yield ignore_progress
            return
        from streamctl.output.progress import progress_bar  # rich is slow to import.

        with progress_bar(label, unit) as on_progress:
            yield on_progress

    def _write(self, pieces: Iterable[str]) -> None:
        """Making a piece can fail too, and that is no fault of stdout."""
        try:
            for piece in pieces:
                _on_stdout(sys.stdout.write, piece)
        finally:
            _on_stdout(sys.stdout.flush)


def _on_stdout(call: Callable[..., object], *text: str) -> None:
    try:
        call(*text)
    except OSError as error:
        # Python flushes once more at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise ReaderLeftError from error
        raise StreamctlError(f"Cannot write the output: {error.strerror}.", hint_for(str(error))) from error


def _tell(label: str, text: str) -> None:
    as_line = tables.wrapped if sys.stderr.isatty() else inert
    sys.stderr.write("".join(f"{as_line(line)}\n" for line in f"{label}: {text}".split("\n")))
