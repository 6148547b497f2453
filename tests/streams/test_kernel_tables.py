"""Each version of Streams reads, writes and compacts a database of which RocksDB has written no byte."""

import struct

import pytest

from streamctl.state import tables, tuning
from tests.harness import jars
from tests.harness.application import Application
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.stores import listed_tables
from tests.harness.waiting import wait_for

KEYS = [f"{'é' * (n % 100)}{n}{'é' * (n % 3)}" for n in range(1_500)]


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("version", ["3.0", *jars.STREAMS])
def test_every_count_goes_on_from_its_restored_row_and_outlasts_a_compaction(client, tmp_path, monkeypatch, version):
    monkeypatch.setattr(tables, "_FILE_SIZE", 22_000)
    monkeypatch.setattr(tuning, "_FITS_ONE_LEVEL", 0 if version in ("3.0", "4.2", "4.4") else 1 << 20)
    app = Application(client, tmp_path, version, "counts", settings={"rocksdb.config.setter": "SmallBuffers"})
    app.create_inputs(1)
    client.create_topic(app.changelog("order-counts"), config={"cleanup.policy": "compact"})
    client.send(app.changelog("order-counts"), [Sent(key, struct.pack(">q", 40), START) for key in KEYS])
    store = '[stores.order-counts]\nsubtopology = 0\nkind = "timestamped-key-value"\n'
    (layout := tmp_path / "layout.toml").write_text(f'version = 1\napplication_id = "{app.id}"\n{store}')
    report("restore", b=client.address, layout=layout, state_dir=app.state_dir, kafka_version=version, jobs=1)
    database = app.state_dir / app.id / "0_0" / "rocksdb" / "order-counts"
    restored = {f"/{table.name}" for table in database.glob("*.sst") if table.stat().st_size > 10_000}
    assert len(restored) > 2
    assert restored <= listed_tables(database)

    rounds = 0

    def count_until_compacted():
        """Each count is a lookup, which a wrong Bloom filter would answer with nothing.

        How much input RocksDB takes to compact its oldest files depends on when it flushes.
        """
        nonlocal rounds
        client.send(app.topic("orders"), [Sent(key, "tea", START) for key in KEYS])
        rounds += 1
        instance.drain()
        return (listed := listed_tables(database)) and not listed & restored

    with app.running() as instance:
        wait_for(count_until_compacted, "a compaction")

        assert not any(instance.ask("replayed").values())
        counts = instance.ask("order-counts") if version == "3.0" else instance.ask("key-value", store="order-counts")
        assert dict(counts) == dict.fromkeys(KEYS, 40 + rounds)
