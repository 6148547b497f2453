"""The entry point. Every worker process imports it again, so it imports nothing before it runs."""

import gc
import signal
import sys


def main() -> None:
    # A short command is mostly imports. Their objects are never garbage, so collecting them, now or at exit, is waste.
    gc.set_threshold(200_000)
    from streamctl.cli.main import run
    from streamctl.system import allow_more_open_files

    allow_more_open_files()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
