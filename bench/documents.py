#!/usr/bin/env python3
"""Measures answering from documents through the kvgraft command: the figures of docs/figures.md.

DATA holds articles/*.txt with article_questions.jsonl (question, answer), articles.LANGUAGE.jsonl
(title, text, questions), faq.jsonl (id, question, answers, asked) and gsm8k.jsonl (question).
`manuals` reads Debian's git-doc and apache2-doc under --debian; its questions are model-labelled.
Stores are kept in WORK, so that `timing` and `search` can follow on a quiet machine.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flywheel import Record, only, parse, share

ROOT = Path(__file__).resolve().parents[1]
TINY = ROOT / "build/tiny-models/llama-q8_0.gguf"
BYTES_PER_TOKEN = 4.5  # Of the articles, for SmolLM2.
FILE_BYTES = 500_000
BYTES_PER_DECOY = 60_000
WORDS = (
    ("amber", "crimson", "golden", "green", "iron", "marble", "old", "silver", "violet", "wooden"),
    ("archive", "cellar", "gate", "harbour", "locker", "mill", "safe", "tower", "vault", "wing"),
    ("Bergen", "Cairo", "Dublin", "Kyoto", "Lagos", "Lima", "Oslo", "Perth", "Quito", "Riga"),
)


class Run(NamedTuple):
    results: list[Record]
    seconds: float
    cpu_seconds: float
    peak_mib: float


@dataclass
class Bench:
    options: argparse.Namespace

    def data(self, name: str) -> list[Record]:
        return parse((self.options.data / f"{name}.jsonl").read_text())

    def half(self, rows: list[Record], other: bool = False) -> list[Record]:
        """The odd rows, counted from 1, chose the ranking's weights. The even rows are held out."""
        return rows[(self.options.half == "even") != other :: 2]

    def add_texts(self, store: str, texts: dict[str, str], tenant: str = "") -> None:
        folder = self.options.work / f"{tenant or store}-files"
        folder.mkdir(exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
        self.kvgraft(store, "add", folder, *["--tenant", tenant] * bool(tenant))

    def articles(self, language: str) -> list[Record]:
        """Each with its `text`, under its title, and its `questions`."""
        if language != "en":
            rows = self.data(f"articles.{language}")
            return [row | {"text": f"{row['title']}\n\n{row['text']}"} for row in rows]
        asked = self.data("article_questions")
        return [
            {"text": file.read_text(), "questions": [q for q in asked if q["article"] == file.name]}
            for file in sorted((self.options.data / "articles").glob("*.txt"))
        ]

    def routes(self, store: str, cases: list[Record]) -> list[tuple[Record, Record]]:
        return list(zip(self.kvgraft(store, "route", cases=cases).results, cases, strict=True))

    def kvgraft(self, store: str, *arguments: object, cases: list[Record] | None = None) -> Run:
        command = [self.options.binary, *arguments, "--json", "--store", self.options.work / store]
        command += ["--threads", self.options.threads]
        with tempfile.TemporaryFile("w+") as questions, tempfile.TemporaryFile("w+") as output:
            if cases is not None:
                command += ["--batch", "-"]
                questions.writelines(json.dumps(row) + "\n" for row in only(cases, "question"))
                questions.seek(0)
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), stdin=questions, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status != 0:
                sys.exit(f"kvgraft {arguments[0]} failed")
            output.seek(0)
            cpu_seconds = usage.ru_utime + usage.ru_stime
            return Run(parse(output.read()), seconds, cpu_seconds, usage.ru_maxrss / 1024)

    def sentences(self) -> list[str]:
        articles = sorted((self.options.data / "articles").glob("*.txt"))
        lines = [line for article in articles for line in article.read_text().splitlines()[1:]]
        return [sentence for line in lines if line for sentence in re.split(r"(?<=\.) ", line)]

    def haystack(self, name: str, size: int, needles: int) -> tuple[Path, list[Record]]:
        """Writes `size` bytes of the articles' sentences in random order, with facts among them.

        Needles lie at even depths. No word gives one away: decoys have the same wording and draw
        on the same 30 words, and for each needle three of them differ from it in a single word.
        """
        generator = random.Random(0)
        things = list(itertools.product(*WORDS))
        generator.shuffle(things)
        wanted, others = things[:needles], things[needles:]
        decoys = [
            next(o for o in others if o[:i] + o[i + 1 :] == thing[:i] + thing[i + 1 :])
            for thing in wanted
            for i in range(len(WORDS))
        ] + generator.choices(others, k=size // BYTES_PER_DECOY)

        pool = self.sentences()
        text = generator.choices(pool, k=round(size / (statistics.mean(map(len, pool)) + 1)))
        depths = [(len(text) - 1) * i // (needles - 1) for i in range(needles)]
        depths += generator.sample(range(len(text)), len(decoys))
        cases = []
        for thing, depth in zip(wanted + decoys, depths, strict=True):
            subject, code = "{} {} in {}".format(*thing), str(generator.randrange(10**5, 10**6))
            text[depth] += f" The access code for the {subject} is {code}."
            cases.append(
                {"question": f"What is the access code for the {subject}?", "answer": code}
            )

        folder = self.options.work / f"{name}-files"
        folder.mkdir(exist_ok=True)
        step = len(text) * FILE_BYTES // size
        for start in range(0, len(text), step):
            part = text[start : start + step]
            paragraphs = (" ".join(part[i : i + 5]) for i in range(0, len(part), 5))
            (folder / f"part{start:09}.txt").write_text("\n\n".join(paragraphs))
        return folder, cases[:needles]


def holds(text: str | None, case: Record) -> bool:
    return case["answer"].lower() in (text or "").lower()


def passage_holds(result: Record, case: Record) -> bool:
    return holds(result["source"] and result["source"]["text"], case)


def report_replies(label: str, cases: list[Record], results: list[Record]) -> None:
    pairs = list(zip(results, cases, strict=True))
    if any(result["source"] for result in results):
        print(f"{label}, passage holds the answer: {share(passage_holds(*p) for p in pairs)}")
    print(f"{label}, reply holds the answer: {share(holds(r['text'], c) for r, c in pairs)}")


def report_exactness(grafted: list[Record], pasted: list[Record]) -> None:
    exact = (
        a["logits_sha256"] == b["logits_sha256"]
        and a["usage"]["grafted_tokens"] > len(a["source"]["text"]) / 5
        and b["usage"]["grafted_tokens"] == 0
        for a, b in zip(grafted, pasted, strict=True)
        if a["source"]
    )
    print(f"grafted, with the logits of --via paste: {share(exact)}")


def report_refusals(label: str, routes: list[tuple[Record, Record]]) -> None:
    print(f"{label} refused: {share(route['source'] is None for route, _ in routes)}")


def questions_of(articles: list[Record]) -> list[Record]:
    return [question for article in articles for question in article["questions"]]


def routing(bench: Bench) -> None:
    bench.kvgraft("articles", "add", bench.options.data / "articles")
    routes = bench.routes("articles", bench.half(bench.data("article_questions")))
    print(f"passage holds the answer: {share(passage_holds(*pair) for pair in routes)}")
    report_refusals("foreign questions", bench.routes("articles", bench.half(bench.data("gsm8k"))))


def languages(bench: Bench) -> None:
    for language in bench.options.languages:
        store, articles = f"articles.{language}", bench.articles(language)
        texts = {f"{i}.txt": row["text"] for i, row in enumerate(articles)}
        bench.add_texts(store, texts)
        routes = bench.routes(store, bench.half(questions_of(articles)))
        print(f"{language}, passage holds the answer: {share(passage_holds(*p) for p in routes)}")

        bench.add_texts(f"{store}-part", dict(itertools.islice(texts.items(), 0, None, 2)))
        foreign = bench.routes(f"{store}-part", bench.half(questions_of(articles[1::2])))
        report_refusals(f"{language}, on left-out articles", foreign)


def quotes(bench: Bench) -> None:
    """Two libraries each hold every other article, and each question is asked of both."""
    for language in bench.options.languages:
        articles = bench.articles(language)
        own: list[tuple[Record, Record]] = []
        foreign: list[Record] = []
        for part in (0, 1):
            texts = {f"{i}.txt": row["text"] for i, row in enumerate(articles) if i % 2 == part}
            bench.add_texts("quotes", texts, tenant=f"{language}-{part}")
        for part in (0, 1):
            cases = bench.half(questions_of(articles[part::2]))
            cases = random.Random(0).sample(cases, bench.options.questions // 2)
            ask = ("ask", "-n", 1, "--budget", "20G", "--tenant")
            results = bench.kvgraft("quotes", *ask, f"{language}-{part}", cases=cases).results
            own += zip(results, cases, strict=True)
            foreign += bench.kvgraft("quotes", *ask, f"{language}-{1 - part}", cases=cases).results
        (bench.options.work / f"quotes.{language}.json").write_text(json.dumps([own, foreign]))
        quoted = [result["quote"] for result, _ in own if result["quote"]]
        print(f"{language}, quote holds the answer: {share(holds(r['quote'], c) for r, c in own)}")
        print(f"{language}, cited: {len(quoted)}, in {statistics.median(map(len, quoted))} letters")
        print(f"{language}, left out and cited: {share(bool(r['source']) for r in foreign)}")


def faq(bench: Bench) -> None:
    def asked(threads: list[Record]) -> list[Record]:
        return [{"question": q, "name": f"{t['id']}.md"} for t in threads for q in t["asked"]]

    store, threads = f"faq-{bench.options.half}", bench.half(bench.data("faq"))
    texts = {f"{t['id']}.md": "\n\n".join([f"# {t['question']}", *t["answers"]]) for t in threads}
    bench.add_texts(store, texts)
    right = (
        route["source"] is not None and Path(route["source"]["name"]).name == case["name"]
        for route, case in bench.routes(store, asked(threads))
    )
    print(f"routed to their thread: {share(right)}")
    left_out = asked(bench.half(bench.data("faq"), other=True))
    report_refusals("questions of left-out threads", bench.routes(store, left_out))


def manuals(bench: Bench) -> None:
    cases = parse((ROOT / "bench/manual_questions.jsonl").read_text())
    docs = bench.options.debian / "usr/share/doc"
    for name, folder, pattern in (
        ("git", docs / "git-doc", "git*.html"),
        ("apache", docs / "apache2-doc/manual/en", "**/*.html"),
    ):
        bench.kvgraft(name, "add", *folder.glob(pattern))
        found = []
        for case in (case for case in cases if case["manual"] == name):
            hits = bench.kvgraft(name, "search", case["question"], "-k", 5).results
            pages = {str((folder / page).resolve()) for page in case["pages"]}
            found.append({"right": any(hit["name"] in pages for hit in hits)})
        for label, rows in (("all", found), (bench.options.half, bench.half(found))):
            print(f"{name}, {label}, right page in five hits: {share(r['right'] for r in rows)}")


def search(bench: Bench) -> None:
    """Looks for each needle in a running server."""
    size = round(bench.options.search_tokens * BYTES_PER_TOKEN)
    store = f"search-{size}"
    folder, cases = bench.haystack(store, size, needles=50)
    added = bench.kvgraft(store, "add", folder, *["--no-embed"] * bench.options.no_embed)
    print(f"add: {added.cpu_seconds:.1f} s of CPU time, peak {added.peak_mib:.0f} MiB")

    command = [bench.options.binary, "serve", "--json", "--port", 0, "-m", TINY]
    command += ["--threads", bench.options.threads, "--store", bench.options.work / store]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            url = json.loads(server.stdout.readline())["url"] + "/v1/search"
            milliseconds, first = [], []
            for case in cases:
                body = json.dumps({"query": case["question"]}).encode()
                request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
                start = time.perf_counter()
                with urllib.request.urlopen(request) as reply:
                    first.append(holds(json.load(reply)["results"][0]["text"], case))
                milliseconds.append(1000 * (time.perf_counter() - start))
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        finally:
            server.terminate()
    print(f"needles that are the first hit: {share(first)}")
    print(
        f"search: {milliseconds[0]:.0f} ms at first, then {statistics.median(milliseconds[1:]):.0f}"
        f" ms median and {max(milliseconds[1:]):.0f} ms at most; peak {int(peak[0]) >> 10} MiB"
    )


def answers(bench: Bench) -> None:
    bench.kvgraft("articles", "add", "--eager", bench.options.data / "articles")
    cases = random.Random(0).sample(bench.data("article_questions"), bench.options.questions)

    def ask(via: str, asked: list[Record]) -> list[Record]:
        return bench.kvgraft("articles", "ask", "-n", 48, "--via", via, cases=asked).results

    grafted = ask("auto", cases)
    report_replies("grafted", cases, grafted)
    report_replies("bare", cases, ask("bare", cases))
    every = bench.options.paste_every
    report_exactness(grafted[::every], ask("paste", cases[::every]))


def tiny_stores(bench: Bench) -> dict[str, int]:
    """Names and bytes. A byte is a token for the tiny model."""
    return {"small": bench.options.computed_tokens // 10, "large": bench.options.computed_tokens}


def needles(bench: Bench) -> None:
    for store, size in tiny_stores(bench).items():
        folder, cases = bench.haystack(store, size, needles=50)
        added = bench.kvgraft(store, "add", "--eager", folder, "-m", TINY)
        tokens = sum(result["usage"]["computed_tokens"] for result in added.results)
        print(f"{store}: {tokens} tokens computed, peak {added.peak_mib:.0f} MiB")
        grafted, pasted = (
            bench.kvgraft(store, "ask", "-m", TINY, "-n", 4, "--via", via, cases=cases).results
            for via in ("auto", "paste")
        )
        routed = zip(grafted, cases, strict=True)
        print(f"routed to their passage: {share(passage_holds(*pair) for pair in routed)}")
        report_exactness(grafted, pasted)


def timing(bench: Bench) -> None:
    """Asks the stores of `needles` in turn, each question in a new process and in new words."""
    stores = tiny_stores(bench)
    cases = {store: bench.haystack(store, size, needles=50)[1] for store, size in stores.items()}
    runs: dict[str, list[Run]] = {store: [] for store in stores}
    opening = "".join(random.choices("*+-:;<=>#", k=4))
    for number, store in itertools.product(range(50), stores):
        question = f"({opening}) {cases[store][number]['question']}"
        runs[store].append(bench.kvgraft(store, "ask", question, "-m", TINY, "-n", 1))
    for label, figure in {
        "first token, ms": lambda run: run.results[0]["timings"]["first_token_ms"],
        "whole command, ms": lambda run: 1000 * run.seconds,
        "peak memory, MiB": lambda run: run.peak_mib,
    }.items():
        small, large = (statistics.median(map(figure, runs[store])) for store in stores)
        print(f"{label}: {small:.1f} small, {large:.1f} large, {large / small:.2f} times")


def lazy(bench: Bench) -> None:
    for tokens in (bench.options.lazy_tokens // 10, bench.options.lazy_tokens):
        store = f"lazy-{tokens}"
        folder, cases = bench.haystack(store, round(tokens * BYTES_PER_TOKEN), needles=20)
        added = bench.kvgraft(store, "add", "--no-embed", folder)
        print(
            f"{tokens} tokens:"
            f" {sum(result['passages'] for result in added.results)} passages,"
            f" {added.cpu_seconds:.1f} s of CPU time, peak {added.peak_mib:.0f} MiB"
        )
    report_replies("needles", cases, bench.kvgraft(store, "ask", "-n", 32, cases=cases).results)


def refusals(bench: Bench) -> None:
    """Each file is added beside a good one. Scanned PDFs are in the tests."""
    for case in ("good", "binary", "loop", "line", "large"):
        folder = Path(tempfile.mkdtemp(dir=bench.options.work))
        (folder / "good.txt").write_text(f"A good file, in {folder.name}.")
        bad = folder / f"{case}.txt"
        if case == "loop":
            bad.symlink_to(folder)
        elif case != "good":
            piece = {"binary": os.urandom(10**6), "line": b"word " * 200_000}
            with bad.open("wb") as file:
                for _ in range(300 if case == "large" else 100):
                    file.write(piece.get(case, b"line\n" * 200_000))
        run = bench.kvgraft("refusals", "add", folder, "-m", TINY)
        bad.unlink()
        statuses = sorted(result["status"] for result in run.results)
        print(f"{case}: {statuses}, {run.seconds:.2f} s, peak {run.peak_mib:.0f} MiB")


def main() -> None:
    quality = (routing, languages, quotes, faq, manuals, answers)
    steps = {step.__name__: step for step in (*quality, needles, timing, search, lazy, refusals)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", choices=steps, default=list(steps))
    parser.add_argument("--binary", type=Path, default=ROOT / "build/kvgraft")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--half", choices=("odd", "even"), default="even")
    parser.add_argument(
        "--debian", type=Path, default=Path("/"), help="where packages are unpacked"
    )
    parser.add_argument("--languages", nargs="+", default=["en", "de", "ru", "zh"])
    parser.add_argument("--search-tokens", type=int, default=3_000_000)
    parser.add_argument("--no-embed", action="store_true", help="for `search`")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--paste-every", type=int, default=1)
    parser.add_argument("--computed-tokens", type=int, default=3_000_000)
    parser.add_argument("--lazy-tokens", type=int, default=30_000_000)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        print(f"# {name}", flush=True)
        steps[name](Bench(options))


if __name__ == "__main__":
    main()
