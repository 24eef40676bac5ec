#!/usr/bin/env python3
"""Compare `--device cuda` with llama.cpp's CUDA backend, on random models of real shapes.

The peer is a `llama-bench` that was built with CUDA. It runs with flash attention, its better
setting. Both decode after the prompt, and only kvgraft's figures include choosing the token.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import random_model
from peer import DECODE, PREFILL, kvgraft
from random_model import Shape

# The shapes of Llama 3.1 8B, SmolLM3-3B, and Qwen3-30B-A3B. Each has its type,
# and the finer type of some matrices.
MODELS = {
    "8B": (Shape(4096, 14336, 32, 32, 8, 128256), "q4_K", "q6_K"),
    "8B-q8": (Shape(4096, 14336, 32, 32, 8, 128256), "q8_0", "q8_0"),
    "3B": (Shape(2048, 11008, 36, 16, 4, 128256), "q4_K", "q6_K"),
    "30B-A3B": (Shape(2048, 768, 48, 32, 4, 151936, experts=128), "q4_K", "q6_K"),
}
DECODED = 128


def peer_rate(peer: Path, model: Path, flags: str, repeats: int) -> float:
    command = f"{peer} -m {model} -ngl 999 -fa 1 -r {repeats} -o json {flags}".split()
    (result,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return statistics.median(float(rate) for rate in result["samples_ts"])


def compare(peer: Path, model: Path, prompt: int, repeats: int) -> str:
    flags = f"--device cuda -p {prompt} -n {DECODED} --repeats {repeats} --no-graft"
    own = kvgraft("bench", "-m", model, *flags.split())
    rates = [
        (own[PREFILL], peer_rate(peer, model, f"-p {prompt} -n 0", repeats)),
        (own[DECODE], peer_rate(peer, model, f"-p 0 -n {DECODED} -d {prompt}", repeats)),
    ]
    return " | ".join(f"{ours:,.0f} / {its:,.0f} = {ours / its:.2f}" for ours, its in rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the path of llama-bench")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--prompts", nargs="+", type=int, default=[512, 4096])
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()

    print("| model | prompt | prefill, tokens/s | decode, tokens/s |\n|---|---|---|---|")
    for name in args.only:
        shape, kind, finer = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.gguf"
            random_model.write(model, kind, shape, finer)
            os.sync()  # Or the writing would go on while we measure.
            for prompt in args.prompts:
                print(f"| {name} | {prompt} | {compare(args.peer, model, prompt, args.repeats)} |")


if __name__ == "__main__":
    main()
