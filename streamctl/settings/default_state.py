"""Where Streams keeps its state if nothing sets state.dir."""

import os
from collections.abc import Mapping
from pathlib import Path

from streamctl.settings.sources.placeholders import jvm_option
from streamctl.system import IS_MACOS

_TMPDIR, _NAME = "java.io.tmpdir", "kafka-streams"
USUAL_TMPDIR = "/tmp"


def default_state_dirs(settings: Mapping[str, str]) -> list[Path]:
    """The likeliest first. From Kafka 2.8 the default is in java.io.tmpdir, and before that always in /tmp.

    The JVM takes java.io.tmpdir from TMPDIR on macOS, and ignores that variable on Linux.
    """
    given = settings.get(_TMPDIR) or (jvm_option(_TMPDIR) or [None])[0]
    places = [given, os.environ.get("TMPDIR") if IS_MACOS else None, USUAL_TMPDIR]
    return list(dict.fromkeys(Path(place, _NAME) for place in places if place))
