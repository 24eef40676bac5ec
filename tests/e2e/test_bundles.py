"""export and import."""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from conftest import BINARY, Kvgraft, tiny_model
from serving import wait_until
from stores import (
    DAMAGE_SOLUTIONS,
    PROMPT,
    alter_library,
    as_tokens,
    block_files,
    forged,
    ids,
    is_grafted,
    learn,
    manifest_of,
    read_bundle,
    run,
    task,
    write_bundle,
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A store with two solutions, a document and a prompt, and its bundle."""
    folder = tmp_path_factory.mktemp("source")
    source = Kvgraft(folder / "store")
    learn(source, 1, 2)
    (folder / "owls.txt").write_text("Owls hunt at night.")
    source("add", folder / "owls.txt")
    source.cold = run(source)
    run(source, "--tenant", "another")
    source.bundle = folder / "bundle.tar"
    source.sent = source.json("export", source.bundle, "--state", "all")["sent"]
    return source


def test_a_bundle_is_a_plain_tar_file_with_a_manifest(source):
    members = read_bundle(source.bundle)
    assert members["SHA256SUMS"] == manifest_of(members)
    assert sum(name.startswith("knowledge/") for name in members) == source.sent["entries"] == 3
    assert sum(name.startswith("state/") for name in members) == source.sent["blocks"]
    assert source.sent["blocks"] < len(block_files(source)), "another tenant's state stays"


@pytest.mark.parametrize("tenant", ["", "renamed"])
def test_knowledge_evidence_and_state_arrive(source, kvgraft, tenant):
    flags = ["--tenant", tenant]
    report = kvgraft.json("import", "--trust", source.bundle, "--audit", "all", *flags)
    assert report["received"] == source.sent
    assert report["recomputed"] == source.sent["blocks"]
    assert kvgraft.json("show", "crates-1", *flags) == source.json("show", "crates-1")
    assert kvgraft.json("status")["owned_bytes"] == source.json("status")["owned_bytes"]
    grafted = run(kvgraft, *flags)
    assert is_grafted(grafted) and grafted["logits_sha256"] == source.cold["logits_sha256"]
    again = kvgraft.json("import", "--trust", source.bundle, "--audit", 0, *flags)
    assert not any(again["received"].values())


def test_state_of_another_model_is_skipped_with_a_note(source, kvgraft):
    result = kvgraft("import", "--trust", source.bundle, "-m", tiny_model("qwen3"))
    assert "another model" in result.stderr
    assert block_files(kvgraft) == []
    assert kvgraft.json("ask", task(2)["question"])["verified"]


def test_prompts_are_left_out_and_the_budget_holds(source, kvgraft, tmp_path):
    sent = source.json("export", tmp_path / "small.tar")["sent"]
    assert as_tokens(PROMPT[:16]) in source.bundle.read_bytes()
    assert as_tokens(PROMPT[:16]) not in (tmp_path / "small.tar").read_bytes()
    assert 0 < sent["blocks"] < source.sent["blocks"]
    assert source.json("export", tmp_path / "small.tar", "--state", "none")["sent"]["blocks"] == 0
    report = kvgraft.json("import", "--trust", source.bundle, "--budget", "600K")
    assert report["skipped_blocks"] > 0 and report["received"]["entries"] == 3
    assert kvgraft.json("status")["state_bytes"] <= 600 << 10


@pytest.mark.parametrize("damage", [DAMAGE_SOLUTIONS, "UPDATE passages SET text = 'Bats sleep.'"])
def test_a_damaged_entry_is_not_exported_and_an_import_mends_it(source, kvgraft, tmp_path, damage):
    kvgraft("import", "--trust", source.bundle, "--state", "none")
    alter_library(kvgraft, damage)
    assert "its hash" in kvgraft("export", tmp_path / "bad.tar", status=1).stderr
    assert (
        kvgraft.json("import", "--trust", source.bundle, "--state", "none")["received"]["entries"]
        > 0
    )
    assert kvgraft.json("check")["ok"]
    assert kvgraft.json("route", "When do owls hunt?")["source"]["text"].endswith("at night.")


def test_knowledge_is_exported_while_state_is_broken(kvgraft, tmp_path):
    learn(kvgraft, 1)
    (kvgraft.store / "state" / "catalog.db").write_bytes(b"")
    assert kvgraft.json("export", tmp_path / "b.tar", "--state", "none")["sent"]["entries"] == 1


def test_blocks_beyond_the_context_stop_no_audit(source, kvgraft):
    report = kvgraft.json("import", "--trust", source.bundle, "--audit", "all", "-c", 512)
    assert report["received"]["blocks"] == report["recomputed"] > 0 < report["skipped_blocks"]
    kvgraft("import", "--trust", source.bundle, "--audit", source.sent["blocks"] - 1, "-c", 512)
    assert len(block_files(kvgraft)) == source.sent["blocks"]
    assert "beyond the context" in kvgraft("check", "--recompute", "all", "-c", 512).stderr


def last_of(members, folder):
    return max(name for name in members if name.startswith(folder))


def forge_state(members):
    members[last_of(members, "state/")] = forged(members[last_of(members, "state/")])


def forge_program(members):
    name = next(name for name in members if b'"crates-2"' in members[name])
    record = json.loads(members[name])
    content = record["content"]
    content["program"] = content["program"].replace("*", "+")
    digest = hashlib.sha256(content["program"].encode()).hexdigest()
    content["evidence"]["sha256"]["program"] = digest
    members[name] = json.dumps(record).encode()


def empty_the_document(members):
    name = next(name for name in members if b"Owls hunt" in members[name])
    record = json.loads(members[name])
    del record["content"]["passages"]
    members[name] = json.dumps(record).encode()


def drop_first_blocks(members):
    for name in [n for n in members if n.startswith("state/") and members[n][12:16] == bytes(4)]:
        del members[name]


@pytest.mark.parametrize(
    ("alter", "new_manifest", "message"),
    [
        (forge_state, False, "does not match the manifest"),
        (forge_state, True, "not the state of its tokens"),
        (forge_program, True, "fails verification"),
        (empty_the_document, True, "malformed"),
        (drop_first_blocks, True, "lacks its parent"),
        (lambda members: members.pop(last_of(members, "knowledge/")), False, "lacks"),
        (lambda members: members.update({"../escaped": b""}), True, "unknown member"),
    ],
)
def test_an_altered_bundle_adds_nothing(source, kvgraft, tmp_path, alter, new_manifest, message):
    members = read_bundle(source.bundle)
    alter(members)
    bundle = write_bundle(tmp_path / "altered.tar", members, new_manifest)
    assert message in kvgraft("import", "--trust", bundle, "--audit", "all", status=2).stderr
    assert ids(kvgraft) == [] and block_files(kvgraft) == []


def test_a_strangers_odd_fields_break_nothing(source, kvgraft, tmp_path):
    members = read_bundle(source.bundle)
    name = next(name for name in members if b'"crates-2"' in members[name])
    record = json.loads(members[name]) | {"id": "a\n\x1b[2J" + "b" * 9000}
    record["content"]["rejected_sha256"] = ["no hash", ""]
    members[name] = json.dumps(record).encode()
    bundle = write_bundle(tmp_path / "odd.tar", members)
    assert "no hash" in kvgraft("import", bundle, status=2).stderr
    del record["content"]["rejected_sha256"]
    kvgraft("import", write_bundle(bundle, members | {name: json.dumps(record).encode()}))
    assert all(entry.isprintable() and len(entry) <= 200 for entry in ids(kvgraft))


def test_what_is_no_bundle_gets_one_line_and_touches_nothing(source, kvgraft, tmp_path):
    whole = source.bundle.read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty").write_bytes(b"")
    (tmp_path / "text").write_text("hello")
    with tarfile.open(tmp_path / "link", "w") as tar:
        link = tarfile.TarInfo("bundle.json")
        link.type, link.linkname = tarfile.SYMTYPE, "text"
        tar.addfile(link)
    for name in ["cut", "empty", "text", "link", "missing", "."]:
        assert kvgraft("import", "--trust", tmp_path / name, status=2).stderr.count("\n") == 1
    newer = write_bundle(tmp_path / "newer", {"bundle.json": b'{"format": 2}'})
    assert "upgrade" in kvgraft("import", "--trust", newer, status=1).stderr
    assert not kvgraft.store.exists()


def test_an_import_names_what_it_overrules_leaves_out_and_brings_back(kvgraft, tmp_path):
    learn(kvgraft, 1)
    kvgraft("export", tmp_path / "old.tar")
    later = Kvgraft(tmp_path / "later")
    later("learn", "-", stdin=json.dumps(task(1) | {"answer": 9, "program": "n = 6\nprint(n + 3)"}))
    later("export", tmp_path / "later.tar")

    def notes(bundle, *flags):
        return kvgraft.json("import", "--trust", tmp_path / bundle, "--state", "none", *flags)[
            "notes"
        ]

    assert notes("old.tar") == []
    changed, conflict = notes("later.tar")
    assert changed.endswith('changed the answer of crates-1 from "18" to "9"')
    assert "conflict" in conflict and notes("old.tar") == []
    kvgraft("rm", "crates-1")
    assert notes("old.tar") == ["left out crates-1, which was removed; --revive brings it back"]
    assert ids(kvgraft) == []
    assert notes("old.tar", "--revive") == ["brought back crates-1, which had been removed"]
    assert kvgraft.json("ask", task(1)["question"])["verified"]


def test_an_export_says_when_it_holds_prompts(source, tmp_path):
    bundle = tmp_path / "bundle.tar"
    assert "state of prompts" in source("export", bundle, "--state", "all").stderr
    assert "state of prompts" not in source("export", bundle).stderr


def test_a_mistyped_export_keeps_the_last_bundle(source, kvgraft, tmp_path):
    before = source.bundle.read_bytes()
    assert "no folder" in kvgraft("export", source.bundle, status=2).stderr
    assert "holds nothing" in kvgraft("export", source.bundle, "--store", tmp_path, status=2).stderr
    assert "holds nothing" in source("export", source.bundle, "--tenant", "typo", status=2).stderr
    kvgraft("route", "Does this make an empty library?")
    assert "holds nothing" in kvgraft("export", source.bundle, status=2).stderr
    shutil.rmtree(kvgraft.store)
    assert source.bundle.read_bytes() == before and not any(tmp_path.iterdir())
    only_prompts = ["export", tmp_path / "state.tar", "--tenant", "another"]
    assert source.json(*only_prompts, "--state", "all")["sent"]["blocks"]
    assert "holds nothing" in source(*only_prompts, status=2).stderr
    assert "no folder" in source("export", tmp_path / "missing" / "bundle.tar", status=2).stderr


def test_an_export_replaces_only_a_bundle(source, tmp_path):
    (tmp_path / "thesis.md").write_text("Three years of work.")
    write_bundle(tmp_path / "photos.tar", {"a.jpg": b"pixels"})
    for name in ("thesis.md", "photos.tar"):
        before = (tmp_path / name).read_bytes()
        assert "is no bundle" in source("export", tmp_path / name, status=2).stderr
        assert (tmp_path / name).read_bytes() == before


def test_a_killed_export_leaves_no_file(kvgraft, tmp_path):
    run(kvgraft)
    block = block_files(kvgraft)[-1]
    block.unlink()
    os.mkfifo(block)  # The export stalls there, in the middle of writing.
    (folder := tmp_path / "out").mkdir()
    command = [BINARY, "export", folder / "b.tar", "--state", "all"]
    with subprocess.Popen(command, env=kvgraft.env) as export:
        opened = Path(f"/proc/{export.pid}/fd")
        wait_until(
            lambda: any(Path(os.path.realpath(f)).parent == folder for f in opened.iterdir())
        )
        export.kill()
    assert export.returncode < 0 and list(folder.iterdir()) == []
