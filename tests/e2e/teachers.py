"""Servers that reply, and fail, as the makers of hosted models and of local servers describe."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def fenced(program):
    return f"So:\n```python\n{program}\n```"


def completion(content, finish="stop", **usage):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20} | usage}


def error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.key = self.headers["Authorization"]
        reply = self.server.maker(request) or self.server.script(request)
        if not isinstance(reply, tuple):
            reply = 200, reply if isinstance(reply, dict) else completion(reply)
        body = json.dumps(reply[1]).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(reply[0])
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)


@contextlib.contextmanager
def teacher_for(kvgraft):
    """`maker` may refuse a request. `script` answers it, by default with the next of `replies`:
    a message's content, a whole completion, a status with its body, or a function for one."""
    unwanted = ("proxy", "openai")
    kvgraft.env = {
        k: v for k, v in kvgraft.env.items() if not any(u in k.lower() for u in unwanted)
    }

    def next_reply(_):
        reply = server.replies.pop(0)
        return reply() if callable(reply) else reply

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies = [], []
        server.maker, server.script = lambda _: None, next_reply
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.named = ("--teacher", server.url, "--teacher-model", "big")
        server.flags = (*server.named, "--token-budget", "64")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


COMMON = {"model", "messages", "max_tokens", "max_completion_tokens", "temperature"}


def openai(request):
    """A reasoning model. It names one fault at a time."""
    for name in request.keys() - COMMON - {"seed", "reasoning_effort"}:
        return error(400, f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
    if "max_tokens" in request:
        text = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return error(400, text, param="max_tokens", code="unsupported_parameter")
    if request.get("temperature", 1) != 1:
        return error(400, "Unsupported value: 'temperature'. Only the default (1) is supported.")
    if request.get("reasoning_effort") == "none":
        return error(400, "Unsupported value: 'reasoning_effort' does not support 'none'.")


def gemini(request):
    """It names all faults, and its error is a list."""
    unknown = request.keys() - COMMON - {"reasoning_effort"}
    text = "\n".join(f'Invalid JSON payload received. Unknown name "{name}"' for name in unknown)
    if unknown:
        return 400, [{"error": {"code": 400, "message": text, "status": "INVALID_ARGUMENT"}}]


def anthropic(request):
    """It ignores what it does not know."""
    limit = request.get("max_tokens") or request["max_completion_tokens"]
    if limit > 1500:
        return error(400, f"max_tokens: {limit} > 1500, the most output tokens for this model")
    if "thinking" in request and not 1024 <= request["thinking"]["budget_tokens"] < limit:
        return error(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
    if "thinking" in request and request.get("temperature", 1) != 1:
        return error(400, "`temperature` may only be set to 1 when thinking is enabled.")


def vllm(request):
    limit = request.get("max_tokens") or request["max_completion_tokens"]
    if limit > 1024 - 100:
        text = f"'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's"
        return error(400, text + " maximum context length is 1024 tokens.", code=400)


def llama_server(request):
    if not all(isinstance(message["content"], str) for message in request["messages"]):
        return error(400, "Expected 'content' to be a string or an array", code=400)
