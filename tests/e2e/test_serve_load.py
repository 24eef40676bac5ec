"""The server under concurrency, cancellation, kills and bad requests."""

import contextlib
import copy
import itertools
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import tiny_model
from serving import PATIENCE, Server, cached, events, user, wait_until
from stores import LONG

BLOCK = 256
MIXED_REQUESTS = 20_000 if LONG else 3000


def words(rng, size):
    return "".join(rng.choices("abcdefgh ", k=size))


@pytest.mark.parametrize("architecture", ["llama", "gemma4", "qwen35"])
@pytest.mark.memory
@pytest.mark.threads
def test_eight_clients_that_cancel_at_random_each_get_their_solo_logits(tmp_path, architecture):
    rng = random.Random(1)
    shared = words(rng, 400)
    bodies = [
        {"prompt": shared[: rng.randrange(400)] + words(rng, rng.randrange(1, 100)), "seed": i}
        | {"max_tokens": rng.randrange(8, 40), "temperature": i % 2}
        for i in range(12)
    ]
    with Server(tmp_path, "-m", tiny_model(architecture), "-c", 1024, "--parallel", 6) as server:
        solo = [server.complete(**body, cache_prompt=False)["logits_sha256"] for body in bodies]

        def client(seed):
            rng = random.Random(seed)
            for i in rng.sample(range(len(bodies)), 4):
                if rng.random() < 0.5:
                    with server.stream(
                        "/v1/completions", **bodies[i] | {"max_tokens": -1}
                    ) as reply:
                        list(itertools.islice(events(reply), rng.randrange(6)))
                assert server.complete(**bodies[i])["logits_sha256"] == solo[i]

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(client, range(8)))
        server.wait_until_idle()
        assert server.metric("cancelled_total") > 0
        assert server.metric("grafted_tokens_total") > 0


def test_after_a_kill_the_next_turn_grafts_all_but_the_last_block(tmp_path):
    turns = [user(words(random.Random(2), 1500))]
    with Server(tmp_path) as server:
        first = server.chat(turns)
        server.kill()
    turns += [first["choices"][0]["message"], user("Go on.")]
    with Server(tmp_path) as server:
        second = server.chat(turns)
        assert cached(second) >= first["usage"]["total_tokens"] - BLOCK
        assert second["logits_sha256"] == server.chat(turns, cache_prompt=False)["logits_sha256"]
        assert second["system_fingerprint"] == first["system_fingerprint"]


def send_raw(server, body):
    """Posts a completion, and returns the open socket."""
    text = json.dumps(body)
    head = (
        f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n"
    )
    connection = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
    connection.sendall((head + text).encode())
    return connection


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_gives_up_in_prefill_resumes_where_it_left(tmp_path, stream):
    prompt = words(random.Random(3), 30_000)
    with Server(tmp_path, "-c", 32768, "--parallel", 1) as server:
        with send_raw(server, {"prompt": prompt, "stream": stream}):
            wait_until(lambda: server.call("GET", "/v1/status")["blocks"] > 0)
        server.wait_until_idle()
        done = int(server.metric("computed_tokens_total"))
        assert server.metric("cancelled_total") == 1
        assert BLOCK <= done < len(prompt)
        retry = server.complete(prompt[: done + 10])
        assert cached(retry) == done


def test_a_waiting_stream_is_kept_alive_and_a_full_queue_is_a_429(tmp_path):
    with Server(tmp_path, "-c", 131072, "--parallel", 1, "--queue", 1) as server:
        with send_raw(server, {"prompt": "a" * 131_000}):
            wait_until(lambda: server.call("GET", "/v1/status")["blocks"] > 0)
            with server.stream("/v1/completions", prompt="next", max_tokens=1) as waiting:
                lines = waiting.iter_lines()
                assert next(lines) == ": keepalive"
                refused = server.http.post("/v1/completions", json={"prompt": "x"})
                assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
                assert refused.json()["error"]["type"] == "rate_limit_error"
                assert server.call("GET", "/health") == {"status": "ok"}
        server.wait_until_idle()
        assert server.complete("x")["tokens"]


@pytest.mark.memory
@pytest.mark.threads
def test_stopping_ends_a_stream_with_an_error_and_keeps_its_state(tmp_path):
    with Server(tmp_path, "-c", 65536, "--parallel", 1) as server:
        with server.stream("/v1/completions", prompt="Never ends") as reply:
            chunks = events(reply)
            next(chunks)
            server.process.terminate()
            assert list(chunks)[-1]["error"]["code"] == "cancelled"
        assert server.process.wait() == 0
    again = server.kvgraft.json("run", "-c", 65536, "-p", "Never ends", "-n", 1)
    assert again["usage"]["computed_tokens"] == 1


STALLS = [
    b"",
    b"GET /health HTTP/1.1\r\nHost: loc",
    b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
]


def stall(server, start):
    connection = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
    connection.sendall(start)
    return connection


def test_slow_clients_make_way_for_others(tmp_path):
    with Server(tmp_path, "-c", 1024) as server, contextlib.ExitStack() as stack:
        slow = [stack.enter_context(stall(server, STALLS[1 + i % 2])) for i in range(400)]
        assert server.call("GET", "/health") == {"status": "ok"}
        assert server.complete("Served")["tokens"]
        slow[-2].sendall(b"alhost\r\n\r\n")
        assert b" 200 " in slow[-2].recv(99), "it was answered before their time ran out"


