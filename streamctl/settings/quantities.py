"""Durations, sizes and times as people type them."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from streamctl.errors import UsageError
from streamctl.model.retention import FOREVER
from streamctl.model.units import EPOCH, MILLISECONDS

_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,9})?"
_ISO_DURATION = re.compile(rf"p({_NUMBER}d)?(?:t({_NUMBER}h)?({_NUMBER}m)?({_NUMBER}s)?)?")
_PART = re.compile(rf"\s*({_NUMBER})\s*(ms|[dhms])")


def parse_duration(text: str) -> int:
    """Milliseconds, from PT1H30M or 1h30m."""
    plain = text.strip().lower()
    if iso := _ISO_DURATION.fullmatch(plain):
        plain = "".join(filter(None, iso.groups()))
    if not plain or _PART.sub("", plain):
        raise UsageError(f"{text!r} is not a duration.", "Give it a unit, as in 90s, 1h30m or PT1H30M.")
    total = sum(Decimal(number) * MILLISECONDS[unit] for number, unit in _PART.findall(plain))
    return min(int(total), FOREVER)


def parse_size(text: str) -> int:
    """Bytes, from 512MiB, 512Mi as Kubernetes has it, or 500MB. A bare K, M or G is binary, as for the JVM."""
    found = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?b?)|b?)", text.strip().lower())
    if not found:
        raise UsageError(f"{text!r} is not a size.", "Write it as in 512MiB or 2GB.")
    base = 1000 if found[3] == "b" else 1024
    return int(Decimal(found[1]) * base ** " kmgt".index(found[2] or " "))


def parse_time(text: str) -> int:
    """Epoch milliseconds, from those or from ISO 8601. A time without a zone is UTC, as in Kafka's tools."""
    plain = text.strip()
    if re.fullmatch(r"[0-9]{1,18}", plain):
        return int(plain)
    try:
        moment = datetime.fromisoformat(plain.upper())
    except ValueError as error:
        raise UsageError(
            f"{text!r} is not a time.", "Write it as in 2026-01-02T03:04:05Z, or in epoch milliseconds."
        ) from error
    milliseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)
    if milliseconds < 0:
        raise UsageError(f"{text!r} is before 1970, where Kafka's time begins.")
    return milliseconds
