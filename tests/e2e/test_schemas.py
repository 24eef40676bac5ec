"""Random replies that a schema's grammar allows, checked by the jsonschema package."""

import json
from datetime import datetime, time
from urllib.parse import urlsplit

import jsonschema
import pytest
from conftest import ROOT
from test_chat_templates import message, run_job

FORMATS = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
FORMATS.checks("date-time", ValueError)(lambda text: datetime.fromisoformat(text).tzinfo)
FORMATS.checks("time", ValueError)(lambda text: time.fromisoformat(text).tzinfo)
FORMATS.checks("uri", ValueError)(lambda text: urlsplit(text).hostname)

LINES = (ROOT / "tests" / "fixtures" / "schemas.jsonl").read_text().splitlines()
PYDANTIC = [json.loads(line)["schema"] for line in LINES]
SAFE = 2**53 - 1
OTHERS = [
    {
        "type": "string",
        "format": "email",
        "pattern": "^(?!\\.)(?!.*\\.\\.)[\\w+.-]*[\\w+-]@([\\w-]+\\.)+\\w{2,}$",
    },
    {"type": "string", "format": "ipv6"},
    {"type": "string", "pattern": "^[a-z]+$", "minLength": 3, "maxLength": 5},
    {"type": "string", "pattern": '^(a|"b\\\\){2}[^\\s\\d]\\u00e9?$|^\\.$'},
    {"type": "string", "pattern": "^https:\\/\\/"},
    {"type": "integer", "minimum": -SAFE, "maximum": SAFE},
    {"type": "integer", "exclusiveMinimum": 0.5, "maximum": 40, "multipleOf": 7},
    {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.25},
    {"type": "number", "minimum": -90.5, "maximum": -2.75},
    {"type": "number", "minimum": 0, "maximum": 5, "multipleOf": 0.5},
    {"type": ["string", "null"], "maxLength": 2, "x-note": 1},
    {"enum": ["a", "bc", "de", 1], "minLength": 2},
    {"anyOf": [{"not": {}}, {"type": "boolean"}]},
    {"prefixItems": [{"const": 1}], "items": {"type": "null"}, "maxItems": 3},
    {"patternProperties": {"^x_[a-c]$": {"type": "null"}}, "additionalProperties": False},
    {"$ref": "#/$defs/n", "$defs": {"n": {"type": "integer", "maximum": 9}}, "minimum": 1},
    {
        "allOf": [
            {"properties": {"a": {"type": "integer", "minimum": 3}}, "required": ["a"]},
            {"properties": {"a": {"maximum": 5}, "b": {"type": "null"}}, "required": ["b"]},
        ]
    },
]


def sampled(schemas, samples=25, reply=""):
    job = {"messages": [message("user", "Go.")], "samples": samples, "reply": reply}
    return run_job(source="", conversations=[job | {"schema": s} for s in schemas], fitted=True)


def test_sampled_replies_fit_their_schemas():
    for schema, result in zip(PYDANTIC + OTHERS, sampled(PYDANTIC + OTHERS), strict=True):
        assert "error" not in result, schema
        replies = {sample["reply"] for sample in result["samples"]}
        assert len(replies) > 1, schema
        validator = jsonschema.Draft202012Validator(schema, format_checker=FORMATS)
        for reply in replies:
            validator.validate(json.loads(reply))


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "format": "date"}, "2024-02-29"),
        ({"type": "string", "format": "date-time"}, "2019-03-03T23:59:00.25+01:00"),
        ({"type": "string", "format": "duration"}, "P3DT4H30M"),
        ({"type": "string", "format": "uri"}, "https://www.example.test:8443/a-b?c=%20#d"),
        ({"type": "string", "format": "email"}, "ada.l+x@mail.example.test"),
        ({"type": "string", "pattern": "\\.py$"}, "src/main.py"),
        ({"type": "string", "maxLength": 10000}, "🙂\n" * 500),
        ({"items": {"enum": [1, 2, 3]}, "uniqueItems": True}, [3, 1]),
        ({"items": {"type": "number", "exclusiveMinimum": 0, "maximum": 1.5}}, [0.001, 1, 1.5]),
        ({"items": {"type": "integer", "multipleOf": 5}}, [0, -15, 1234565]),
        ({"type": "array", "items": [{"type": "integer"}, {"type": "string"}]}, [1, "a"]),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_the_grammar_allows_an_ordinary_value(schema, value):
    (result,) = sampled([schema], samples=1, reply=json.dumps(value))
    assert json.loads(result["samples"][0]["reply"]) == value


def test_an_enum_at_its_limits_is_held():
    values = [f"sku_{i:05}" for i in range(32_767)]
    (result,) = sampled([{"type": "string", "enum": values}], samples=1, reply='"sku_3276')
    assert json.loads(result["samples"][0]["reply"]) in values[32_760:]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"not": {"type": "null"}}, "`not`"),
        ({"if": {"type": "null"}}, "`if`"),
        ({"pattern": "(a)\\1"}, "`pattern`"),
        ({"pattern": "(a"}, "`pattern`"),
        ({"minLength": "1"}, "`minLength`"),
        ({"minItems": 3, "maxItems": 2}, "`maxItems`"),
        ({"allOf": [{"anyOf": [{}, {}]}] * 12, "enum": ["x" * 100_000]}, "too many values"),
        ({"enum": list(range(100_000))}, "`enum` lists 100000 values, over the limit of 32768"),
        ({"enum": [f"{i:0999}" for i in range(400)]}, "`enum` takes 400801 bytes, over the limit"),
        ({"const": 1, "enum": [2]}, "no value fits"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "no value fits"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_enforced_is_named(schema, cause):
    assert cause in sampled([schema])[0]["error"]
