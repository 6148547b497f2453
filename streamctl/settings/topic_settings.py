"""The settings of a topic whose own cannot be read, as in a log directory."""

import re
from collections.abc import Mapping
from dataclasses import replace

from streamctl.errors import UsageError
from streamctl.model.names import suggestion
from streamctl.model.retention import FOREVER
from streamctl.model.topics import TopicInfo

_DEFAULTS = {
    "cleanup.policy": "compact",
    "segment.ms": "604800000",
    "segment.bytes": "1073741824",
    "min.cleanable.dirty.ratio": "0.5",
    "min.compaction.lag.ms": "0",
    "max.compaction.lag.ms": str(FOREVER),
    "delete.retention.ms": "86400000",
    "retention.ms": "604800000",
    "retention.bytes": "-1",
}
_FORMS = {"cleanup.policy": r"(compact|delete|[, ])+", "min.cleanable.dirty.ratio": r"0?\.[0-9]+|0|1|1\.0+"}


def with_settings(info: TopicInfo, given: Mapping[str, str]) -> TopicInfo:
    """Fills in the settings that `info` lacks from those that the user gave with --topic-setting.

    If the user gave any, the rest are Kafka's defaults for a compacted topic. If not, the rest stay unknown.
    """
    for name, value in given.items():
        if name not in _DEFAULTS:
            raise UsageError(f"--topic-setting does not take {name}.", suggestion(name, _DEFAULTS))
        if not re.fullmatch(_FORMS.get(name, r"-1|[0-9]{1,19}"), value):
            raise UsageError(
                f"--topic-setting: {value!r} is not a valid value of {name}.",
                f"Write the value as Kafka does, as in --topic-setting {name}={_DEFAULTS[name]}.",
            )
    return replace(info, config={**_DEFAULTS, **given, **info.config}) if given else info
