#!/usr/bin/env python3
"""Compare speed and memory with natively built llama.cpp, in interleaved runs on the same files.

The peer runs with and without flash attention, and is credited with the better of each figure.
With --baseline, the peer is another build of kvgraft. $KVGRAFT names the build that is measured.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import llama_peer
import random_model

KVGRAFT = Path(os.environ.get("KVGRAFT", llama_peer.ROOT / "build/kvgraft"))
PREFILL, DECODE = "prefill_tokens_per_second", "decode_tokens_per_second"
MEMORY = "peak_memory_bytes"
DECODED = 32

Figures = dict[str, Any]


class Case(NamedTuple):
    name: str
    prompt: int
    state_bytes_per_token: int


CASES = {
    "360M": Case("SmolLM2-360M-Instruct:q8_0", 512, 40_960),
    "135M": Case("SmolLM2-135M-Instruct:q8_0", 4096, 23_040),
    "1.7B": Case("SmolLM2-1.7B-Instruct:q4_k_m", 512, 196_608),
    "3B": Case("SmolLM3-3B:q4_k_m", 512, 73_728),
}
TYPES = "q4_1 q5_1 q2_K q3_K mxfp4 iq4_nl iq4_xs iq3_s iq3_xxs iq2_s iq2_xs iq2_xxs iq1_m iq1_s"


def kvgraft(*arguments: object, binary: Path = KVGRAFT) -> Figures:
    command = [str(word) for word in (binary, *arguments, "--json")]
    figures: Figures = json.loads(subprocess.check_output(command))
    return figures


def pull(size: str) -> Path:
    return Path(kvgraft("pull", f"HuggingFaceTB/{CASES[size].name}")["path"])


def ours(model: Path, prompt: int, threads: int, binary: Path = KVGRAFT) -> Figures:
    flags = f"-p {prompt} -n {DECODED} -t {threads} --repeats 1 --no-graft"
    return kvgraft("bench", "-m", model, *flags.split(), binary=binary)


def median(runs: list[Figures], key: str) -> float:
    return statistics.median(float(run[key]) for run in runs)


def compare(model: Path, case: Case, args: argparse.Namespace) -> str:
    prompt = args.prompt or case.prompt
    job = {"model": model, "prompt": prompt, "decode": DECODED, "threads": args.threads}
    mine: list[Figures] = []
    peers: dict[str, list[Figures]] = {mode: [] for mode in ([""] if args.baseline else args.flash)}
    for _ in range(args.rounds):
        mine.append(ours(model, prompt, args.threads))
        for flash, runs in peers.items():
            runs.append(
                ours(model, prompt, args.threads, args.baseline)
                if args.baseline
                else llama_peer.call("speed", flash=flash == "on", **job)
            )

    def cell(key: str, best: Callable[[list[float]], float], unit: float = 1) -> str:
        own, peer = median(mine, key), best([median(runs, key) for runs in peers.values()])
        return f"{own / unit:.1f} / {peer / unit:.1f} = {own / peer:.2f}"

    # These models are dense, with tied embeddings: a token reads the whole file and all state.
    bytes_per_token = model.stat().st_size + prompt * case.state_bytes_per_token
    bandwidth = median(mine, "memory_bytes_per_second")
    share = (
        f"{median(mine, DECODE) * bytes_per_token / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s"
    )
    cells = [cell(PREFILL, max), cell(DECODE, max), share, cell(MEMORY, min, 2**20)]
    return f"| {case.name}, {prompt} | {' | '.join(cells)} |"


def compare_type(name: str, args: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / f"{name}.gguf"
        # In a process of its own, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(random_model.write, model, name).result()
        return compare(model, Case(name, 256, random_model.STATE_BYTES_PER_TOKEN), args)


def time_loading(args: argparse.Namespace) -> str:
    """`load_ms` of a second process, beside one read of the file from the page cache."""
    model = pull("1.7B")

    def load_ms(binary: Path) -> float:
        flags = f"-p Hello -n 1 -t {args.threads} --no-cache".split()
        return float(kvgraft("run", "-m", model, *flags, binary=binary)["timings"]["load_ms"])

    def read_ms() -> float:
        start, piece = time.perf_counter(), bytearray(1 << 20)
        with model.open("rb", buffering=0) as file:
            while file.readinto(piece):
                pass
        return 1000 * (time.perf_counter() - start)

    load_ms(KVGRAFT)
    builds = [KVGRAFT, *filter(None, [args.baseline])]
    rounds = [[read_ms(), *map(load_ms, builds)] for _ in range(args.rounds)]
    read, *loads = map(statistics.median, zip(*rounds, strict=True))
    figures = ", ".join(f"{load:.0f} ms = {load / read:.1f} reads" for load in loads)
    return f"One read takes {read:.0f} ms. Loading takes {figures}."


def share_kept_beside_a_busy_process(rounds: int, threads: int) -> float:
    model = pull("360M")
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
    parts = [*CASES, "types", "load", "busy"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--types", nargs="+", default=TYPES.split(), help="on random models")
    parser.add_argument("--baseline", type=Path, help="a kvgraft to compare with")
    parser.add_argument("--flash", nargs="+", choices=["on", "off"], default=["on", "off"])
    parser.add_argument("--prompt", type=int, help="tokens, in place of each case's own count")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    print("| model, tokens | prefill, tokens/s | decode, tokens/s | bandwidth used | peak MiB |")
    print("|---|---|---|---|---|")
    for size, case in CASES.items():
        if size in args.only:
            print(compare(pull(size), case, args), flush=True)
    for name in args.types if "types" in args.only else []:
        print(compare_type(name, args), flush=True)
    if "load" in args.only:
        print(f"\n{time_loading(args)}")
    if "busy" in args.only:
        share = share_kept_beside_a_busy_process(args.rounds, args.threads)
        print(f"\nBeside a busy process, decode keeps {share:.0%} of its speed.")


if __name__ == "__main__":
    main()
