#!/usr/bin/env python3
"""How long a user waits: behind a stored prompt in a new process, and beside a long prefill.

With --baseline, another build takes turns with this one.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = ((ROOT / "examples/handbook.md").read_text() * 4)[:16500]  # About 4,000 tokens.


def run(binary: Path, store: str, prompt: str, tokens: int) -> Any:
    flags = ["-m", MODEL, "--store", store, "-p", prompt, "-n", str(tokens), "--json"]
    return json.loads(subprocess.check_output([binary, "run", *flags]))


def first_token(binaries: list[Path], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs: dict[Path, list[Any]] = {binary: [] for binary in binaries}
        for i, binary in enumerate(binaries):
            run(binary, f"{folder}/{i}", TEXT, 0)
        for _ in range(rounds):
            for i, binary in enumerate(binaries):
                runs[binary].append(run(binary, f"{folder}/{i}", TEXT, 1))
    for binary, results in runs.items():
        times = ", ".join(
            f"{key} {statistics.median(result['timings'][key] for result in results):.1f}"
            for key in ("first_token_ms", "restore_ms", "prefill_ms", "load_ms")
        )
        print(f"{binary}, behind {results[0]['usage']['grafted_tokens']} tokens: {times}")


def complete(url: str, prompt: str, tokens: int) -> float:
    body = json.dumps({"prompt": prompt, "max_tokens": tokens, "ignore_eos": True}).encode()
    start = time.perf_counter()
    urllib.request.urlopen(f"{url}/v1/completions", body).read()
    return time.perf_counter() - start


def beside_a_prefill(binary: Path) -> None:
    with tempfile.TemporaryDirectory() as store:
        command = [str(binary), "serve", "-m", MODEL, "--store", store, "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout is not None
                url = json.loads(server.stdout.readline())["url"]
                alone = statistics.median(complete(url, f"{i}. Name a fruit.", 8) for i in range(5))
                beside: list[float] = []
                with ThreadPoolExecutor() as pool:
                    prefill = pool.submit(complete, url, TEXT, 1)
                    while not prefill.done():
                        time.sleep(0.3)
                        beside.append(complete(url, f"{len(beside)}. Name a bird.", 8) / alone)
            finally:
                server.terminate()
    print(
        f"{binary}: 8 tokens take {1000 * alone:.0f} ms alone, and {statistics.median(beside):.1f}x"
        f" that (at most {max(beside):.1f}x) beside a prefill of {prefill.result():.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/kvgraft")
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    binaries = [binary for binary in (args.binary, args.baseline) if binary]
    first_token(binaries, args.rounds)
    for binary in binaries:
        beside_a_prefill(binary)


if __name__ == "__main__":
    main()
