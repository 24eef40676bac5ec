"""Tool calls and reasoning, on tiny models with real templates that recite a script."""

import json

import pytest
from actors import Actor, tiny_models
from serving import cached, user
from test_chat_templates import templates  # noqa: F401

ARGUMENTS = {"city": "Oslo", "days": 2}
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo"], "type": "string"}, "days": {"const": 2}},
    "required": ["city", "days"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "", "parameters": PARAMETERS}}
    for name in ("weather", "tides")
]
QUESTION = user("What will the weather be in Oslo over the next two days? " * 2)

# Each script is a list of tokens; those in angle brackets are control tokens.
SCRIPTS = {
    "qwen3": [
        *("<think>", "\nLook it", " up.\n", "</think>", "\n\n", "<tool_call>"),
        *('\n{"name": "weather", "argu', 'ments": {"city": "Oslo", "days": 2}}\n', "</tool_call>"),
    ],
    "qwen3_5_think": [
        *("Look it", " up.\n", "</think>", "\n\n", "<tool_call>", "\n<function=weather>\n"),
        *("\n<parameter=city>\nOslo\n</parameter>\n", "\n<parameter=days>\n2\n</parameter>\n"),
        *("\n</function>\n", "</tool_call>"),
    ],
    "llama3_1": ['{"name": "weather", ', '"parameters": {"city": "Oslo", "days": 2}}'],
    "gemma4": [
        *("<|channel>", "thought\nLook it", " up.\n", "<channel|>", "<|tool_call>"),
        *("call:weather{city:", '<|"|>', 'Oslo<|"|>,days:2}', "<tool_call|>"),
    ],
}


def recite(actor, messages=(QUESTION,), **options):
    defaults = {"model": "", "max_tokens": 300, "messages": messages, "tools": TOOLS}
    return actor.client.chat.completions.create(**actor.recital | defaults | options)


@pytest.fixture(scope="module", params=SCRIPTS)
def actor(request, tmp_path_factory, templates):  # noqa: F811
    name = request.param
    with Actor(tmp_path_factory.mktemp(name), templates[name], SCRIPTS[name]) as actor:
        actor.name = name
        yield actor


def calls_of(choice):
    return [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls]


def test_a_call_and_its_reasoning_arrive_whole_or_streamed(actor):
    (whole,) = recite(actor).choices
    stream = actor.client.chat.completions.stream
    with stream(model="", messages=[QUESTION], tools=TOOLS, **actor.recital) as events:
        deltas = [event.chunk.choices[0].delta for event in events if event.type == "chunk"]
        (streamed,) = events.get_final_completion().choices
    assert [call.index for delta in deltas for call in delta.tool_calls or ()] == [0]
    for choice in whole, streamed:
        assert (choice.finish_reason, calls_of(choice)) == ("tool_calls", [("weather", ARGUMENTS)])
        assert not choice.message.content
        reasoning = getattr(choice.message, "reasoning_content", None)
        assert reasoning == (None if actor.name == "llama3_1" else "Look it up.")
    assert whole.message.tool_calls[0].id == streamed.message.tool_calls[0].id


def test_a_calls_result_goes_back_and_the_earlier_turns_are_grafted(actor):
    first = recite(actor, parallel_tool_calls=False)
    message = first.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Rain."}
    second = recite(actor, [QUESTION, message, result], max_tokens=1)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 8
    assert second.usage.prompt_tokens > first.usage.prompt_tokens + len("weatherOsloRain.")


def test_no_call_is_read_where_none_is_allowed(actor):
    (choice,) = recite(actor, tool_choice="none").choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("stop", None)
    assert "Oslo" in choice.message.content


def test_tool_choice_forces_a_call(actor):
    tides = {"type": "function", "function": {"name": "tides"}}
    options = {"logit_bias": {}, "presence_penalty": 0, "parallel_tool_calls": False}
    (choice,) = recite(actor, tool_choice=tides, **options).choices
    assert calls_of(choice) == [("tides", ARGUMENTS)]


def test_strict_arguments_fit_their_schema(actor):
    schema = PARAMETERS | {"properties": {"city": {"const": "Bergen"}, "days": {"const": 2}}}
    function = {"name": "weather", "description": "", "parameters": schema, "strict": True}
    (choice,) = recite(actor, tools=[{"type": "function", "function": function}]).choices
    assert calls_of(choice) == [("weather", {"city": "Bergen", "days": 2})]


