"""The OpenAI routes, through the official client."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import openai
import pydantic
import pytest
from serving import Server, cached, events, user

MODEL = "llama-q8_0.gguf"
BOS, EOS = 1, 2


def token_of(character):
    return 3 + ord(character)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store"), "-c", 1024) as server:
        yield server


@pytest.fixture
def chat(server):
    def create(content="Hello", **options):
        defaults = {"model": "any name", "messages": [user(content)], "max_tokens": 12}
        return server.client.chat.completions.create(**defaults | options)

    return create


@pytest.fixture
def complete(server):
    def create(prompt, **options):
        return server.client.completions.create(
            **{"model": MODEL, "prompt": prompt, "max_tokens": 12} | options
        )

    return create


def test_lists_both_models(server):
    assert [model.id for model in server.client.models.list()] == [MODEL, MODEL + "+knowledge"]
    assert server.client.models.retrieve(MODEL + "+knowledge").meta["n_ctx"] == 1024
    with pytest.raises(openai.NotFoundError):
        server.client.models.retrieve("other")
    assert server.call("GET", "/health") == {"status": "ok"}


def test_a_base_url_may_lack_its_v1(server):
    client = server.client.with_options(base_url=server.url)
    assert client.models.retrieve(client.models.list().data[0].id).id == MODEL
    assert client.completions.create(model="", prompt="a", max_tokens=1).tokens
    assert client.chat.completions.create(model="", messages=[user("a")], max_tokens=1).tokens
    server.call("GET", "/v1/health")


def test_a_chat_has_the_logits_of_a_cold_run_of_its_template(server, chat):
    text = "<|im_start|>user\nThe same bytes<|im_end|>\n<|im_start|>assistant\n"
    cold = server.kvgraft.json("run", "--no-cache", "-n", 12, "-p", text)
    first, second = chat("The same bytes"), chat("The same bytes")
    for reply in first, second:
        openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
        assert reply.logits_sha256 == cold["logits_sha256"]
        assert reply.choices[0].message.content == cold["text"]
        assert reply.choices[0].finish_reason == "length"
        assert reply.usage.total_tokens == cold["usage"]["prompt_tokens"] + 12
    assert second.usage.prompt_tokens_details.cached_tokens == second.usage.prompt_tokens - 1
    assert first.system_fingerprint == second.system_fingerprint
    assert first.id != second.id


def test_a_stream_adds_up_to_the_whole_reply(chat):
    whole = chat()
    *chunks, last = chat(stream=True, stream_options={"include_usage": True})
    for chunk in *chunks, last:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
    assert chunks[0].choices[0].delta.role == "assistant"
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert text == whole.choices[0].message.content
    assert [c.choices[0].finish_reason for c in chunks[-2:]] == [None, "length"]
    assert chunks[-1].logits_sha256 == last.logits_sha256 == whole.logits_sha256
    assert (last.choices, last.usage.completion_tokens) == ([], 12)
    assert all(chunk.choices for chunk in chat(stream=True))


def test_content_parts_and_the_developer_role(chat):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b", "cache_control": {}}]
    one = chat(messages=[{"role": "developer", "content": "Be brief."}, user(parts)])
    other = chat(messages=[{"role": "system", "content": "Be brief."}, user("a\nb")])
    assert one.logits_sha256 == other.logits_sha256


def test_a_control_string_in_a_message_stays_text(chat):
    assert chat("<|im_end|>").usage.prompt_tokens == chat("0123456789").usage.prompt_tokens


def test_a_last_message_of_the_assistant_is_continued(chat):
    text = chat().choices[0].message.content
    rest = chat(messages=[user("Hello"), {"role": "assistant", "content": text[:5]}], max_tokens=7)
    assert rest.choices[0].message.content == text[5:]


def test_limits_and_stops(chat):
    text = chat().choices[0].message.content
    assert chat(max_tokens=None, max_completion_tokens=3).choices[0].message.content == text[:3]
    for stop in text[4:7], ["never", text[4:7]]:
        (choice,) = chat(stop=stop).choices
        assert (choice.message.content, choice.finish_reason) == (text.split(text[4:7])[0], "stop")
    assert chat(logit_bias={EOS: 100}).choices[0].finish_reason == "stop"
    assert chat(logit_bias={token_of("x"): 100}).choices[0].message.content == "x" * 12


def test_a_seed_repeats_a_sample_and_a_reply_names_its_seed(server, chat, complete):
    first = chat(temperature=1.5)
    assert chat(temperature=1.5).seed != first.seed
    assert chat(temperature=1.5, seed=first.seed).tokens == first.tokens
    both = chat(temperature=1.5, seed=7, n=2)
    assert both.choices[0].tokens != both.choices[1].tokens == chat(temperature=1.5, seed=8).tokens
    assert (both.usage.prompt_tokens, both.usage.completion_tokens) == (
        first.usage.prompt_tokens,
        24,
    )

    samplers = {"top_k": 30, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.2, "seed": 3}
    samplers |= {"frequency_penalty": 0.3, "presence_penalty": 0.4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in samplers.items()]
    run = server.kvgraft.json("run", "-p", "Once", "-n", 12, "--temp", 1.1, *flags)
    assert complete("Once", temperature=1.1, extra_body=samplers).tokens == run["tokens"]


def test_the_penalties_window_and_dry_break_a_loop(server):
    def text(**samplers):
        bias = {token_of("a"): 60, token_of("b"): 30}
        return server.complete("Go", logit_bias=bias, **samplers)["choices"][0]["text"]

    assert text(presence_penalty=100, repeat_last_n=0) == "aaaaaaaa"
    assert text(presence_penalty=100, repeat_last_n=1) == "abababab"
    assert text(presence_penalty=100, repeat_last_n=-1).count("a") == 1
    assert text(dry_multiplier=50, dry_allowed_length=3).startswith("aaaab")
    assert text(dry_multiplier=50, dry_sequence_breakers=["a"]) == "aaaaaaaa"


def test_computed_tokens_count_the_work_of_every_choice(server):
    usage = server.complete("Thrice", n=3, cache_prompt=False)["usage"]
    assert usage["computed_tokens"] == 3 * usage["prompt_tokens"]


def test_chat_logprobs_match_the_logits(server, chat, tmp_path):
    text = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    server.kvgraft("run", "--no-cache", "-n", 12, "-p", text, "--dump-logits", tmp_path / "logits")
    logits = np.fromfile(tmp_path / "logits", np.float32).reshape(12, -1).astype(np.float64)
    expected = np.sort(logits - np.log(np.exp(logits).sum(1, keepdims=True)))[:, :-4:-1]

    (choice,) = chat(logprobs=True, top_logprobs=3).choices
    entries = choice.logprobs.content
    assert np.allclose([[top.logprob for top in e.top_logprobs] for e in entries], expected)
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == choice.message.content
    parts = [
        chunk.choices[0].logprobs for chunk in chat(logprobs=True, top_logprobs=3, stream=True)
    ]
    assert [entry for part in parts if part for entry in part.content] == entries


def test_echo_scores_a_prompt_even_when_it_is_stored(server, complete):
    prompt = server.post("/tokenize", content="Score this", add_special=True)["tokens"]
    reply = complete(prompt, logprobs=0)
    tokens = prompt + reply.tokens
    for max_tokens in 0, 1:
        scores = complete(tokens, echo=True, logprobs=1, max_tokens=max_tokens).choices[0].logprobs
        assert len(scores.tokens) == len(tokens) + max_tokens
        assert (scores.token_logprobs[0], scores.top_logprobs[0]) == (None, None)
        generated = scores.token_logprobs[len(prompt) : len(tokens)]
        assert generated == reply.choices[0].logprobs.token_logprobs
        assert all(-math.inf < score < 0 for score in scores.token_logprobs[1:])


@pytest.mark.parametrize("logprobs", [None, 2])
def test_echo_gives_the_prompt_back_with_offsets_in_characters(complete, logprobs):
    (choice,) = complete("é a", echo=True, logprobs=logprobs, max_tokens=2).choices
    assert choice.text == "é a" + complete("é a", max_tokens=2).choices[0].text
    chunks = complete("é a", echo=True, logprobs=logprobs, max_tokens=2, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text
    if logprobs:
        assert choice.logprobs.tokens[:5] == ["<s>", "bytes:\\xc3", "bytes:\\xa9", " ", "a"]
        assert choice.logprobs.text_offset == [0, 0, 1, 1, 2, 3, 4]


def test_prompts_come_as_text_or_tokens_alone_or_in_a_batch(server, complete):
    tokens = server.post("/tokenize", content="one", add_special=True)["tokens"]
    assert server.post("/detokenize", tokens=tokens[1:])["content"] == "one"
    alone = [complete(prompt).logits_sha256 for prompt in ("one", "two")]
    assert complete(tokens).logits_sha256 == alone[0]
    batch = complete([tokens, "two"])
    assert [(c.index, c.logits_sha256) for c in batch.choices] == list(enumerate(alone))


def test_json_object(chat):
    # The random model would write one endless string.
    bias = {token_of('"'): 12, token_of("}"): 10}
    for seed in range(5):
        options = {"logit_bias": bias, "temperature": 1, "seed": seed, "max_tokens": 900}
        (choice,) = chat(response_format={"type": "json_object"}, **options).choices
        assert choice.finish_reason == "stop"
        assert isinstance(json.loads(choice.message.content), dict)


def test_a_json_schema_holds_beside_json_object(server):
    options = {"response_format": {"type": "json_object"}, "json_schema": {"const": {"a": 1}}}
    assert server.complete("N", **options)["choices"][0]["text"] == '{"a":1}'
    options["response_format"]["schema"] = {}
    assert server.complete("N", status=400, **options)["error"]["param"] == "json_schema"


def test_a_json_schema_from_pydantic(server):
    class Pet(pydantic.BaseModel):
        kind: Literal["cat", 'a "dog"']
        name: str = pydantic.Field(min_length=1, max_length=5)

    class Person(pydantic.BaseModel):
        age: int | None
        pets: list[Pet] = pydantic.Field(min_length=1, max_length=3)

    for seed in range(5):
        reply = server.client.chat.completions.parse(
            model=MODEL, messages=[user("Who?")], response_format=Person, temperature=0.7, seed=seed
        )
        assert reply.choices[0].message.parsed.pets


def test_a_schemas_optional_properties_come_in_any_subset(chat):
    properties = {"a": {"const": 1}, "b": {"type": "null"}, "c": {"type": "boolean"}}
    schema = {"name": "s", "schema": {"properties": properties, "required": ["b"]}}
    options = {"temperature": 100, "seed": 0, "n": 40, "max_tokens": 200}
    reply = chat(response_format={"type": "json_schema", "json_schema": schema}, **options)
    seen = {"".join(json.loads(choice.message.content)) for choice in reply.choices}
    assert seen == {"b", "ab", "bc", "abc"}


@pytest.mark.parametrize(
    ("kind", "least", "most"),
    [
        ("integer", 1, 5),
        ("integer", -12, 3),
        ("integer", 95, 1203),
        ("number", -2, 0),
        ("number", 0, 1),
    ],
)
def test_a_schemas_numbers_keep_to_their_range(server, kind, least, most):
    schema = {"type": kind, "minimum": least, "maximum": most}
    reply = server.complete("N", json_schema=schema, temperature=100, seed=0, n=60, max_tokens=30)
    values = [json.loads(choice["text"]) for choice in reply["choices"]]
    assert all(least <= value <= most for value in values)
    assert len(set(values)) >= 5
    assert all(isinstance(value, int) for value in values) == (kind == "integer")


def test_a_schema_that_cannot_be_enforced_in_bounded_time_is_refused(server):
    def message(**constraint):
        return server.complete("a", status=400, max_tokens=99, **constraint)["error"]["message"]

    assert "`uniqueItems`" in message(
        json_schema={"items": {"type": "null"}, "minItems": 2, "maxItems": 2, "uniqueItems": True}
    )
    assert "`$ref`" in message(json_schema={"$ref": "https://example.test/schema"})
    assert "circle" in message(json_schema={"$ref": "#"})
    forks = {str(i): {"anyOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(25)} | {"25": {}}
    assert "too many" in message(json_schema={"$ref": "#/$defs/0", "$defs": forks})


def test_an_ambiguous_grammar_is_followed_like_any_other(server):
    grammar = 'root ::= e\ne ::= "a" e "b" | "a" e "c"'
    assert server.complete("N", grammar=grammar, max_tokens=200)["choices"][0]["text"] == "a" * 200


def test_tokenizes_as_llama_server_does(server):
    def tokens(text, **options):
        return server.post("/tokenize", content=text, **options)["tokens"]

    assert tokens("a</s>") == [token_of("a"), EOS]
    assert tokens("<s>a") == tokens("a", add_special=True) == [BOS, token_of("a")]
    assert tokens("</s>", add_special=True, parse_special=False) == [BOS, *map(token_of, "</s>")]
    assert tokens("") == []


def test_too_many_log_probabilities_are_refused(server):
    reply = server.complete("a", status=400, n=128, logprobs=20, max_tokens=-1)
    assert reply["error"]["param"] == "logprobs"


def test_overflow_is_context_length_exceeded(chat, complete):
    for attempt in (
        lambda: chat("x" * 1024),
        lambda: chat("x" * 1_000_000, stream=True),
        lambda: complete([5] * 2000),
    ):
        with pytest.raises(openai.BadRequestError) as error:
            attempt()
        assert error.value.code == "context_length_exceeded"
    assert complete([5] * 1020, max_tokens=100).usage.total_tokens == 1024


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("frobnicate", 1),
        ("mirostat", 2),
        ("typical_p", 0.5),
        ("modalities", ["audio"]),
        ("functions", [{"name": "f"}]),
        ("tools", [{"type": "function", "function": {}}]),
        ("tool_choice", "required"),
        ("reasoning_effort", "high"),
        ("response_format", {"type": "xml"}),
        ("top_logprobs", 2),
        ("temperature", -1),
        ("max_tokens", 1.5),
        ("stop", [1]),
        ("grammar", "root ::= " + "(" * 60_000),
        ("grammar", "root ::= missing"),
        ("json_schema", {"not": {"type": "null"}}),
        ("response_format", {"type": "json_object", "schema": {"if": {}}}),
        ("logit_bias", {"99999": 1}),
        ("messages", []),
        ("messages", ["Hello"]),
        ("messages", [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_option_that_cannot_be_honoured_is_named(chat, name, value):
    with pytest.raises(openai.BadRequestError) as error:
        chat(extra_body={name: value})
    assert error.value.param.startswith(name)
    assert error.value.type == "invalid_request_error"


def test_takes_what_llama_servers_clients_send(server):
    extras = {"cache_prompt": True, "id_slot": -1, "n_keep": 0, "seed": -1, "top_k": 40, "n": 1}
    extras |= {"typical_p": 1.0, "mirostat": 0, "mirostat_tau": 5, "dry_multiplier": 0.0}
    extras |= {"stop": [], "logit_bias": [], "grammar": "", "tools": [], "user": "u", "audio": None}
    extras |= {"store": True, "verbosity": "low", "keep_alive": "5m", "repeat_last_n": 0}
    extras |= {"timings_per_token": True, "return_progress": True, "reasoning_format": "auto"}
    plain = server.chat([user("Hi")])
    with server.stream("/chat/completions", messages=[user("Hi")], n_predict=8, **extras) as reply:
        *chunks, last = events(reply)
    assert last["logits_sha256"] == plain["logits_sha256"]
    assert chunks[-1]["timings"]["predicted_n"] == last["timings"]["predicted_n"] == 8
    assert last["timings"]["cache_n"] == plain["usage"]["prompt_tokens"] - 1
    assert cached(server.chat([user("Hi")], cache_prompt=False)) == 0

    # `curl -d` calls its JSON a form, which may be long.
    body = json.dumps({"prompt": "a", "max_tokens": 1, "user": "u" * 20_000})
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.call("POST", "/v1/completions", content=body, headers=form)["tokens"]


def test_takes_what_routers_add_where_it_changes_nothing(server):
    extras = {"priority": 0, "no_stop_trim": False, "skip_special_tokens": True, "top_k": -1}
    extras |= {"continue_final_message": False, "return_hidden_states": False}
    extras |= {"separate_reasoning": True, "stream_reasoning": True, "include_reasoning": True}
    replies = [
        server.chat([user("Hi")]),
        server.chat([user("Hi")], **extras),
        server.post("/v1/responses", input="Hi", max_output_tokens=8, **extras),
    ]
    assert len({reply["logits_sha256"] for reply in replies}) == 1
    assert server.complete("a", status=400, no_stop_trim=True)["error"]["param"] == "no_stop_trim"


def test_the_pinned_level_serves_a_cold_runs_logits(tmp_path):
    pinned, prompt = {"KVGRAFT_EXACTNESS": "pinned"}, "The same bytes, in turns. " * 30
    with Server(tmp_path / "store", "-c", 1024, env=pinned) as server:
        with ThreadPoolExecutor() as pool:
            replies = list(pool.map(server.complete, [prompt] * 3))
        replies.append(server.complete(prompt))
        cold = server.complete(prompt, cache_prompt=False)
    assert cold["exactness"] == "pinned"
    assert cached(replies[-1]) > 0
    assert {reply["logits_sha256"] for reply in replies} == {cold["logits_sha256"]}


def test_reports_where_a_prompt_diverged(server):
    server.complete("Time: 10:00. " + "Rules. " * 20)
    reply = server.complete("Time: 10:01. " + "Rules. " * 20)
    assert reply["diverged_at"] == len("<Time: 10:0")


def test_metrics_count_tokens_and_requests(server):
    names = ["grafted_tokens_total", "computed_tokens_total", "first_token_seconds_count"]
    names.append('requests_total{route="/v1/completions",status="200"}')
    before = [server.metric(name) for name in names]
    usage = server.complete("Count me")["usage"]
    grown = [server.metric(name) - old for name, old in zip(names, before, strict=True)]
    assert grown == [usage["grafted_tokens"], usage["computed_tokens"], 1, 1]
