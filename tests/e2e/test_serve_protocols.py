"""/v1/messages and /v1/responses, through their makers' clients."""

import json

import anthropic
import openai
import pytest
from actors import KINDS, Actor, tiny_models, write_model
from serving import Server, events, user, wait_until
from test_chat_templates import templates  # noqa: F401
from test_serve_load import send_raw

QUESTION = user("What will the weather be in Oslo over the next two days? " * 2)
SCHEMA = {"type": "object", "properties": {"input": {"const": "Oslo"}}, "required": ["input"]}
SCRIPT = [
    *("<think>", "\nThe Task: look", " it up.\n", "</think>", "\n\nOne", " moment.", "<tool_call>"),
    *('\n{"name": "sky__weather", "argu', 'ments": {"input": "Oslo"}}\n', "</tool_call>"),
]
THOUGHT = "The Task: look it up."


@pytest.fixture(scope="module")
def actor(tmp_path_factory, templates):  # noqa: F811
    with Actor(tmp_path_factory.mktemp("actor"), templates["qwen3"], SCRIPT) as actor:
        yield actor


def claude(server):
    http = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
    return anthropic.Anthropic(
        base_url=server.url, api_key="k", max_retries=0, http_client=http
    ).messages


def message_options(actor, **options):
    tools = [{"name": "sky__weather", "description": "D.", "input_schema": SCHEMA}]
    defaults = {"model": "any", "max_tokens": 99, "messages": [QUESTION], "tools": tools}
    return defaults | {"thinking": {"type": "adaptive"}, "extra_body": actor.recital} | options


def test_a_message_has_thinking_text_and_a_call_whole_or_streamed(actor):
    whole = claude(actor).create(**message_options(actor))
    anthropic.types.Message.model_validate(whole.to_dict())
    with claude(actor).stream(**message_options(actor)) as stream:
        streamed = stream.get_final_message()
    for reply in whole, streamed:
        thinking, text, call = reply.content
        assert (thinking.thinking, text.text, reply.stop_reason) == (
            THOUGHT,
            "One moment.",
            "tool_use",
        )
        assert (call.name, call.input, call.id) == (
            "sky__weather",
            {"input": "Oslo"},
            whole.content[2].id,
        )
        assert thinking.signature
    prompt = whole.usage.input_tokens + whole.usage.cache_read_input_tokens
    assert (streamed.usage.input_tokens, streamed.usage.cache_read_input_tokens) == (1, prompt - 1)
    options = {
        name: message_options(actor)[name] for name in ("model", "messages", "tools", "thinking")
    }
    assert claude(actor).count_tokens(**options).input_tokens == prompt


