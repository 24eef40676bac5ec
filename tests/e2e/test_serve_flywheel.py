"""The knowledge over HTTP, checked against the OpenAPI file."""

import pytest
import yaml
from conftest import tiny_model
from serving import Server, events, user

QUESTION = "A crate holds 12 jars. How many jars are in 7 crates?"
TASK = {"id": "jars", "question": QUESTION, "answer": 84, "program": "n = 7\nj = 12\nprint(n * j)"}
NOTES = "# Boiler\n\nThe boiler's reset code is 4471. Bleed the radiators each October.\n"
TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
TYPES |= {"number": (int, float), "null": type(None)}


class Described(Server):
    """Holds each reply to what the OpenAPI file says about it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.spec = yaml.safe_load(self.http.get("/openapi.yaml").text)

    def resolve(self, node):
        if "$ref" not in node:
            return node
        _, _, section, name = node["$ref"].split("/")
        return self.spec["components"][section][name]

    def check(self, value, schema):
        schema = self.resolve(schema)
        assert value in schema.get("enum", [value])
        names = schema.get("type", list(TYPES))
        assert isinstance(
            value, tuple(TYPES[n] for n in ([names] if names in list(TYPES) else names))
        )
        if isinstance(value, dict):
            assert set(schema.get("required", ())) <= set(value)
            for name in set(value) & set(schema.get("properties", ())):
                self.check(value[name], schema["properties"][name])
        if isinstance(value, list):
            for item in value:
                self.check(item, schema.get("items", {}))

    def call(self, method, path, status=200, **options):
        reply = super().call(method, path, status, **options)
        pattern = "/v1/knowledge/{id}" if "/knowledge/" in path else path.partition("?")[0]
        responses = self.spec["paths"][pattern][method.lower()]["responses"]
        response = self.resolve(responses.get(str(status), responses["default"]))
        self.check(reply, response["content"]["application/json"]["schema"])
        return reply

    def ask(self, question, **options):
        return self.post("/v1/ask", question=question, max_tokens=16, **options)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Described(tmp_path_factory.mktemp("store"), "--allow-code") as server:
        wrong = TASK | {"id": "wrong", "question": "What is 9 times 9?", "answer": 81}
        results = server.post("/v1/learn", tasks=[TASK, wrong], solve=False)["results"]
        assert [result["status"] for result in results] == ["deposited", "rejected"]
        yield server


def test_each_described_route_exists(server):
    for pattern, operations in server.spec["paths"].items():
        for method in set(operations) - {"parameters"}:
            reply = server.http.request(method, pattern.replace("{id}", "none"))
            assert reply.status_code != 405
            assert "there is no route" not in reply.text


@pytest.mark.memory
@pytest.mark.threads
def test_recalls_rebinds_and_grafts_exactly(server):
    recalled = server.ask(QUESTION)
    assert (recalled["answer"], recalled["basis"], recalled["verified"]) == ("84", "recalled", True)
    variant = QUESTION.replace("7", "9")
    rebound = server.ask(variant)
    assert (rebound["answer"], rebound["basis"], rebound["verified"]) == ("108", "rebound", False)
    grafted, pasted = (server.ask(variant, via=via) for via in ("graft", "paste"))
    assert grafted["logits_sha256"] == pasted["logits_sha256"]
    assert grafted["usage"]["grafted_tokens"] > pasted["usage"]["grafted_tokens"] == 0
    assert server.call("GET", "/v1/status")["knowledge"]["rebound"] >= 1


@pytest.mark.memory
@pytest.mark.threads
def test_adds_lists_answers_from_and_removes_a_document(server):
    added = server.call("POST", "/v1/add?name=house/notes.md&eager=true", content=NOTES)
    assert added["status"] == "added"
    first = server.call("GET", "/v1/knowledge?limit=1")
    rest = server.call("GET", "/v1/knowledge?offset=1")
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [entry["id"] for entry in first["data"] + rest["data"]] == ["jars", added["id"]]
    path = f"/v1/knowledge/{added['id']}"
    assert "4471" in server.call("GET", path)["passages"][0]["text"]

    question = "What is the boiler's reset code?"
    with server.stream("/v1/ask", question=question, max_tokens=16) as reply:
        *deltas, answer = events(reply)
    assert (answer["basis"], answer["source"]["name"]) == ("document", "house/notes.md")
    assert ({event["type"] for event in deltas}, answer["type"]) == ({"delta"}, "answer")
    assert "".join(event["delta"] for event in deltas) == answer["text"]
    assert answer["usage"]["grafted_tokens"] > len(NOTES)

    server.call("DELETE", path)
    server.call("GET", path, 404)
    assert server.ask(question)["basis"] == "model"


def test_a_second_upload_of_a_name_replaces_the_first_only_if_asked(tmp_path):
    def texts():
        entries = server.call("GET", "/v1/knowledge")["data"]
        shown = (server.call("GET", f"/v1/knowledge/{entry['id']}") for entry in entries)
        return sorted(entry["passages"][0]["text"].strip() for entry in shown)

    with Described(tmp_path) as server:
        server.call("POST", "/v1/add?name=notes.md", content="The gate is red.")
        server.call("POST", "/v1/add?name=notes.md&replace=true", content="The gate is blue.")
        assert texts() == ["The gate is blue."]
        second = server.call("POST", "/v1/add?name=notes.md", content="The soup needs salt.")
        assert "notes.md" in second["reason"] or "name" in second["reason"]
        assert texts() == ["The gate is blue.", "The soup needs salt."]


def test_no_request_names_a_file_a_command_or_a_teacher(server, tmp_path):
    (tmp_path / "private.txt").write_text("The vault opens with 9911.")
    added = server.call("POST", f"/v1/add?name={tmp_path}/private.txt", content="")
    assert added["status"] == "skipped"
    for name in "verify_with", "teacher":
        assert server.post("/v1/learn", 400, tasks=[TASK], **{name: "x"})["error"]["param"] == name
    server.ask(QUESTION, status=400, verify_with="true")
    assert server.ask(QUESTION, status=400, via="x")["error"]["param"] == "via"
    assert server.post("/v1/learn", 400, tasks=[TASK, {}])["error"]["param"] == "tasks[1]"
    assert str(server.kvgraft.store) not in server.http.get("/v1/status").text


def test_no_code_runs_without_the_flag(server):
    with Described(server.kvgraft.store) as careful:
        assert "--allow-code" in careful.post("/v1/learn", 403, tasks=[TASK])["error"]["message"]
        assert careful.ask(QUESTION)["basis"] == "recalled"
        variant = careful.ask(QUESTION.replace("7", "9"))
        assert (variant["basis"], variant["source"]) == ("model", None)
        called = careful.http.post("/v1/call", json={"id": "jars", "arguments": {"n": 9, "j": 12}})
        assert "108" not in str(called.json().get("answer"))


def test_the_knowledge_model_labels_its_answers_for_any_chat_client(server):
    options = {"model": server.client.models.list().data[1].id, "messages": [user(QUESTION)]}
    reply = server.client.chat.completions.create(**options)
    content = reply.choices[0].message.content
    assert content == "84\n\n[basis: recalled, from jars; verified]"
    assert (reply.basis, reply.source["id"], reply.logits_sha256) == ("recalled", "jars", None)
    with server.client.chat.completions.stream(**options) as stream:
        assert stream.get_final_completion().choices[0].message.content == content
    assert server.chat(**options, cache_prompt=False)["choices"][0]["message"]["content"] == content
    assert server.chat(**options, status=400, logprobs=True)["error"]["param"] == "logprobs"


def test_the_knowledge_model_takes_the_tools_that_a_chat_app_offers_to_all(server):
    options = {"model": "+knowledge", "tools": [{"type": "function", "function": {"name": "f"}}]}
    assert server.chat([user(QUESTION)], **options)["basis"]
    assert server.chat([user(QUESTION)], status=400, tool_choice="required", **options)["error"]


def test_the_knowledge_model_recalls_only_without_other_context(server):
    def reply(*history):
        return server.chat([*history, user("Why?")], model="+knowledge")

    system = {"role": "system", "content": "Answer in dozens."}
    instructed = server.chat([system, user(QUESTION)], model="+knowledge")
    assert (instructed["basis"], instructed["verified"]) == ("adapted", False)
    assert (instructed["answer"], instructed["logits_sha256"]) == ("84", None)
    # The model is never shown our label.
    replies = ["Hello.", "Hello.\n\n[basis: model; not verified]"]
    plain, labelled = (reply(user("Hi"), {"role": "assistant", "content": c}) for c in replies)
    assert plain["logits_sha256"] == labelled["logits_sha256"] is not None


def test_a_local_teacher_takes_over_within_its_own_budget(tmp_path):
    with Described(tmp_path, "--allow-code", "--teacher", tiny_model("qwen3")) as server:
        task = {"question": QUESTION, "answer": 84}
        (result,) = server.post("/v1/learn", tasks=[task], token_budget=10)["results"]
    assert (result["status"], result["usage"]["decoded_tokens"]) == ("unsolved", 20)


def test_a_stream_that_the_server_cuts_short_ends_with_an_error(tmp_path):
    question = {"question": "Go on.", "max_tokens": 8000}
    with Server(tmp_path) as server, server.stream("/v1/ask", **question) as reply:
        stream = events(reply)
        assert next(stream)["type"] == "delta"
        server.process.terminate()
        *_, last = stream
        assert (last["type"], last["error"]["code"]) == ("error", "cancelled")
        assert server.process.wait() == 0


def test_a_failure_of_the_store_is_told_to_the_log_and_not_to_the_client(tmp_path, capfd):
    with Described(tmp_path) as server:
        (tmp_path / "knowledge").touch()
        error = server.ask(QUESTION, status=503)["error"]
    assert error["code"] == "unavailable"
    assert str(tmp_path) not in error["message"]
    assert str(tmp_path) in capfd.readouterr().err


def test_a_server_without_the_cache_stores_no_prompt(kvgraft):
    with Server(kvgraft.store, "--no-cache") as server:
        server.complete("A private prompt", cache_prompt=True)
        server.post("/v1/ask", question="A private question?", max_tokens=2)
    assert kvgraft.json("status")["blocks"] == 0
