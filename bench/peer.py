#!/usr/bin/env python3
"""Compare speed and memory with natively built llama.cpp, in interleaved runs on the same files.

The peer runs with and without flash attention, and is credited with the better of each figure.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import llama_peer

KVGRAFT = llama_peer.ROOT / "build/kvgraft"
PREFILL, DECODE = "prefill_tokens_per_second", "decode_tokens_per_second"
MEMORY = "peak_memory_bytes"
DECODED = 32

Figures = dict[str, Any]


class Case(NamedTuple):
    quant: str
    prompt: int
    state_bytes_per_token: int


CASES = {
    "360M": Case("q8_0", 512, 40_960),
    "135M": Case("q8_0", 4096, 23_040),
    "1.7B": Case("q4_k_m", 512, 196_608),
}


def kvgraft(*arguments: object) -> Figures:
    command = [str(word) for word in (KVGRAFT, *arguments, "--json")]
    figures: Figures = json.loads(subprocess.check_output(command))
    return figures


def pull(size: str, quant: str) -> Path:
    return Path(kvgraft("pull", f"HuggingFaceTB/SmolLM2-{size}-Instruct", "--quant", quant)["path"])


def ours(model: Path, prompt: int, threads: int) -> Figures:
    flags = f"-p {prompt} -n {DECODED} -t {threads} --repeats 1 --no-graft"
    return kvgraft("bench", "-m", model, *flags.split())


def median(runs: list[Figures], key: str) -> float:
    return statistics.median(float(run[key]) for run in runs)


def compare(size: str, rounds: int, threads: int) -> str:
    case = CASES[size]
    model = pull(size, case.quant)
    mine: list[Figures] = []
    peers: dict[bool, list[Figures]] = {True: [], False: []}
    for _ in range(rounds):
        mine.append(ours(model, case.prompt, threads))
        for flash, runs in peers.items():
            job = {"model": model, "prompt": case.prompt, "decode": DECODED, "threads": threads}
            runs.append(llama_peer.call("speed", flash=flash, **job))

    def cell(key: str, best: Callable[[list[float]], float], unit: float = 1) -> str:
        own, peer = median(mine, key), best([median(runs, key) for runs in peers.values()])
        return f"{own / unit:.1f} / {peer / unit:.1f} = {own / peer:.2f}"

    # These models are dense, with tied embeddings: a token reads the whole file and all state.
    bytes_per_token = model.stat().st_size + case.prompt * case.state_bytes_per_token
    bandwidth = median(mine, "memory_bytes_per_second")
    share = (
        f"{median(mine, DECODE) * bytes_per_token / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s"
    )
    cells = [cell(PREFILL, max), cell(DECODE, max), share, cell(MEMORY, min, 2**20)]
    return f"| {size} {case.quant.upper()}, {case.prompt} | {' | '.join(cells)} |"


def share_kept_beside_a_busy_process(rounds: int, threads: int) -> float:
    model = pull("360M", "q8_0")
    spin = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nwhile True: pass"
    quiet, busy = [], []
    for _ in range(rounds):
        quiet.append(ours(model, 64, threads))
        with subprocess.Popen([sys.executable, "-c", spin]) as rival:
            try:
                busy.append(ours(model, 64, threads))
            finally:
                rival.kill()
    return median(busy, DECODE) / median(quiet, DECODE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*CASES, "busy"], default=[*CASES, "busy"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    print("| model, tokens | prefill, tokens/s | decode, tokens/s | bandwidth used | peak MiB |")
    print("|---|---|---|---|---|")
    for size in CASES:
        if size in args.only:
            print(compare(size, args.rounds, args.threads), flush=True)
    if "busy" in args.only:
        share = share_kept_beside_a_busy_process(args.rounds, args.threads)
        print(f"\nBeside a busy process, decode keeps {share:.0%} of its speed.")


if __name__ == "__main__":
    main()
