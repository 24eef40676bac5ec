"""Several models in one server, their recommended sampling, and embeddings."""

import shutil

import numpy as np
import openai
import pytest
from actors import KINDS, tiny_models, write_model
from conftest import tiny_model
from serving import Server, cached, user


def test_models_load_on_demand_and_keep_their_state_when_unloaded(tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(tiny_model("qwen3"), tmp_path / "models" / "second.gguf")
    pulled = tmp_path / "cache" / "kvgraft"
    flags = "--models-dir", tmp_path / "models", "--models-max", 1, "-c", 1024, "-a", "first"
    with Server(tmp_path / "store", *flags, env={"XDG_CACHE_HOME": str(pulled.parent)}) as server:

        def loaded():
            return {m["id"]: "meta" in m for m in server.call("GET", "/v1/models")["data"]}

        assert loaded() == {"first": True, "first+knowledge": True, "second.gguf": False}
        first = server.complete("Which one?", model="first")
        second = server.complete("Which one?", model="second")
        assert loaded() == {"first": False, "first+knowledge": False, "second.gguf": True}
        cold = server.kvgraft.json(
            "run", "-m", tiny_model("qwen3"), "--no-cache", "-n", 8, "-p", "Which one?"
        )
        assert (second["model"], second["logits_sha256"]) == ("second.gguf", cold["logits_sha256"])
        again = server.complete("Which one?")
        assert cached(again) > 0
        assert again["logits_sha256"] == first["logits_sha256"] != second["logits_sha256"]
        for name in "owner/not-pulled", str(tiny_model("gemma3")), "../models/second.gguf":
            assert (
                server.complete("a", model=name, status=404)["error"]["code"] == "model_not_found"
            )


def test_an_error_names_a_file_of_the_server_without_its_folder(tmp_path, capfd):
    folder = tmp_path / "ann's private models"
    folder.mkdir()
    (folder / "text.gguf").write_text("Not a model.")
    (folder / "short.gguf").write_bytes(tiny_model().read_bytes()[:2000])
    with Server(tmp_path / "store", "--models-dir", folder, "-c", 1024) as server:
        errors = [
            server.post(path, 400, model=name, messages=[user("Hi")])["error"]["message"]
            for path in ("/v1/chat/completions", "/v1/messages")
            for name in ("text", "short")
        ]
    for error in errors:
        assert ".gguf" in error and "/" not in error and "private" not in error
    assert str(folder) in capfd.readouterr().err


def test_recommended_sampling_is_the_files_and_equal_requests_get_equal_replies(tmp_path):
    def build(model):
        tiny_models.llama(model)
        model.writer.add_float32("general.sampling.temp", 1.5)
        model.writer.add_int32("general.sampling.top_k", 20)

    model = write_model(tmp_path / "advised.gguf", tiny_models.CHATML, [], build)
    with Server(tmp_path / "store", "-m", model, "-c", 1024, "--sampling", "recommended") as server:
        sampled = server.complete("Once", max_tokens=24)["tokens"]
        assert server.complete("Once", max_tokens=24)["tokens"] == sampled
        assert (
            server.complete("Once", max_tokens=24, temperature=1.5, top_k=20)["tokens"] == sampled
        )
        assert server.complete("Once", max_tokens=24, temperature=0)["tokens"] != sampled
    run = "run", "-m", model, "-p", "Once", "-n", 24
    assert server.kvgraft.json(*run, "--sampling", "recommended")["tokens"] == sampled
    assert server.kvgraft.json(*run, "--temp", 1.5, "--top-k", 20)["tokens"] != sampled, (
        "the prompt seeds it"
    )
    assert "--sampling recommended" in server.kvgraft(*run).stderr


def test_a_user_defined_token_is_one_only_where_the_template_writes_it(tmp_path):
    def build(model):
        tiny_models.llama(model)
        model.writer.add_add_space_prefix(True)

    words = [("<think>", KINDS.USER_DEFINED)]
    model = write_model(tmp_path / "marked.gguf", tiny_models.CHATML + "<think>", words, build)
    with Server(tmp_path / "store", "-m", model, "-c", 1024) as server:
        marked, plain = (
            server.chat([user(text)])["usage"]["prompt_tokens"]
            for text in ("a<think>b", "a<thing>b")
        )
        assert marked == plain
        assert server.post("/tokenize", content="<think>")["tokens"] == [len(tiny_models.VOCAB)]
        tokens = server.post("/tokenize", content="a<think>b", parse_special=False)["tokens"]
        assert server.post("/detokenize", tokens=tokens)["content"] == " a<think>b"


def test_embeddings_come_as_floats_or_base64(tmp_path):
    with Server(tmp_path, "-c", 1024, "--embedder", tiny_model("embedder")) as server:
        create = server.client.embeddings.create
        reply = create(model="any", input=["the ferry", "a red boiler", "the ferry " * 999])
        (alone,) = create(model="any", input="a red boiler", encoding_format="float").data
        with pytest.raises(openai.BadRequestError, match="dimensions"):
            create(model="any", input="a", dimensions=3)
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
            create(model="any", input=[[9906, 1917]])
    vectors = np.array([item.embedding for item in reply.data], np.float32)
    assert np.array_equal(vectors[1], np.array(alone.embedding, np.float32))
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert not np.array_equal(vectors[0], vectors[1])
    assert [item.truncated for item in reply.data] == [False, False, True]