def test_stopping_does_not_wait_for_a_stalled_client(tmp_path):
    with Server(tmp_path, "-c", 1024) as server, contextlib.ExitStack() as stack:
        for start in STALLS:
            stack.enter_context(stall(server, start))
        # This one never reads its reply, which is larger than the socket's buffers.
        body = {"prompt": ["a" * 200] * 4, "n": 16, "max_tokens": 0, "echo": True, "logprobs": 20}
        stack.enter_context(send_raw(server, body))
        wait_until(lambda: server.metric('requests_total{route="/v1/completions"'))
        server.process.terminate()
        assert server.process.wait() == 0


SCHEMA = {"properties": {"a": {"items": {"$ref": "#"}, "maxItems": 2}, "b": {"enum": [1, "x"]}}}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
GOOD = [
    ("/v1/completions", {"prompt": "Once", "stop": ["x"], "logit_bias": {"40": 1}, "seed": 1}),
    ("/v1/completions", {"prompt": [[1, 40, 50], "a"], "echo": True, "logprobs": 2, "n": 2}),
    ("/v1/completions", {"prompt": "a", "grammar": 'root ::= [a-c]+ "."', "stream": True}),
    ("/v1/chat/completions", {"messages": [user("Hi")], "temperature": 1, "top_p": 0.9}),
    ("/v1/chat/completions", {"messages": [user("Hi")], "json_schema": SCHEMA, "logprobs": True}),
    ("/v1/chat/completions", {"messages": [user("Hi")], "model": "+knowledge", "stream": True}),
    (
        "/v1/chat/completions",
        {
            "messages": [
                {"role": "assistant", "tool_calls": [CALL]},
                user([{"type": "text", "text": "a"}]),
            ],
            "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
            "tool_choice": "none",
            "chat_template_kwargs": {"x": [1]},
            "stream_options": {"include_usage": True},
        },
    ),
    (
        "/v1/messages",
        {
            "system": [{"type": "text", "text": "a"}],
            "messages": [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}],
                },
                user([{"type": "tool_result", "tool_use_id": "1", "content": "a"}]),
            ],
            "tools": [{"name": "f", "input_schema": SCHEMA, "strict": True}],
            "thinking": {"type": "adaptive"},
        },
    ),
    ("/v1/ask", {"question": "What is 2 + 2?", "via": "auto", "effort": 1}),
]
ODD = [None, True, -1, 0, 2**63, -(2**63), 1e308, 0.5, "", "\0", "\ud800", "{{", "é" * 300]
ODD += [[], {}, [[]], [None], [-5], [2**40], {"type": 1}, {"": {}}, "<|im_end|>", "#/x"]


def places(value):
    """Each (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mixed_request(rng):
    path, body = copy.deepcopy(rng.choice(GOOD))
    kind = rng.choice(["good", "value", "value", "value", "bytes", "route"])
    if kind == "value":
        container, key = rng.choice(list(places(body)))
        container[key] = rng.choice(ODD)
    content = json.dumps(body | {"max_tokens": 3, "cache_salt": str(rng.randrange(50))}).encode()
    if kind == "bytes":
        cut = rng.randrange(len(content) // 2)
        content = content[:cut] + rng.choice([b"", b"[" * 999, rng.randbytes(3) + content[cut:]])
    if kind != "route":
        return kind, {"method": "POST", "url": path, "content": content}
    paths = [
        "/v1/knowledge",
        "/v1/knowledge/%ff%00",
        "/v1/models/%0a",
        "/v1/add",
        "/tokenize",
        "/%c3",
    ]
    url = rng.choice(paths) + rng.choice(
        ["", "?name=%ff", "?limit=1e999", "?name=../a.md&lazy=true"]
    )
    return kind, {
        "method": rng.choice(["GET", "POST", "DELETE", "PUT"]),
        "url": url,
        "content": content,
    }


def resident_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


def test_good_and_malformed_requests_never_fail_the_server_or_grow_it(tmp_path):
    def send(seed):
        kind, request = mixed_request(random.Random(seed))
        reply = server.http.request(**request)
        assert reply.status_code in ((200,) if kind == "good" else (200, 400, 404, 405)), request
        assert "server_error" not in reply.text, request
        assert reply.status_code == 200 or reply.json()["error"]["message"]

    # glibc would keep up to 30 MiB of freed memory, now more and now less.
    tunables = "tcache_count=0", "mmap_threshold=65536", "trim_threshold=0"
    env = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{tunable}" for tunable in tunables)}
    with (
        Server(tmp_path, "-c", 1024, "--hot", "1M", "--api-key", "k", env=env) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        server.http.headers["X-Api-Key"] = "k"
        before = server.complete("Unharmed")
        sizes = []
        for quarter in range(4):
            list(pool.map(send, range(quarter, MIXED_REQUESTS, 4)))
            sizes.append(resident_mib(server.process))
        print("resident MiB after each quarter:", sizes)
        assert sizes[-1] - max(sizes[:-1]) < 4
        assert server.complete("Unharmed")["logits_sha256"] == before["logits_sha256"]
