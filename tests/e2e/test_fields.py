"""Each field of each route and each MCP tool, in every JSON type.

The fields come from the OpenAPI file and from `tools/list`, so a new one is tested once it is
described.
"""

import json
import random
import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml
from conftest import ROOT, tiny_model
from serving import PATIENCE, Server
from stores import LONG

SPEC_TEXT = (ROOT / "src/server/static/openapi.yaml").read_text()
SPEC = yaml.safe_load(SPEC_TEXT)
SEEDS = range(20 if LONG else 1)
VALUES = {
    "null": [None],
    "boolean": [True, False],
    "integer": [0, 1, 5, -1, 2**31, 2**63, -(2**63)],
    "number": [0.5, -1.5, 1e-300],
    "string": ["", "true", "5", "\0", "\ud83d", "é" * 99, "{}"],
    "array": [[], [None], [[]], [1], ["a"], [{}]],
    "object": [{}, {"": {}}, {"type": 1}, {"a": "b"}],
}
PLAIN = {"boolean": False, "integer": 1, "number": 1, "string": "a"}


def variants(schema):
    """The schemas of which a value must fit one, with `$ref` and `allOf` worked in."""
    if "$ref" in schema:
        return variants(SPEC["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        return [variant for choice in schema["anyOf"] for variant in variants(choice)]
    for (base,) in map(variants, schema.get("allOf", [])):
        schema = schema | {
            "properties": base["properties"] | schema["properties"],
            "required": base.get("required", []) + schema.get("required", []),
        }
    types = schema.get("type", "string")
    return [schema | {"type": [types] if isinstance(types, str) else types}]


def example(schema):
    """A small value that fits."""
    schema = variants(schema)[0]
    if choices := schema.get("examples") or schema.get("enum"):
        return choices[0]
    if schema["type"][0] == "object":
        return {name: example(schema["properties"][name]) for name in schema.get("required", [])}
    if schema["type"][0] == "array":
        return [example(schema["items"])]
    return PLAIN[schema["type"][0]]


def places(schema, path="", wrap=lambda value: value):
    """Each field within a schema: its path, its types, and what puts a value there in a request."""
    choices = variants(schema)
    if path:
        yield path, {kind for choice in choices for kind in choice["type"]}, wrap
    for choice in choices:
        for name, field in choice.get("properties", {}).items():

            def beside_the_rest(value, name=name, choice=choice):
                return wrap(example(choice) | {name: value})

            yield from places(field, f"{path}.{name}".lstrip("."), beside_the_rest)
        if "items" in choice:
            yield from places(choice["items"], f"{path}[0]", lambda value: wrap([value]))


def cases(schema, rng):
    """Requests, each with the field that has a wrong type in it, or else None."""
    for path, types, wrap in places(schema):
        for kind, values in VALUES.items():
            fits = kind in {*types, "null"} or (kind == "integer" and "number" in types)
            # A list of strings or numbers is refused as a whole.
            yield wrap(rng.choice(values)), None if fits else path.removesuffix("[0]")


def query_schema(operation):
    query = [field for field in operation.get("parameters", []) if field["in"] == "query"]
    return {
        "type": "object",
        "required": [field["name"] for field in query if field.get("required")],
        "properties": {field["name"]: field["schema"] for field in query},
    }


def send(server, method, target, body):
    """The status and the body of a reply. httpx would take longer than the server."""
    with closing(HTTPConnection("127.0.0.1", server.port, PATIENCE)) as connection:
        connection.request(method.upper(), target, body, {"X-Api-Key": "k"})
        reply = connection.getresponse()
        return reply.status, reply.read()


def requests(operation, rng):
    """Each as its query and its body, with the field that is wrong in it."""
    schema = query_schema(operation)
    for query, wrong in cases(schema, rng):
        # A query's values are all text, which a field for strings takes as it is.
        is_text = wrong and schema["properties"][wrong]["type"] == "string"
        params = {name: json.dumps(value) for name, value in query.items()}
        yield urlencode(params), "", None if is_text else wrong
    body = operation.get("requestBody", {"content": {}})["content"].get("application/json")
    if body:
        (schema,) = variants(body["schema"])
        quick = {"max_tokens": 1, "max_output_tokens": 1, "solve": False}
        quick = {name: quick[name] for name in quick if name in schema["properties"]}
        for value, wrong in cases(schema, rng):
            yield "", json.dumps(quick | value), wrong


@pytest.mark.memory
def test_a_route_refuses_each_wrong_type_by_its_fields_name(tmp_path):
    operations = [
        (method, path, operation)
        for path, methods in SPEC["paths"].items()
        for method, operation in methods.items()
        if method != "parameters"
    ]
    refused = set()
    flags = "-c", 512, "--allow-code", "--embedder", tiny_model("embedder"), "--api-key", "k"
    with Server(tmp_path, *flags) as server:
        for rng in map(random.Random, SEEDS):
            for method, path, operation in operations:
                for query, body, wrong in requests(operation, rng):
                    status, reply = send(server, method, f"{path}?{query}", body)
                    case = path, query, body, reply
                    assert status < 500, case
                    if wrong:
                        assert status == 400, case
                        assert json.loads(reply)["error"]["message"].startswith(f"`{wrong}"), case
                        refused.add((path, wrong))
    assert {("/v1/ask", "only_known"), ("/v1/learn", "tasks[0].program")} <= refused


def test_each_field_that_a_route_reads_is_described():
    source = "".join(path.read_text() for path in (ROOT / "src/server").rglob("*.cpp"))
    readers = "flag|integer|number|string|strings|one_of|array|object|objects|nested"
    read = set(
        re.findall(rf'(?:\.(?:required_)?(?:{readers})\(|read\w*\((?:fields, )?)"(\w+)"', source)
    )
    assert len(read) > 80
    assert read - set(re.findall(r"(?<=name: )\w+|\w+(?=:)", SPEC_TEXT)) == set()


@pytest.mark.memory
def test_a_tool_refuses_each_wrong_type_by_its_arguments_name(kvgraft):
    def exchange(method, all_params):
        lines = [json.dumps({"id": 1, "method": method, "params": p}) for p in all_params]
        replies = kvgraft.lines("mcp", "-c", 512, "-t", 1, stdin="\n".join(lines) + "\n")
        return [reply["result"] for reply in replies]

    (listed,) = exchange("tools/list", [{}])
    # A task may have a number for its answer, say, though an agent is asked for text.
    (remember,) = [tool["inputSchema"] for tool in listed["tools"] if tool["name"] == "remember"]
    remember["properties"] |= SPEC["components"]["schemas"]["Task"]["properties"]
    calls = [
        ({"name": tool["name"], "arguments": arguments}, wrong)
        for rng in map(random.Random, SEEDS)
        for tool in listed["tools"]
        for arguments, wrong in cases(tool["inputSchema"], rng)
    ]
    results = exchange("tools/call", [call for call, _ in calls])
    assert sum(wrong is not None for _, wrong in calls) > 40
    for (call, wrong), result in zip(calls, results, strict=True):
        if wrong:
            assert result["isError"], call
            text = result["content"][0]["text"]
            assert text.startswith((f"`{wrong}` ", f"`{wrong}[0]` ")), (call, result)
