"""demo.py KVGRAFT: a tour of kvgraft on a store of its own. Each step is a new process."""

import json
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).resolve().parent
ENDING = "\n## Summary\n\nThe cistern holds"
RUN = ("run", "-f", "-", "-n", "24", "--stop", ".")
REWORDED = (
    "Fencing is priced at $10 per metre. How much will it cost to put a fence around a field with "
    "a width of 20 metres and a length of 50 metres, leaving out a gate of 5 metres?"
)
TRAP = (
    "A field is 50 metres long and 20 metres wide. Fence costs $10 a metre, and a gate 5 metres "
    "wide needs none. What does it cost to fence half the field?"
)


@dataclass
class Kvgraft:
    binary: str
    store: str

    def __call__(self, *arguments: str, stdin: str = "") -> Any:
        command = [self.binary, *arguments, "--store", self.store, "--json"]
        done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True)
        if done.returncode != 0:
            sys.exit(done.returncode)
        return json.loads(done.stdout)


def show(label: str, text: str) -> None:
    print(
        textwrap.indent(text.strip(), " " * 12).replace(" " * 12, f"  {label:<10}", 1), flush=True
    )


def cost(result: Any) -> str:
    usage = result["usage"]
    return f"{usage['grafted_tokens']:>4} grafted, {usage['computed_tokens']:>4} computed"


def example(file: str, name: str) -> Any:
    tasks = map(json.loads, (EXAMPLES / file).read_text().splitlines())
    return next(task for task in tasks if task["id"] == name)


def graft_a_text(kvgraft: Kvgraft) -> bool:
    print("1. A long text is read once. A new process then continues it past an unseen ending.")
    text = (EXAMPLES / "handbook.md").read_text()
    kvgraft("run", "-f", "-", "-n", "0", stdin=text)
    cold = kvgraft(*RUN, "--no-cache", stdin=text + ENDING)
    grafted = kvgraft(*RUN, stdin=text + ENDING)
    for label, result in (("cold", cold), ("grafted", grafted)):
        first_token = f"first token in {result['timings']['first_token_ms']:>5.0f} ms"
        show(label, f"{cost(result)}, {first_token}\nlogits {result['logits_sha256']}")
    show("reply", ENDING.splitlines()[-1] + grafted["text"])
    return bool(cold["logits_sha256"] == grafted["logits_sha256"])


def learn_a_problem(kvgraft: Kvgraft) -> bool:
    print("\n2. A problem is verified in a sandbox, and deposited.")
    task, variant = example("tasks.jsonl", "coat"), example("variants.jsonl", "coat-1")
    show("problem", textwrap.fill(task["question"], 80))
    show("status", kvgraft("learn", "-", stdin=json.dumps(task))["status"])

    print(f"\n3. Its variant was never deposited. The right answer is {variant['answer']}.")
    show("variant", textwrap.fill(variant["question"], 80))
    bare = kvgraft("ask", variant["question"], "--via", "bare")
    show("bare", f"{bare['answer']}, from the model alone")
    grafted = kvgraft("ask", variant["question"], "--via", "graft")
    show("grafted", f"{grafted['answer']}, from the deposit's state: {cost(grafted).strip()}")
    rebound = kvgraft("ask", variant["question"])
    show(rebound["basis"], f"{rebound['answer']}, from the verified program, with no tokens")
    return bool(grafted["usage"]["grafted_tokens"] > 0 and rebound["answer"] == variant["answer"])


def judge_the_fit(kvgraft: Kvgraft) -> bool:
    print("\n4. A question in other words is answered, and a look-alike is declined.")
    kvgraft("learn", "-", "--lazy", stdin=json.dumps(example("tasks.jsonl", "fence")))
    show("deposit", textwrap.fill(example("tasks.jsonl", "fence")["question"], 80))
    reworded, trap = (
        kvgraft("ask", question, "--only-known", "--explain") for question in (REWORDED, TRAP)
    )
    show("reworded", textwrap.fill(REWORDED, 80))
    show(reworded["basis"], f"{reworded['answer']}. {reworded['explanation'][-1]}")
    show("trap", textwrap.fill(TRAP, 80))
    show(trap["basis"], trap["explanation"][-1])
    # Without the embedder, the rewording is declined too.
    return bool(reworded["answer"] in ("1350", None) and trap["answer"] is None)


def learn_a_query(kvgraft: Kvgraft) -> bool:
    print("\n5. A question about a table is learned, and asked of other values.")
    task = example("queries.jsonl", "sales")
    show("question", task["question"])
    show("query", task["sql"])
    table = str(EXAMPLES / "orders.csv")
    kvgraft("learn", "-", "--attach", table, "--confirmed", stdin=json.dumps(task))
    question = "Show me the total sales for Porto."
    result = kvgraft("ask", question, "--only-known")
    show("asked", question)
    show(result["basis"], f"{result['answer']}, from the query, run on the file as it is now")
    return bool(result["answer"] == "310")


def main() -> None:
    with tempfile.TemporaryDirectory() as store:
        kvgraft = Kvgraft(sys.argv[1], store)
        kvgraft("pull")
        if not graft_a_text(kvgraft):
            sys.exit("The grafted logits differ from the cold ones. That is a bug in kvgraft.")
        if not learn_a_problem(kvgraft):
            sys.exit("The variant was not answered from the deposit. That is a bug in kvgraft.")
        if not (judge_the_fit(kvgraft) and learn_a_query(kvgraft)):
            sys.exit("A question was answered wrongly. That is a bug in kvgraft.")


if __name__ == "__main__":
    main()
