"""Finding passages by words and by meaning, with the default embedder and reranker."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from conftest import tiny_model
from serving import Server, user
from test_documents import add, source, write

MODELS = {
    "KVGRAFT_EMBEDDER": "sentence-transformers/all-MiniLM-L6-v2",
    "KVGRAFT_RERANKER": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
WORDS_ALONE = ("--embedder", "none", "--reranker", "none")
HOUSE = {
    "travel/ferry.md": "# Ferry\n\nThe ferry to the island leaves from pier 19 at dawn. "
    "A ticket costs 12 euros, and dogs travel free.",
    "travel-old/bus.md": "# Bus\n\nThe night bus leaves from the market square every hour.",
    "gym.md": "# Gym\n\nThe gym opens at six. Membership costs 30 euros.",
    "doctor.md": "# Illness\n\nIf you feel unwell, our physician sees patients in room 4.",
    "credits.md": "# Credits\n\nThanks to Ann and Bob, who wrote this guide.",
}
BY_MEANING = "I am sick, need medical help"


@pytest.fixture(autouse=True)
def real_encoders(kvgraft):
    kvgraft.env |= MODELS


@pytest.fixture
def house(tmp_path):
    return write(tmp_path / "house", HOUSE)


def names(kvgraft, query, *flags):
    return [Path(found["name"]).name for found in kvgraft.lines("search", query, *flags)]


def test_search_shows_passages_and_where_they_are(kvgraft, house):
    added = add(kvgraft, house, "--lazy")
    found = kvgraft.lines("search", "When does the boat depart?", "-k", 2, "-m", "/no/model.gguf")
    assert found[0].pop("score") > found[1]["score"] > 0 and len(found) == 2
    assert found[0] == {
        "id": added["travel/ferry.md"]["id"],
        "name": str(house / "travel/ferry.md"),
        "location": "lines 1-3",
        "text": HOUSE["travel/ferry.md"],
    }
    shown = kvgraft("search", "pier", "-k", 1).stdout
    assert "ferry.md, lines 1-3\n" in shown and "pier 19" in shown
    kvgraft("search", " ", status=2)


def test_deposits_are_found_among_the_passages(kvgraft, house):
    add(kvgraft, house, "--lazy")
    task = '{"id": "jars", "question": "How many jars are in 7 crates of 12?", "answer": "84", '
    kvgraft("learn", "--lazy", "-", stdin=task + '"program": "a = 7\\nb = 12\\nprint(a * b)"}')
    assert names(kvgraft, "jars in crates")[0] == "jars"
    assert "jars" not in names(kvgraft, "jars in crates", "--in", house)


def test_vectors_wait_for_a_later_add_and_follow_the_embedder(kvgraft, house):
    add(kvgraft, house, "--lazy", "--no-embed")
    assert names(kvgraft, "physician")[0] == "doctor.md"
    assert "doctor.md" not in names(kvgraft, BY_MEANING)
    assert "no vectors" in kvgraft("search", BY_MEANING).stderr
    add(kvgraft, house / "gym.md", "--lazy")
    assert names(kvgraft, BY_MEANING)[0] == "doctor.md"
    assert "doctor.md" not in names(kvgraft, BY_MEANING, "--embedder", "none")

    add(kvgraft, house, "--lazy", "--embedder", tiny_model("embedder"))
    assert "doctor.md" not in names(kvgraft, BY_MEANING)
    add(kvgraft, house, "--lazy")
    assert names(kvgraft, BY_MEANING)[0] == "doctor.md"


def test_a_missing_embedder_is_said_once(kvgraft, house):
    flags = ("--embedder", house / "missing.gguf")
    assert kvgraft("add", "--lazy", house, *flags).stderr.count("warning") == 1
    asked = kvgraft("route", "--batch", "-", *flags, stdin="question\nferry pier?\nferry ticket?")
    assert asked.stderr.count("warning") == 1 and asked.stdout.count("ferry.md") == 2


def test_shared_words_alone_are_not_cited(kvgraft, house):
    add(kvgraft, house, "--lazy")
    question = "Who wrote this opera?"
    assert kvgraft.json("route", question, *WORDS_ALONE)["source"] is not None
    for flags in ((), ("--embedder", "none"), ("--reranker", "none")):
        assert kvgraft.json("route", question, *flags)["source"] is None


def test_an_unrelated_table_ranks_below_prose_that_is_barely_related(kvgraft, house):
    write(house, {"log.txt": "\n".join(f"{i} {i * 7} {i * 11}" for i in range(30))})
    add(kvgraft, house, "--lazy")
    assert names(kvgraft, "Is there a boat or a train?")[0] != "log.txt"


def test_english_models_leave_other_languages_to_their_words(kvgraft, tmp_path):
    files = {
        "zh.txt": "轮渡时刻\n\n渡轮每天早上九点从码头出发。",
        "zh2.txt": "锅炉手册\n\n锅炉的复位代码是4471。",
        "ru.txt": "Паром отходит от пристани каждое утро в девять часов.",
        "ru2.txt": "Котёл перезапускают красной кнопкой на задней стенке.",
        "de.txt": "Die Fähre verlässt den Hafen jeden Morgen um neun Uhr.",
    }
    add(kvgraft, write(tmp_path / "docs", files), "--lazy")
    for question, name in {
        "渡轮几点出发？": "zh.txt",  # noqa: RUF001
        "Когда отходят паромы?": "ru.txt",
        "Wann verlassen Fähren den Hafen?": "de.txt",
    }.items():
        assert source(kvgraft, question)["name"].endswith(name)
        assert kvgraft.lines("search", question) == kvgraft.lines("search", question, *WORDS_ALONE)
    assert source(kvgraft, "Кто написал оперу про цирюльника?") is None


def test_a_row_is_found_with_its_header(kvgraft, tmp_path):
    rows = "".join(f"| K{i} | {i * 7 % 90} | {i * 11 % 90} |\n" for i in range(100, 200))
    table = f"# Parts\n\n| part | price | weight |\n|---|---|---|\n{rows}"
    add(kvgraft, write(tmp_path / "docs", {"table.md": table}), "--lazy")
    text = source(kvgraft, "What does K168 weigh?")["text"]
    assert "| K168 |" in text and "| weight |" in text and "| K100 |" not in text


@pytest.mark.parametrize("flags", [(), WORDS_ALONE])
def test_a_name_finds_its_own_page(kvgraft, tmp_path, flags):
    files = {f"tips{i}.txt": f"Run git stash {i} times. Git stash is safe." for i in range(80)}
    files["z/git-stash.txt"] = "Puts changes aside.\nThey can be restored later."
    add(kvgraft, write(tmp_path / "docs", files), "--lazy", *flags)
    assert kvgraft.json("route", "git stash", *flags)["source"]["name"].endswith("git-stash.txt")


def test_in_keeps_to_a_folder_or_a_file(kvgraft, house, monkeypatch):
    add(kvgraft, house, "--lazy")
    monkeypatch.chdir(house)
    question = "Where does the night bus leave from?"
    assert names(kvgraft, question)[0] == "bus.md"
    assert names(kvgraft, question, "--in", "travel") == ["ferry.md"]
    assert names(kvgraft, question, "--in", "./gym.md") == ["gym.md"]
    assert kvgraft.json("route", question, "--in", "gym.md")["source"] is None
    assert kvgraft.json("ask", question, "--in", "gym.md", "-n", 1)["basis"] == "model"
    assert kvgraft.json("ask", question, "--in", "travel-old/", "-n", 1)["basis"] == "document"
    assert "no document" in kvgraft("search", question, "--in", "trav").stderr


def test_rm_takes_the_vectors_too(kvgraft, house):
    add(kvgraft, house, "--lazy")
    kvgraft("rm", house / "travel", house / "gym.md")
    with closing(sqlite3.connect(kvgraft.store / "knowledge/default.db")) as library:
        assert library.execute("SELECT count(vector) FROM paragraph_vectors").fetchone() == (3,)


def test_search_over_http_sees_what_is_added_meanwhile(kvgraft, house):
    add(kvgraft, house / "travel", "--lazy")
    with Server(kvgraft.store, env=MODELS) as server:
        assert len(server.post("/v1/search", query=BY_MEANING)["results"]) == 1
        server.call("POST", "/v1/add?name=care/doctor.md&lazy=true", content=HOUSE["doctor.md"])
        (found,) = server.post("/v1/search", query=BY_MEANING, k=1)["results"]
        assert found == kvgraft.json("search", BY_MEANING, "-k", 1)
        assert found["name"] == "care/doctor.md"
        narrow = server.post("/v1/search", query="ferry", **{"in": "care"})["results"]
        assert [found["name"] for found in narrow] == ["care/doctor.md"]
        assert server.post("/v1/search", 400, query="ferry", k=0)["error"]["param"] == "k"


@pytest.mark.parametrize("flags", [(), WORDS_ALONE])
def test_a_conversation_keeps_its_subject(kvgraft, house, flags):
    add(kvgraft, house, "--lazy")
    with Server(kvgraft.store, *flags, env=MODELS) as server:
        model = server.call("GET", "/v1/models")["data"][0]["id"] + "+knowledge"
        messages = []
        for message, cited in [
            ("Which pier does the ferry leave from?", "ferry.md"),
            ("How much does it cost?", "ferry.md"),
            ("Thanks!", None),
            ("And can I bring a dog?", "ferry.md"),
            ("When does the gym open?", "gym.md"),
            ("What is the capital of Australia?", None),
        ]:
            messages.append(user(message))
            reply = server.chat(messages, model=model, max_tokens=1)["choices"][0]["message"]
            assert cited in reply["content"] if cited else ".md" not in reply["content"], message
            messages.append({"role": "assistant", "content": "I see."})


def test_a_fact_in_the_very_words_asked_beats_one_that_is_nearer_in_meaning(kvgraft, tmp_path):
    aside = "Rye is sown in autumn and stands the frost. Millers grind it coarsely for dark bread. "
    files = {
        "a.txt": aside * 3 + "The access code for the north tower in Lisbon is 481516.",
        "b.txt": "The access code for the south tower in Lisbon is 234200. Go north to reach it.",
    }
    add(kvgraft, write(tmp_path / "notes", files), "--lazy")
    assert names(kvgraft, "What is the access code for the north tower in Lisbon?")[0] == "a.txt"


def test_rerank_orders_a_clients_texts(kvgraft):
    texts, query = list(HOUSE.values()), "When does the gym open?"
    with Server(kvgraft.store, env=MODELS) as server:
        results = server.post("/v1/rerank", model="any", query=query, documents=texts)["results"]
        scores = [result["relevance_score"] for result in results]
        assert (results[0]["index"], len(results)) == (2, 5)
        assert scores == sorted(scores, reverse=True)
        assert server.post("/rerank", query=query, texts=texts, top_n=1, return_text=True) == [
            {"index": 2, "score": scores[0], "text": texts[2]}
        ]
        refusal = server.post("/v1/rerank", 400, query=query, documents=[])
        assert refusal["error"]["param"] == "documents"
    with Server(kvgraft.store, "--reranker", "none") as server:
        refusal = server.post("/v1/rerank", 404, query=query, documents=texts)
        assert "--reranker" in refusal["error"]["message"]
