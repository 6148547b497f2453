"""The metrics of each command that has some. docs/metrics.md lists them, and alerts rely on their names.

Each is a generator, so that the other formats compute none.
"""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamctl.model.offsets import UNKNOWN_OFFSET
from streamctl.model.units import now
from streamctl.output.report import Gauge

if TYPE_CHECKING:
    from streamctl.operations.checkpoint.show import SavedOffsets
    from streamctl.operations.compaction.run import CompactionStats
    from streamctl.operations.doctor.run import Diagnosis
    from streamctl.operations.snapshot.check import SnapshotListing
    from streamctl.operations.verify.values import Verification


def offset_metrics(saved: "SavedOffsets") -> Iterator[Gauge]:
    own = {"application_id": saved.application_id}
    rows = [
        (own | {"task": each.task, "store": each.store} | each.partition._asdict(), each)
        for each in saved.offsets
        if each.partition
    ]
    offsets = [
        (labels, each.believed.offset if each.believed and each.believed.offset != UNKNOWN_OFFSET else None)
        for labels, each in rows
    ]
    yield Gauge(
        "checkpoint_has_offset",
        "1 if the store has a saved changelog offset.",
        [(labels, offset is not None) for labels, offset in offsets],
    )
    yield Gauge("checkpoint_saved_offset", "The saved changelog offset that Streams will use.", offsets)
    yield Gauge(
        "checkpoint_lag_offsets",
        "Offsets from the saved one to the end of the changelog. Negative beyond the end.",
        [(labels, each.lag) for labels, each in rows],
    )


def doctor_metrics(diagnosis: "Diagnosis") -> Iterator[Gauge]:
    from streamctl.operations.doctor.findings import Outcome

    own = {"application_id": diagnosis.application_id}
    findings = Counter((each.check, each.effect) for each in diagnosis.findings)
    yield Gauge("doctor_problems", "Findings that make doctor exit 3.", [(own, len(diagnosis.problems))])
    yield Gauge(
        "doctor_findings",
        "Findings of one check and effect, warnings and ignored ones included.",
        [
            (own | {"check": check, "effect": effect, "ignored": str(check in diagnosis.ignored).lower()}, count)
            for (check, effect), count in findings.items()
        ],
    )
    yield Gauge(
        "doctor_skipped_checks", "Checks that were not made, or only in part.", [(own, len(diagnosis.left_out))]
    )
    yield Gauge(
        "doctor_task_outcome",
        "1 for what the next start will do with the task, and 0 for the other outcomes.",
        [
            (own | {"task": each.task, "outcome": outcome}, each.outcome is outcome)
            for each in diagnosis.tasks
            for outcome in Outcome
        ],
    )
    yield Gauge(
        "doctor_replay_records",
        "Changelog records that the next start will replay for the task, at most.",
        [(own | {"task": each.task}, each.records) for each in diagnosis.tasks],
    )


def verify_metrics(result: "Verification") -> Iterator[Gauge]:
    from streamctl.operations.verify.values import RowOutcome, StoreVerdict

    own = {"application_id": result.application_id}
    stores = [(own | {"task": each.task, "store": each.store}, each) for each in result.stores]
    yield Gauge(
        "verify_store_verdict",
        "1 for the store's verdict, and 0 for the other verdicts.",
        [(labels | {"verdict": one}, each.verdict is one) for labels, each in stores for one in StoreVerdict],
    )
    yield Gauge("verify_rows", "Rows in the store.", [(labels, each.rows) for labels, each in stores])
    yield Gauge(
        "verify_unequal_rows",
        "Rows that are not as expected, by what that means. Missing, extra and differing ones are faults.",
        [
            (labels | {"outcome": outcome}, each.counts[outcome])
            for labels, each in stores
            if each.rows is not None and each.verdict is not StoreVerdict.INTACT
            for outcome in RowOutcome
        ],
    )
    yield Gauge(
        "verify_misplaced_rows",
        "Rows whose keys now go to another task.",
        [(labels, each.misplaced) for labels, each in stores],
    )


def compaction_metrics(stats: "CompactionStats") -> Iterator[Gauge]:
    partitions = [(each.partition._asdict(), each) for each in stats.partitions]
    states = {"live": "live_keys", "superseded": "superseded", "tombstone": "tombstones", "no_key": "null_keys"}
    yield Gauge(
        "compaction_records",
        "Records in the partition. All but live and open ones are garbage.",
        [
            (labels | {"state": state}, getattr(each.summary, name))
            for labels, each in partitions
            for state, name in (states | {"aborted": "aborted", "open": "open"}).items()
        ],
    )
    yield Gauge(
        "compaction_garbage_ratio",
        "The share of the records that compaction can remove.",
        [(labels, each.garbage_ratio) for labels, each in partitions],
    )
    yield Gauge(
        "compaction_size_bytes",
        "The size of the partition's records, as they are stored.",
        [(labels, each.summary.size) for labels, each in partitions],
    )
    yield Gauge(
        "compaction_freeable_bytes",
        "About how much compaction could free.",
        [(labels, each.freeable_size) for labels, each in partitions],
    )
    yield Gauge(
        "compaction_oldest_tombstone_age_seconds",
        "The age of the oldest tombstone when the command ran.",
        [(labels, _age(each.summary.oldest_tombstone, stats.at)) for labels, each in partitions],
    )


def snapshot_metrics(listing: "SnapshotListing") -> Iterator[Gauge]:
    own, manifests = {"repository": listing.repository.url}, list(listing.manifests.values())
    yield Gauge("snapshot_readable", "Snapshots whose manifest can be read.", [(own, len(manifests))])
    yield Gauge("snapshot_unreadable", "Snapshots whose manifest cannot be read.", [(own, len(listing.unreadable))])
    if not manifests:
        return
    last = manifests[-1]
    own, layers = own | {"application_id": last.application_id}, [layer for _, _, layer in last.layers()]
    points = [each.taken_at / 1000 for each in manifests if each.why_no_rollback is None]
    for name, about, value in (
        ("timestamp_seconds", "When the last snapshot was taken.", last.taken_at / 1000),
        ("age_seconds", "The age of the last snapshot when the command ran.", _age(last.taken_at, now())),
        ("size_bytes", "The size of the last snapshot, with all its layers.", sum(each.size for each in layers)),
        ("records", "Records in the last snapshot's layers.", sum(each.records for each in layers)),
        ("rollback_point_timestamp_seconds", "When the last rollback point was taken.", max(points, default=None)),
    ):
        yield Gauge(f"snapshot_last_{name}", about, [(own, value)])


def _age(time: int | None, at: int) -> float | None:
    return None if time is None else max(at - time, 0) / 1000
