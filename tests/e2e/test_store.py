"""status, gc and check, and a store under kills, damage and a budget."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from conftest import BINARY, Kvgraft, tiny_model
from stores import (
    DAMAGE_SOLUTIONS,
    LONG,
    PROMPT,
    alter_library,
    block_files,
    forged,
    ids,
    is_grafted,
    learn,
    run,
    snapshot,
    start_of,
    task,
    task_lines,
)


def test_looking_at_no_store_creates_none(kvgraft):
    assert kvgraft.json("status")["blocks"] == 0
    assert kvgraft.json("check")["ok"]
    assert kvgraft.json("gc")["freed_bytes"] == 0
    assert not kvgraft.store.exists()


def test_status_counts_hits_and_gc_frees_prompts_then_state_but_never_knowledge(kvgraft):
    cold, warm = run(kvgraft), run(kvgraft)
    status = kvgraft.json("status")
    assert (status["requests"], status["hits"]) == (2, 1)
    assert status["grafted_tokens"] == warm["usage"]["grafted_tokens"]
    assert status["computed_tokens"] == cold["usage"]["prompt_tokens"] + 1

    learn(kvgraft, 1)
    kvgraft("ask", task(1)["question"])
    assert "1 recalled" in kvgraft("status").stdout
    owned = kvgraft.json("status")["owned_bytes"]
    assert kvgraft.json("gc", "--prompts")["freed_blocks"] >= 3
    assert kvgraft.json("status")["owned_bytes"] == owned > 0
    kvgraft("gc", "--budget", "0")
    assert block_files(kvgraft) == []
    assert kvgraft.json("ask", task(1)["question"])["verified"]


def test_gc_erases_prompts_from_a_catalog_whose_blocks_were_deleted(kvgraft):
    run(kvgraft)
    tokens = block_files(kvgraft)[0].read_bytes()[160:224]
    shutil.rmtree(kvgraft.store / "state" / "blocks")
    kvgraft("gc", "--prompts")
    assert not any(tokens in data for data in snapshot(kvgraft.store).values())


def test_a_deposit_that_fails_a_new_check_is_named(kvgraft):
    learn(kvgraft, 1, flags=["--lazy"])
    wrong = task(1) | {"answer": 19}
    assert '"18" in crates-1' in kvgraft.json("learn", "-", stdin=json.dumps(wrong))["reason"]
    assert [(item["why"], item["answer"]) for item in kvgraft.lines("review")] == [
        ("conflict", "19")
    ]


def test_the_budget_holds_across_models_and_tenants(kvgraft):
    budget = 2 << 20
    for number, architecture in enumerate(["llama", "qwen3", "gemma3", "lfm2"] * 2):
        run(kvgraft, "--budget", budget, "-m", tiny_model(architecture), "--tenant", number)
        assert sum(map(len, snapshot(kvgraft.store).values())) <= budget
    assert kvgraft.json("status")["evicted_blocks"] > 0


def test_the_store_remembers_its_budget_but_not_that_of_a_gc(kvgraft):
    run(kvgraft, "--budget", "20G")
    kvgraft("gc", "--budget", "1G")
    assert kvgraft.json("status")["budget"] == 20 << 30

    run(kvgraft, "--budget", "1M")
    for number in range(3):
        run(kvgraft, prompt=f"{number} {PROMPT}")
    status = kvgraft.json("status")
    assert status["state_bytes"] <= status["budget"] == 1 << 20 and status["evicted_blocks"] > 0


def test_a_store_that_remembers_no_budget_keeps_what_it_holds(kvgraft):
    run(kvgraft)
    with closing(sqlite3.connect(kvgraft.store / "state" / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE totals SET bytes = bytes + ?", [30 << 30])
    assert kvgraft.json("gc")["freed_blocks"] == 0
    assert is_grafted(run(kvgraft))


def test_one_changed_weight_byte_misses_even_with_name_size_and_mtime_kept(kvgraft, tmp_path):
    model = shutil.copy(tiny_model(), tmp_path / "model.gguf")
    run(kvgraft, "-m", model)
    assert is_grafted(run(kvgraft, "-m", model))
    before = model.stat()
    with model.open("r+b") as file:
        file.seek(before.st_size // 2)
        byte = file.read(1)[0]
        file.seek(before.st_size // 2)
        file.write(bytes([byte ^ 1]))
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(kvgraft, "-m", model)["usage"]["grafted_tokens"] == 0


def test_a_flipped_bit_is_a_warning_and_a_recomputation(kvgraft):
    cold = run(kvgraft)["logits_sha256"]
    chance = random.Random(1)
    for _ in range(13 if LONG else 3):
        file = chance.choice([f for f in block_files(kvgraft) if start_of(f.read_bytes()) < 512])
        data = bytearray(file.read_bytes())
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        file.write_bytes(data)
        result = kvgraft("run", "-p", PROMPT, "-n", 2, "--ignore-eos", "--json")
        assert "damaged" in result.stderr
        assert json.loads(result.stdout)["logits_sha256"] == cold
    assert is_grafted(run(kvgraft))


def test_fifty_turns_write_little_more_than_the_final_state(kvgraft):
    history, turns = "", 50 if LONG else 8
    for turn in range(turns):
        history += f"\nQuestion {turn}: and then what happened? "
        last = run(kvgraft, prompt=history)
        history += last["text"]
    stored = sum(int.from_bytes(f.read_bytes()[16:20], "little") for f in block_files(kvgraft))
    assert stored <= 1.5 * last["usage"]["prompt_tokens"]


def test_no_name_reaches_outside_the_store(tmp_path):
    kvgraft = Kvgraft(tmp_path / "a" / "b" / "store")
    record = json.dumps(task(1) | {"id": "../../../escaped"})
    kvgraft("learn", "-", "--tenant", "../../../escaped", stdin=record)
    kvgraft("rm", "../../../escaped", "--tenant", "../../../escaped")
    assert all(kvgraft.store in path.parents for path in snapshot(tmp_path))
    assert all(path.stat().st_mode & 0o077 == 0 for path in kvgraft.store.rglob("*"))


@pytest.mark.parametrize("architecture", ["llama", "gemma4", "qwen35"])
def test_the_audit_catches_a_block_with_fresh_checksums(kvgraft, architecture):
    kvgraft.env["KVGRAFT_MODEL"] = str(tiny_model(architecture))
    cold = run(kvgraft)
    run(kvgraft, prompt=PROMPT[:400] + " and a branch")
    honest = kvgraft.json("check", "--recompute", "all")
    assert honest["recomputed"] == honest["blocks"] == len(block_files(kvgraft))

    file = next(f for f in block_files(kvgraft) if start_of(f.read_bytes()) == 256)
    file.write_bytes(forged(file.read_bytes()))
    assert kvgraft.json("check")["ok"]
    (problem,) = kvgraft.json("check", "--recompute", "all", status=1)["problems"]
    assert problem["repaired"] and "not the state of its tokens" in problem["what"]
    assert run(kvgraft)["logits_sha256"] == cold["logits_sha256"]


def test_a_damaged_catalog_is_reported_and_check_rebuilds_it(kvgraft):
    run(kvgraft)
    (kvgraft.store / "state" / "catalog.db").write_bytes(b"")
    assert "kvgraft check" in kvgraft("run", "-p", PROMPT, status=1).stderr
    assert "rebuilt the catalog" in kvgraft("check", status=1).stdout
    assert is_grafted(run(kvgraft))


@pytest.mark.parametrize("size", [0, 5000])
def test_damaged_knowledge_is_reported_and_never_replaced(kvgraft, size):
    learn(kvgraft, 1, flags=["--lazy"])
    library = kvgraft.store / "knowledge" / "default.db"
    os.truncate(library, size)
    damaged = library.read_bytes()
    assert "damaged" in kvgraft("learn", "-", stdin=task_lines(2), status=1).stderr
    assert "NOT REPAIRED" in kvgraft("check", status=1).stdout
    assert library.read_bytes() == damaged


def test_one_damaged_library_hides_no_other(kvgraft):
    for tenant in ("", "a", "b"):
        learn(kvgraft, 1, flags=["--lazy", "--tenant", tenant])
    for library in sorted(kvgraft.store.glob("knowledge/*.db")):
        if library.stem != "default":
            os.truncate(library, 0)
    alter_library(kvgraft, DAMAGE_SOLUTIONS)
    assert len(kvgraft.json("check", status=1)["problems"]) == 3


@pytest.mark.parametrize("file", ["knowledge/default.db", "state/catalog.db"])
def test_a_newer_store_is_refused_untouched(kvgraft, file):
    learn(kvgraft, 1)
    with closing(sqlite3.connect(kvgraft.store / file)) as database:
        database.execute("PRAGMA user_version = 1000")
    before = snapshot(kvgraft.store)
    for command in (["status"], ["check"], ["gc", "--budget", "0"], ["rm", "crates-1"]):
        assert "upgrade" in kvgraft(*command, status=1).stderr
    assert snapshot(kvgraft.store) == before


def test_a_recalled_answer_waits_for_no_writer(kvgraft):
    learn(kvgraft, 1, flags=["--lazy"])
    with closing(sqlite3.connect(kvgraft.store / "knowledge" / "default.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert kvgraft("ask", task(1)["question"]).stderr.count("warning") == 0
        assert kvgraft.json("status")["knowledge"]["recalled"] == 1


def test_rm_of_a_folder_is_one_transaction(kvgraft, tmp_path):
    (tmp_path / "notes").mkdir()
    for name in "abc":
        (tmp_path / "notes" / f"{name}.txt").write_text(f"Note {name} is about owls.")
    kvgraft("add", "--lazy", tmp_path / "notes")
    with closing(sqlite3.connect(kvgraft.store / "knowledge" / "default.db")) as database:
        database.execute(
            "CREATE TRIGGER last_fails BEFORE DELETE ON entries "
            "WHEN (SELECT count(*) FROM entries) = 1 BEGIN SELECT raise(FAIL, 'no'); END"
        )
        kvgraft("rm", tmp_path / "notes", status=1)
        assert len(ids(kvgraft)) == 3
        database.execute("DROP TRIGGER last_fails")
    assert kvgraft("rm", "nothing", tmp_path / "notes", status=2).stdout.count("removed") == 3


@pytest.mark.parametrize("removed", [1, 30])
def test_rm_leaves_no_word_of_few_or_of_many(kvgraft, tmp_path, removed):
    (tmp_path / "notes").mkdir()
    notes = [tmp_path / "notes" / f"{number}.txt" for number in range(60)]
    for number, note in enumerate(notes):
        note.write_text("Owls say qzxwv." if number < removed else "Bees say kjhgf.")
    kvgraft("add", "--lazy", tmp_path / "notes")
    kvgraft("rm", *notes[:removed])
    stored = b"".join(snapshot(kvgraft.store).values())
    assert b"zxw" not in stored and b"jhg" in stored
    assert kvgraft.json("check")["ok"]


def start(kvgraft, *args):
    return subprocess.Popen(
        [BINARY, *map(str, args), "--json"],
        env=kvgraft.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def test_processes_share_one_new_store(kvgraft, tmp_path):
    cold = run(kvgraft, "--no-cache")["logits_sha256"]
    learners, runners = [], []
    for number in range(3):
        (tmp_path / f"{number}.jsonl").write_text(task_lines(number))
        learners.append(start(kvgraft, "learn", tmp_path / f"{number}.jsonl"))
        runners.append(start(kvgraft, "run", "-p", PROMPT, "-n", 2, "--ignore-eos", "-t", 1))
    assert {json.loads(p.communicate()[0])["logits_sha256"] for p in runners} == {cold}
    assert {json.loads(p.communicate()[0])["status"] for p in learners} == {"deposited"}
    assert len(ids(kvgraft)) == 3
    assert kvgraft.json("check")["ok"]


def test_kills_at_random_moments_lose_nothing(kvgraft, tmp_path):
    kvgraft.env["KVGRAFT_BUDGET"] = "1500K"  # Tight, so that writers also evict.
    cold = run(kvgraft)["logits_sha256"]
    learn(kvgraft, 0)
    kvgraft("export", tmp_path / "bundle.tar", "--state", "all")
    acknowledged = {"crates-0"}
    chance = random.Random(1)
    # The latest moment for a kill, which follows how long each command takes on this machine.
    horizon = dict.fromkeys(["learn", "run", "import", "gc"], 0.1)
    kills = attempts = 0
    while kills < (500 if LONG else 8):
        attempts += 1
        fresh = [task(1) | {"id": f"{attempts}{x}"} for x in "abc"]
        for record in fresh:
            record["question"] += f" Asked by {record['id']}."
        (tmp_path / "tasks.json").write_text(json.dumps(fresh))
        (command,) = chance.choices(list(horizon), weights=[4, 4, 1, 1])
        arguments = {
            "learn": [tmp_path / "tasks.json"],
            "run": ["-p", f"{PROMPT[: chance.randrange(400)]} {attempts} {PROMPT}", "-n", 2],
            "import": ["--trust", tmp_path / "bundle.tar", "--audit", 0, "--tenant", attempts % 4],
            "gc": ["--prompts"],
        }
        process = start(kvgraft, command, *arguments[command])
        time.sleep(chance.uniform(0, horizon[command]))
        process.kill()
        output = process.communicate()[0]
        assert process.returncode in (0, -signal.SIGKILL)
        if command == "learn":
            results = map(json.loads, output.split("\n")[:-1])
            acknowledged |= {r["id"] for r in results if r["status"] == "deposited"}
        horizon[command] *= 1.1 if process.returncode else 0.7
        if process.returncode:
            kills += 1
            assert sum(map(len, snapshot(kvgraft.store / "state").values())) <= 1500 << 10
            assert kvgraft.json("check")["ok"]
            assert acknowledged <= set(ids(kvgraft))
            assert run(kvgraft)["logits_sha256"] == cold
    assert kvgraft.json("check", "--recompute", "all")["ok"]
    print(f"{kills} kills in {attempts} runs; {len(acknowledged)} deposits acknowledged")
