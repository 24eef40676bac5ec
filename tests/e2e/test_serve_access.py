"""Who may call the server, and its limits."""

import pytest
from serving import Server, cached, user

PROMPT = "A secret of the first tenant. " * 12
MIB = 1 << 20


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
