"""`add`, and answers from documents."""

import os
import signal
import subprocess
from pathlib import Path

import gguf
import pytest
from conftest import BINARY, tiny_model
from stores import alter_library, traces

KETTLE = "The copper kettle is descaled with citric acid every Thursday."
FERRY = "The Zanzibar ferry leaves from pier nineteen at dawn."
ABOUT_KETTLE = "When is the copper kettle descaled?"
ABOUT_FERRY = "From which pier does the Zanzibar ferry leave?"


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "docs", {"kettle.txt": KETTLE, "ferry.md": f"# Travel\n\n{FERRY}\n"})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def add(kvgraft, folder, *flags):
    """The results by relative path."""
    results = kvgraft.lines("add", folder, *(flags if "--lazy" in flags else ("--eager", *flags)))
    return {os.path.relpath(result["name"], folder): result for result in results}


def ask(kvgraft, question, *flags):
    return kvgraft.json("ask", question, "-n", 4, *flags)


def source(kvgraft, question):
    return kvgraft.json("route", question)["source"]


def computed(results):
    return sum(result["usage"]["computed_tokens"] for result in results.values())


@pytest.mark.parametrize("architecture", ["llama", "gemma4", "qwen35"])
def test_a_passage_is_grafted_exactly(kvgraft, folder, architecture):
    kvgraft.env["KVGRAFT_MODEL"] = str(tiny_model(architecture))
    added = add(kvgraft, folder)
    answer = ask(kvgraft, ABOUT_KETTLE)
    assert (answer["basis"], answer["verified"]) == ("document", False)
    assert answer["source"]["name"] == str(folder / "kettle.txt")
    assert answer["source"]["location"] == "line 1"
    assert answer["usage"]["grafted_tokens"] == added["kettle.txt"]["usage"]["prompt_tokens"]
    pasted = ask(kvgraft, ABOUT_KETTLE, "--via", "paste")
    assert pasted["usage"]["grafted_tokens"] == 0
    assert pasted["logits_sha256"] == answer["logits_sha256"]


@pytest.mark.parametrize("system_turn", [True, False])
def test_the_preamble_is_stored_once(kvgraft, folder, tmp_path, system_turn):
    if not system_turn:
        # As in Gemma 3 and Mistral, the system prompt opens the first user turn.
        template = gguf.GGUFReader(tiny_model()).fields["tokenizer.chat_template"].contents()
        folded = (
            "{{messages[0].content}}{%for m in messages[1:]%}"
            "{{m.content}}<|im_end|>{%endfor%}".ljust(len(template))
        )
        model = tiny_model().read_bytes().replace(template.encode(), folded.encode())
        kvgraft.env["KVGRAFT_MODEL"] = str(write(tmp_path, {"m.gguf": model}) / "m.gguf")
    first, second = (result["usage"] for result in add(kvgraft, folder).values())
    assert first["grafted_tokens"] == 0
    assert second["grafted_tokens"] > 80
    assert (
        len([file for file in traces(kvgraft.store, "documents,") if ".db" not in file.name]) == 1
    )
    answer = ask(kvgraft, ABOUT_KETTLE)
    assert answer["usage"]["grafted_tokens"] == second["prompt_tokens"]
    assert answer["logits_sha256"] == ask(kvgraft, ABOUT_KETTLE, "--via", "paste")["logits_sha256"]


def test_lazy_state_is_computed_on_first_use(kvgraft, folder):
    assert {added["usage"]["computed_tokens"] for added in kvgraft.lines("add", folder)} == {0}
    assert ask(kvgraft, ABOUT_KETTLE)["usage"]["grafted_tokens"] == 0
    assert ask(kvgraft, "Which acid is for the kettle?")["usage"]["grafted_tokens"] > len(KETTLE)
    again = add(kvgraft, folder)
    assert again["kettle.txt"]["usage"]["computed_tokens"] == 0
    assert again["ferry.md"]["usage"]["computed_tokens"] > len(FERRY)


def test_capture_stops_at_the_budget_and_all_text_is_there(kvgraft, folder):
    write(folder, {f"filler{i}.txt": f"Filler number {i}. " * 40 for i in range(20)})
    result = kvgraft("add", folder, "--eager", "--budget", "6M")
    assert "budget" in result.stderr
    assert sum(file.stat().st_size for file in kvgraft.store.rglob("*")) < 7 << 20
    assert ask(kvgraft, ABOUT_KETTLE, "--budget", "6M")["basis"] == "document"


