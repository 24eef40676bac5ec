"""The real Claude Code and Codex, on a model that is scripted to make one call."""

import json

import pytest
from actors import write_agent
from agents import claude_code, codex, facts, recorder
from serving import Server
from test_chat_templates import templates  # noqa: F401

CONTEXT = 65536
COMMAND = "echo grafted > proof.txt"


@pytest.mark.parametrize(
    ("agent", "call"),
    [
        (claude_code, {"name": "Bash", "arguments": {"command": COMMAND}}),
        (codex, {"name": "exec_command", "arguments": {"cmd": COMMAND}}),
    ],
    ids=["claude_code", "codex"],
)
def test_an_agent_does_a_task_and_after_a_restart_grafts_its_prompt(
    tmp_path,
    templates,  # noqa: F811
    agent,
    call,
):
    text = f"Writing it.<tool_call>\n{json.dumps(call)}\n</tool_call>"
    model = write_agent(tmp_path / "agent.gguf", templates["qwen3"], text, "It is written.")
    flags = "-m", model, "-c", CONTEXT, "--parallel", 2
    with Server(tmp_path / "store", *flags) as server:
        assert agent(server.url, tmp_path, "Write the proof.", CONTEXT) == "It is written."
    assert (tmp_path / "work" / "proof.txt").read_text() == "grafted\n"

    (tmp_path / "work" / "proof.txt").unlink()
    with Server(tmp_path / "store", *flags) as server, recorder(server.url) as (url, exchanges):
        assert agent(url, tmp_path, "Another task, please.", CONTEXT) == "It is written."
        path, body, reply = next(exchange for exchange in exchanges if exchange[1].get("tools"))
        warm = facts(reply)
        cold = server.post(path, **body | {"stream": False, "cache_prompt": False})
    assert warm["logits_sha256"] == cold["logits_sha256"]
    assert warm["diverged_at"] > 0.9 * cold["usage"]["input_tokens"], "little differs but the task"
    assert warm["timings"]["cache_n"] >= 0.95 * warm["diverged_at"]
