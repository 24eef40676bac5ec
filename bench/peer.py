#!/usr/bin/env python3
"""Compare speed with natively built llama.cpp, and with another build, in interleaved rounds.

llama.cpp runs with its repacking on and off, and is credited with the better of its `--flash`
settings. $KVGRAFT names the build that is measured.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import llama_peer
import random_model
from speculation import ESSAYS, chat

KVGRAFT = Path(os.environ.get("KVGRAFT", llama_peer.ROOT / "build/kvgraft"))
PREFILL, DECODE = "prefill_tokens_per_second", "decode_tokens_per_second"
BANDWIDTH = "memory_bytes_per_second"
DECODED = 64
# With the bytes of state that a token takes.
MODELS = {
    "135M": ("SmolLM2-135M-Instruct:q8_0", 23_040),
    "360M": ("SmolLM2-360M-Instruct:q8_0", 40_960),
    "360M Q4_0": ("SmolLM2-360M-Instruct:q4_0", 40_960),
    "1.7B": ("SmolLM2-1.7B-Instruct:q4_k_m", 196_608),
    "3B": ("SmolLM3-3B:q4_k_m", 73_728),
}
TYPES = "q4_1 q5_1 q2_K q3_K mxfp4 iq4_nl iq4_xs iq3_s iq3_xxs iq2_s iq2_xs iq2_xxs iq1_m iq1_s"
# One token each.
WORDS = "the of and water house light stone river small north paper green table music"

Figures = dict[str, Any]


def kvgraft(*arguments: object, binary: Path = KVGRAFT, **variables: str) -> Figures:
    command = [str(word) for word in (binary, *arguments, "--json")]
    figures: Figures = json.loads(subprocess.check_output(command, env=os.environ | variables))
    return figures


@dataclass(frozen=True)
class Build:
    binary: Path
    folder: Path
    threads: int
    isa: str = ""

    def __call__(self, *arguments: object) -> Figures:
        flags = ["-t", self.threads, "--store", self.folder]
        isa = {"KVGRAFT_ISA": self.isa} if self.isa else {}
        return kvgraft(*arguments, *flags, binary=self.binary, KVGRAFT_LOG="off", **isa)

    def bench(self, model: Path, prompt: int) -> Figures:
        """A short prompt counts as the median of three, since the first also maps the weights."""
        repeats = 3 if prompt < 1000 else 1
        return self("bench", "-m", model, "-p", prompt, "-n", DECODED, "-r", repeats, "--no-graft")

    def run(self, model: Path, text: str, tokens: int, *flags: object) -> Figures:
        result = self("run", "-m", model, "-p", text, "-n", tokens, "--ignore-eos", *flags)
        timings = result["timings"]
        return {**timings, DECODE: 1000 * (tokens - 1) / (timings["decode_ms"] or 1)}

    def run_anew(self, model: Path, text: str, tokens: int, *flags: object) -> Figures:
        shutil.rmtree(self.folder, ignore_errors=True)
        return self.run(model, text, tokens, *flags)


def text_of(tokens: int) -> str:
    return " ".join(random.Random(1).choices(WORDS.split(), k=tokens))


class Table:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        binaries = [KVGRAFT, *filter(None, [args.baseline])]
        self.builds = [Build(b, folder / str(i), args.threads) for i, b in enumerate(binaries)]

    def pull(self, size: str) -> Path:
        return Path(self.builds[0]("pull", f"HuggingFaceTB/{MODELS[size][0]}")["path"])

    def peers(self, model: Path, prompt: int, decode: int, stored: bool = False) -> list[Any]:
        job = {"model": model, "prompt": prompt, "decode": decode, "threads": self.args.threads}
        return [
            partial(
                llama_peer.call,
                "speed",
                flash=flash == "on",
                repack=repack,
                state=self.folder / f"{model.parent.name}-{prompt}-{flash}" if stored else "",
                **job,
            )
            for repack in (True, False)
            for flash in self.args.flash
        ]

    def rows(
        self,
        names: dict[str, str],
        work: Callable[[Build], Figures],
        peers: list[Callable[[], Figures]],
        builds: list[Build] | None = None,
    ) -> list[Figures]:
        """Prints a row for each figure in `names`, and returns the first build's runs.

        A first round, which is not counted, fills the caches and stores.
        """
        ours = [partial(work, build) for build in builds or self.builds]
        rounds = [[arm() for arm in ours + peers] for _ in range(self.args.rounds + 1)][1:]
        arms = list(zip(*rounds, strict=True))
        for key, name in names.items():
            values = [[run[key] for run in runs] for runs in arms]
            own, others = values[0], values[len(ours) :]
            best = max if key.endswith("per_second") else min
            sides = [others[: len(others) // 2], others[len(others) // 2 :]]
            rivals = [values[1] if len(ours) > 1 else []]
            rivals += [best(side, key=statistics.median, default=[]) for side in sides]
            cells = [f"{statistics.median(own):.4g}", *(cell(own, rival) for rival in rivals)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
        return list(arms[0])

    def short(self) -> None:
        for size in ("360M", "360M Q4_0", "1.7B", "3B"):
            model = self.pull(size)
            names = {PREFILL: f"prefill of 500, {size}", DECODE: f"decode after it, {size}"}
            work = partial(Build.bench, model=model, prompt=500)
            print_share(self.rows(names, work, self.peers(model, 500, 32)), model, size, 500)

    def long(self) -> None:
        model = self.pull("135M")
        work = partial(Build.bench, model=model, prompt=8000)
        self.rows({PREFILL: "prefill of 8,000, 135M"}, work, self.peers(model, 8000, 1))

    def deep(self) -> None:
        small = self.pull("135M")

        def work(build: Build, model: Path) -> Figures:
            run = build.run(model, text_of(8000), DECODED, "--draft=0")
            return run | {BANDWIDTH: build.bench(small, 8)[BANDWIDTH]}  # It changes over time.

        for size in ("135M", "3B"):
            model = self.pull(size)
            names = {DECODE: f"decode at depth 8,000, {size}"}
            peers = self.peers(model, 8000, 16, stored=True)
            print_share(self.rows(names, partial(work, model=model), peers), model, size, 8000)

    def vnni(self) -> None:
        builds = [replace(self.builds[0], isa=isa) for isa in ("avx-vnni", "avx2")]
        for size in ("360M", "1.7B"):
            work = partial(Build.bench, model=self.pull(size), prompt=500)
            self.rows({PREFILL: f"prefill with AVX-VNNI, against AVX2, {size}"}, work, [], builds)

    def drafts(self) -> None:
        model = self.pull("1.7B")
        peers = self.peers(model, 100, DECODED)
        seen = partial(Build.run, model=model, text=chat(ESSAYS[2]), tokens=200)
        self.rows({DECODE: "a reply of 200 that the store has seen, 1.7B"}, seen, peers)
        self.rows(
            {DECODE: "a sampled reply of 200 that is new, 1.7B"},
            lambda build: build.run_anew(model, chat(ESSAYS[0]), 200, "--temp=1.2"),
            peers,
        )

    def start(self) -> None:
        model = self.pull("3B")
        names = {"load_ms": "load_ms, 3B", "first_token_ms": "its first token, ms"}
        self.rows(names, lambda build: build.run_anew(model, "Hello", 1), self.peers(model, 1, 1))
        model = self.pull("135M")
        names = {"load_ms": "load_ms, 135M", "first_token_ms": "its first token behind 4,000, ms"}
        work = partial(Build.run, model=model, text=text_of(4000), tokens=1)
        self.rows(names, work, self.peers(model, 4000, 1, stored=True))

    def memory(self) -> None:
        for size in ("360M", "3B"):
            model = self.pull(size)
            work = partial(Build.bench, model=model, prompt=500)
            self.rows({"peak_memory_bytes": f"peak bytes, {size}"}, work, self.peers(model, 500, 8))

    def types(self) -> None:
        for name in self.args.types:
            model = self.folder / f"{name}.gguf"
            # In a process of its own, because a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(random_model.write, model, name).result()
            names = {PREFILL: f"prefill of 128, {name}", DECODE: f"decode, {name}"}
            work = partial(Build.bench, model=model, prompt=128)
            self.rows(names, work, self.peers(model, 128, DECODED))
            model.unlink()

    def busy(self) -> None:
        spin = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nwhile 1: pass"
        with subprocess.Popen([sys.executable, "-c", spin]) as rival:
            try:
                work = partial(Build.bench, model=self.pull("360M"), prompt=64)
                self.rows({DECODE: "decode beside a busy process, 360M"}, work, [])
            finally:
                rival.kill()


def print_share(runs: list[Figures], model: Path, size: str, depth: int) -> None:
    """These models are dense, with tied embeddings: a token reads the file and all state."""
    read = model.stat().st_size + depth * MODELS[size][1]
    shares = [run[DECODE] * read / run[BANDWIDTH] for run in runs]
    rates = sorted(round(run[BANDWIDTH] / 1e9) for run in runs)
    print(f"| its share of the bandwidth | {statistics.median(shares):.0%} of {rates} GB/s |")


def cell(own: list[float], rival: list[float]) -> str:
    """The rival's median, and the median of our ratios to it within a round."""
    if not rival:
        return ""
    ratio = statistics.median(a / b for a, b in zip(own, rival, strict=True))
    return f"{statistics.median(rival):.4g} ({ratio:.2f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["short", "long", "deep", "vnni", "drafts", "start", "memory", "types", "busy"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--types", nargs="+", default=TYPES.split(), help="on random models")
    parser.add_argument("--baseline", type=Path, help="another kvgraft to compare with")
    parser.add_argument(
        "--flash",
        nargs="*",
        choices=["on", "off"],
        default=["on", "off"],
        help="none: no llama.cpp",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    print("| work | kvgraft | baseline | llama.cpp, repacking | llama.cpp, not |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        table = Table(args, Path(folder))
        for part in args.only:
            getattr(table, part)()


if __name__ == "__main__":
    main()
