"""Every release must open what the first one wrote. Never make these fixtures again."""

import tarfile

import pytest
from conftest import ROOT
from stores import ids, is_grafted, run

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
QUESTION = "How many pears are in 6 crates of 7?"


@pytest.mark.parametrize("fixture", ["store.tar.gz", "bundle.tar"])
def test_format_1_opens(kvgraft, fixture):
    if fixture == "bundle.tar":
        kvgraft("import", FIXTURES / fixture, "--audit", "all")
    else:
        with tarfile.open(FIXTURES / fixture) as tar:
            tar.extractall(kvgraft.store, filter="data")

    assert kvgraft.json("check") == {"ok": True, "blocks": 2, "recomputed": 0, "problems": []}
    assert len(ids(kvgraft)) == 2
    answer = kvgraft.json("ask", QUESTION)
    assert (answer["answer"], answer["basis"]) == ("42", "recalled")
    assert kvgraft.json("route", "When do owls hunt?")["source"]["text"].endswith("at night.")

    # This part holds for as long as the tiny llama keeps its identity: under the same arithmetic.
    grafted = run(kvgraft, prompt="Format one")
    assert is_grafted(grafted)
    assert (
        grafted["logits_sha256"] == run(kvgraft, "--no-cache", prompt="Format one")["logits_sha256"]
    )