def test_the_three_protocols_make_one_prompt_of_one_history(actor):
    function = {"name": "f", "description": "D.", "parameters": SCHEMA}
    call = {"name": "f", "arguments": '{"input": "Oslo"}'}
    reply = {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm."}
    system, late = ({"role": "system", "content": text} for text in ("Be brief.", "Mind the wind."))
    chat = actor.chat(
        [
            system,
            QUESTION,
            reply | {"tool_calls": [{"id": "c", "function": call}]},
            {"role": "tool", "tool_call_id": "c", "content": "Rain."},
            late,
        ],
        tools=[{"type": "function", "function": function}],
    )
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Wait."},
    ]
    blocks.append({"type": "tool_use", "id": "c", "name": "f", "input": {"input": "Oslo"}})
    message = actor.post(
        "/v1/messages?beta=true",
        system=[
            {"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
            {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
        ],
        messages=[
            QUESTION,
            {"role": "assistant", "content": blocks},
            user([{"type": "tool_result", "tool_use_id": "c", "content": "Rain."}]),
            late,
        ],
        tools=[
            {"name": "f", "description": "D.", "input_schema": SCHEMA},
            {"name": "later", "input_schema": SCHEMA, "defer_loading": True},
            {"name": "web_search", "type": "web_search_20250305"},
        ],
        thinking={"type": "adaptive"},
        context_management={"edits": []},
        output_config={"effort": "high"},
        max_tokens=8,
    )
    items = [
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]}
    ]
    items.append({"role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]})
    items.append({"type": "function_call", "call_id": "c"} | call)
    items.append({"type": "function_call_output", "call_id": "c", "output": "Rain."})
    response = actor.post(
        "/v1/responses",
        instructions="Be brief.",
        input=[QUESTION, *items, late | {"role": "developer"}],
        tools=[{"type": "function"} | function, {"type": "web_search"}],
        prompt_cache_key="differs",
        store=False,
        include=["reasoning.encrypted_content"],
        max_output_tokens=8,
    )
    assert chat["logits_sha256"] == message["logits_sha256"] == response["logits_sha256"]
    assert (message["stop_reason"], response["status"]) == ("max_tokens", "incomplete")
    assert (
        response["usage"]["input_tokens_details"]["cached_tokens"]
        == chat["usage"]["prompt_tokens"] - 1
    )


def test_claude_codes_conversations_share_all_but_their_task(actor):
    note = {"role": "system", "content": "The folder is /srv. " * 40}
    for task in "One.", "Two.":
        system = f"x-anthropic-billing-header: cch={task}\nBe brief."
        reply = actor.post("/v1/messages", system=system, messages=[user(task), note], max_tokens=1)
    assert reply["usage"]["cache_read_input_tokens"] > len(note["content"])


def test_a_deferred_tool_can_be_called_once_a_result_refers_to_it(actor):
    use = {"type": "tool_use", "id": "c", "name": "search", "input": {}}
    found = {
        "type": "tool_result",
        "tool_use_id": "c",
        "content": [{"type": "tool_reference", "tool_name": "later"}],
    }
    options = {
        "tools": [{"name": "later", "input_schema": SCHEMA, "defer_loading": True}],
        "max_tokens": 200,
    }
    options["tool_choice"] = {"type": "tool", "name": "later", "disable_parallel_tool_use": True}
    actor.post("/v1/messages", 400, messages=[QUESTION], **options)
    reply = actor.post(
        "/v1/messages",
        messages=[QUESTION, {"role": "assistant", "content": [use]}, user([found])],
        **options,
    )
    assert [(block["name"], block["input"]) for block in reply["content"]] == [
        ("later", {"input": "Oslo"})
    ]
    options["tools"].append({"type": "tool_search_tool_bm25_20251119", "name": "search"})
    assert actor.post("/v1/messages", messages=[QUESTION], **options)["stop_reason"] == "tool_use"


def test_a_stop_string_ends_the_content_and_not_the_reasoning(actor):
    reply = claude(actor).create(**message_options(actor, stop_sequences=["Task:", " mom"]))
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", " mom")
    assert (reply.content[0].thinking, reply.content[1].text) == (THOUGHT, "One")
    assert reply.usage.output_tokens == SCRIPT.index(" moment.") + 1


def test_each_protocol_holds_a_reply_to_a_schema(actor):
    schema = {"type": "json_schema", "schema": SCHEMA}
    message = actor.post("/v1/messages", messages=[QUESTION], output_config={"format": schema})
    response = actor.client.responses.create(
        model="", input="Where?", text={"format": schema | {"name": "n"}}
    )
    assert (
        json.loads(message["content"][0]["text"])
        == json.loads(response.output_text)
        == {"input": "Oslo"}
    )


def test_errors_have_each_protocols_shape(actor):
    for size in 5000, 500_000:
        with pytest.raises(
            anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 4095 maximum"
        ):
            claude(actor).create(**message_options(actor, messages=[user("x" * size)], stream=True))
        *_, last = actor.client.responses.create(model="", input="x" * size, stream=True)
        assert (last.type, last.response.error.code) == (
            "response.failed",
            "context_length_exceeded",
        )
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size"):
        actor.client.responses.create(model="", input="x" * 5000)
    error = actor.post("/v1/messages", 400, messages=[user([{"type": "image", "source": {}}])])
    assert (error["type"], error["error"]["type"]) == ("error", "invalid_request_error")
    error = actor.post("/v1/responses", 400, input="Go on.", previous_response_id="resp_1")
    assert error["error"]["param"] == "previous_response_id"
    error = actor.post("/v1/responses", 400, input=[{"type": "item_reference", "id": "msg_1"}])
    assert "store: false" in error["error"]["message"]


def test_a_reply_that_fills_the_context_is_told_from_one_that_meets_its_limit(actor):
    options = {"ignore_eos": True, "messages": [user("x" * 4000)]}
    assert actor.post("/v1/messages", **options)["stop_reason"] == "model_context_window_exceeded"
    full = actor.post("/v1/messages", **options, max_tokens=999)
    assert full["stop_reason"] == "model_context_window_exceeded"
    room = full["usage"]["output_tokens"]
    assert actor.post("/v1/messages", **options, max_tokens=room)["stop_reason"] == "max_tokens"
    with actor.stream("/v1/responses", input="x" * 4000, ignore_eos=True) as reply:
        *_, last = events(reply)
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"
    assert last["response"]["output"]


@pytest.mark.parametrize(
    ("path", "field", "limit", "image"),
    [
        ("/v1/chat/completions", "messages", "max_tokens", {"type": "image_url", "image_url": {}}),
        ("/v1/messages", "messages", "max_tokens", {"type": "image", "source": {}}),
        ("/v1/responses", "input", "max_output_tokens", {"type": "input_image", "image_url": ""}),
    ],
    ids=["chat", "messages", "responses"],
)
def test_half_an_emoji_or_an_earlier_image_ends_no_conversation(actor, path, field, limit, image):
    def logits(*turns, status=200):
        body = json.dumps({field: turns, limit: 1})
        return actor.call("POST", path, status, content=body).get("logits_sha256")

    cut, mended = "\ude00 \ud83d\U0001f600 \\ud83d \ud83d", "\ufffd \ufffd\U0001f600 \\ud83d \ufffd"
    assert (
        logits(user(cut))
        == logits(user(mended))
        != logits(user(mended.replace("\\ud83d", "\\uFFFD")))
    )
    later = {"role": "assistant", "content": "No."}, user("Never mind.")
    note = "[Not text, so this model cannot read it.]"
    assert logits(user([image]), *later) == logits(user(note), *later)
    logits(*later, user([image]), {"role": "system", "content": "Be brief."}, status=400)


def test_a_typed_tool_reaches_the_model_if_the_client_runs_it(actor):
    # With these biases, a reply that is held to a schema ends each string and list at once.
    brief = {"logit_bias": {3 + ord(mark): 50 for mark in '"]}'}}
    editor = {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}
    tools = [editor, {"type": "bash_20250124", "name": "bash"}]
    choice = {"type": "tool", "name": editor["name"], "disable_parallel_tool_use": True}
    options = message_options(actor, tools=tools, tool_choice=choice, max_tokens=400)
    (call,) = claude(actor).create(**options | {"extra_body": brief}).content
    assert call.name == editor["name"] and {"command", "path"} <= set(call.input)

    for kind, output in ("shell", [{"stdout": "Rain."}]), ("apply_patch", "Rain."):
        options = {"model": "", "tools": [{"type": kind}], "extra_body": brief}
        options |= {"tool_choice": {"type": kind}, "parallel_tool_calls": False}
        with actor.client.responses.stream(input=[QUESTION], **options) as stream:
            first = stream.get_final_response()
        (call,) = first.output
        type(call).model_validate(call.to_dict())
        assert call.type == f"{kind}_call"
        result = {"type": f"{kind}_call_output", "call_id": call.call_id, "output": output}
        again = actor.client.responses.create(
            input=[QUESTION, call, result], max_output_tokens=1, **options
        )
        assert again.usage.input_tokens > first.usage.total_tokens


def test_a_request_for_a_tool_that_cannot_run_here_is_refused(actor):
    computer = {"type": "computer_20250124", "name": "computer"}
    for path, body, tools in [
        ("/v1/messages", {"messages": [QUESTION]}, [{"type": "web_search_20250305"}]),
        ("/v1/messages", {"messages": [QUESTION]}, [computer, {"name": "f", "input_schema": {}}]),
        ("/v1/responses", {"input": "Any news?"}, [{"type": "web_search"}]),
    ]:
        error = actor.post(path, 400, tools=tools, **body)["error"]
        assert tools[0]["type"] in error["message"]


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        (
            {"type": "function", "parameters": SCHEMA},
            {"type": "function_call", "arguments": '{"input":"Oslo"}'},
        ),
        ({"type": "custom"}, {"type": "custom_tool_call", "input": "Oslo"}),
    ],
    ids=["function", "custom"],
)
def test_a_response_has_reasoning_text_and_a_call_whole_or_streamed(actor, tool, expected):
    tools = [
        {
            "type": "namespace",
            "name": "sky",
            "description": "",
            "tools": [tool | {"name": "weather"}],
        }
    ]
    options = {"model": "any", "input": [QUESTION], "tools": tools, "extra_body": actor.recital}
    whole = actor.client.responses.create(**options)
    openai.types.responses.Response.model_validate(whole.to_dict())
    with actor.client.responses.stream(**options) as stream:
        seen = list(stream)
        streamed = stream.get_final_response()
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    assert "".join(e.delta for e in seen if e.type == "response.output_text.delta") == "One moment."
    for reply in whole, streamed:
        reasoning, _, call = reply.output
        assert (reasoning.content[0].text, reply.output_text) == (THOUGHT, "One moment.")
        assert (
            call.to_dict().items() >= (expected | {"name": "weather", "namespace": "sky"}).items()
        )
        assert reply.usage.output_tokens_details.reasoning_tokens == 3
    item = {"type": f"{call.type}_output", "call_id": call.call_id, "output": "Rain."}
    again = actor.client.responses.create(
        **options | {"input": [QUESTION, *whole.output, item]}, max_output_tokens=1
    )
    assert again.usage.input_tokens_details.cached_tokens >= whole.usage.input_tokens