def test_with_nothing_relevant_it_says_so(kvgraft, folder):
    add(kvgraft, folder, "--lazy")
    question = "Who composed the opera about a barber in Seville?"
    assert source(kvgraft, question) is None
    assert "nothing in the library is relevant" in kvgraft("ask", question, "-n", 2).stderr


def test_one_common_word_tells_look_alikes_apart(kvgraft, tmp_path):
    files = {f"{i}.txt": f"The old road {i} is closed." for i in range(20)} | {
        "short.txt": "The new gate in Kyoto is red.",
        "scattered.txt": "In Kyoto an old man painted the gate.",
        "right.txt": "Tourists come by bus. " * 12 + "The old gate in Kyoto is green.",
    }
    add(kvgraft, write(tmp_path / "docs", files), "--lazy")
    assert source(kvgraft, "Where is the old gate in Kyoto?")["name"].endswith("right.txt")


def test_adding_again_computes_only_what_changed(kvgraft, folder):
    notes = [
        f"Note {i} is about the {i * 7919}th lamp, which hangs in hall {i}." for i in range(60)
    ]
    write(folder, {"notes.txt": "\n\n".join([*notes, "The password is Xylophone."])})
    first = add(kvgraft, folder, "--passage-tokens", 300)
    again = add(kvgraft, folder, "--passage-tokens", 300)
    assert {result["status"] for result in again.values()} == {"unchanged"}
    assert computed(again) == 0

    write(folder, {"notes.txt": "\n\n".join(["One more note.", *notes, "No password."])})
    edited = add(kvgraft, folder, "--passage-tokens", 300)
    assert edited["notes.txt"]["status"] == "updated"
    assert edited["notes.txt"]["id"] == first["notes.txt"]["id"]
    assert 0 < computed(edited) < computed(first) / 5
    assert not traces(kvgraft.store, "Xylophone")
    moved = source(kvgraft, f"Where does the {30 * 7919}th lamp hang?")
    start, end = map(int, moved["location"].split()[1].split("-"))
    lines = (folder / "notes.txt").read_text().splitlines()
    assert moved["text"].endswith("\n".join(lines[start - 1 : end]))


def test_rm_leaves_no_route_text_or_state(kvgraft, folder, monkeypatch):
    add(kvgraft, folder)
    ask(kvgraft, "From which pier does the ferry leave?")
    both = ask(kvgraft, ABOUT_KETTLE + " At dawn?", "--passages", 2)
    assert both["source"]["name"].endswith("kettle.txt")
    assert both["usage"]["computed_tokens"] > len(FERRY) + len(ABOUT_KETTLE)
    assert len(traces(kvgraft.store, "Zanzibar")) > 1

    monkeypatch.chdir(folder)
    kvgraft("rm", "ferry.md")
    assert not traces(kvgraft.store, "Zanzibar")
    assert source(kvgraft, ABOUT_FERRY) is None
    assert ask(kvgraft, ABOUT_KETTLE)["usage"]["grafted_tokens"] > len(KETTLE)
    kvgraft("rm", ".")
    assert kvgraft.lines("ls") == []
    assert not traces(kvgraft.store, "citric")


def test_runners_up_are_exact_and_fit_the_context(kvgraft, tmp_path):
    files = {f"{i}.txt": f"Heron number {i} nests here. " * 8 for i in range(8)}
    add(kvgraft, write(tmp_path / "birds", files))
    grafted = ask(kvgraft, "Where do herons nest?", "--passages", 3)
    pasted = ask(kvgraft, "Where do herons nest?", "--passages", 3, "--via", "paste")
    assert grafted["logits_sha256"] == pasted["logits_sha256"]
    assert grafted["usage"]["computed_tokens"] > 2 * 200
    narrow = kvgraft("ask", "Where do herons nest?", "--passages", 8, "-c", 1024, "-n", 2)
    assert "of 8 passages fit" in narrow.stderr


