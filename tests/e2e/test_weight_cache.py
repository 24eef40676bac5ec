"""Packed weights are shared through a cache, which changes how soon a model starts and no logit."""

import json
import mmap
import os
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import BINARY, tiny_model

RUN = ["run", "-p", "Water boils at", "-n", 4, "--no-cache", "-t", 1]
OFF = {"KVGRAFT_WEIGHT_CACHE": "0"}


@pytest.fixture
def folder(kvgraft, tmp_path):
    kvgraft.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return tmp_path / "cache/kvgraft/weights"


def logits(kvgraft, *flags, env=None):
    return kvgraft.json(*RUN, *flags, env=env)["logits_sha256"]


def packed(folder):
    """The files of weights, beside which there are only small notes of a model's hash."""
    return {path for path in folder.iterdir() if path.stat().st_size > 4096}


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@contextmanager
def serving(kvgraft):
    command = [BINARY, "serve", "--port", "0", "--no-cache", "-t", "1", "--json"]
    with subprocess.Popen(command, env=kvgraft.env, stdout=subprocess.PIPE) as server:
        try:
            yield server.pid, json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def test_a_second_process_maps_what_the_first_packed(kvgraft, folder):
    expected = logits(kvgraft, env=OFF)
    assert not folder.exists()
    assert logits(kvgraft) == expected
    written = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert logits(kvgraft) == expected
    with serving(kvgraft) as (pid, _):
        (weights,) = packed(folder)
        assert str(weights) in Path(f"/proc/{pid}/maps").read_text()
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == written
    assert folder.stat().st_mode & 0o077 == 0


def test_a_changed_weight_is_a_miss_though_name_size_and_mtime_are_kept(kvgraft, folder, tmp_path):
    model = Path(shutil.copy(tiny_model(), tmp_path))
    times = model.stat().st_atime_ns, model.stat().st_mtime_ns
    seen = {logits(kvgraft, "-m", model)}
    # The second write goes to a page that the first has made writable.
    with model.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for change in (0x10, 0x20):
            mapped[len(mapped) - 5] ^= change
            if model.stat().st_mtime_ns != times[1]:
                os.utime(model, ns=times)
            result = logits(kvgraft, "-m", model)
            assert result == logits(kvgraft, "-m", model, env=OFF)
            seen.add(result)
    assert len(seen) == len(packed(folder)) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: overwrite(path, 0, b"\x01\x02"),
        lambda path: overwrite(path, path.stat().st_size // 2, b"\x01\x02"),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: os.truncate(path, 0),
    ],
    ids=["start", "middle", "cut", "empty"],
)
def test_damage_is_found_and_mended(kvgraft, folder, damage):
    expected = logits(kvgraft)
    whole = {path: path.read_bytes() for path in folder.iterdir()}
    for path in whole:
        damage(path)
    result = kvgraft(*RUN, "--json")
    assert json.loads(result.stdout)["logits_sha256"] == expected
    assert "is damaged" in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == whole


def test_damage_in_a_read_only_folder_is_met_once(kvgraft, folder):
    expected = logits(kvgraft)
    (weights,) = packed(folder)
    overwrite(weights, 0, b"\x01\x02")
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder, BINARY]
    result = subprocess.run(
        [*command, *map(str, RUN), "--json"], env=kvgraft.env, capture_output=True, text=True
    )
    assert json.loads(result.stdout)["logits_sha256"] == expected
    assert result.stderr.count("is damaged") == 1


def test_damage_that_a_long_prompt_meets_is_mended_under_the_same_name(kvgraft, folder):
    logits(kvgraft)
    (weights,) = packed(folder)
    whole = weights.read_bytes()
    overwrite(weights, 0, b"\x01\x02")
    kvgraft("run", "-p", "Water boils. " * 100, "-n", 1, "--no-cache", "--ubatch", 64)
    assert [path.read_bytes() for path in packed(folder)] == [whole]


def test_damage_under_a_running_server_reaches_no_logit(kvgraft, folder):
    def ask(url):
        body = json.dumps({"prompt": "Water boils at", "max_tokens": 4, "logprobs": 3}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/v1/completions", body, headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)["choices"]

    with serving(kvgraft) as (_, url):
        expected = ask(url)
        (weights,) = packed(folder)
        overwrite(weights, 0, bytes(weights.stat().st_size // 2))
        assert ask(url) == expected
        os.truncate(weights, 0)
        assert ask(url) == expected


def test_the_cap_evicts_the_least_recently_used(kvgraft, folder):
    files, first = {}, "llama"
    for architecture in (first, "qwen3", "gemma3"):
        logits(kvgraft, "-m", tiny_model(architecture))
        (files[architecture],) = packed(folder) - set(files.values())
    cap = sum(path.stat().st_size for path in files.values())
    files["gemma3"].unlink()
    logits(kvgraft, "-m", tiny_model(first))
    logits(kvgraft, "-m", tiny_model("gemma3"), env={"KVGRAFT_WEIGHT_CACHE": str(cap)})
    assert packed(folder) == {files[first], files["gemma3"]}


def test_a_model_runs_where_nothing_can_be_kept(kvgraft, folder):
    expected = logits(kvgraft, env={"KVGRAFT_WEIGHT_CACHE": "16K"})
    assert not folder.exists() or not packed(folder)
    assert logits(kvgraft, env={"XDG_CACHE_HOME": "/dev/null"}) == expected
    refusal = kvgraft(*RUN, env={"KVGRAFT_WEIGHT_CACHE": "much"}, status=2)
    assert "KVGRAFT_WEIGHT_CACHE" in refusal.stderr
