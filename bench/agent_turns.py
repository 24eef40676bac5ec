#!/usr/bin/env python3
"""Agents on a real model: their time to first token, and a loop of tool calls.

Usage: bench/agent_turns.py {claude_code,codex,loop} [-m MODEL] [-t THREADS]

For an agent, its real binary sends the first request of two conversations to a scripted model. The
real model then gets the first of those on an empty store, and the second after a restart.
"""

from __future__ import annotations

import argparse
import importlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))
actors, agents, serving = map(importlib.import_module, ("actors", "agents", "serving"))

TASKS = "List the files in this folder.", "How many lines does README.md have?"
QUESTION = "How many jars are in stock at the depot that order 4417 ships from? Use the tools."
SYSTEM = "Call one tool at a time. Use only arguments that the user or a result gave you."
RECORDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "get_order": ("order_id", "Gives an order's customer id.", {"4417": {"customer_id": "C-82"}}),
    "get_customer": (
        "customer_id",
        "Gives the depot that ships a customer's orders.",
        {"C-82": {"depot": "Tromso"}},
    ),
    "get_stock": ("depot", "Gives the jars in stock at a depot.", {"Tromso": {"jars": 5310}}),
}


def first_requests(agent: str, folder: Path, context: int) -> list[tuple[str, dict[str, Any]]]:
    model = actors.write_agent(folder / "agent.gguf", actors.tiny_models.CHATML, "Done.", "Again.")
    with (
        serving.Server(folder / "scripted", "-m", model, "-c", 65536, "--parallel", 1) as server,
        agents.recorder(server.url) as (url, exchanges),
    ):
        for task in TASKS:
            getattr(agents, agent)(url, folder, task, context)
    return [(path, body) for path, body, _ in exchanges if body.get("tools")]


def first_token_times(agent: str, folder: Path, context: int, flags: list[str]) -> None:
    limit = "max_tokens" if agent == "claude_code" else "max_output_tokens"
    requests = first_requests(agent, folder, context)
    for label, (path, body) in zip(("first", "second, after a restart"), requests, strict=True):
        with serving.Server(folder / "store", *flags) as server:
            server.http.timeout = None
            start = time.perf_counter()
            reply = server.post(path, **body | {"stream": False, limit: 1})
            seconds = time.perf_counter() - start
        timings = reply["timings"]
        print(
            f"{label}: grafted {timings['cache_n']} of {reply.get('diverged_at', 0)} shared tokens,"
            f" computed {timings['prompt_n']}, first token in {timings['first_token_ms']:.0f} ms,"
            f" whole request in {seconds:.2f} s"
        )


def tool_loop(folder: Path, flags: list[str]) -> None:
    tools = [
        {
            "name": name,
            "description": text,
            "input_schema": {
                "type": "object",
                "properties": {key: {"type": "string"}},
                "required": [key],
            },
        }
        for name, (key, text, _) in RECORDS.items()
    ]
    messages = [serving.user(QUESTION)]
    with serving.Server(folder / "store", *flags) as server:
        for _ in range(8):
            choice = {"type": "auto", "disable_parallel_tool_use": True}
            reply = server.post(
                "/v1/messages",
                system=SYSTEM,
                messages=messages,
                tools=tools,
                tool_choice=choice,
                max_tokens=100,
            )
            print(json.dumps(reply["content"]), reply["usage"], flush=True)
            if reply["stop_reason"] != "tool_use":
                break
            call = reply["content"][-1]
            key, _, rows = RECORDS[call["name"]]
            found = json.dumps(rows.get(str(call["input"].get(key)), {"error": "not found"}))
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": found}
            messages += [{"role": "assistant", "content": reply["content"]}, serving.user([result])]
    is_right = "5310" in json.dumps(reply["content"]).replace(",", "")
    print(f"{len(messages) // 2} calls; the answer is {'right' if is_right else 'wrong'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["claude_code", "codex", "loop"])
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM3-3B:q4_k_m")
    parser.add_argument("-t", "--threads", default="0")
    parser.add_argument("-c", "--context", type=int, default=16384)
    args = parser.parse_args()
    flags = ["-m", args.model, "-t", args.threads, "-c", str(args.context), "--parallel", "1"]
    with tempfile.TemporaryDirectory() as folder:
        if args.what == "loop":
            tool_loop(Path(folder), flags)
        else:
            first_token_times(args.what, Path(folder), args.context, flags)


if __name__ == "__main__":
    main()
