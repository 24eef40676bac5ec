#!/usr/bin/env python3
"""How long a short request waits beside a long prefill.

With --baseline, another build is measured too.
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

ROOT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = ((ROOT / "examples/handbook.md").read_text() * 4)[:16500]  # About 4,000 tokens.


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
                        beside.append(complete(url, f"{len(beside)}. Name a bird.", 8))
            finally:
                server.terminate()
    print(
        f"{binary}: 8 tokens take {1000 * alone:.0f} ms alone, and"
        f" {1000 * statistics.median(beside):.0f} ms (at most {1000 * max(beside):.0f})"
        f" beside a prefill of {prefill.result():.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/kvgraft")
    parser.add_argument("--baseline", type=Path)
    args = parser.parse_args()
    binaries = [binary for binary in (args.binary, args.baseline) if binary]
    for binary in binaries:
        beside_a_prefill(binary)


if __name__ == "__main__":
    main()
