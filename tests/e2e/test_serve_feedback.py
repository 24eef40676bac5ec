"""People as verifiers, over HTTP."""

from serving import user
from test_serve_flywheel import Described

QUESTION = "When is the office open?"


def test_an_answer_is_confirmed_used_in_a_conversation_and_rejected(tmp_path):
    with Described(tmp_path) as server:
        assert server.ask(QUESTION, only_known=True)["basis"] == "none"
        server.post("/v1/confirm", 404, question=QUESTION)
        deposit = server.post("/v1/confirm", question=QUESTION, answer="Weekdays.")["id"]
        server.post("/v1/confirm", question="Opening hours?", **{"as": deposit})
        result = server.ask("Opening hours?", only_known=True)
        assert (result["answer"], result["checked_by"]) == ("Weekdays.", "person")

        system = {"role": "system", "content": "Be brief."}
        reply = server.chat([system, user(QUESTION)], model="+knowledge")
        assert (reply["answer"], reply["basis"], reply["verified"]) == (
            "Weekdays.",
            "adapted",
            False,
        )
        assert reply["logits_sha256"] is None

        assert server.post("/v1/reject", question="Opening hours?")["id"] == deposit
        assert server.ask("Opening hours?", only_known=True)["answer"] is None
