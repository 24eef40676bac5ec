"""`pull`, against a mock hub on loopback."""

import hashlib
import json
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from checkpoints import CONFIG, checkpoint
from conftest import BINARY, tiny_model

NAME = "acme/tiny"
BLOB = b"GGUF" + bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append((url.path, self.headers))
        name = unquote(url.path.removeprefix(f"/{NAME}/resolve/main/"))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if time.monotonic() < hub.limited_until:
            left = hub.limited_until - time.monotonic()
            self.reply(429, headers={"RateLimit": f'"api";r=0;t={left + 0.5:.0f}'})
        elif token == "expired" or (hub.token and token != hub.token):
            self.reply(401)
        elif url.path == f"/api/models/{NAME}/tree/main":
            self.list_files(int(url.query.partition("cursor=")[2] or 0))
        elif name not in hub.files:
            self.reply(404)
        elif hub.mirror:
            self.reply(302, headers={"Location": hub.mirror.url + url.path})
        else:
            self.send_file(hub.files[name], hub.faults.pop(0) if hub.faults else None)

    def list_files(self, cursor):
        items = [
            {"type": "file", "path": name, "size": len(data)}
            | ({} if name.endswith("json") else {"lfs": {"oid": hashlib.sha256(data).hexdigest()}})
            for name, data in self.server.files.items()
        ]
        link = f'<{self.server.url}{urlsplit(self.path).path}?cursor={cursor + 3}>; rel="next"'
        headers = {"Link": link} if cursor + 3 < len(items) else {}
        self.reply(200, json.dumps(items[cursor : cursor + 3]).encode(), headers)

    def send_file(self, data, fault):
        start = int((self.headers["Range"] or "bytes=0-")[6:-1])
        if callable(fault):
            fault()
        elif isinstance(fault, int):
            self.reply(fault)
        elif fault == "flip":
            self.reply(200, data[:-1] + b"!")
        elif fault == "no ranges" or start == 0:
            self.reply(200, data, cut=1000 if fault == "cut" else None)
        else:
            headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            self.reply(206, data[start:], headers, cut=1000 if fault == "cut" else None)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {"tiny-Q8_0.gguf": BLOB}
        self.requests, self.faults = [], []
        self.token = self.mirror = None
        self.limited_until = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()

    def downloads(self):
        return [(path, headers["Range"]) for path, headers in self.requests if "/resolve/" in path]


@pytest.fixture
def hub(kvgraft, tmp_path):
    with Hub() as hub:
        kvgraft.env = {
            k: v for k, v in kvgraft.env.items() if "proxy" not in k.lower() and "HF_" not in k
        }
        kvgraft.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": "", "XDG_CACHE_HOME": str(tmp_path)}
        yield hub


def pull(kvgraft, *args, **options):
    return Path(kvgraft.json("pull", *args, **options)["path"])


def test_a_cached_model_needs_no_network(kvgraft, hub):
    path = pull(kvgraft, NAME)
    assert path.read_bytes() == BLOB
    hub.requests.clear()
    for name in (NAME, f"{NAME}:Q8_0", f"https://huggingface.co/{NAME}"):
        assert pull(kvgraft, name) == path
    assert hub.requests == []


def test_a_plain_name_keeps_its_weights_when_another_type_is_pulled(kvgraft, hub):
    hub.files = checkpoint() | {"tiny-Q4_K_M.gguf": BLOB}
    path = pull(kvgraft, NAME)
    assert pull(kvgraft, f"{NAME}:q8_0") != path
    assert pull(kvgraft, NAME) == path
    path.unlink()
    assert pull(kvgraft, NAME).read_bytes() == BLOB


def test_a_checkpoints_plain_name_and_q8_0_are_one_file(kvgraft, hub):
    hub.files = checkpoint()
    assert pull(kvgraft, NAME, "--quant", "q8_0") == pull(kvgraft, NAME)
    assert len(hub.downloads()) == len(hub.files)


def test_a_mistyped_log_level_silences_nothing(kvgraft):
    def log(level):
        return kvgraft("pull", tiny_model(), "--quant", "q4_0", env={"KVGRAFT_LOG": level}).stderr

    assert "not 'wran'" in log("wran") and "used as it is" in log("wran")
    assert log("off") == ""


def test_an_address_from_the_browser_names_its_file(kvgraft, hub):
    hub.files["tiny-Q4_0.gguf"] = BLOB + b"4"
    page = f"https://huggingface.co/{NAME}"
    assert pull(kvgraft, f"{page}/tree/main").read_bytes() == BLOB
    file = pull(kvgraft, f"{page}/resolve/main/tiny-Q4_0.gguf?download=true")
    assert file.read_bytes() == BLOB + b"4"


