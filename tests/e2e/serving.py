"""Runs `kvgraft serve` on a free loopback port."""

import json
import subprocess
import time

import httpx
import openai
from conftest import BINARY, Kvgraft

PATIENCE = 300  # Seconds. Only a broken server waits this long.


def user(content):
    return {"role": "user", "content": content}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, store, *flags, env=None, launcher=()):
        self.kvgraft = Kvgraft(store)
        threads = () if "-t" in flags else ("-t", "1")
        self.process = subprocess.Popen(
            [*launcher, BINARY, "serve", "--json", "--port", "0", *threads, *map(str, flags)],
            env=self.kvgraft.env | {"KVGRAFT_LOG": "warn"} | (env or {}),
            stdout=subprocess.PIPE,
        )
        self.url = json.loads(self.process.stdout.readline())["url"]
        self.port = httpx.URL(self.url).port
        # By default both sides drop an idle connection after five seconds, which is a race.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http = httpx.Client(
            base_url=self.url, timeout=PATIENCE, limits=limits, trust_env=False, verify=False
        )
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key="unused", max_retries=0, http_client=self.http
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait() == 0
        self.process.stdout.close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, method, path, status=200, **options):
        response = self.http.request(method, path, **options)
        assert response.status_code == status, response.text
        return response.json()

    def post(self, path, status=200, headers=None, **body):
        return self.call("POST", path, status, json=body, headers=headers)

    def complete(self, prompt, **body):
        return self.post("/v1/completions", **{"prompt": prompt, "max_tokens": 8} | body)

    def chat(self, messages, **body):
        return self.post("/v1/chat/completions", **{"messages": messages, "max_tokens": 8} | body)

    def stream(self, path, **body):
        """A context in which the reply's lines can be read; leaving it disconnects."""
        return self.http.stream("POST", path, json=body | {"stream": True})

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"kvgraft_{name}"))

    def wait_until_idle(self):
        wait_until(lambda: self.metric("requests_in_progress") == 0)


def events(response):
    for line in response.iter_lines():
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]
