"""`kvgraft mcp`, through the protocol's own client and line by line."""

import asyncio
import json

from conftest import BINARY
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from stores import task
from test_calls import CASES, POSTAGE, assert_counted


def call_tools(kvgraft, *calls):
    async def session():
        server = StdioServerParameters(command=str(BINARY), args=["mcp"], env=kvgraft.env)
        async with stdio_client(server) as streams, ClientSession(*streams) as client:
            await client.initialize()
            tools = (await client.list_tools()).tools
            names = ["search", "ask", "call", "eval", "remember", "history"]
            assert [tool.name for tool in tools] == names
            assert (await client.list_resources()).resources == []
            assert (await client.list_resource_templates()).resourceTemplates == []
            assert (await client.list_prompts()).prompts == []
            return [await client.call_tool(*call) for call in calls]

    return asyncio.run(session())


def test_an_agent_keeps_what_passes_its_check_and_finds_it_again(kvgraft):
    question = task(1)["question"]
    wrong, kept, found, known, unknown = call_tools(
        kvgraft,
        ("remember", task(1) | {"answer": "19"}),
        ("remember", task(1) | {"answer": "18"}),
        ("search", {"query": "red pears in crates"}),
        ("ask", {"question": question}),
        ("ask", {"question": "Who wrote Emma?", "only_known": True}),
    )
    assert wrong.isError and "rejected" in wrong.content[0].text
    assert kept.structuredContent == {"status": "deposited", "entry": "crates-1", "verified": False}
    assert found.structuredContent["results"][0]["id"] == "crates-1"
    answer = json.loads(known.content[0].text)
    assert (answer["answer"], answer["verified"]) == ("18", False)
    assert answer["source"]["attested_by"] == "agent" and "agent" in answer["caution"]
    assert unknown.structuredContent["basis"] == "none"


def test_an_agent_calls_a_deposit_and_measures_it(kvgraft):
    _, called, refused, measured = call_tools(
        kvgraft,
        ("remember", POSTAGE),
        ("call", {"id": "postage", "arguments": {"count": 1, "weight": 4, "zone": "Asia"}}),
        ("call", {"id": "postage", "arguments": {"count": 1, "weight": 40, "zone": "Asia"}}),
        ("eval", {"tasks": CASES}),
    )
    assert called.structuredContent["answer"] == "15"
    assert refused.isError and "31.5" in refused.content[0].text
    assert_counted(measured.structuredContent)


def test_an_agents_word_is_found_but_never_verified(kvgraft):
    note = {"question": "Which port does staging use?", "answer": "8443", "confirmed": True}
    kept, found, answer = call_tools(
        kvgraft,
        ("remember", note),
        ("search", {"query": "staging port"}),
        ("ask", {"question": note["question"]}),
    )
    assert kept.structuredContent["verified"] is answer.structuredContent["verified"] is False
    assert "8443" in found.structuredContent["results"][0]["text"]


def test_the_newest_revision_needs_no_handshake(kvgraft):
    def request(method, version="2026-07-28", **params):
        meta = {"protocolVersion": version, "clientCapabilities": {}}
        params["_meta"] = {f"io.modelcontextprotocol/{name}": meta[name] for name in meta}
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"

    lines = [
        request("server/discover"),
        request("tools/list"),
        request("tools/list", "2099-01-01"),
        request("tools/call", name="search", arguments={"query": "a"}),
    ]
    found, listed, unknown, called = kvgraft.lines("mcp", stdin="".join(lines))
    assert {reply["result"]["resultType"] for reply in (found, listed, called)} == {"complete"}
    assert {"tools", "ttlMs", "cacheScope"} <= set(listed["result"])
    versions = found["result"]["supportedVersions"]
    assert "2026-07-28" in versions
    assert unknown["error"]["code"] == -32022
    assert unknown["error"]["data"] == {"supported": versions, "requested": "2099-01-01"}


def test_bad_messages_are_refused_and_the_server_goes_on(kvgraft):
    def call(number, name, arguments):
        params = {"name": name, "arguments": arguments}
        return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}

    messages = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": "2024-11-05"}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "nothing"},
        call(3, "nothing", {}),
        call(4, "search", {"query": "half an emoji: \ud83d"}),
        call(5, "ask", None),
        call(6, "remember", {"question": "Why?", "program": "while True: pass", "answer": "1"}),
        {"method": "notifications/cancelled", "params": {"requestId": 6}},
        {"id": "7", "method": "ping"},
        [],
    ]
    lines = "{broken\n" + "".join(json.dumps(message) + "\n" for message in messages)
    replies = kvgraft.lines("mcp", stdin=lines)
    by_id = {reply["id"]: reply for reply in replies}
    assert set(by_id) == {None, 1, 2, 3, 4, 5, "7"}
    assert [r["error"]["code"] for r in replies if "error" in r] == [-32700, -32601, -32602, -32600]
    assert by_id[1]["result"]["protocolVersion"] == "2024-11-05"
    assert by_id[4]["result"]["structuredContent"] == {"results": []}
    assert by_id[5]["result"]["isError"] and by_id["7"]["result"] == {}