def test_any_command_pulls_a_missing_model(kvgraft, hub):
    hub.files = {"tiny-Q4_K_M.gguf": tiny_model().read_bytes()}
    run = ("run", "-p", "hello", "-n", 2, "--no-cache")
    assert kvgraft.json(*run, "-m", NAME)["logits_sha256"] == kvgraft.json(*run)["logits_sha256"]


def test_ctrl_c_stops_serve_in_its_first_download(kvgraft, hub):
    def interrupt():
        process.send_signal(signal.SIGINT)
        process.wait()  # The download hangs, so only the signal can end it.

    hub.faults = [interrupt]
    command = [BINARY, "serve", "--port", "0", "-m", NAME]
    with subprocess.Popen(command, env=kvgraft.env, stderr=subprocess.PIPE, text=True) as process:
        assert "error: interrupted" in process.stderr.read()


def test_the_parts_of_a_split_model_lie_together(kvgraft, hub):
    hub.files |= {f"Q6_K/t-Q6_K-0000{i}-of-00003.gguf": BLOB + bytes([i]) for i in (3, 2, 1)}
    first = str(pull(kvgraft, f"{NAME}:q6_k"))
    for i in (1, 2, 3):
        assert Path(first.replace("00001-of", f"0000{i}-of")).read_bytes() == BLOB + bytes([i])
    assert len(hub.downloads()) == 3


def test_a_broken_transfer_resumes(kvgraft, hub):
    hub.faults = [503, *["cut"] * 5]
    assert pull(kvgraft, NAME).read_bytes() == BLOB
    assert hub.downloads()[-1][1] == "bytes=5000-"


def test_the_next_pull_resumes_too(kvgraft, hub):
    hub.faults = ["cut", 403]
    kvgraft("pull", NAME, status=2)
    assert pull(kvgraft, NAME).read_bytes() == BLOB
    assert hub.downloads()[-1][1] == "bytes=1000-"


def test_a_server_may_ignore_ranges(kvgraft, hub):
    hub.faults = ["cut", "no ranges"]
    assert pull(kvgraft, NAME).read_bytes() == BLOB
    assert len(hub.downloads()) == 2


def test_wrong_bytes_are_never_kept(kvgraft, hub, tmp_path):
    hub.faults = ["flip", "flip"]
    assert "checksum" in kvgraft("pull", NAME, status=1).stderr
    assert not list(tmp_path.rglob("*.gguf*"))
    path = pull(kvgraft, NAME)
    path.write_bytes(BLOB[:-1] + b"?")
    assert pull(kvgraft, NAME).read_bytes() == BLOB


def test_the_token_goes_to_the_hub_alone(kvgraft, hub):
    hub.token = "hf_secret"
    assert "HF_TOKEN" in kvgraft("pull", NAME, status=2).stderr
    with Hub() as hub.mirror:
        assert pull(kvgraft, NAME, env={"HF_TOKEN": "hf_secret\n"}).read_bytes() == BLOB
    assert [headers["Authorization"] for _, headers in hub.mirror.requests] == [None]


