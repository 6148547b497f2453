"""Regenerates streamctl/demo_data: a real application writes changelogs to a real broker, and they are copied."""

import shutil
import tempfile
from pathlib import Path

from tests.harness.application import EXACTLY_ONCE, Application
from tests.harness.broker import Broker
from tests.harness.cli import streamctl
from tests.harness.client import Client
from tests.harness.orders import orders

TARGET = Path(__file__).parent.parent / "streamctl" / "demo_data"


def main():
    with tempfile.TemporaryDirectory() as home, Broker(Path(home, "broker")) as broker:
        client = Client(broker.address)
        settings = {"processing.guarantee": EXACTLY_ONCE}
        app = Application(client, Path(home), parts="shop,windows", name="shop", inputs="", settings=settings)
        app.create_inputs()
        client.send("orders", orders(seed=7, count=300, customers=40))
        app.process()

        shutil.rmtree(TARGET, ignore_errors=True)
        for partition in broker.log_dir.glob("shop-*-changelog-*"):
            copy = TARGET / "logs" / partition.name
            copy.mkdir(parents=True)
            for file in (*partition.glob("*.log"), partition / "partition.metadata"):
                shutil.copyfile(file, copy / file.name)
        (TARGET / "v1.txt").write_text(app.describe())
        app.settings["sample.name.product-counts"] = "product-sales"
        (TARGET / "v2.txt").write_text(app.describe())
        streamctl("discover", b=broker.address, like=app.state_dir, save=TARGET / "layout.toml", check=True)
    print(f"Wrote {sum(file.stat().st_size for file in TARGET.rglob('*') if file.is_file()):,} bytes to {TARGET}")


if __name__ == "__main__":
    main()
