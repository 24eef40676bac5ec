"""What probing learns from real templates: how to fit messages, parse replies and hold calls.

KVGRAFT_TEST_TEMPLATES may name a folder with further *.jinja files.
"""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from test_chat_templates import call, message, run_job, templates  # noqa: F401

PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where."},
        "zip": {"type": "string", "description": "Its code.", "pattern": "^\\d{4}$"},
        "days": {"type": "integer", "description": "How long.", "minimum": 1, "maximum": 9},
        "exact": {"type": "boolean", "description": "To the hour."},
        "hours": {"type": "array", "description": "When.", "items": {"enum": ["am", "pm"]}},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "D.", "parameters": PARAMETERS}}
    for name in ("get_weather", "tides")
]
STRICT = [tool | {"function": tool["function"] | {"strict": True}} for tool in TOOLS]
ARGUMENTS = {"city": 'Zürich, "a < b"\n  {x}', "zip": "8001", "days": 2, "exact": True}
WEATHER = call("call_0123456789abcdef", "get_weather", **ARGUMENTS, hours=["am", "pm"])
TIDES = call("call_fedcba9876543210", "tides", city="Oslo", days=1)
QUESTION = message("user", "How far is the pier?")


def result(of, text):
    return message("tool", text, tool_call_id=of["id"])


def fitted(sources, conversations):
    """For each template, a result for each conversation. `conversations` may depend on its name."""
    own = conversations if callable(conversations) else lambda _: conversations
    return {
        name: run_job(source=source, conversations=own(name), fitted=True)
        for name, source in sources.items()
    }


@pytest.fixture(scope="module")
def sources(templates):  # noqa: F811
    folder = os.environ.get("KVGRAFT_TEST_TEMPLATES")
    more = {path.stem: path.read_text() for path in Path(folder).glob("*.jinja")} if folder else {}
    return templates | more


def replies(sources, answer, tools=TOOLS):
    """What each model would write for `answer`: the part of its rendering that the prompt lacks."""
    prompt = {"messages": [QUESTION], "tools": tools, "variables": {"enable_thinking": True}}
    whole = prompt | {"messages": [QUESTION, answer], "add_generation_prompt": False}
    written = {}
    for name, (before, after) in fitted(sources, [prompt, whole]).items():
        # Where the template shows the answer unaided, nothing that we learned shapes the reply.
        (plain,) = run_job(source=sources[name], conversations=[whole])
        turn = plain.get("text", "").split(QUESTION["content"])[-1]
        if re.search("tides|get_weather", turn) and "{'city'" not in turn:
            after = plain
        opened, text = (r.get("text", "").split(QUESTION["content"])[-1] for r in (before, after))
        shared = os.path.commonprefix([opened, text])
        reply = text[len(re.sub(r"<[^<>]*$", "", shared)) :]
        if before.get("is_reasoning") and before["reasoning_close"] not in reply:
            reply = before["reasoning_close"] + reply
        written[name] = prompt | {"reply": reply}
    return written


def assert_for_all(results, holds):
    wrong = {
        name: [r.get("error") or r.get("samples") or (r["parsed"], r["text"][-300:]) for r in own]
        for name, own in results.items()
        if any("error" in r for r in own) or not holds(name, *own)
    }
    assert not wrong, "\n".join(f"{name}: {str(seen)[:900]}" for name, seen in wrong.items())


def pairs(*calls):
    return [[c["function"]["name"], c["function"]["arguments"]] for c in calls]


def test_a_call_is_parsed_back_whole(sources):
    jobs = replies(sources, message("assistant", "", tool_calls=[WEATHER]))
    results = fitted(sources, lambda name: [jobs[name]])
    assert_for_all(results, lambda _, r: r["parsed"]["calls"] == pairs(WEATHER))
    own = [name for name, (r,) in results.items() if r["has_own_calls"]]
    print(f"{len(own)} of {len(results)} templates have a syntax of their own")
    assert len(own) >= 80


def test_two_calls_are_parsed_back_where_the_template_writes_both_in_one_turn(sources):
    jobs = replies(sources, message("assistant", "", tool_calls=[WEATHER, TIDES]))
    results = fitted(sources, lambda name: [jobs[name]])
    both = {name for name, (r,) in results.items() if r["parsed"]["calls"] == pairs(WEATHER, TIDES)}
    assert_for_all(
        results, lambda name, r: name in both or r["parsed"]["calls"][:1] == pairs(WEATHER)
    )
    assert {"qwen3", "qwen3_6", "gemma4", "glm5", "mistral_large_4", "deepseekv3", "lfm2"} <= both


