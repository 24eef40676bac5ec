#!/usr/bin/env python3
"""What `rm` of a folder costs beside the `add` that put it there: CPU time, and bytes written."""

import argparse
import random
import resource
import string
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def write_notes(folder: Path, count: int) -> None:
    """Five paragraphs each, of random words that are as unevenly common as real ones."""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=3 + n % 7)) for n in range(8000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    folder.mkdir()
    for number in range(count):
        paragraphs = [" ".join(chance.choices(words, weights, k=50)) + "." for _ in range(5)]
        (folder / f"{number}.txt").write_text("\n\n".join(paragraphs))


def cost(*command: str | Path) -> str:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return (
        f"{seconds:.2f} s of CPU, {(after.ru_oublock - before.ru_oublock) / 2048:.0f} MiB written"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/kvgraft")
    parser.add_argument("--files", type=int, default=1000)
    args = parser.parse_args()
    # With no vectors, no state and a tiny tokenizer, `add` is as cheap as it can be.
    model = ROOT / "build/tiny-models/llama-q8_0.gguf"
    with tempfile.TemporaryDirectory() as scratch:
        notes, store = Path(scratch, "notes"), Path(scratch, "store")
        write_notes(notes, args.files)
        common: list[str | Path] = [notes, "--store", store, "-m", model, "--embedder", "none"]
        print("add:", cost(args.binary, "add", *common))
        print("rm: ", cost(args.binary, "rm", *common))


if __name__ == "__main__":
    main()
