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
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
ENDING = "\n## Summary\n\nThe cistern holds"
RUN = ("run", "-f", "-", "-n", "24", "--stop", ".")
REWORDED = (
    "Fencing is priced at $10 per metre. How much will it cost to put a fence around a field with "
    "a width of 20 metres and a length of 50 metres, leaving out a gate of 5 metres?"
)


@dataclass
class Kvgraft:
    binary: str
    store: str

    def __call__(self, *arguments: str, stdin: str = "") -> Any:
        command = [self.binary, *arguments, "-m", MODEL, "--judge", "none"]
        command += ["--store", self.store, "--json"]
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
    show("status", kvgraft("learn", "-", "--eager", stdin=json.dumps(task))["status"])

    print(f"\n3. Its variant was never deposited. The right answer is {variant['answer']}.")
    show("variant", textwrap.fill(variant["question"], 80))
    bare = kvgraft("ask", variant["question"], "--via", "bare")
    show("bare", f"{bare['answer']}, from the model alone")
    grafted = kvgraft("ask", variant["question"], "--via", "graft")
    show("grafted", f"{grafted['answer']}, from the deposit's state: {cost(grafted).strip()}")
    rebound = kvgraft("ask", variant["question"])
    show(rebound["basis"], f"{rebound['answer']}, from the verified program, with no tokens")
    return bool(grafted["usage"]["grafted_tokens"] > 0 and rebound["answer"] == variant["answer"])


def show_what_fits(kvgraft: Kvgraft) -> bool:
    print("\n4. A deposit is a function, whose parameters have units.")
    task = example("tasks.jsonl", "fence")
    show("template", textwrap.fill(kvgraft("learn", "-", stdin=json.dumps(task))["template"], 80))
    in_feet = task["question"].replace("85 metres", "100 feet")
    converted, reworded = (kvgraft("ask", asked, "--only-known") for asked in (in_feet, REWORDED))
    show("asked", textwrap.fill(in_feet, 80))
    show(
        converted["basis"],
        textwrap.fill(f"{converted['answer']}, for: {converted['restated']}", 80),
    )
    show("reworded", textwrap.fill(REWORDED, 80))
    show(
        reworded["basis"],
        "Other words take a judge, and this tour's small model cannot be one. The default\n"
        "model can: it reads the values out of such a question, and declines a look-alike.",
    )
    return bool(converted["answer"] == "1962.48" and reworded["answer"] is None)


def learn_a_query(kvgraft: Kvgraft) -> bool:
    print("\n5. A question about a table is learned, and asked of other values.")
    task = example("queries.jsonl", "sales")
    show("question", task["question"])
    show("query", task["sql"])
    table = str(EXAMPLES / "orders.csv")
    kvgraft("learn", "-", "--attach", table, "--confirmed", stdin=json.dumps(task))
    question = "What are the total sales in porto?"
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
        if not (show_what_fits(kvgraft) and learn_a_query(kvgraft)):
            sys.exit("A question was answered wrongly. That is a bug in kvgraft.")


if __name__ == "__main__":
    main()
