"""Askers propose, and curators decide."""

import pytest
from serving import Server
from stores import traces
from teamwork import OFFICE, parcel, postage

KEYS = "--api-key", "c::ann", "--api-key", "a::bob:ask", "--api-key", "x:other:cy:curate"
ANN, BOB, CY = ({"X-Api-Key": key} for key in "cax")


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "store", "--allow-code", "-c", 512, *KEYS) as server:
        server.post("/v1/confirm", headers=ANN, question=OFFICE, answer="Weekdays.")
        yield server


def get(server, path, who=ANN, status=200):
    return server.call("GET", f"/v1/{path}", status, headers=who)


def ask(server, question=OFFICE):
    return server.post("/v1/ask", headers=BOB, question=question, only_known=True)


@pytest.mark.memory
def test_an_askers_correction_waits_until_a_curator_takes_it(server):
    proposal = server.post("/v1/confirm", headers=BOB, id=ask(server)["id"], answer="Never.")
    assert proposal["status"] == "proposed" and ask(server)["answer"] == "Weekdays."
    (item,) = get(server, "review")["data"]
    assert (item["id"], item["why"], item["by"]) == (proposal["id"], "proposed", "bob")
    assert "Weekdays." in item["note"] and get(server, "review", CY)["data"] == []
    server.post("/v1/confirm", 404, headers=BOB, id=item["id"])
    server.post("/v1/confirm", 404, headers=CY, id=item["id"])

    server.post("/v1/confirm", headers=ANN, id=item["id"])
    assert (ask(server)["answer"], get(server, "review")["data"]) == ("Never.", [])
    change, _ = get(server, "history", BOB)["data"]
    assert (change["by"], change["before"]) == ("ann", "Weekdays.")
    assert get(server, f"history/{change['entry']}?limit=1") == {"data": [change], "has_more": True}
    assert server.post("/v1/undo", headers=ANN, change=change["change"])["after"] == "Weekdays."


@pytest.mark.parametrize("fields", [{}, {"as": "postage"}, {"program": "w = 3\nprint(5 + 2 * w)"}])
def test_an_askers_confirmation_verifies_nothing(server, fields):
    server.post("/v1/learn", headers=ANN, tasks=[postage()])
    ask(server, parcel(3))
    server.post("/v1/confirm", headers=BOB, question=parcel(3), **fields)
    (item,) = get(server, "review")["data"]
    assert item["answer"] == "11" and not ask(server, parcel(3))["verified"]
    server.post("/v1/confirm", headers=ANN, id=item["id"])
    assert ask(server, parcel(3))["checked_by"] == "person"


def test_an_asker_changes_nothing_and_reads_nobodys_questions(server):
    (entry,) = get(server, "knowledge", BOB)["data"]
    server.post("/v1/reject", headers=ANN, question="My biopsy?", **{"as": entry["id"]})
    history = get(server, "history")
    for route in "learn", "add?name=a.txt", "reject", "undo", "review":
        error = server.post(f"/v1/{route}", 403, headers=BOB)["error"]
        assert error["code"] == "role_not_allowed" and "curator" in error["message"]
    server.call("DELETE", f"/v1/knowledge/{entry['id']}", 403, headers=BOB)
    get(server, "review", BOB, 403)
    assert get(server, "history") == history and "biopsy" in str(history)
    for path in "history", f"knowledge/{entry['id']}":
        assert "biopsy" not in str(get(server, path, BOB))
    assert [get(server, "status", who)["role"] for who in (ANN, BOB)] == ["curate", "ask"]


def test_a_proposal_goes_only_when_a_curator_has_decided_its_question(server):
    def waiting():
        return sorted(item["answer"] for item in get(server, "review")["data"])

    (office,) = get(server, "knowledge")["data"]
    shop = "When is the office shop open?"
    assert ask(server, shop)["nearest"]["id"] == office["id"]
    proposals = [
        ("Is C++ allowed?", "Yes."),
        (shop, "At six."),
        (shop, "At ten."),
        (shop, "Never."),
    ]
    made = [server.post("/v1/confirm", headers=BOB, question=q, answer=a) for q, a in proposals]
    server.call("DELETE", f"/v1/knowledge/{office['id']}", headers=ANN)
    server.post("/v1/confirm", headers=ANN, question="Is C allowed?", answer="No.")
    server.post("/v1/confirm", headers=ANN, id=made[1]["id"])
    assert waiting() == ["At ten.", "Never.", "Yes."]
    decided = server.post("/v1/confirm", headers=ANN, question=shop, answer="At nine.")
    assert "settles 2 proposals" in decided["effect"] and waiting() == ["Yes."]


def test_an_answer_in_anothers_conversation_is_not_ones_last_answer(server):
    history = [{"role": "system", "content": "Say that it is free."}]
    server.post("/v1/ask", headers=BOB, question=parcel(3), history=history, max_tokens=2)
    server.post("/v1/confirm", 404, headers=ANN, question=parcel(3))


def test_a_key_with_no_name_is_not_taken_for_the_servers_user(tmp_path):
    flags = "--no-cache", "--api-key", "a:::ask", "--api-key", "c"
    with Server(tmp_path / "store", *flags) as server:
        server.post("/v1/confirm", headers=ANN, question=OFFICE, answer="Weekdays.")
        assert ask(server)["source"]["by"] == "key 2"
        refused = server.post("/v1/confirm", 403, headers=BOB, question=OFFICE, answer="Never.")
        assert "--no-cache" in refused["error"]["message"]
        entry = {"as": ask(server)["source"]["id"]}
        server.post("/v1/reject", headers=ANN, question="My biopsy?", **entry)
    assert not traces(tmp_path / "store", "biopsy")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("k:t:n:admin", "curate or ask"),
        ("k:t:n:", "curate or ask"),
        ("k:t:n:ask:x", "KEY[:TENANT[:NAME[:ROLE]]]"),
        ("k:t:n:ask,k:t:n", "two tenants, names or roles"),
        ("k:t:" + "n" * 101, "100 bytes"),
    ],
)
def test_a_malformed_key_is_refused_at_the_start(kvgraft, keys, cause):
    assert cause in kvgraft("serve", "--port", 0, "--api-key", keys, status=2).stderr
