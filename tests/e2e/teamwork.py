"""What the tests of history, review and trust share."""

import json

OFFICE = "When is the office open?"
POSTAGE = "What does a parcel of 12 kg cost?"


def parcel(weight):
    return POSTAGE.replace("12", str(weight))


def postage(rate=2, **fields):
    program = f"weight = 12\nprint(5 + weight * {rate})"
    return {
        "id": "postage",
        "question": POSTAGE,
        "program": program,
        "answer": 5 + 12 * rate,
    } | fields


def learn(kvgraft, task, *flags):
    return kvgraft.json("learn", "-", *flags, stdin=json.dumps(task))


def teach(kvgraft, answer, by="ann", question=OFFICE):
    return kvgraft.json("confirm", question, "--answer", answer, "--by", by)["id"]


def ask(kvgraft, question=OFFICE, *flags):
    return kvgraft.json("ask", question, "--only-known", *flags)


def told(kvgraft, question=OFFICE):
    """The answer, and what verifies it."""
    answer = ask(kvgraft, question, "--no-cache")
    assert answer["verified"] == (answer["checked_by"] is not None)
    return answer["answer"], answer["checked_by"]


def waiting(kvgraft, *fields):
    fields = fields or ("why", "answer")
    return [tuple(item[field] for field in fields) for item in kvgraft.lines("review")]


def undo_last(kvgraft, *entry, by="ann"):
    return kvgraft.json("undo", kvgraft.lines("history", *entry)[0]["change"], "--by", by)


def send(source, target, *flags):
    """Imports all that `source` has, and returns the report."""
    bundle = source.store.with_suffix(".tar")
    source("export", bundle)
    return target.json("import", bundle, *flags)


def remember(kvgraft, task):
    """What an agent is told over MCP."""
    call = {"id": 1, "method": "tools/call", "params": {"name": "remember", "arguments": task}}
    return kvgraft.json("mcp", "--by", "bot", stdin=json.dumps(call) + "\n")["result"]
