#!/usr/bin/env python3
"""What a large CSV file costs: its first read, and then each question.

Times are CPU time of a whole command, and so hardly depend on what else the machine does.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CITIES = ["Oslo", "Porto", "New York", "Malmö", "São Paulo", "Leeds", "Lyon", "Graz"]
# Each query stops at its first row, so that its own time is nothing.
TASKS = {
    "no value": ("What came first?", "SELECT code FROM orders LIMIT 1"),
    "one of 8 cities": (
        "What did Oslo order first?",
        "SELECT product FROM orders WHERE city = 'Oslo' LIMIT 1",
    ),
    "one code for each row": (
        "What is the total of A-0000001?",
        "SELECT total FROM orders WHERE code = 'A-0000001' LIMIT 1",
    ),
}


def lines() -> Iterator[str]:
    pick = random.Random(1)
    yield "code,day,city,customer,product,qty,total,paid\n"
    for row in range(10**9):
        day = f"{pick.randint(1, 28)}/{pick.randint(1, 12)}/2026"
        names = f"{pick.choice(CITIES)},Firm {pick.randrange(50_000)},P{pick.randrange(300)}"
        sums = f'{pick.randint(1, 40)},"${pick.uniform(1, 9000):,.2f}"'
        yield f"A-{row:07},{day},{names},{sums},{pick.choice(['yes', 'no'])}\n"


def write_orders(path: Path, megabytes: int) -> None:
    with path.open("wb") as file:
        for line in lines():
            if file.write(line.encode()) and file.tell() > megabytes * 10**6:
                return


def measure(command: list[str]) -> tuple[float, float]:
    """CPU seconds, and peak memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        results = [json.loads(line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and all(result["answer"] for result in results), results
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/kvgraft")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[6, 63, 250])
    options = parser.parse_args()
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as name:
            orders, tasks = Path(name, "orders.csv"), Path(name, "tasks.json")
            write_orders(orders, megabytes)
            tasks.write_text(json.dumps([{"question": q, "sql": s} for q, s in TASKS.values()]))
            kvgraft = [str(options.binary), "--store", f"{name}/store", "--json"]
            kvgraft += ["--embedder", "none", "--judge", "none"]
            seconds, peak = measure(
                [*kvgraft, "learn", "--attach", str(orders), "--confirmed", str(tasks)]
            )
            print(f"{megabytes} MB: learn takes {seconds:.2f} s and {peak:.0f} MB")
            time.sleep(3)  # A file that has just changed is hashed for each question.
            for what, (question, _) in TASKS.items():
                other = question.replace("Oslo", "Lyon").replace("0001", "0002")
                runs = [measure([*kvgraft, "ask", "--only-known", other]) for _ in range(5)]
                seconds, peak = map(statistics.median, zip(*runs, strict=True))
                print(f"  a question with {what}: {1000 * seconds:.0f} ms and {peak:.0f} MB")


if __name__ == "__main__":
    main()