def test_reasoning_and_content_come_apart(sources):
    jobs = replies(sources, message("assistant", "Two km.", reasoning_content="Look it up."))
    results = fitted(sources, lambda name: [jobs[name]])

    def holds(name, r):
        thought = "Look it up." if "Look it up." in jobs[name]["reply"] else ""
        return r["parsed"]["reasoning"] == thought and r["parsed"]["content"].lstrip().startswith(
            "Two km."
        )

    assert_for_all(results, holds)
    apart = {name for name, (r,) in results.items() if r["parsed"]["reasoning"]}
    assert {"qwen3", "gptoss", "mistral_large_4", "inkling", "muse_spark", "glm5"} <= apart


def test_forced_and_strict_calls_fit_their_schema_in_every_syntax(sources):
    wrong = call("call_1", "tides", city="Oslo", zip="none", days=77)
    jobs = replies(sources, message("assistant", "", tool_calls=[wrong]), STRICT)
    forced = {"messages": [QUESTION], "tools": STRICT, "must_call": True, "samples": 2}

    def holds(_, *results):
        samples = [sample for r in results for sample in r["samples"]]
        check = jsonschema.Draft202012Validator(PARAMETERS).is_valid
        return all(
            s["calls"] and all(check(arguments) for _, arguments in s["calls"]) for s in samples
        )

    assert_for_all(fitted(sources, lambda name: [forced, jobs[name] | {"samples": 1}]), holds)


def test_a_strict_call_may_be_spelt_as_the_template_spells_it(sources):
    jobs = replies(sources, message("assistant", "", tool_calls=[TIDES]), STRICT)

    def holds(name, r):
        own, (sample,) = jobs[name]["reply"], r["samples"]
        end = own.index("1", own.index("days")) + 1
        return sample["reply"][:end] == own[:end]

    assert_for_all(fitted(sources, lambda name: [jobs[name] | {"samples": 1}]), holds)


def reversed_keys(value, but=None):
    if not isinstance(value, dict):
        return value
    keys = {key: reversed_keys(value[key], but) for key in reversed(value)}
    if but in value:
        keys[but] = {key: reversed_keys(item, but) for key, item in value[but].items()}
    return keys | ({"required": value["required"][::-1]} if "required" in value else {})


def test_only_the_order_of_properties_reaches_the_prompt(sources):
    spot = {"properties": {"y": {"type": "number"}, "x": {"type": "number"}}, "type": "object"}
    schema = {"properties": {"to": {"$ref": "#/$defs/spot"}, "by": {}}, "$defs": {"spot": spot}}
    tools = [*TOOLS, {"type": "function", "function": {"name": "go", "parameters": schema}}]
    arguments = {"to": {"y": 1, "x": 2}, "by": {"bus": 3, "car": 4}}

    def prompt(tools, arguments):
        turn = message("assistant", "", tool_calls=[call("c", "go", **arguments)])
        job = {"messages": [QUESTION, turn], "tools": tools}
        return run_job(source=sources["qwen3"], conversations=[job], fitted=True)[0]["text"]

    text = prompt(tools, arguments)
    assert json.dumps(arguments) in text, "as the model wrote them"
    assert json.dumps(TOOLS[0]).split("zip")[0] in text, "as models were trained to see it"
    shuffled = [reversed_keys(tool, but="properties") for tool in reversed(tools)]
    assert prompt(shuffled, reversed_keys(arguments)) == text
    assert prompt([reversed_keys(tool) for tool in tools], arguments) != text


def test_every_message_of_an_agents_history_reaches_the_prompt(sources):
    loose = {"type": "function", "function": {"name": "noop"}}
    messages = [
        *(message("system", "Be brief."), message("system", "Use metres."), QUESTION),
        message("assistant", "", tool_calls=[WEATHER, TIDES], reasoning_content="Both."),
        *(result(WEATHER, "Heavy rain."), result(TIDES, "Low at noon.")),
        *(message("system", "Mind the wind."), message("user", "Go on."), message("user", "Now.")),
    ]
    words = [m["content"] for m in messages] + ["8001", "Oslo", "tides", "noop"]
    results = fitted(sources, [{"messages": messages, "tools": [*TOOLS, loose]}])
    assert_for_all(results, lambda _, r: all(word in r["text"] for word in words))


