#!/usr/bin/env python3
"""Time decoding with and without speculation, in turn, and check that the logits are the same.

With --draft-model it compares that model's drafts with those from the context alone.

The prompts are in ChatML, as SmolLM2 and Qwen read it.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ESSAYS = [
    "Describe a walk along a river in late autumn.",
    "Why do people keep diaries? Answer in a few paragraphs.",
    "Tell the story of a lighthouse keeper's last night at work.",
    "Explain to a child how bread is made.",
]
PROGRAMS = [
    "Write a Python function that merges two sorted lists.",
    "Write a Python class for a bank account, with deposits and withdrawals.",
    "Write a Python function that counts the words of a file and prints the ten most common.",
    "Write a Python function that finds the shortest path in a graph by breadth-first search.",
]


def chat(*turns: str, opening: str = "") -> str:
    roles = ("user", "assistant")
    text = "".join(
        f"<|im_start|>{roles[i % 2]}\n{turn}<|im_end|>\n" for i, turn in enumerate(turns)
    )
    return f"{text}<|im_start|>assistant\n{opening}"


def records(name: str) -> list[Any]:
    return [json.loads(line) for line in (ROOT / "examples" / name).read_text().splitlines()]


def adaptations() -> list[str]:
    """Each example's verified program, and then its question with other numbers."""
    variants = {variant["id"]: variant["question"] for variant in records("variants.jsonl")}
    return [
        chat(
            task["question"],
            f"```python\n{task['program']}```",
            variants[task["id"] + "-1"],
            opening="```python\n",
        )
        for task in records("tasks.jsonl")
    ]


def compare(command: list[str], arms: tuple[str, str], prompts: list[str], repeats: int) -> str:
    """Adds up each prompt's best time, with either of two flags."""
    tokens = 0
    totals = dict.fromkeys(arms, 0.0)
    for prompt in prompts:
        runs: dict[str, list[Any]] = {draft: [] for draft in totals}
        for draft in list(totals) * repeats:
            output = subprocess.check_output([*command, "-p", prompt, draft])
            runs[draft].append(json.loads(output))
        if len({run["logits_sha256"] for results in runs.values() for run in results}) > 1:
            raise SystemExit(f"speculation changed the logits for: {prompt}")
        tokens += runs[arms[0]][0]["usage"]["decoded_tokens"] - 1
        for draft, results in runs.items():
            totals[draft] += min(run["timings"]["decode_ms"] for run in results)
    plain, drafting = (1000 * tokens / ms for ms in totals.values())
    return (
        f"{len(prompts)} prompts, {tokens} tokens: {plain:.1f} tokens/s with {arms[0]}, "
        f"{drafting:.1f} with {arms[1]}, {drafting / plain:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--draft-model")
    parser.add_argument("--binary", default=str(ROOT / "build/kvgraft"))
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    # With a store, each repeat would be drafted from the one before.
    command = [args.binary, "run", "--json", "-m", args.model, "-c", "1024"]
    command += ["--no-cache", "-n", "128", "--stop", "```"]
    arms = ("--draft=0", "--draft=64")
    if args.draft_model:
        arms = ("--draft=64", f"--draft-model={args.draft_model}")
    work = {
        "writing code": [chat(task, opening="```python\n") for task in PROGRAMS],
        "adapting a program": adaptations(),
        "free prose": [chat(essay) for essay in ESSAYS],
    }
    for name, prompts in work.items():
        print(f"{name}:", compare(command, arms, prompts, args.repeats), flush=True)


if __name__ == "__main__":
    main()
