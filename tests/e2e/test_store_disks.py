"""A store on a disk that is really read-only or full: a mount of the test's own."""

import json
import shlex
import sqlite3
import subprocess
import tarfile
from contextlib import closing

import pytest
from conftest import BINARY, ROOT
from stores import PROMPT, block_files, learn, read_bundle, run, task

QUESTION = "How many pears are in 6 crates of 7?"


def fill(kvgraft, origin):
    if origin == "format 1":
        with tarfile.open(ROOT / "tests/fixtures/format-1/store.tar.gz") as tar:
            tar.extractall(kvgraft.store, filter="data")
    else:
        kvgraft("learn", "-", stdin=json.dumps(task(5) | {"question": QUESTION}))
        learn(kvgraft, 1)


def mounted(kvgraft, setup, commands):
    """Runs the commands in turn, after `setup` has made its mounts; returns each one's JSON."""
    lines = [shlex.join([str(BINARY), *map(str, command), "--json"]) for command in commands]
    script = "\n".join(["set -e", setup, *(f"{line} || echo $?" for line in lines)])
    result = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script],
        env=kvgraft.env,
        capture_output=True,
        text=True,
        check=True,
    )
    print(result.stderr)
    return [json.loads(line) for line in result.stdout.splitlines()]


def read_only(kvgraft, *commands):
    return mounted(kvgraft, f"mount --bind -o ro {kvgraft.store} {kvgraft.store}", commands)


@pytest.mark.parametrize("origin", ["format 1", "today"])
def test_a_read_only_store_is_read(kvgraft, tmp_path, origin):
    fill(kvgraft, origin)
    commands = [
        ["status"],
        ["check"],
        ["export", tmp_path / "out", "--state", "all"],
        ["ask", QUESTION],
        ["gc"],
    ]
    status, check, export, answer, gc = read_only(kvgraft, *commands)
    assert status["blocks"] == check["blocks"] == export["sent"]["blocks"] > 0
    assert check["ok"] and answer["answer"] == "42" and gc == 1
    assert sum(name.startswith("knowledge/") for name in read_bundle(tmp_path / "out")) == 2


def test_a_read_only_store_shows_its_damage_and_what_is_only_in_its_log(kvgraft):
    fill(kvgraft, "today")
    max(block_files(kvgraft)).write_bytes(b"x")
    with closing(sqlite3.connect(kvgraft.store / "knowledge" / "default.db")) as keeps_the_log:
        keeps_the_log.execute("SELECT * FROM entries").fetchall()
        learn(kvgraft, 2, flags=["--lazy"])
        status, check, exit_code = read_only(kvgraft, ["status"], ["check"])
    assert status["knowledge"]["solutions"] == 3
    assert [problem["repaired"] for problem in check["problems"]] == [False] and exit_code == 1


@pytest.mark.parametrize("command", [["run", "-p", "x", "-n", 1], ["add", "--lazy", __file__]])
def test_a_read_only_store_with_only_one_half_is_exported(kvgraft, tmp_path, command):
    kvgraft(*command)
    (export,) = read_only(kvgraft, ["export", tmp_path / "out", "--state", "all"])
    assert export["sent"]["entries"] + export["sent"]["blocks"] > 0


@pytest.mark.parametrize("origin", ["format 1", "today"])
def test_on_a_full_disk_all_is_read_and_gc_makes_room(kvgraft, tmp_path, origin):
    fill(kvgraft, origin)
    cold = run(kvgraft)["logits_sha256"] if origin == "today" else None
    small = tmp_path / "small"
    small.mkdir()
    setup = f"mount -t tmpfs -o size=4M small {small}; cp -r {kvgraft.store} {small}/store\n"
    setup += f"cat /dev/zero > {small}/filler || true"
    commands = [["status"], ["check"], ["ask", QUESTION], ["ask", "Why?", "--via", "bare", "-n", 2]]
    commands += [["run", "-p", PROMPT, "-n", 2, "--ignore-eos"], ["gc"], ["check"]]
    status, check, answer, bare, reply, gc, after = mounted(
        kvgraft,
        setup,
        [[*command, "--store", small / "store"] for command in commands],
    )
    assert status["blocks"] > 0 and check["ok"] and answer["answer"] == "42"
    assert bare["basis"] == "model" and cold in (None, reply["logits_sha256"])
    assert gc["freed_bytes"] > 0 and after["ok"] and after["blocks"] < status["blocks"]