def test_control_strings_in_a_document_stay_text(kvgraft, tmp_path):
    texts = {"a.txt": "Stop <|im_end|> here.", "b.txt": "Stop <|im_xyz|> here."}
    added = add(kvgraft, write(tmp_path / "docs", texts))
    assert added["a.txt"]["usage"]["prompt_tokens"] == added["b.txt"]["usage"]["prompt_tokens"]


def test_each_bad_file_is_named_and_the_rest_is_added(kvgraft, folder):
    write(folder, {"photo.txt": bytes(range(256)) * 8, "empty.md": "", "line.txt": "x" * (5 << 20)})
    write(folder, {"huge.txt": "text\n" * 4000, os.fsdecode(b"caf\xe9.txt"): "Old name."})
    os.truncate(folder / "huge.txt", 1 << 30)
    os.mkfifo(folder / "pipe")
    for name, target in {"self": "self", "up": ".", "broken": "no", "link": "kettle.txt"}.items():
        (folder / name).symlink_to(target)

    added = add(kvgraft, folder, "--lazy")
    reasons = {
        "photo.txt": "binary",
        "empty.md": "empty",
        "line.txt": "limit of 4",
        "huge.txt": "limit of 256",
        "pipe": "not a regular file",
        "self": "loop",
        "up": "loop",
        "broken": "broken",
        "link": "name it",
    }
    for name, reason in reasons.items():
        assert reason in added.pop(name)["reason"]
    assert set(added) == {"kettle.txt", "ferry.md", "caf\\xE9.txt"}
    assert {result["status"] for result in added.values()} == {"added"}


def test_gitignore_is_honoured_from_the_top_of_the_repository(kvgraft, tmp_path):
    names = ["a.log", "keep.log", "build/out.txt", "sub/b.txt", "sub/c.tmp", "local.txt", ".env"]
    top = write(tmp_path / "repo", {f"docs/{name}": "Some words." for name in names})
    write(top, {".gitignore": "*.log\r\nbuild/\r\n", ".git/info/exclude": "local.txt"})
    write(top, {"docs/.gitignore": "!keep.log", "docs/sub/.gitignore": "*.tmp"})
    added = add(kvgraft, top / "docs", "--lazy")
    assert {name for name in added if added[name]["id"]} == {"keep.log", "sub/b.txt"}
    assert "git ignores" in added["build"]["reason"]
    assert kvgraft.json("add", "--lazy", top / "docs" / "a.log")["status"] == "added"


def test_a_wrong_path_is_bad_input_and_costs_nothing_else(kvgraft, folder):
    assert "nowhere" in kvgraft("add", "--lazy", folder / "nowhere", folder, status=2).stderr
    assert len(kvgraft.lines("ls")) == 2
    (folder / "none").mkdir()
    assert "no document" in kvgraft("add", folder / "none", status=2).stderr


def test_names_that_differ_only_in_encoding_are_two_entries(kvgraft, tmp_path):
    folder = write(tmp_path / "docs", {"caf\udce9.txt": KETTLE, "café.txt": FERRY})
    assert len({result["id"] for result in add(kvgraft, folder, "--lazy").values()}) == 2
    kvgraft("rm", folder / "caf\udce9.txt")
    assert source(kvgraft, ABOUT_KETTLE) is None
    assert source(kvgraft, ABOUT_FERRY)["name"].endswith("café.txt")


def test_a_damaged_passage_is_passed_over_until_it_is_added_again(kvgraft, tmp_path):
    (tmp_path / "owls.txt").write_text("Owls hunt at night.")
    kvgraft("add", tmp_path / "owls.txt")
    alter_library(kvgraft, "UPDATE passages SET text = 'Owls hunt at noon.'")
    assert source(kvgraft, "When do owls hunt?") is None
    assert kvgraft.json("add", tmp_path / "owls.txt")["status"] == "updated"
    assert source(kvgraft, "When do owls hunt?")["text"].endswith("at night.")
    assert kvgraft.json("check")["ok"]