def test_a_template_with_no_tools_gets_a_syntax_that_a_grammar_holds(tmp_path):
    script = ["Let me see.", "<tool_call>", '\n{"name": "nonsense", "arguments": {}}']
    with Actor(tmp_path, tiny_models.CHATML, script) as actor:
        first = recite(actor, parallel_tool_calls=False)
        ((name, arguments),) = calls_of(first.choices[0])
        assert (name in ("weather", "tides"), arguments) == (True, ARGUMENTS)
        assert first.choices[0].message.content == "Let me see."


@pytest.mark.parametrize("actor", ["qwen3"], indirect=True)
def test_arguments_that_were_cut_off_do_not_end_the_conversation(actor):
    call = {"id": "1", "function": {"name": "weather", "arguments": '{"city": "O'}}
    result = {"role": "tool", "tool_call_id": "1", "content": "Bad arguments."}
    assert actor.chat([QUESTION, {"role": "assistant", "tool_calls": [call]}, result])["tokens"]


@pytest.mark.parametrize("actor", ["qwen3", "llama3_1"], indirect=True)
def test_with_tools_and_a_format_a_reply_is_a_call_or_fits_the_format(actor):
    options = {"response_format": {"type": "json_object", "schema": {"const": [1]}}}
    options |= {"logit_bias": {}, "presence_penalty": 0, "temperature": 100, "seed": 0, "n": 24}
    options["parallel_tool_calls"] = False
    ids, texts = {}, set()
    for choice in actor.chat([QUESTION], tools=TOOLS, max_tokens=200, **options)["choices"]:
        texts.add(choice["message"]["content"])
        for call in choice["message"].get("tool_calls", ()):
            assert json.loads(call["function"]["arguments"]) == ARGUMENTS
            ids[call["id"]] = call["function"]["name"]
    assert texts == {None, "[1]"}
    assert set(ids.values()) == {"weather", "tides"}, "different calls have different ids"


@pytest.mark.parametrize("actor", ["qwen3", "qwen3_5_think"], indirect=True)
def test_a_continued_answer_follows_closed_reasoning(actor):
    reply = actor.chat([user("Hi"), {"role": "assistant", "content": "It is"}])
    text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\nIt is"
    assert reply["logits_sha256"] == actor.complete(text)["logits_sha256"]
    assert "reasoning_content" not in reply["choices"][0]["message"]


def test_a_continued_answer_gets_no_space_from_the_tokenizer(tmp_path):
    def build(model):
        tiny_models.llama(model)
        model.writer.add_add_space_prefix(True)

    with Actor(tmp_path, tiny_models.CHATML, build=build) as actor:
        assert len(actor.post("/tokenize", content="It")["tokens"]) == len(" It")
        reply = actor.chat([user("Hi"), {"role": "assistant", "content": "It"}])
        text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nIt"
        assert reply["logits_sha256"] == actor.complete(text)["logits_sha256"]


def test_knowledge_is_grafted_on_another_day_though_the_template_prints_the_date(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("The boiler's reset code is 4471.")
    with Actor(tmp_path, "{{ strftime_now('%d %b %Y') }}" + tiny_models.CHATML) as actor:
        kvgraft, model = actor.kvgraft, ("-m", tmp_path / "actor.gguf")
    # These two zones never have the same date.
    kvgraft("add", notes, "--eager", *model, env={"TZ": "WEST+12"})
    question = "What is the boiler's reset code?"
    answer = kvgraft.json("ask", question, "-n", 1, *model, env={"TZ": "EAST-14"})
    assert answer["usage"]["grafted_tokens"] > len(notes.read_text())


@pytest.mark.parametrize("actor", ["qwen3"], indirect=True)
def test_dropping_earlier_reasoning_recomputes_only_from_that_turn(actor):
    turns = [user("Remember this. " * 40)]
    first = actor.chat(turns, **actor.recital | {"max_tokens": 5})
    assert first["choices"][0]["message"]["reasoning_content"] == "Look it up."
    turns += [first["choices"][0]["message"] | {"content": "Done."}, user("And now?")]
    second = actor.chat(turns)
    assert cached(second) == first["usage"]["prompt_tokens"]
    assert second["logits_sha256"] == actor.chat(turns, cache_prompt=False)["logits_sha256"]
