"""Every way in which a command can fail, each with its exit code."""

import errno
import os
from typing import ClassVar


class StreamctlError(Exception):
    """A failure whose message says what happened and to what. The hint says what to do next."""

    exit_code: ClassVar[int] = 1
    code: ClassVar[str] = "failure"

    def __init__(self, message: str, hint: str = "") -> None:
        # Both go to Exception, so that the error survives the trip back from a worker process.
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message


class NoSpaceError(StreamctlError):
    """A file system is full."""


class UsageError(StreamctlError):
    """Wrong flags, or a malformed file of the user's."""

    exit_code = 2
    code = "usage"


class CheckFailedError(StreamctlError):
    """A check ran to its end, and found problems."""

    exit_code = 3
    code = "check-failed"


class RunningError(StreamctlError):
    """The group has members or the state directory is locked."""

    exit_code = 4
    code = "running"


class NotFoundError(StreamctlError):
    """No such application, topic, store, key or snapshot."""

    exit_code = 5
    code = "not-found"


class AbsentError(NotFoundError):
    """The application or its state does not exist at all, as before a first deployment."""


class UnreachableError(StreamctlError):
    """The cluster, the registry or the bucket does not answer, or denies access."""

    exit_code = 6
    code = "unreachable"


class DeniedError(UnreachableError):
    """The login or its ACLs do not allow the request."""


class DamagedError(StreamctlError):
    """Local state, a log segment or a snapshot cannot be read whole."""

    exit_code = 7
    code = "damaged"


class UnsupportedError(StreamctlError):
    """Local state, a log segment or a snapshot has a form that streamctl does not handle."""

    exit_code = 7
    code = "unsupported"


class UndecidedError(StreamctlError):
    """streamctl would have to guess. The message says which flag or file gives the answer."""

    exit_code = 8
    code = "undecided"


class StaleError(StreamctlError):
    """The cluster or the state has changed since the plan was made, or while a topic was being read."""

    exit_code = 8
    code = "stale"


class PartlyAppliedError(StreamctlError):
    """Some changes were made and others were not. Running the command again finishes the job."""

    exit_code = 9
    code = "partly-applied"


class InterruptedByUserError(StreamctlError):
    """Ctrl-C or SIGTERM."""

    exit_code = 130
    code = "interrupted"


FREE_SPACE = "Free some space, and run the command again."
_FULL = (errno.ENOSPC, errno.EDQUOT)
_HINTS = {
    **dict.fromkeys(_FULL, FREE_SPACE),
    errno.EROFS: "This command writes there. Mount the file system read-write, or choose another directory.",
    errno.EACCES: "Run the command as the user who owns the files.",
    errno.EMFILE: "Allow more open files, with `ulimit -n`.",
}


def hint_for(cause: str) -> str:
    """RocksDB and the native kernel give the system's words for an error, and not its number."""
    return next((hint for number, hint in _HINTS.items() if os.strerror(number) in cause), "")


def lack_of_space(error: Exception | str) -> str | None:
    """The system's words, if a file system was full."""
    return next((words for words in map(os.strerror, _FULL) if words in str(error)), None)


def explain(error: BaseException) -> StreamctlError:
    """Any exception as one that can be shown to a user."""
    if isinstance(error, StreamctlError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return InterruptedByUserError("Interrupted.")
    if isinstance(error, OSError):
        subject = f": {error.filename}" if error.filename else ""
        return StreamctlError(f"{error.strerror or error}{subject}", hint_for(str(error)))
    return StreamctlError(
        f"Unexpected {type(error).__name__}: {error}",
        "This is a bug. Run with --debug and report the output.",
    )


def how_to_install(extra: str) -> str:
    """The hint for a missing extra. It gives pip a path, since streamctl is not on PyPI."""
    return f"With streamctl's wheel, run: pip install './WHEEL[{extra}]'. In a clone, run: pip install '.[{extra}]'"
