#!/usr/bin/env python3
"""Time each feature through the command, HTTP, Python and MCP, on a small and a large input.

bench/interfaces.py DATA WORK, with a Python that has the wheel. DATA has `articles/`,
`article_questions.jsonl` and `transfer.jsonl`; docs/figures.md says what they are. A command's time
includes its start. The others are asked of a process that is running, after one call that is not
counted. Each cell is a median, in milliseconds.
"""

import argparse
import importlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

BINARY = os.environ.get("KVGRAFT", str(Path(__file__).resolve().parents[1] / "build/kvgraft"))
Record = dict[str, Any]


class Command:
    def __init__(self, store: Path, model: str, stack: ExitStack) -> None:
        self.store = store
        self.command = [BINARY, "-m", model, "--store", str(store), "--judge", "none", "--json"]

    def __call__(self, *words: object, lines: str = "") -> None:
        command = [*self.command, *map(str, words)]
        subprocess.run(command, input=lines, text=True, check=True, stdout=subprocess.DEVNULL)

    def run(self, text: str, tokens: int) -> None:
        self("run", "-f", "-", "-n", tokens, "--ignore-eos", lines=text)

    def chat(self, turns: list[str]) -> None:
        self("chat", "--bare", "-n", 8, lines="\n".join(turns))

    def add(self, file: Path) -> None:
        self("add", file)

    def search(self, query: str) -> None:
        self("search", query)

    def learn(self, tasks: list[Record]) -> None:
        self("learn", "-", lines="\n".join(map(json.dumps, tasks)))

    def ask(self, question: str) -> None:
        self("ask", question, "-n", 16)

    def confirm(self, question: str) -> None:
        self("confirm", question, "--answer", "Yes.")

    def history(self) -> None:
        self("history")


def converse(turns: list[str], reply: Callable[[list[Record]], Record]) -> None:
    messages: list[Record] = []
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        messages.append(reply(messages))


def start(command: list[str], stack: ExitStack) -> subprocess.Popen[str]:
    process = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    stack.callback(process.terminate)
    return process


class Http:
    def __init__(self, store: Path, model: str, stack: ExitStack) -> None:
        flags = ["serve", "--port", "0", "--allow-code", "--parallel", "8"]
        server = start(Command(store, model, stack).command + flags, stack)
        assert server.stdout is not None
        self.host = urlsplit(json.loads(server.stdout.readline())["url"]).netloc

    def __call__(self, path: str, body: object) -> Any:
        connection = HTTPConnection(self.host)
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body))
        response = connection.getresponse()
        reply = json.load(response)
        assert response.status == 200, reply
        return reply

    def run(self, text: str, tokens: int) -> None:
        self("/v1/completions", {"prompt": text, "max_tokens": tokens, "ignore_eos": True})

    def chat(self, turns: list[str]) -> None:
        def reply(messages: list[Record]) -> Any:
            body = {"messages": messages, "max_tokens": 8}
            return self("/v1/chat/completions", body)["choices"][0]["message"]

        converse(turns, reply)

    def add(self, file: Path) -> None:
        self(f"/v1/add?name={file.name}", file.read_bytes())

    def search(self, query: str) -> None:
        self("/v1/search", {"query": query})

    def learn(self, tasks: list[Record]) -> None:
        self("/v1/learn", {"tasks": tasks})

    def ask(self, question: str) -> None:
        self("/v1/ask", {"question": question, "max_tokens": 16})

    def confirm(self, question: str) -> None:
        self("/v1/confirm", {"question": question, "answer": "Yes."})

    def history(self) -> None:
        self("/v1/history", {})


class Python:
    def __init__(self, store: Path, model: str, stack: ExitStack) -> None:
        kvgraft = importlib.import_module("kvgraft")
        self.runtime = kvgraft.Runtime(model=model, store=store, parallel=8, judge="none")
        self.knowledge = kvgraft.Knowledge(self.runtime)
        self.add, self.search = self.knowledge.add, self.knowledge.search
        self.history = self.knowledge.history

    def run(self, text: str, tokens: int) -> None:
        self.runtime.run(text, n=tokens, ignore_eos=True)

    def chat(self, turns: list[str]) -> None:
        converse(turns, lambda messages: self.runtime.chat(messages, n=8).message)

    def learn(self, tasks: list[Record]) -> None:
        for task in tasks:
            self.knowledge.learn(**task)

    def ask(self, question: str) -> None:
        self.knowledge.ask(question, n=16)

    def confirm(self, question: str) -> None:
        self.knowledge.confirm(question, answer="Yes.")


