"""Prometheus' text format. Only `-o prometheus` imports this."""

import time
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily

from streamctl.output.report import Gauge, Report


def metrics_text(report: Report, run: Mapping[str, str]) -> list[str]:
    """In one piece, so that a failure on the way leaves no half of it. `run` has the labels of the run itself."""
    exit_code = report.failure.exit_code if report.failure else 0
    return [_text([*_of_run(run, exit_code, is_missing=bool(report.facts.get("missing"))), *report.metrics])]


def failure_text(exit_code: int, run: Mapping[str, str]) -> str:
    return _text(_of_run(run, exit_code, is_missing=None))


def _of_run(labels: Mapping[str, str], exit_code: int, *, is_missing: bool | None) -> list[Gauge]:
    return [
        Gauge("run_exit_code", "The command's exit code. Anything but 0 needs attention.", [(labels, exit_code)]),
        Gauge("run_timestamp_seconds", "When the command ended.", [(labels, round(time.time(), 3))]),
        Gauge("run_found_nothing", "1 if --missing-ok let the command pass with nothing read.", [(labels, is_missing)]),
    ]


class _Collector:
    def __init__(self, gauges: Iterable[Gauge]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for gauge in self._gauges:
            family = GaugeMetricFamily(f"streamctl_{gauge.name}", gauge.about)
            for labels, value in gauge.samples:
                if value is not None:
                    texts = {name: "" if label is None else str(label) for name, label in labels.items()}
                    family.add_sample(family.name, texts, value)
            if family.samples:
                yield family


def _text(gauges: Iterable[Gauge]) -> str:
    return generate_latest(_Collector(gauges)).decode()
