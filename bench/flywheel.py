#!/usr/bin/env python3
"""Measures the flywheel through the kvgraft command, and prints the figures of docs/figures.md.

It needs `scripts/build kvgraft_cli fill_library`. DATA is a folder of JSON Lines files:
  transfer.jsonl           id, question, answer, program, variants: [{question, answer}]
  lookalikes.jsonl         id, question, answer, program, lookalike: {question, answer}
  reworded.jsonl           id, question, answer, program, variants: [{kind, question, answer}]
  article_questions.jsonl  question
  humaneval.jsonl          as published
"""

from __future__ import annotations

import argparse
import json
import math
import os
import random
import re
import statistics
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

Record = dict[str, Any]


@dataclass
class Bench:
    options: argparse.Namespace

    def data(self, name: str) -> list[Record]:
        return parse((self.options.data / f"{name}.jsonl").read_text())

    def kvgraft(self, store: str, *arguments: str, records: Iterable[Record] = ()) -> str:
        command = [self.options.binary, *arguments, "--json", "--store", self.options.work / store]
        command += ["--threads", str(self.options.threads)]
        done = subprocess.run(command, input=unparse(records), stdout=subprocess.PIPE, text=True)
        if arguments[0] != "eval" or not done.stdout:  # It exits with 1 if an answer is wrong.
            done.check_returncode()
        return done.stdout

    def step(self, store: str, name: str, records: list[Record], *arguments: str) -> list[Record]:
        """Runs a command once: its results are kept, so that a long run can be resumed."""
        kept = self.options.work / f"{store}-{name}.jsonl"
        if not kept.exists():
            kept.write_text(self.kvgraft(store, *arguments, records=records) if records else "")
        return parse(kept.read_text())

    def learn(self, store: str, tasks: list[Record], *flags: str) -> list[Record]:
        return self.step(store, "learn", tasks, "learn", "-", *flags)

    def teach(self, store: str, tasks: list[Record]) -> list[Record]:
        effort = ("--samples", self.options.samples, "--token-budget", self.options.token_budget)
        return self.learn(store, tasks, "--teacher", self.options.teacher, *effort)

    def ask(self, store: str, name: str, cases: list[Record], via: str = "auto") -> list[Record]:
        questions = only(cases, "question")
        return self.step(store, name, questions, "ask", "--batch", "-", "--via", via, "--explain")

    @contextmanager
    def server(self, store: str, *flags: str) -> Iterator[Callable[..., Record]]:
        """Serves a store, and gives a function that sends its arguments to /v1/ask."""
        command = [self.options.binary, "serve", "--store", self.options.work / store, *flags]
        command += ["--json", "--port", "0", "--threads", str(self.options.threads), "--allow-code"]
        quiet = os.environ | {"KVGRAFT_LOG": "warn"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(question: str, **fields: object) -> Record:
            body = json.dumps({"question": question} | fields).encode()
            headers = {"Content-Type": "application/json"}
            with direct.open(urllib.request.Request(f"{url}/v1/ask", body, headers)) as reply:
                return dict(json.load(reply))

        with subprocess.Popen(command, stdout=subprocess.PIPE, env=quiet) as process:
            try:
                assert process.stdout
                url = json.loads(process.stdout.readline())["url"]
                yield ask
            finally:
                process.terminate()

    def route(self, store: str, name: str, cases: list[Record]) -> list[str | None]:
        results = self.step(store, name, only(cases, "question"), "route", "--batch", "-")
        return [result["source"] and result["source"]["id"] for result in results]

    def originals(self) -> list[Record]:
        """The transfer families, with each original deposited in the store "transfer"."""
        families = self.data("transfer")
        self.learn("transfer", only(families, "id", "question", "answer", "program"))
        return families

    def bare(self, families: list[Record]) -> tuple[list[Record], list[Record]]:
        """The first variant of the first families, and what the model alone makes of them."""
        cases = [family["variants"][0] for family in families[: self.options.families]]
        return cases, self.ask("transfer", "bare", cases, "bare")


def parse(lines: str) -> list[Record]:
    return [json.loads(line) for line in lines.splitlines()]


def unparse(records: Iterable[Record]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def only(records: list[Record], *fields: str) -> list[Record]:
    return [{field: record[field] for field in fields} for record in records]


def variants_of(families: list[Record]) -> list[Record]:
    return [variant | {"id": family["id"]} for family in families for variant in family["variants"]]


def is_right(case: Record, result: Record) -> bool:
    try:
        given, expected = (Fraction(row["answer"].replace(",", "")) for row in (result, case))
    except (AttributeError, ValueError, ZeroDivisionError):
        return False
    return math.isclose(given, expected, rel_tol=1e-9)


def share(outcomes: Iterable[bool]) -> str:
    """A proportion with its 95% Wilson interval."""
    counts = Counter(outcomes)
    hits, n, z = counts[True], counts.total(), 1.96
    if n == 0:
        return "0 of 0"
    middle = (hits + z * z / 2) / (n + z * z)
    half = z * math.sqrt(hits * (n - hits) / n + z * z / 4) / (n + z * z)
    return f"{hits} of {n} ({hits / n:.1%}; {middle - half:.1%} to {middle + half:.1%})"


def tokens(results: list[Record], kind: str) -> list[int]:
    return [result["usage"][f"{kind}_tokens"] for result in results]


def report(label: str, cases: list[Record], results: list[Record]) -> None:
    pairs = list(zip(cases, results, strict=True))
    print(f"{label}: {share(is_right(*pair) for pair in pairs)}")
    for basis in sorted({result["basis"] for result in results}):
        print(f"  {basis}: {share(is_right(c, r) for c, r in pairs if r['basis'] == basis)}")
    for kind in ("grafted", "computed", "decoded"):
        counts = tokens(results, kind)
        print(f"  {kind} tokens: mean {sum(counts) / len(counts):.1f}, most {max(counts)}")


def report_learning(results: list[Record]) -> None:
    print(f"learned: {share('entry' in result for result in results)}")
    print(f"  by rung: {dict(Counter(result['rung'] for result in results if 'rung' in result))}")
    for kind in ("computed", "decoded"):
        print(f"  {kind} tokens, failures included: {sum(tokens(results, kind))}")


def recurrence(bench: Bench) -> None:
    families = bench.originals()
    for via in ("auto", "graft"):
        report(f"via {via}", families, bench.ask("transfer", f"repeat-{via}", families, via))


def transfer(bench: Bench) -> None:
    variants = variants_of(bench.originals())
    report("via auto", variants, bench.ask("transfer", "auto", variants))


def via(bench: Bench) -> None:
    """The model writes each program, with the deposit as its example or with none."""
    families = bench.originals()
    variants = variants_of(families)
    grafted = bench.ask("transfer", "graft", variants, "graft")
    report("via graft", variants, grafted)
    every = bench.options.paste_every
    pasted = bench.ask("transfer", "paste", variants[::every], "paste")
    report("via paste", variants[::every], pasted)
    pairs = zip(grafted[::every], pasted, strict=True)
    print(f"same logits: {share(a['logits_sha256'] == b['logits_sha256'] for a, b in pairs)}")
    report("via bare", *bench.bare(families))


def routing(bench: Bench) -> None:
    variants = variants_of(bench.originals())
    chosen = zip(variants, bench.route("transfer", "routes", variants), strict=True)
    print(f"variants routed right: {share(variant['id'] == found for variant, found in chosen)}")
    foreign = bench.route("transfer", "foreign", bench.data("article_questions"))
    print(f"foreign questions refused: {share(found is None for found in foreign)}")


def fill(bench: Bench) -> None:
    """Fills a store with made-up tasks, whose words are as common as those of the real ones."""
    real = bench.data("transfer") + bench.data("lookalikes") + bench.data("reworded")
    words = re.findall(r"[a-z]+", " ".join(row["question"] for row in real).lower())
    generator = random.Random(0)
    tasks = only(real, "id", "question", "answer", "program")
    while len(tasks) < bench.options.deposits:
        a, b = generator.randrange(3, 999), generator.randrange(3, 999)
        first, second, third = (" ".join(generator.choices(words, k=12)) for _ in range(3))
        question = f"{first} {a} {second} {b} {third}?"
        program = f"a = {a}\nb = {b}\nprint(a * b)\n"
        tasks.append({"question": question, "answer": a * b, "program": program})
    generator.shuffle(tasks)
    command = [bench.options.binary.parent / "bench/fill_library", bench.options.work / "scale"]
    subprocess.run(command, input=unparse(tasks), text=True, check=True)
    # This computes the vectors of all, which takes minutes.
    bench.kvgraft("scale", "learn", "-", records=tasks[:1])


def scale(bench: Bench) -> None:
    """Times whole requests to a server, on the store that `fill` made."""
    rewordings = [v for v in variants_of(bench.data("reworded")) if v["kind"] == "reworded"]
    with bench.server("scale", "--judge", "none") as ask:
        for label, cases in {
            "same wording, with the program's run": variants_of(bench.data("transfer")),
            "reworded, with no judge": rewordings,
            "foreign": only(bench.data("article_questions")[:100], "question"),
        }.items():
            times, right = [], []
            for case in cases:
                start = time.perf_counter()
                result = ask(case["question"], only_known=True)
                times.append(1000 * (time.perf_counter() - start))
                right.append((result["source"] or {}).get("id") == case.get("id"))
            median, high = statistics.median(times), statistics.quantiles(times, n=10)[-1]
            print(f"{label}: median {median:.1f} ms, 90% under {high:.1f}; right {share(right)}")


def loop(bench: Bench) -> None:
    families = bench.data("transfer")[: bench.options.families]
    learned = bench.teach("loop", only(families, "id", "question", "answer"))
    report_learning(learned)
    variants = variants_of([f for f, r in zip(families, learned, strict=True) if "entry" in r])
    report("variants of learned families", variants, bench.ask("loop", "learned", variants))

    cases, before = bench.bare(families)
    report("first variants, before", cases, before)
    # Where the router abstains, the prompt is the bare one, and so the reply is too.
    routes = bench.route("loop", "routes", cases)
    routed = [case for case, found in zip(cases, routes, strict=True) if found]
    answers = iter(bench.ask("loop", "after", routed))
    after = [next(answers) if found else bare for found, bare in zip(routes, before, strict=True)]
    report("first variants, after", cases, after)


def contest(bench: Bench) -> None:
    """The small model with what it has learned from answers alone, against its teacher alone."""
    families = bench.data("transfer")[: bench.options.contest_families]
    teacher = bench.options.contest_teacher
    tasks = only(families, "id", "question", "answer")
    report_learning(bench.learn("contest", tasks, "--teacher", teacher))
    variants = variants_of(families)
    report("with its library", variants, bench.ask("contest", "library", variants))
    # Requests that share a batch get the same logits, far sooner.
    flags = ("-m", teacher, "-c", "2048", "--parallel", "12", "--no-cache")
    with bench.server("teacher", *flags) as ask, ThreadPoolExecutor(12) as pool:
        alone = list(pool.map(lambda v: ask(v["question"], via="bare", max_tokens=1024), variants))
    (bench.options.work / "contest-teacher.jsonl").write_text(unparse(alone))
    report("the teacher alone", variants, alone)


def humaneval(bench: Bench) -> None:
    tasks = only(bench.data("humaneval")[:20], "task_id", "prompt", "entry_point", "test")
    learned = bench.teach("humaneval", tasks)
    report_learning(learned)
    known = [{"question": t["prompt"]} for t, r in zip(tasks, learned, strict=True) if "entry" in r]
    results = bench.ask("humaneval", "auto", known)
    print(f"recalled: {share(result['basis'] == 'recalled' for result in results)}")


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="KVGRAFT_MODEL and KVGRAFT_JUDGE choose the models.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK", help="for stores and raw results")
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "build/kvgraft")
    parser.add_argument("--threads", type=int, default=0)
    return parser


def run_parts(parser: argparse.ArgumentParser, parts: list[Callable[[Bench], None]]) -> None:
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        print(f"\n## {name}", flush=True)
        by_name[name](Bench(options))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--teacher", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--samples", default="0", help="as for kvgraft learn")
    parser.add_argument("--token-budget", default="256", help="as for kvgraft learn")
    parser.add_argument("--families", type=int, default=40, help="for the loop and --via bare")
    parser.add_argument("--contest-teacher", default="HuggingFaceTB/SmolLM3-3B:q4_k_m")
    parser.add_argument("--contest-families", type=int, default=20)
    parser.add_argument("--paste-every", type=int, default=8, help="paste every Nth variant")
    parser.add_argument("--deposits", type=int, default=100_000)
    parts = (recurrence, transfer, via, routing, fill, scale, loop, contest, humaneval)
    run_parts(parser, list(parts))


if __name__ == "__main__":
    main()