def test_the_token_of_a_login_is_used(kvgraft, hub, tmp_path):
    hub.token = "hf_secret"
    token = tmp_path / "huggingface/token"
    token.parent.mkdir()
    token.write_text("hf_secret\n")
    for env in ({"HF_TOKEN": "other"}, {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, {"HF_HOME": "none"}):
        kvgraft("pull", NAME, env=env, status=2)
    pull(kvgraft, NAME).unlink()
    pull(kvgraft, NAME, env={"HF_HOME": "none", "HF_TOKEN_PATH": str(token)}).unlink()
    hub.token = None
    token.write_text("expired")
    assert pull(kvgraft, NAME).read_bytes() == BLOB


def fill_hf_cache(folder, files):
    """Lay `files` out as huggingface_hub does."""
    repository = folder / "huggingface/hub/models--acme--tiny"
    for part in ("blobs", "refs", "snapshots/c0ffee"):
        (repository / part).mkdir(parents=True)
    (repository / "refs/main").write_text("c0ffee")
    for name, data in files.items():
        blob = (hashlib.sha1 if name.endswith("json") else hashlib.sha256)(data).hexdigest()
        (repository / "blobs" / blob).write_bytes(data)
        (repository / "snapshots/c0ffee" / name).symlink_to(f"../../blobs/{blob}")
    return repository


def test_weights_in_the_hubs_own_cache_are_not_downloaded(kvgraft, hub, tmp_path):
    (blob,) = (fill_hf_cache(tmp_path, hub.files) / "blobs").iterdir()
    assert pull(kvgraft, NAME).read_bytes() == BLOB
    assert hub.downloads() == []
    kvgraft("models", "rm", NAME)
    assert blob.read_bytes() == BLOB
    blob.write_bytes(BLOB[:-1] + b"?")
    assert "damaged" in kvgraft("pull", NAME, env={"HF_HUB_OFFLINE": "1"}, status=1).stderr
    assert pull(kvgraft, NAME).read_bytes() == BLOB


def test_without_the_hub_its_cache_serves(kvgraft, hub, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE" in kvgraft("pull", NAME, env=offline, status=1).stderr
    repository = fill_hf_cache(tmp_path, checkpoint())
    assert pull(kvgraft, NAME, env=offline).read_bytes().startswith(b"GGUF")
    assert hub.requests == []
    hub.limited_until = time.monotonic() + 3600
    assert pull(kvgraft, f"{NAME}:f16").read_bytes().startswith(b"GGUF")
    assert len(list((repository / "blobs").iterdir())) == len(checkpoint())


def test_a_rate_limit_is_waited_out(kvgraft, hub):
    hub.limited_until = time.monotonic() + 3600
    assert "limits the rate" in kvgraft("pull", NAME, status=1).stderr
    hub.requests.clear()
    hub.limited_until = time.monotonic() + 2
    assert pull(kvgraft, NAME).read_bytes() == BLOB
    assert len(hub.requests) <= 3  # One refused, the list and the file.


def test_models_are_listed_and_removed_one_by_one(kvgraft, hub, tmp_path):
    assert kvgraft.lines("models") == []
    hub.files |= {f"t-Q6_K-0000{i}-of-00002.gguf": BLOB for i in (1, 2)}
    plain, split = pull(kvgraft, NAME), pull(kvgraft, f"{NAME}:Q6_K")
    local = tmp_path / "local"
    local.mkdir()
    for name, data in checkpoint().items():
        (local / name).write_bytes(data)
    converted = pull(kvgraft, f"{local}:f16")
    listed = [
        {"name": NAME, "path": str(plain), "bytes": len(BLOB)},
        {"name": f"{NAME}:q6_k", "path": str(split), "bytes": 2 * len(BLOB)},
        {"name": f"{local}:f16", "path": str(converted), "bytes": converted.stat().st_size},
    ]
    assert kvgraft.lines("models") == listed
    assert kvgraft.json("models", "rm", NAME) == listed[0]
    assert kvgraft.lines("models") == listed[1:]
    assert f"there is {NAME}:q6_k" in kvgraft("models", "rm", NAME, status=2).stderr
    for bad in ([], ["../.."], [local / "config.json"]):
        kvgraft("models", "rm", *bad, status=2)
    kvgraft("models", "rm", f"{NAME}:Q6_K", f"{local}:f16")
    assert [path for path in (tmp_path / "kvgraft").rglob("*") if path.is_file()] == []
    assert len(list(local.iterdir())) == len(checkpoint())


def test_a_proxy_is_used(kvgraft, hub):
    with Hub() as proxy:
        assert pull(kvgraft, NAME, env={"http_proxy": proxy.url}).read_bytes() == BLOB
    assert hub.requests == []


def test_pulls_at_once_download_once(kvgraft, hub, tmp_path):
    hub.files = checkpoint(shards=2)
    with ThreadPoolExecutor() as pool:
        paths = set(pool.map(lambda _: pull(kvgraft, NAME), range(3)))
    assert len(paths) == 1
    assert len(hub.downloads()) == len(hub.files)
    assert not list(tmp_path.rglob("*.safetensors*"))


def test_another_architecture_is_refused_before_its_weights(kvgraft, hub):
    hub.files = checkpoint(CONFIG | {"model_type": "qwen3"})
    message = kvgraft("pull", NAME, status=2).stderr
    assert "qwen3" in message and "GGUF" in message
    assert not any("safetensors" in path for path, _ in hub.downloads())


def test_a_repository_cannot_name_files_outside_the_cache(kvgraft, hub):
    index = json.dumps({"weight_map": {"x": "../../x.safetensors"}}).encode()
    hub.files = checkpoint() | {"model.safetensors.index.json": index, "../../x.safetensors": b""}
    assert "outside" in kvgraft("pull", NAME, status=2).stderr


def test_messages_say_what_there_is(kvgraft, hub):
    assert "one of q8_0" in kvgraft("pull", f"{NAME}:Q2_K", status=2).stderr
    assert "acme/absent" in kvgraft("pull", "acme/absent", status=2).stderr
    hub.files = {"pytorch_model.bin": b"x"}
    assert "GGUF repository" in kvgraft("pull", NAME, status=2).stderr


@pytest.mark.parametrize("name", ["models/x.gguf", "./a", "/a/b", "x", "a/b/c", "../x", "mine/x"])
def test_a_missing_file_is_not_looked_up(kvgraft, hub, name, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path)
    (line,) = kvgraft("pull", name, status=2).stderr.splitlines()
    assert name in line
    assert hub.requests == []
