"""Who may call the server, and its limits."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import BINARY
from serving import PATIENCE, Server, cached, user

PROMPT = "A secret of the first tenant. " * 12
MIB = 1 << 20
NOBODY = 65534


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ["--allow-host", "llm.test", "--allow-origin", "http://chat.test:3000"]
    with Server(tmp_path_factory.mktemp("store"), "-c", 1024, *flags) as server:
        yield server


def test_with_no_key_authorization_is_ignored_and_a_salt_separates_state(server):
    first = server.complete(PROMPT, headers=bearer("one"))
    assert cached(server.complete(PROMPT, headers=bearer("two"))) == len(PROMPT)
    salted = [server.complete(PROMPT, cache_salt="s") for _ in range(2)]
    assert [cached(reply) for reply in salted] == [0, len(PROMPT)]
    assert salted[0]["logits_sha256"] == first["logits_sha256"]
    assert "diverged_at" not in salted[0]


def connect(server, uid, host="127.0.0.1"):
    """A connection whose socket belongs to this user."""
    own = os.geteuid()
    os.seteuid(uid)
    try:
        connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    finally:
        os.seteuid(own)
    connection.connect((host, server.port))
    return connection


def request_head(line, key="none"):
    return f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n\r\n".encode()


def status_for(server, uid, line, key="none", host="127.0.0.1"):
    with connect(server, uid, host) as connection:
        connection.sendall(request_head(line, key))
        return int(connection.recv(99).split()[1])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_with_no_key_another_user_of_the_machine_is_refused(server, tmp_path):
    entry = server.call("POST", "/v1/add?name=own.txt", content=PROMPT)["id"]
    for line in "GET /v1/knowledge", "POST /v1/confirm", f"DELETE /v1/knowledge/{entry}":
        assert status_for(server, NOBODY, line) == 403
    assert status_for(server, NOBODY, "GET /health") == 200
    if Path("/proc/net/tcp6").exists():
        mapped = {"line": "GET /v1/models", "host": "::ffff:127.0.0.1"}
        assert [status_for(server, uid, **mapped) for uid in (0, NOBODY)] == [200, 403]

    with Server(tmp_path, "-c", 1024, "--api-key", "k") as keyed:
        assert status_for(keyed, NOBODY, "GET /v1/knowledge", "k") == 200


def test_under_a_limit_on_memory_it_serves_or_exits_with_the_cause(kvgraft, tmp_path):
    limited = "prlimit", f"--as={1500 * MIB}", f"--stack={8 * MIB}"
    with Server(tmp_path / "served", launcher=limited) as server:
        assert server.complete("Served")["tokens"]
    few_threads = "prlimit", f"--as={1500 * MIB}", f"--stack={300 * MIB}"
    command = *few_threads, BINARY, "serve", "--port", "0", "-t", "1"
    result = subprocess.run(command, env=kvgraft.env, capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"Resource temporarily unavailable" in result.stderr


def test_keys_name_tenants_who_share_nothing_in_memory_or_on_disk(tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("# Two keys of one tenant\r\nk1:ann\r\n\r\nk2:ann\r\n")
    flags = ["--api-key-file", keys, "--api-key", "k3:bob", "--api-key", "k4:cy", "--parallel", 1]
    with Server(tmp_path / "store", *flags) as server:
        for headers in None, bearer("k"), bearer("k1:ann"), {"Authorization": "k1"}:
            error = server.complete(PROMPT, status=401, headers=headers)["error"]
            assert error["code"] == "invalid_api_key"
        for path in "/v1/models", "/metrics", "/v1/knowledge", "/v1/status":
            server.call("GET", path, 401)
        server.call("GET", "/health")
        hits = [cached(server.complete(PROMPT, headers=bearer(k))) for k in ("k1", "k2", "k3")]
        assert hits == [0, len(PROMPT), 0]

        ann, bob = bearer("k1"), bearer("k3")
        entry = server.call("POST", "/v1/add?name=a.txt", content=PROMPT, headers=ann)["id"]
        assert server.call("GET", "/v1/knowledge", headers=bob)["data"] == []
        server.call("DELETE", f"/v1/knowledge/{entry}", 404, headers=bob)
        question = [user("What is the secret of the first tenant?")]
        bases = [server.chat(question, model="+knowledge", headers=h)["basis"] for h in (ann, bob)]
        assert bases == ["document", "model"]
    with Server(tmp_path / "store", *flags) as server:
        hits = [cached(server.complete(PROMPT, headers=bearer(k))) for k in ("k4", "k1")]
        assert hits == [0, len(PROMPT)]


def test_a_foreign_host_or_origin_is_refused(server):
    for host in "localhost:1", "127.0.0.1", "[::1]:80", "LLM.test":
        server.call("GET", "/v1/models", headers={"Host": host})
    for host in "evil.test", "localhost.evil.test", "127.0.0.1.evil.test:80":
        server.call("GET", "/v1/models", 403, headers={"Host": host})
    server.complete("a", headers={"Origin": server.url})
    for origin in "http://evil.test", "null", "http://localhost:1", "http://chat.test:30001":
        reply = server.http.post(
            "/v1/completions", json={"prompt": "a"}, headers={"Origin": origin}
        )
        assert reply.status_code == 403
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_listed_origin_passes_its_preflight(server):
    reply = server.http.options("/v1/chat/completions", headers={"Origin": "http://chat.test:3000"})
    assert reply.status_code == 204
    assert reply.headers["Access-Control-Allow-Origin"] == "http://chat.test:3000"


def test_limits_on_size_and_nesting(server):
    def code(content, status):
        return server.call("POST", "/v1/completions", status, content=content)["error"]["code"]

    assert code(b" " * (8 * MIB + 1), 413) == "body_too_large"
    assert code(iter([b" " * MIB] * 8 + [b" "]), 413) == "body_too_large"
    assert code(b" " * (8 * MIB), 400) == "invalid_request"
    deep = server.call("POST", "/v1/completions", 400, content=b"[" * MIB)
    assert "deeper than 64" in deep["error"]["message"]
    assert server.call("GET", "/v1/completions", 405)["error"]["message"].endswith("POST")
    assert server.call("GET", "/%2e%2e/etc/passwd", 404)["error"]["code"] == "not_found"


def test_bad_flags_stop_the_server_before_it_serves(kvgraft, server, tmp_path):
    def error(*flags, status=2):
        (line,) = kvgraft("serve", "--port", 0, *flags, status=status).stderr.splitlines()
        return line

    assert "--api-key" in error("--host", "0.0.0.0")
    assert "two tenants" in error("--api-key", "k:a,k:b")
    assert "temperature" in error("--temp", -1)
    assert "absent.gguf" in error("--teacher", "absent.gguf")
    (tmp_path / "file").touch()
    assert "any key" in error("--api-key-file", tmp_path / "file")
    assert "file" in error("--store", tmp_path / "file" / "store", status=1)
    assert "in use" in kvgraft("serve", "--port", server.port, status=1).stderr