def test_an_event_that_keeps_a_response_alive_has_its_output_so_far(tmp_path, templates):  # noqa: F811
    script = ["<think>", "Hm.", "</think>", 'Wait.<tool_call>\n{"name": "f", "arguments": {"a": "']
    words = [(word, KINDS.CONTROL if word[0] == "<" else KINDS.NORMAL) for word in script]
    model = write_model(tmp_path / "slow.gguf", templates["qwen3"], words)
    first = len(tiny_models.VOCAB)
    # The penalty retires each word, and the prompt's letter then fills a call that is never sent.
    bias = {first + i: 99_000 - 1000 * i for i in range(len(script))} | {3 + ord("a"): 200_000}
    options = {"logit_bias": bias, "repeat_penalty": 100, "repeat_last_n": -1}
    options["tools"] = [{"type": "function", "name": "f"}]
    with (
        Server(tmp_path / "store", "-m", model, "-c", 131072, "--parallel", 1) as server,
        server.stream("/v1/responses", input="Hi", **options) as reply,
    ):
        stream = events(reply)
        next(event for event in stream if event["type"] == "response.output_text.delta")
        alive = next(event for event in stream if event["type"] == "response.in_progress")
    assert [
        (item["status"], item["content"][0]["text"]) for item in alive["response"]["output"]
    ] == [
        ("completed", "Hm."),
        ("in_progress", "Wait."),
    ]


def test_a_waiting_stream_gets_its_protocols_own_events(tmp_path):
    with Server(tmp_path, "-c", 131072, "--parallel", 1) as server:
        with send_raw(server, {"prompt": "a" * 131_000}):
            wait_until(lambda: server.metric("requests_in_progress"))
            wait_until(lambda: server.call("GET", "/v1/status")["blocks"] > 0)
            with (
                server.stream("/v1/messages", messages=[QUESTION]) as message,
                server.stream("/v1/responses", input="Hi") as response,
            ):
                pings, progress = events(message), events(response)
                assert [next(pings)["type"] for _ in range(2)] == ["message_start", "ping"]
                assert [next(progress)["type"] for _ in range(3)][1:] == [
                    "response.in_progress"
                ] * 2
                server.process.terminate()
                assert list(pings)[-1]["error"]["type"] == "api_error"
                assert list(progress)[-1]["type"] == "response.failed"
        assert server.process.wait() == 0
