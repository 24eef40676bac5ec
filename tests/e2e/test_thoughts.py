"""A reasoning model's thoughts stay out of what `ask` and `chat` answer."""

from itertools import pairwise

import pytest
from actors import EOS, KINDS, chain, tiny_models, write_model
from serving import Server, user

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.reasoning_content %}"
    "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
)
SCRIPT = ["<think>", "Stop, and look up 7.", "</think>", "It is Oslo.", " Stop here."]
REPLY = "It is Oslo. Stop here."


@pytest.mark.parametrize("prompt_end", ["", "<think>"])
def test_thoughts_are_kept_apart(kvgraft, tmp_path, prompt_end):
    words = [(word, KINDS.CONTROL if word[0] == "<" else KINDS.NORMAL) for word in SCRIPT]
    first = len(tiny_models.VOCAB)
    newline = [text for text, _ in tiny_models.VOCAB].index("<0x0A>")
    order = [newline, *range(first, first + len(SCRIPT)), EOS]
    build = chain(dict(pairwise(order)), first + len(SCRIPT))
    template = TEMPLATE + prompt_end + "{% endif %}"
    kvgraft.env["KVGRAFT_MODEL"] = str(write_model(tmp_path / "m.gguf", template, words, build))
    (tmp_path / "notes.txt").write_text("The boiler's reset code is 4471.")
    kvgraft("add", "--lazy", tmp_path / "notes.txt")

    results = kvgraft.lines("chat", stdin="What is the boiler's reset code?\n/new\nWhere to?\n")
    assert [(r["basis"], r["answer"], r["text"], r["reasoning"]) for r in results] == [
        (basis, REPLY, REPLY, SCRIPT[1]) for basis in ("document", "model")
    ]
    assert kvgraft("ask", "Where to?").stdout == REPLY + "\n"
    cut_off = kvgraft.json("ask", "Where to?", "-n", 1 if prompt_end else 2)
    assert (cut_off["answer"], cut_off["text"], cut_off["reasoning"]) == (None, "", SCRIPT[1])

    with Server(kvgraft.store, "-m", kvgraft.env["KVGRAFT_MODEL"]) as server:
        body = {"model": "m+knowledge", "messages": [user("Where to?")], "stop": ["Stop"]}
        (choice,) = server.call("POST", "/v1/chat/completions", json=body)["choices"]
    assert choice["message"]["content"].startswith("It is Oslo. \n\n[basis")
