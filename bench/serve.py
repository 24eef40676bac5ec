#!/usr/bin/env python3
"""Decoding speed of `run`, of one client of `serve` and of several, in interleaved rounds.

Usage: bench/serve.py [-m MODEL] [-t THREADS]
"""

from __future__ import annotations

import argparse
import http.client
import json
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

BINARY = Path(__file__).resolve().parents[1] / "build" / "kvgraft"
SUBJECTS = ["tides", "vaccines", "volcanoes", "elections", "bridges", "honey", "radios", "glaciers"]


def prompt(index: int) -> str:
    question = f"Explain {SUBJECTS[index % len(SUBJECTS)]} to a newcomer, in a long essay."
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


def run_speed(flags: list[str], index: int, tokens: int) -> tuple[float, str]:
    """Tokens a second from the first token on, and the hash of the logits."""
    command = [str(BINARY), "run", *flags, "-p", prompt(index), "-n", str(tokens), "--ignore-eos"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return 1000 * (tokens - 1) / result["timings"]["decode_ms"], result["logits_sha256"]


def stream(url: str, index: int, tokens: int) -> tuple[float, float, str]:
    """When the first and the last chunk arrived, and the hash of the logits."""
    body = {"prompt": prompt(index), "max_tokens": tokens, "ignore_eos": True, "stream": True}
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", "/v1/completions", json.dumps(body))
    lines = connection.getresponse()
    chunks = [(time.perf_counter(), line) for line in lines if line.startswith(b"data: {")]
    connection.close()
    return chunks[0][0], chunks[-1][0], json.loads(chunks[-1][1][6:])["logits_sha256"]


def served_speed(url: str, first: int, clients: int, tokens: int) -> tuple[float, str]:
    """Tokens a second of all clients together, as they see it, and the first one's hash."""
    with ThreadPoolExecutor(clients) as pool:
        results = list(pool.map(lambda i: stream(url, first + i, tokens), range(clients)))
    starts, ends, hashes = zip(*results, strict=True)
    return clients * (tokens - 1) / (max(ends) - min(starts)), hashes[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("-t", "--threads", default="0")
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    rounds: list[tuple[float, float, float]] = []
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-m", args.model, "-t", args.threads, "--json", "--no-cache", "--store"]
        command = [str(BINARY), "serve", *flags, f"{folder}/serve", "--port", "0"]
        command += ["--parallel", str(args.clients)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout is not None
                url = json.loads(server.stdout.readline())["url"]
                for i in range(args.rounds):
                    run, run_hash = run_speed([*flags, f"{folder}/run"], i, args.tokens)
                    one, one_hash = served_speed(url, i, 1, args.tokens)
                    many, many_hash = served_speed(url, i, args.clients, args.tokens)
                    if not run_hash == one_hash == many_hash:
                        raise SystemExit("the logits differ")
                    rounds.append((run, one, many))
            finally:
                server.terminate()

    rows = {
        "run, tokens/s": [run for run, _, _ in rounds],
        "1 client, tokens/s": [one for _, one, _ in rounds],
        f"{args.clients} clients, tokens/s": [many for _, _, many in rounds],
        "1 client / run": [one / run for run, one, _ in rounds],
        f"{args.clients} clients / 1 client": [many / one for _, one, many in rounds],
    }
    for name, values in rows.items():
        print(
            f"{name:24}{statistics.median(values):8.2f}  ({min(values):.2f} to {max(values):.2f})"
        )


if __name__ == "__main__":
    main()
