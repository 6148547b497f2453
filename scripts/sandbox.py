"""A real broker and the sample application with some data, for trying streamctl by hand."""

import contextlib
import signal
import sys
import tempfile
from pathlib import Path

from tests.harness import jars
from tests.harness.application import Application
from tests.harness.broker import Broker
from tests.harness.client import Client
from tests.harness.orders import orders

INSTRUCTIONS = """
The broker is at {address}. Application "shop" has processed topic "orders" and is stopped.
In another terminal, try:

  source {environment}/bin/activate
  export STREAMCTL_BOOTSTRAP_SERVER={address} STREAMCTL_APPLICATION_ID=shop
  export STREAMCTL_STATE_DIR={state}

  streamctl inspect-store --store product-counts --value-format long
  streamctl discover --like {state}
  streamctl restore --like {state} --state-dir {home}/copy
  streamctl reset --input-topics orders

Enter starts and stops the application. Ctrl-C ends the sandbox and deletes its files.
"""


def main():
    if missing := jars.missing_tools():
        sys.exit(f"The sandbox needs a JDK (17 or later) and Maven, and {', '.join(missing)} cannot be found.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting a broker and the sample application. The first time, Maven fetches Kafka.", flush=True)
    with tempfile.TemporaryDirectory(prefix="streamctl-sandbox-") as home, Broker(Path(home, "broker")) as broker:
        app = Application(Client(broker.address), Path(home), parts="shop,windows", name="shop", inputs="")
        app.create_inputs()
        app.client.send("orders", orders(seed=7, count=1_000, customers=40))
        app.process()
        print(INSTRUCTIONS.format(address=broker.address, state=app.state_dir, home=home, environment=sys.prefix))
        while True:
            wait_for_enter("Stopped.")
            before = len(app.results())
            with app.running() as instance:
                instance.drain()
                replayed, emitted = sum(instance.ask("replayed").values()), len(app.results()) - before
                wait_for_enter(f"Running. It replayed {replayed} changelog records and emitted {emitted} results.")


def wait_for_enter(status):
    print(status, flush=True)
    if not sys.stdin.readline():
        signal.pause()  # With no terminal, it serves until it is told to end.


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