class Mcp:
    """It cannot add files, so it is given the store that the command has filled."""

    def __init__(self, store: Path, model: str, stack: ExitStack) -> None:
        self.server = start(
            [*Command(store.with_name("Command"), model, stack).command, "mcp"], stack
        )

    def __call__(self, tool: str, **arguments: object) -> None:
        assert self.server.stdin is not None
        assert self.server.stdout is not None
        params = {"name": tool, "arguments": arguments}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        print(json.dumps(call), file=self.server.stdin, flush=True)
        result = json.loads(self.server.stdout.readline())["result"]
        assert not result.get("isError"), result

    def search(self, query: str) -> None:
        self("search", query=query)

    def ask(self, question: str) -> None:
        self("ask", question=question)

    def history(self) -> None:
        self("history")


def median_ms(action: Callable[[Any], object], inputs: list[Any]) -> str:
    """With several inputs, the first is not counted."""
    times = []
    for given in inputs:
        begun = time.perf_counter()
        action(given)
        times.append(1000 * (time.perf_counter() - begun))
    ms = statistics.median(times[1:] or times)
    return f"{ms:,.0f}" if ms >= 10 else f"{ms:.1f}"


def at_once(run: Callable[[str, int], None], prompts: list[str]) -> None:
    with ThreadPoolExecutor(len(prompts)) as pool:
        list(pool.map(run, prompts, itertools.repeat(64)))


def records(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()]


Work = tuple[str, str, list[Any], Callable[[Any, Any], object]]


def generation(text: str, questions: list[str]) -> Iterator[Work]:
    """Each is a row's name, the method that it needs, its inputs, and how to call that with one."""
    yield "a new prompt of 15 tokens, and 1 more", "run", questions[:8], lambda f, x: f(x, 1)
    yield "the same, and 64 more", "run", questions[8:14], lambda f, x: f(x, 64)
    yield "a stored prompt of 6,000, and 1 more", "run", [text[:27000]] * 6, lambda f, x: f(x, 1)
    eights = [questions[i : i + 8] for i in range(16, 48, 8)]
    yield "eight clients at once, 64 tokens each", "run", eights, at_once
    yield "a chat of 20 turns", "chat", [questions[50:70]], lambda f, x: f(x)
    yield "a chat of 200 turns", "chat", [questions[70:270]], lambda f, x: f(x)


def knowledge(data: Path, work: Path, questions: list[str]) -> Iterator[Work]:
    def plain(name: str, method: str, inputs: list[Any]) -> Work:
        return name, method, inputs, lambda f, x: f(x)

    articles = sorted((data / "articles").iterdir())
    notes = [work / f"note{i}.txt" for i in range(6)]
    for note, article in zip(notes, articles, strict=False):
        note.write_text(article.read_text()[:1000])
    # Each copy has its sentences in another order, so that no passage repeats.
    sentences = ". ".join(article.read_text() for article in articles).split(". ")
    book = work / "book.txt"
    book.write_text("\n\n".join(". ".join(sentences[i::n]) for n in range(7, 18) for i in range(n)))
    problems = records(data / "transfer.jsonl")
    tasks = [{key: row[key] for key in ("question", "answer", "program")} for row in problems]
    variants = [row["variants"][0]["question"] for row in problems]

    yield plain("`add`, 1 KB", "add", notes)
    yield plain("`search` in 6 KB", "search", questions[:8])
    yield plain("`learn`, one program", "learn", [[task] for task in tasks[:6]])
    yield plain("`ask`, recalled among 6", "ask", [task["question"] for task in tasks[:6]])
    yield plain("`add`, 1 MB", "add", [book])
    yield plain("`search` in 1 MB", "search", questions[::30])
    yield plain("`learn`, 80 programs", "learn", [tasks[6:]])
    yield plain("`ask`, recalled among 86", "ask", [task["question"] for task in tasks[10:20]])
    yield plain("`ask`, a program on other values", "ask", variants[20:30])
    yield plain("`ask`, from a passage", "ask", questions[5::40])
    yield plain("`confirm`", "confirm", [f"Is room {name} free?" for name in "ABCDEFGH"])
    yield "`history`", "history", [None] * 6, lambda f, _: f()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a folder that is emptied")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    kinds = {kind.__name__: kind for kind in (Command, Http, Python, Mcp)}
    parser.add_argument("--through", nargs="+", choices=kinds, default=list(kinds))
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    args = parser.parse_args()
    shutil.rmtree(args.work, ignore_errors=True)
    args.work.mkdir(parents=True)
    os.environ["KVGRAFT_LOG"] = "warn"
    questions = [row["question"] for row in records(args.data / "article_questions.jsonl")]
    text = "".join(path.read_text() for path in sorted((args.data / "articles").iterdir()))

    print(f"| | {' | '.join(args.through)} |\n|---{'|---' * len(args.through)}|")
    with ExitStack() as stack:
        faces = [kinds[name](args.work / name, args.model, stack) for name in args.through]
        rows = [*generation(text, questions), *knowledge(args.data, args.work, questions)]
        for name, method, inputs, call in (row for row in rows if args.only in row[0]):
            actions = [getattr(face, method, None) for face in faces]
            cells = [
                median_ms(partial(call, action), inputs) if action else "" for action in actions
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
