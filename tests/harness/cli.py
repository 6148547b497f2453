"""The one helper through which tests drive the command line."""

import contextlib
import io
import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass

from streamctl.cli.main import run
from tests.harness.waiting import PATIENCE


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def arguments(*words, **flags):
    """`state_dir=x` becomes `--state-dir x`. True is a bare flag, a list repeats it, and None leaves it out."""
    line = [str(word) for word in words]
    for name, value in flags.items():
        for each in value if isinstance(value, list) else [value]:
            flag = "-b" if name == "b" else f"--{name.replace('_', '-')}"
            line += [] if each is None or each is False else [flag] if each is True else [flag, str(each)]
    return line


@contextlib.contextmanager
def capturing():
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        yield out, err


def streamctl(*words, expect=0, **flags):
    """Runs in this process, and checks that the exit code is the one expected, or among them."""
    with capturing() as (out, err):
        code = run(arguments(*words, **flags))
    result = Result(code, out.getvalue(), err.getvalue())
    assert code in (expect if isinstance(expect, tuple) else [expect]), result
    return result


def report(*words, **flags):
    return streamctl(*words, output="json", **flags).json


def command_line(*words, **flags):
    """For a process of its own."""
    return [sys.executable, "-m", "streamctl", *arguments(*words, **flags)]


def at_terminal(*words, typed="", **flags):
    """The exit code, and all that a terminal would have been sent."""
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command_line(*words, **flags), stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        os.write(screen, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO.
            while data := os.read(screen, 1 << 16):
                shown += data
        os.close(screen)
        return process.wait(PATIENCE), shown.decode()
