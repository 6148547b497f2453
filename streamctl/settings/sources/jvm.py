"""The properties that a JVM always sets, so that neither the file nor a placeholder's default counts for them."""

import os
import re

from streamctl.settings.sources.entries import UnresolvedError

_ON_LINUX = {"java.io.tmpdir": "/tmp", "file.separator": "/", "path.separator": ":", "os.name": "Linux"}
_PER_PROCESS = re.compile(r"user\.(home|dir|name)|java\.(home|version)|os\.(arch|version)")
_OPTIONS = ("JAVA_OPTS", "JDK_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS")
"""An earlier one overrides a later one."""


def is_set_by_jvm(name: str) -> bool:
    return name in _ON_LINUX or bool(_PER_PROCESS.fullmatch(name))


def jvm_property(name: str) -> tuple[str, str]:
    """Its value, and where that comes from."""
    for variable in _OPTIONS:
        if given := re.findall(rf"""-D{re.escape(name)}=("[^"]*"|'[^']*'|\S*)""", os.environ.get(variable, "")):
            return given[-1].strip("\"'"), f"variable {variable}"
    if name not in _ON_LINUX:
        raise UnresolvedError(
            f"the application's JVM sets ${{{name}}}, to a value that only -X {name}=VALUE can tell streamctl"
        )
    return _ON_LINUX[name], "the JVM's default on Linux"
