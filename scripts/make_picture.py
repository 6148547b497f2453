"""Draws the README's picture: what real commands on the demo's sample send to a terminal."""

import contextlib
import io
import shlex
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from streamctl.operations.demo import unpack_demo
from tests.harness.cli import at_terminal

PICTURE = Path(__file__).parents[1] / "docs" / "terminal.svg"
COMMANDS = (
    "restore --from-log-dir logs --layout layout.toml --state-dir state --task 1_0 --task 1_1",
    "sql --state-dir state --value-format long \\\n"
    "    'select key as product, value as sold from \"product-counts\" order by sold desc, product limit 5'",
    "snapshot create --from-log-dir logs --layout layout.toml --to snapshots",
)
ERASE_LINE = "\x1b[2K"
# Unlike rich's own, it loads no font from the web.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; white-space: pre }}
{styles}</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def main():
    console = Console(file=io.StringIO(), record=True, width=106)
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(unpack_demo(Path(home))):
        for command in COMMANDS:
            code, shown = at_terminal(*shlex.split(command.replace("\\\n", "")))
            if code:
                raise SystemExit(shown)
            console.print(Text.assemble(("$ ", "green"), (f"streamctl {command}", "bold")))
            # A progress bar is erased when it ends.
            console.print(Text.from_ansi(shown.rpartition(ERASE_LINE)[2].replace("\r\n", "\n").strip("\n")), "")
            console.print()
    console.save_svg(str(PICTURE), title="", code_format=TEMPLATE, unique_id="t")


if __name__ == "__main__":
    main()
