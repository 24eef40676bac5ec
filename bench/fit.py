#!/usr/bin/env python3
"""Measures with `kvgraft eval` which questions the deposits answer, for docs/figures.md.

DATA is a folder of JSON Lines files, and of the databases that their queries read:
  office_tasks, office_asked    tasks; kind, question, answer (null if it must be declined)
  chinook_tasks, chinook_asked  queries; kind, question, rows
  near_misses                   known, asked, same
  reworded, aime25_programs     a task with variants: [{kind, question, answer}]
  lookalikes                    a task with a lookalike: {question, answer}
  faq                           id, question, answers, asked
  geography                     asked: [{question, sql, rows}]
  streams/house.de, .zh-CN      question, answer, task

Each figure is given for the even rows of its file, and for all.
"""

from __future__ import annotations

import random
import statistics
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from flywheel import Bench, Record, make_parser, only, run_parts, share, unparse

TASK = ("id", "question", "answer", "program")


class Case(NamedTuple):
    row: int  # Of its file, from 0.
    kind: str
    question: str
    answer: str | None


def evaluate(bench: Bench, store: str, cases: list[Case], *flags: str) -> list[str]:
    """For each case, "right", "wrong" or "declined"."""
    records = [{"question": case.question, "answer": case.answer} for case in cases]
    (result,) = bench.step(store, "eval", records, "eval", "-", "--explain", *flags)

    def listed(name: str) -> set[str]:
        return {" ".join(mistake["question"].split()) for mistake in result[name]}

    wrong, missed = listed("wrong_answers"), listed("missed")

    def outcome(case: Case) -> str:
        question = " ".join(case.question.split())
        if question in wrong:
            return "wrong"
        return "declined" if question in missed or case.answer is None else "right"

    return [outcome(case) for case in cases]


def report(cases: list[Case], outcomes: list[str]) -> None:
    def counts(label: str, chosen: Iterable[tuple[Case, str]]) -> None:
        pairs = list(chosen)
        fitting = [outcome == "right" for case, outcome in pairs if case.answer is not None]
        wrong = Counter(outcome for _, outcome in pairs)["wrong"]
        print(f"  {label}: right {share(fitting)}; wrong {wrong} of {len(pairs)}")

    kinds = sorted({case.kind for case in cases})
    for kind in [*kinds, None] if len(kinds) > 1 else [None]:
        pairs = [pair for pair in zip(cases, outcomes, strict=True) if kind in (None, pair[0].kind)]
        print(kind or "all kinds")
        counts("even", (pair for pair in pairs if pair[0].row % 2 == 1))
        counts("all ", pairs)


def measure(bench: Bench, store: str, cases: list[Case], *flags: str) -> None:
    report(cases, evaluate(bench, store, cases, *flags))


def text_of(rows: list[list[object]] | None) -> str | None:
    if rows is None:
        return None
    return "\n".join(", ".join(map(str, row)) for row in rows) or "(no rows)"


def office(bench: Bench) -> None:
    bench.learn("office", bench.data("office_tasks"), "--no-solve")
    rows = enumerate(bench.data("office_asked"))
    cases = [Case(i, row["kind"], row["question"], row["answer"]) for i, row in rows]
    measure(bench, "office", cases, "--today", "2027-01-01")


def chinook(bench: Bench) -> None:
    file = str(bench.options.data / "chinook.sqlite")
    bench.learn("chinook", bench.data("chinook_tasks"), "--confirmed", "--attach", file)
    cases = [
        Case(
            i,
            row["kind"],
            row["question"],
            None if row["kind"] == "other" else text_of(row["rows"]),
        )
        for i, row in enumerate(bench.data("chinook_asked"))
    ]
    measure(bench, "chinook", cases, "--today", "2026-12-29")


def near_misses(bench: Bench) -> None:
    rows = bench.data("near_misses")
    texts = {row["known"]: f"The answer to: {row['known']}" for row in rows}
    bench.learn("near", [{"question": q, "answer": a} for q, a in texts.items()], "--confirmed")
    cases = [
        Case(i, "", row["asked"], texts[row["known"]] if row["same"] else None)
        for i, row in enumerate(rows)
    ]
    measure(bench, "near", cases)


