#!/usr/bin/env python3
"""Times `review` and `history` among 100,000 events and 10,000 waiting questions.

With a file of FAQ threads, it counts how their rewordings are grouped in review instead.

scripts/build kvgraft_cli fill_library && bench/history.py [FAQ.jsonl]
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"
MODEL = BUILD / "tiny-models" / "llama-q8_0.gguf"
RUNS = 9
chance = random.Random(1)


def question() -> str:
    words = ("".join(chance.choices("abcdefghiklmnoprstuw", k=6)) for _ in range(4))
    return f"What is the {' '.join(words)}?"


def lines(records: Iterable[object]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def report(name: str, action: Callable[[], object], before: Callable[[], object] = int) -> None:
    times = []
    for _ in range(RUNS):
        before()
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    print(f"  {name:<34}median {statistics.median(times):6.1f} ms, most {max(times):6.1f}")


def measure(store: str, events: int, deposits: int) -> None:
    flags = ["--store", store, "--judge", "none", "--embedder", "none", "-m", str(MODEL), "--json"]

    def run(*words: str, text: str = "") -> str:
        command = [str(BUILD / "kvgraft"), *words, *flags]
        return subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout

    questions = [question() for _ in range(deposits)]
    tasks = (
        {"id": f"d{i % deposits}", "question": questions[i % deposits], "answer": f"Room {i}."}
        for i in range(events)
    )
    fill = [str(BUILD / "bench" / "fill_library"), store]
    subprocess.run(fill, input=lines(tasks), text=True, check=True, stdout=subprocess.DEVNULL)
    misses = lines({"question": question()} for _ in range(10_000))
    run("ask", "--only-known", "--batch", "-", text=misses)

    def change() -> None:
        run("confirm", question(), "--answer", "Yes.")

    print(f"{events} events on {deposits} deposits")
    report("start (--version)", lambda: run("--version"))
    report("history, 1,000 changes", lambda: run("history"))
    report("history ID", lambda: run("history", "d1"))
    report("history, the last 1,000", lambda: run("history", "--offset", str(events - 1000)))
    report("review, 100 items", lambda: run("review"))
    report("review, after a change", lambda: run("review"), change)
    report("status", lambda: run("status"))
    report("confirm", change)
    report("ask, recalled", lambda: run("ask", "--only-known", questions[1]))
    report("ask, missed", lambda: run("ask", "--only-known", question()))

    serve = [str(BUILD / "kvgraft"), "serve", "--port", "0", *flags]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])

        def get(route: str) -> None:
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", f"/v1/{route}")
            assert "data" in json.load(connection.getresponse())
            connection.close()

        report("GET /v1/history", lambda: get("history"))
        report("GET /v1/review, after a change", lambda: get("review"), change)
        server.terminate()


def count_groups(store: str, threads: list[dict[str, Any]]) -> None:
    """Asks an empty library each thread's question and three rewordings, in random order."""
    thread_of = {q: t["id"] for t in threads for q in [t["question"], *t["asked"][:3]]}
    asked = lines({"question": q} for q in chance.sample(sorted(thread_of), len(thread_of)))
    for command in (["ask", "--only-known", "--batch", "-"], ["review", "-n", "1000"]):
        full = [str(BUILD / "kvgraft"), *command, "--store", store, "--judge", "none", "--json"]
        output = subprocess.run(full, input=asked, capture_output=True, text=True, check=True)
    items = [json.loads(line) for line in output.stdout.splitlines()]
    mixed = sum(len({thread_of[q] for q in [i["question"], *i["like"]]}) > 1 for i in items)
    print(
        f"{len(thread_of)} questions of {len(threads)} threads: {len(items)} items, {mixed} mixed"
    )


def main() -> None:
    if len(sys.argv) > 1:
        threads = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
        for half in threads[0::2], threads[1::2]:
            with tempfile.TemporaryDirectory() as store:
                count_groups(store, half)
        return
    for deposits in (100_000, 10):
        with tempfile.TemporaryDirectory() as store:
            measure(store, 100_000, deposits)


if __name__ == "__main__":
    main()
