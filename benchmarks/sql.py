"""Queries the baseline's state in SQL, beside `inspect-store -o csv` into the same query. It prints Markdown."""

import argparse
import json
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import median, run
from benchmarks.restore import say
from benchmarks.workloads import STREAMCTL, WORKLOADS, Changelog
from tests.harness.broker import Broker
from tests.harness.client import Client

AGGREGATE = (
    "select right(key, 1) as digit, count(*) as n, sum(length(value)) as size, max(timestamp) is not null as has_time "
    "from store group by 1 order by 1"
)
SORT = "select * from store order by value"
BUDGETS = ("1GiB", "384MiB")
TARGET = 5

# The apostrophe that CSV puts before some cells is no part of the value.
FROM_CSV = """
import duckdb, json, sys
duckdb.execute("set enable_progress_bar = false")
types = {"task": "varchar", "partition": "int", "key": "varchar", "key_format": "varchar", "key_error": "varchar",
    "value": "varchar", "value_format": "varchar", "value_error": "varchar",
    "timestamp": "bigint", "headers": "varchar"}
duckdb.execute(f'''create view store as select * replace (if(value ^@ chr(39), value[2:], value) as value)
    from read_csv('/dev/stdin', header = true, auto_detect = false, columns = {types})''')
print(json.dumps(duckdb.execute(sys.argv[1]).fetchall()))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--records", type=int, default=WORKLOADS["baseline"].records, help="fewer, for a trial")
    arguments = parser.parse_args()
    baseline = WORKLOADS["baseline"]
    workload = replace(baseline, records=arguments.records, keys=baseline.keys * arguments.records // baseline.records)
    with tempfile.TemporaryDirectory() as home:
        with Broker(Path(home, "broker"), for_speed=True) as broker:
            log = Changelog(Client(broker.address), Path(home), "baseline", workload)
            log.create()
            run(log.streamctl(log.home / "state"))
        compare(log.home, arguments.rounds)


def compare(home, rounds):
    """Both ways have to give the same answer."""

    def streamctl(*words):
        return shlex.join(map(str, [STREAMCTL, *words, "--state-dir", home / "state"]))

    direct, piped, saved = home / "direct.json", home / "piped.json", home / "sorted.parquet"
    rows, reader = (
        streamctl("inspect-store", "--store", "store"),
        shlex.join([sys.executable, "-c", FROM_CSV, AGGREGATE]),
    )
    commands = {"inspect-store -o csv, into the aggregate": f"{rows} -o csv | {reader} > {piped}"}
    for budget in BUDGETS:
        commands[f"sql, the aggregate, --memory {budget}"] = (
            f"{streamctl('sql', AGGREGATE, '--memory', budget)} -o json > {direct}"
        )
    for budget in BUDGETS:
        commands[f"sql, all rows sorted into Parquet, --memory {budget}"] = streamctl(
            "sql", SORT, "--memory", budget, "--save", saved, "--overwrite"
        )
    commands["inspect-store -o jsonl"] = f"{rows} -o jsonl > /dev/null"
    results = {
        name: median([run(["bash", "-o", "pipefail", "-c", command]) for _ in range(rounds)])
        for name, command in commands.items()
    }
    answer = json.loads(direct.read_text())
    if [list(row.values()) for row in answer["rows"]] != json.loads(piped.read_text()):
        sys.exit("sql and inspect-store have given different answers.")
    count = answer["rows_read"]["store"]
    say(f"\nsql: {count:,} rows, with the same answer both ways\n")
    say("| what | seconds | rows a second | CPU seconds | peak MiB |\n| --- | --: | --: | --: | --: |")
    for name, (seconds, cpu, memory) in results.items():
        say(f"| {name} | {seconds:.1f} | {count / seconds:,.0f} | {cpu:.1f} | {memory >> 20} |")
    through_csv, aggregate, *_ = results.values()
    ratio = through_csv.seconds / aggregate.seconds
    say(f"\nsql is {ratio:.1f} times as fast as the way through CSV. The target is {TARGET}.")


if __name__ == "__main__":
    main()