def families(bench: Bench, name: str) -> None:
    """A variant that needs another formula still has an answer, and that one is not wrong."""
    rows = bench.data(name)
    bench.learn(name, only(rows, *TASK), "--no-solve")
    cases = [
        Case(i, variant.get("kind", "").split("+")[0], variant["question"], variant["answer"])
        for i, row in enumerate(rows)
        for variant in row.get("variants") or [row["lookalike"]]
    ]
    measure(bench, name, cases)


def reworded(bench: Bench) -> None:
    families(bench, "reworded")


def lookalikes(bench: Bench) -> None:
    families(bench, "lookalikes")


def aime(bench: Bench) -> None:
    families(bench, "aime25_programs")


def faq(bench: Bench) -> None:
    """Foreign questions are put to a library of the threads of the other parity."""
    threads = list(enumerate(bench.data("faq")))

    def run(store: str, known: list[tuple[int, Record]]) -> tuple[list[Case], list[str]]:
        tasks = [{"question": t["question"], "answer": f"See thread {t['id']}."} for _, t in known]
        bench.learn(store, tasks, "--confirmed")
        is_own = len(known) == len(threads)
        cases = [
            Case(i, "", question, f"See thread {thread['id']}." if is_own else None)
            for i, thread in threads
            if is_own or (i, thread) not in known
            for question in thread["asked"]
        ]
        return cases, evaluate(bench, store, cases)

    report(*run("faq", threads))
    print("questions of other threads:")
    one, other = run("faq-odd", threads[::2]), run("faq-even", threads[1::2])
    report(one[0] + other[0], one[1] + other[1])


def geography(bench: Bench) -> None:
    """Asks in random order, and teaches each question that was not answered rightly."""
    asked = [(i, one) for i, row in enumerate(bench.data("geography")) for one in row["asked"]]
    random.Random(0).shuffle(asked)
    flags = ("--attach", str(bench.options.data / "geography.sqlite"), "--confirmed")
    store = f"geography-{time.time_ns()}"
    outcomes, results = [], []
    with bench.server(store) as ask:
        for _, one in asked:
            # These queries repeat rows at will, so the rows are compared as sets.
            results.append(ask(one["question"], only_known=True) | {"asked": one["question"]})
            rows = results[-1]["rows"]
            is_same = rows is not None and set(map(tuple, rows)) == set(map(tuple, one["rows"]))
            outcomes.append("right" if is_same else "declined" if rows is None else "wrong")
            if not is_same:
                bench.kvgraft(store, "learn", "-", *flags, records=only([one], "question", "sql"))
    kept = [result | {"outcome": one} for result, one in zip(results, outcomes, strict=True)]
    (bench.options.work / "geography.jsonl").write_text(unparse(kept))
    report([Case(i, "", one["question"], text_of(one["rows"])) for i, one in asked], outcomes)


def streams(bench: Bench) -> None:
    for language in ("de", "zh-CN"):
        rows = list(enumerate(bench.data(f"streams/house.{language}")))
        bench.learn(language, [row["task"] for _, row in rows[:200]], "--confirmed")
        print(f"in {language}:")
        measure(bench, language, [Case(i, "", r["question"], r["answer"]) for i, r in rows[200:]])


def timing(bench: Bench) -> None:
    """Times each question of the office, in a server that has answered one of each step before."""
    bench.learn("office", bench.data("office_tasks"), "--no-solve")
    times: dict[str, list[float]] = {"same wording": [], "judged": []}
    with bench.server("office") as ask:
        ask("How much is 50 euros net plus 7% VAT?", only_known=True)
        for row in bench.data("office_asked"):
            start = time.perf_counter()
            result = ask(row["question"], only_known=True, today="2027-01-01")
            milliseconds = 1000 * (time.perf_counter() - start)
            if result["usage"]["computed_tokens"] > 0:
                times["judged"].append(milliseconds)
            elif result["basis"] == "rebound":
                times["same wording"].append(milliseconds)
        for tokens in (1, 41):
            start = time.perf_counter()
            ask(f"Tell me a long story about {tokens} ships.", via="bare", max_tokens=tokens)
            times[f"a reply of {tokens} tokens"] = [1000 * (time.perf_counter() - start)]
    for label, some in times.items():
        median, mean = statistics.median(some), statistics.mean(some)
        print(
            f"{label}: {len(some)}, median {median:.1f} ms, mean {mean:.1f}, most {max(some):.1f}"
        )


def main() -> None:
    parts = (office, chinook, near_misses, aime, lookalikes, reworded, faq, geography, streams)
    run_parts(make_parser(__doc__), [*parts, timing])


if __name__ == "__main__":
    main()
