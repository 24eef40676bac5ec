"""Runs the real Claude Code and Codex against one server, each with an empty home."""

import json
import subprocess
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wheels import unpacked

PATIENCE = 300  # Seconds.


def run(binary, arguments, folder, env):
    home = folder / "home"
    home.mkdir(exist_ok=True)
    (folder / "work").mkdir(exist_ok=True)
    result = subprocess.run(
        [binary, *arguments],
        cwd=folder / "work",
        env=env | {"HOME": str(home)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def claude_code(url, folder, task, context, bare=True):
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(context),
    }
    arguments = ["-p", task, "--model", "local", "--allowedTools", "Bash", *["--bare"] * bare]
    binary = unpacked("claude-agent-sdk", "0.2.205") / "claude_agent_sdk" / "_bundled" / "claude"
    return run(binary, arguments, folder, env)


def codex(url, folder, task, context):
    settings = {
        "model": "local",
        "model_provider": "kvgraft",
        "model_context_window": context,
        "model_providers.kvgraft.name": "kvgraft",
        "model_providers.kvgraft.base_url": f"{url}/v1",
        "model_providers.kvgraft.wire_api": "responses",
        # These would reach for OpenAI's servers.
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "features.plugins": False,
        "features.apps": False,
    }
    arguments = ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write"]
    arguments += [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
    binary = unpacked("openai-codex-cli-bin", "0.169.0") / "codex_cli_bin" / "bin" / "codex"
    return run(binary, [*arguments, task], folder, {})


@contextmanager
def recorder(url):
    """Stands in front of a server. Yields its own URL, and a list of (path, body, reply)."""
    exchanges = []
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            with direct.open(url + self.path, body) as response:
                reply = response.read()
            exchanges.append((self.path, json.loads(body), reply.decode()))
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", exchanges
        finally:
            server.shutdown()


def facts(stream):
    """The part of a streamed reply that has kvgraft's own fields."""
    (line,) = [line for line in stream.splitlines() if '"logits_sha256"' in line]
    event = json.loads(line.removeprefix("data: "))
    return event.get("response", event)