def parse(source, reply, tools=TOOLS, **more):
    job = {"messages": [QUESTION], "tools": tools, "reply": reply} | more
    [[outcome]] = fitted({"": source}, [job]).values()
    assert "error" not in outcome
    return outcome.get("samples", [outcome["parsed"]])[0]


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "gemma4", "glm5", "mistral_large_4", "lfm2"])
def test_an_argument_may_hold_the_syntaxs_own_markers(sources, name):
    source = {name: sources[name]}
    markers = replies(source, message("assistant", "", tool_calls=[TIDES]))[name]["reply"]
    closers = (
        markers.split("Oslo")[1].replace('<|"|>', "").split("days")[0] + markers.split("1")[-1]
    )
    nested = call(
        "c", "tides", city=f"End it with {markers.split('1')[-1]} or {closers} so.", days=1
    )
    jobs = replies(source, message("assistant", "", tool_calls=[nested]))
    assert fitted(source, [jobs[name]])[name][0]["parsed"]["calls"] == pairs(nested)


XML = (
    "<function=tides>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n1.0\n</parameter>\n"
)
JSON = '{"city": "Oslo", "days": 1.0}'


@pytest.mark.parametrize(
    ("name", "reply", "content"),
    [
        ("qwen3_coder", f"Wait.\n{XML}</function>\n</tool_call>", "Wait."),
        ("qwen3_coder", f"<tool_call>\n{XML}</function>\n</tool_call>\nDone.", "Done."),
        ("qwen3", f'<tool_call>{{"arguments":{JSON},"name":"tides"}}</tool_call>', ""),
        ("qwen3", f'<tool_call>{{"name": "tides", "arguments": {json.dumps(JSON)}}}', ""),
        ("llama3_1", f'<|python_tag|>{{"name": "tides", "parameters": {JSON}}}', ""),
        ("lfm2", "<|tool_call_start|>[tides(city='Oslo', days=1)]<|tool_call_end|>Wait.", "Wait."),
    ],
)
def test_a_call_is_read_as_models_really_write_it(sources, name, reply, content):
    parsed = parse(sources[name], reply)
    assert (json.dumps(parsed["calls"]), parsed["content"]) == (json.dumps(pairs(TIDES)), content)


NEXT = "<|end|><|start|>assistant"
WHOLE = '{"city": "Oslo", "days": 1}'


@pytest.mark.parametrize("channel", ["analysis", "commentary"])
@pytest.mark.parametrize("kind", ["", " json", " code", " <|constrain|>json", "<|constrain|>code"])
def test_gpt_oss_calls_on_any_channel_with_any_type_and_after_a_preamble(sources, channel, kind):
    name = "project_docs"  # With the first letters of both types.
    tools = [{"type": "function", "function": STRICT[0]["function"] | {"name": name}}]
    thought = f"<|channel|>analysis<|message|>Hm.{NEXT}"
    preamble = f"<|channel|>commentary<|message|>Wait.{NEXT}"
    usual = f"<|channel|>{channel} to=functions.{name}{kind}<|message|>{WHOLE}"
    other = f" to=functions.{name}<|channel|>{channel}{kind}<|message|>{WHOLE}"
    for before, content in ("", ""), (thought, ""), (thought + preamble, "Wait."):
        for written, more in (usual, {}), (other, {}), (usual, {"samples": 1}):
            parsed = parse(sources["gptoss"], before + written, tools, **more)
            assert (parsed["calls"], parsed["content"]) == ([[name, json.loads(WHOLE)]], content)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "glm5"])
def test_a_call_may_end_a_reasoning_that_was_never_closed(sources, name):
    turn = message("assistant", "", tool_calls=[TIDES], reasoning_content="Look it up.")
    reply = replies({name: sources[name]}, turn)[name]["reply"].replace("</think>", "")
    reply = reply[: reply.rindex("</tool_call>")] + "</tool_call>"
    for parsed in parse(sources[name], reply), parse(sources[name], reply, STRICT, samples=1):
        assert parsed["reply"] == reply
        assert (parsed["reasoning"], parsed["calls"]) == ("Look it up.", pairs(TIDES))


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("qwen3", '<tool_call>{"name": "tides", "argu'),
        ("qwen3_coder", f"<tool_call>\n{XML}"),
        ("llama3_1", '{"name": "Ada"}'),
        ("glm4moe", "tides are [high] if a < b "),
        ("gemma4", "<|tool_call>call:f{x:" + "[" * 99 + "<tool_call|> then"),
    ],
)
def test_what_is_no_whole_call_stays_content(sources, name, reply):
    assert parse(sources[name], reply)["content"] == reply