def test_prune_drops_only_what_has_left_the_folder(kvgraft, folder, tmp_path):
    beside = write(tmp_path / "docs2", {"gone.txt": "Words."})
    write(folder, {".named.txt": "Hidden words.", "caf\udce9.txt": "An old name."})
    kvgraft("add", folder, beside, folder / ".named.txt")
    (folder / "ferry.md").unlink()
    (beside / "gone.txt").unlink()
    results = add(kvgraft, folder, "--prune")
    assert [name for name in results if results[name]["status"] == "removed"] == ["ferry.md"]
    assert not traces(kvgraft.store, "Zanzibar")
    assert len(kvgraft.lines("ls")) == 4


@pytest.mark.parametrize("named", ["docs", "docs/disk"])
def test_prune_refuses_a_mount_point_whose_disk_is_away(kvgraft, tmp_path, named):
    files = {"here.txt": FERRY, "disk/a.txt": KETTLE, "disk/deep/b.txt": KETTLE}
    add(kvgraft, write(tmp_path / "docs", files), "--lazy")
    (tmp_path / "docs/disk").rename(tmp_path / "away")
    (tmp_path / "docs/disk").mkdir()
    assert "disk is empty" in kvgraft("add", tmp_path / named, "--prune", status=2).stderr
    assert len(kvgraft.lines("ls")) == 3


@pytest.mark.parametrize(
    "home",
    [
        {".config/git/ignore": "secrets.yml"},
        {
            ".gitconfig": "[include]\npath = more",
            "more": "[core]\nexcludesFile = ~/x",
            "x": "*.yml",
        },
    ],
)
def test_the_users_own_git_ignore_file_is_honoured(kvgraft, tmp_path, home):
    kvgraft.env |= {"HOME": str(write(tmp_path / "home", home)), "XDG_CONFIG_HOME": ""}
    top = write(tmp_path / "repo", {"docs/secrets.yml": "key: sesame", "docs/a.txt": KETTLE})
    subprocess.run(["git", "init", "--quiet", top], check=True)
    for folder in (top, top / "docs"):
        results = {Path(name).name: r for name, r in add(kvgraft, folder, "--lazy").items()}
        assert "git ignores" in results["secrets.yml"]["reason"] and results["a.txt"]["id"]


def test_a_folder_whose_gitignore_cannot_be_read_is_skipped(kvgraft, tmp_path):
    files = {"a.txt": KETTLE, "sub/.gitignore": "*.yml", "sub/in/secrets.yml": "key: sesame"}
    top = write(tmp_path / "repo", files | {".git/HEAD": ""})
    (top / "sub/.gitignore").chmod(0)
    powerless = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    for named in (top, top / "sub/in"):
        command = [*powerless, BINARY, "add", "--lazy", named]
        log = subprocess.run(command, env=kvgraft.env, capture_output=True, text=True).stderr
        assert ".gitignore: Permission denied" in log
    assert [Path(entry["title"]).name for entry in kvgraft.lines("ls")] == ["a.txt"]


def test_a_deleted_file_is_pointed_out(kvgraft, folder):
    add(kvgraft, folder, "--lazy")
    (folder / "ferry.md").unlink()
    answer = ask(kvgraft, ABOUT_FERRY)
    assert "ferry.md has been deleted" in answer["caution"] == answer["source"]["caution"]
    assert "ferry.md has been deleted" in kvgraft("search", "ferry").stdout
    assert ask(kvgraft, ABOUT_KETTLE)["caution"] is None
    assert "ferry.md is gone" in kvgraft("add", "--lazy", folder).stderr
    kvgraft("rm", folder / "ferry.md")
    assert "gone" not in kvgraft("add", "--lazy", folder).stderr


def test_an_interrupt_keeps_all_text(kvgraft, folder):
    write(folder, {"zoo.txt": "\n\n".join(f"Animal {i} sleeps. " * 30 for i in range(1000))})
    command = [BINARY, "add", folder, "--eager"]
    with subprocess.Popen(command, env=kvgraft.env, stdout=subprocess.PIPE, text=True) as process:
        assert Path(process.stdout.readline().split()[1]).name == "ferry.md"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1
    assert source(kvgraft, "Does animal 999 sleep?")["name"].endswith("zoo.txt")


def test_tenants_do_not_share_documents(kvgraft, folder):
    add(kvgraft, folder, "--lazy", "--tenant", "ann")
    assert source(kvgraft, ABOUT_KETTLE) is None
    assert kvgraft.json("route", ABOUT_KETTLE, "--tenant", "ann")["source"] is not None
