"""`cp other.gguf` over the file of a loaded model reaches no reply, and nothing that is stored."""

import os
import shutil

import pytest
from actors import tiny_models, write_model
from serving import Server, events

PROMPT = "A van carries 23 crates of jars. " * 10


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The loaded model, and others that are as long, longer and shorter."""
    folder = tmp_path_factory.mktemp("models")

    def other(model):
        model.noise(1)
        tiny_models.llama(model)

    own = write_model(folder / "own", tiny_models.CHATML, []).read_bytes()
    same = write_model(folder / "same", tiny_models.CHATML, [], other).read_bytes()
    assert len(same) == len(own)
    return own, [same, same + bytes(9999), same[:9999]]


@pytest.mark.parametrize(
    "env",
    [{}, {"KVGRAFT_WEIGHT_CACHE": "0"}, {"KVGRAFT_EXACTNESS": "pinned"}],
    ids=["portable", "no weight cache", "pinned"],
)
def test_requests_fail_with_the_cause_and_store_nothing_false(tmp_path, capfd, files, env):
    own, others = files
    model = tmp_path / "model.gguf"
    model.write_bytes(own)
    env = env | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    flags = "-m", model, "-c", 8192, "-t", 1

    with Server(tmp_path / "store", *flags, env=env) as server:

        def cold(prompt):
            run = "run", *flags, "--no-cache", "-n", 8, "-p", prompt
            fresh = env | {"KVGRAFT_WEIGHT_CACHE": "0"}
            return server.kvgraft.json(*run, env=fresh)["logits_sha256"]

        expected = cold(PROMPT)
        for other in others:
            model.write_bytes(other)
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
            server.complete(PROMPT, status=503)
            assert "model.gguf was overwritten" in capfd.readouterr().err
        model.write_bytes(own)
        assert server.complete(PROMPT)["logits_sha256"] == expected

        # Far more than the sockets hold, so the reply cannot end before it is read.
        long_reply = {"prompt": PROMPT, "max_tokens": 7000, "logprobs": 20}
        with server.stream("/v1/completions", **long_reply) as response:
            stream = events(response)
            next(stream)
            with model.open("r+b") as file:
                file.write(others[0])
            *_, last = stream
        assert "error" in last
        model.write_bytes(own)
        server.kvgraft("check", "--recompute", "all", *flags, env=env)

        expected = cold(PROMPT + "How many?")
        os.utime(model)
        assert server.complete(PROMPT)["choices"]
        (tmp_path / "new").write_bytes(others[0])
        (tmp_path / "new").replace(model)
        assert server.complete(PROMPT + "How many?")["logits_sha256"] == expected


def test_a_later_part_of_a_split_model_is_watched_too(tmp_path, monkeypatch):
    writer = tiny_models.gguf.GGUFWriter
    monkeypatch.setattr(
        tiny_models.gguf, "GGUFWriter", lambda *given: writer(*given, split_max_tensors=20)
    )
    write_model(tmp_path / "model.gguf", tiny_models.CHATML, [])
    first, second = sorted(tmp_path.glob("*.gguf"))
    with Server(tmp_path / "store", "-m", first, "-c", 1024) as server:
        server.complete(PROMPT)
        os.truncate(second, 0)
        server.complete(PROMPT, status=503)
