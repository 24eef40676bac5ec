"""Every release must open what each earlier one wrote. Never make these fixtures again."""

import hashlib
import json
import tarfile

import pytest
from conftest import ROOT
from stores import holds, ids, is_grafted, read_bundle, run, traces
from teamwork import teach, told, undo_last, waiting
from test_bucket import s3, team  # noqa: F401

FIXTURES = ROOT / "tests" / "fixtures"
QUESTION = "How many pears are in 6 crates of 7?"
HOURS, VISIT = "When is the office open?", "Could I drop by today?"
REJECTED = "When is the office open, please?"

either = pytest.mark.parametrize("fixture", ["store.tar.gz", "bundle.tar"])


def load(kvgraft, path):
    if path.name == "bundle.tar":
        kvgraft("import", "--trust", path, "--audit", "all")
    else:
        with tarfile.open(path) as tar:
            tar.extractall(kvgraft.store, filter="data")


def assert_grafts(kvgraft, prompt):
    """This holds for as long as the tiny llama keeps its identity: under the same arithmetic."""
    grafted = run(kvgraft, prompt=prompt)
    assert is_grafted(grafted)
    assert grafted["logits_sha256"] == run(kvgraft, "--no-cache", prompt=prompt)["logits_sha256"]


@either
def test_format_1_opens(kvgraft, fixture):
    load(kvgraft, FIXTURES / "format-1" / fixture)
    assert kvgraft.json("check") == {"ok": True, "blocks": 2, "recomputed": 0, "problems": []}
    assert len(ids(kvgraft)) == 2
    answer = kvgraft.json("ask", QUESTION)
    assert (answer["answer"], answer["basis"]) == ("42", "recalled")
    assert kvgraft.json("route", "When do owls hunt?")["source"]["text"].endswith("at night.")
    assert_grafts(kvgraft, "Format one")


@either
def test_format_4_opens(kvgraft, tmp_path, fixture):
    def known(question):
        answer = kvgraft.json("ask", question, "--only-known")
        return answer["answer"], answer["checked_by"]

    load(kvgraft, FIXTURES / "format-4" / fixture)
    assert kvgraft.json("check")["ok"]
    assert len(ids(kvgraft)) == 4
    assert known(QUESTION) == ("42", "answer")
    assert known(HOURS) == known(VISIT) == ("On weekdays, from nine.", "person")
    assert known(REJECTED) == (None, None)
    assert kvgraft.json("show", "office")["rejected"] == [REJECTED]
    assert kvgraft.json("route", "When do owls hunt?")["source"]["text"].endswith("at night.")
    assert_grafts(kvgraft, "Format four")

    (tmp_path / "orders.csv").write_text("city,total\nOslo,5\nOslo,6\n")
    kvgraft("learn", "--attach", tmp_path / "orders.csv")
    assert known("What are the sales in Oslo?") == ("11", "person")

    kvgraft("export", tmp_path / "now.tar")
    assert not holds((tmp_path / "now.tar").read_bytes(), "open, please")


def test_the_chats_of_format_4_go_on_as_they_would_have(kvgraft):
    load(kvgraft, FIXTURES / "format-4" / "store.tar.gz")
    expected = json.loads((FIXTURES / "format-4" / "next-turns.json").read_text())
    for flags, logits in expected.items():
        result = kvgraft.json("chat", *flags.split(), "--bare", "-n", 2, stdin="And then?")
        assert result["logits_sha256"] == logits

    assert "1 turn of chat 'work'" in kvgraft("rm", "office").stderr
    assert not traces(kvgraft.store, "weekdays")
    assert [chat["turns"] for chat in kvgraft.lines("chat", "--list")] == [2, 2]


def fill_bucket(team, release):  # noqa: F811
    folder = f"{team.prefix}/v1/{hashlib.sha256(b'').hexdigest()}/knowledge"
    for name, text in read_bundle(FIXTURES / release / "bundle.tar").items():
        if name.startswith("knowledge/"):
            record = json.loads(text)
            content = json.dumps(record["content"], separators=(",", ":")).encode()
            digest = hashlib.sha256(content).hexdigest()
            team.s3.put(f"{folder}/{record['key']}.{record['updated_ms']}.{digest}", text)


def test_a_bucket_of_format_1_opens(team):  # noqa: F811
    fill_bucket(team, "format-1")
    machine = team.machines[0]
    assert machine.json("sync", team.url)["received"]["entries"] == len(ids(machine)) == 2
    assert machine.json("ask", QUESTION)["verified"]


def test_an_earlier_releases_answer_is_replaced_and_restored_like_any_other(kvgraft):
    load(kvgraft, FIXTURES / "format-4" / "store.tar.gz")
    assert {change["by"] for change in kvgraft.lines("history")} == {None}
    teach(kvgraft, "Never.", question=HOURS)
    load(kvgraft, FIXTURES / "format-4" / "bundle.tar")
    assert told(kvgraft, HOURS) == ("Never.", "person") and waiting(kvgraft) == []
    undo_last(kvgraft)
    assert told(kvgraft, VISIT) == ("On weekdays, from nine.", "person")


def test_a_bucket_of_format_4_loses_its_rejected_questions(team):  # noqa: F811
    fill_bucket(team, "format-4")
    upgraded, new, _ = team.machines
    load(upgraded, FIXTURES / "format-4" / "store.tar.gz")
    assert new.json("sync", team.url)["received"]["entries"] == 4
    for machine in (upgraded, new):
        report = machine.json("sync", team.url, "--state", "none")
        assert report["sent"]["entries"] == report["received"]["entries"] == 0
        assert machine.json("ask", REJECTED, "--only-known")["answer"] is None
        assert told(machine, VISIT) == ("On weekdays, from nine.", "person")
    assert upgraded.lines("history") == new.lines("history")
    assert not any(holds(team.s3.get(key), "open, please") for key in team.keys("knowledge"))
