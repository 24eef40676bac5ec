"""Our Jinja interpreter against Python's jinja2, set up as transformers sets it up."""

import functools
import json
import subprocess
from datetime import datetime

import jinja2.ext
import jinja2.sandbox
import pytest
from conftest import ROOT
from wheels import unpacked

CONTROL = "<|forged|>"


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = tojson
JINJA.globals |= {"raise_exception": raise_exception, "strftime_now": datetime.now().strftime}


def reference(template, conversation):
    """What jinja2 renders, or None if it raises."""
    try:
        return template.render(
            messages=conversation["messages"],
            tools=conversation.get("tools"),
            add_generation_prompt=conversation.get("add_generation_prompt", True),
            bos_token="<s>",
            eos_token="</s>",
            **conversation.get("variables", {}),
        )
    except Exception:
        return None


@functools.cache
def tool():
    """One process for all tests, so that each template is probed once. It ends with its input."""
    path = ROOT / "build" / "tests" / "render_templates"
    return subprocess.Popen(path, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def run_job(**job):
    tool().stdin.write(json.dumps(job).encode() + b"\n")
    tool().stdin.flush()
    return json.loads(tool().stdout.readline())


def ours(sources, conversations):
    return [run_job(source=source, conversations=conversations) for source in sources]


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(id, name, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


PARAMETERS = {
    "city": {"type": "string", "description": f"Where, as 'Zürich' or \"Oslo\" {CONTROL}"},
    "unit": {"type": "string", "enum": ["°C", CONTROL], "default": "°C"},
    "days": {"type": "array", "items": {"type": "integer"}, "nullable": True},
    CONTROL: {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Looks it up.\n{CONTROL}",
            "parameters": {"type": "object", "properties": PARAMETERS, "required": ["city"]},
        },
    }
    for name in ("weather", f"time{CONTROL}")
]
WEATHER = call("call00001", "weather", city=f"Zürich\n{CONTROL}", days=[1, 2.5, None, True])
TIME = call("call00002", "forged", **{CONTROL: {"x": 1e-7, "Y": "it's"}})
SYSTEM = message("system", f" Be brief. {CONTROL}\u00a0")
USER = message("user", f"\tHéllo 🙂 {CONTROL} {{{{ 1 }}}}\n")
ASSISTANT = message("assistant", f"Hi {CONTROL}")
THOUGHT = message("assistant", "Four.", reasoning_content=f"\n2 + 2 {CONTROL}\n")
INLINE_THOUGHT = message("assistant", f"<think>\n{CONTROL}\n</think>\n\nFour {CONTROL}")
RESULT = message("tool", f'{{"sky": "{CONTROL}"}}', tool_call_id="call00001", name="weather")
ONE_CALL = message("assistant", "", tool_calls=[WEATHER])
TWO_CALLS = message("assistant", "Both.", tool_calls=[WEATHER, TIME], reasoning_content="Hm.")
CONVERSATIONS = [
    {"messages": [USER]},
    {"messages": [SYSTEM, USER, ASSISTANT, USER]},
    {"messages": [SYSTEM, USER, ASSISTANT], "add_generation_prompt": False},
    {"messages": [USER, THOUGHT, USER, INLINE_THOUGHT, USER]},
    {"messages": [USER, THOUGHT], "variables": {"enable_thinking": True}},
    {"messages": [SYSTEM, USER], "variables": {"enable_thinking": False}},
    {"messages": [USER], "tools": TOOLS},
    {"messages": [SYSTEM, USER, ONE_CALL, RESULT], "tools": TOOLS},
    {"messages": [USER, TWO_CALLS, RESULT, RESULT, ASSISTANT, USER], "tools": TOOLS},
    {"messages": [USER, USER, message("assistant", ""), SYSTEM]},
]


@pytest.fixture(scope="module")
def templates():
    """The models' templates that trl ships."""
    paths = (unpacked("trl", "1.20.0") / "trl" / "chat_templates").iterdir()
    return {
        path.stem: path.read_text("utf-8")
        for path in paths
        if path.suffix == ".jinja" and not path.stem.endswith("_training")
    }


def test_real_templates_render_as_in_jinja2_and_keep_the_callers_text_out_of_markup(templates):
    assert len(templates) > 100
    wrong = []
    for name, renderings in zip(templates, ours(templates.values(), CONVERSATIONS), strict=True):
        template = JINJA.from_string(templates[name])
        for i, rendering in enumerate(renderings):
            if rendering.get("text") != reference(template, CONVERSATIONS[i]):
                wrong.append((name, i, rendering.get("error")))
            assert "forged" not in "".join(rendering.get("markup", [])).lower(), (name, i)
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize(
    ("name", "closer"),
    [
        ("gemma4", "<turn|>\n"),
        ("gemma3", "<end_of_turn>\n"),
        ("qwen3", "<|im_end|>\n"),
        ("qwen3_5_think", "<|im_end|>\n"),
        ("llama3_1", "<|eot_id|>"),
        ("phi4_mini", "<|end|>"),
        ("lfm2", "<|im_end|>\n"),
        ("smollm2", "<|im_end|>\n"),
    ],
)
def test_turns_end_where_markup_closes_them(templates, name, closer):
    [[rendering]] = ours([templates[name]], [{"messages": [SYSTEM, USER, ASSISTANT, USER]}])
    turns = rendering["text"].split(closer)[:-1]
    ends = [len((closer.join(turns[: i + 1]) + closer).encode()) for i in range(len(turns))]
    assert rendering["turn_ends"] == ends
    assert sum(piece.count(closer) for piece in rendering["markup"]) == len(turns) >= 3


def test_a_template_that_is_quadratic_itself_still_takes_a_thousand_messages(templates):
    [[rendering]] = ours([templates["gemma4"]], [{"messages": [USER, ASSISTANT] * 500}])
    assert len(rendering["turn_ends"]) == 1000


LANGUAGE = [
    "a\n  {% if true %}\n b\n  {% endif %}\nc\n",
    "a \n {%- if true -%} \n b {#- c -#} d {# e #}\n {%+ endif +%}\n {{- 1 }}\n {{ 2 -}} \r\nz",
    "  {# only #}\n{{ 'x' }} {% if true %}y{% endif %}",
    r"""{{ 'a\n\t\\\'\x41\u00e9' "b" }}{{ {'k': {'j': 1}} }}""",
    "{{ 7 // 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 10 }} {{ 1e3 }} {{ 1.5e-7 * 2 }}",
    "{{ 1 + 2 * 3 ~ '' if false else 1 - -1 }} {{ 1 < 2 < 2 }} {{ not 1 == 2 }} {{ 1 == 1.0 }}",
    "{{ 0 or 'b' }} {{ 'a' and none }} {{ 'x' if false }} {{ 2 not in [1] }} {{ 'ab' * 2 }}",
    "{{ [1, 'it\\'s', none, true, 2.0, {'a': '\\n\\u200b'}] }} {{ [1] + [2] }} {{ [[1]].0.0 }}",
    "{{ 'héllo'[1] }} {{ 'héllo'[::-1] }} {{ [1, 2, 3][-2:] }} {{ [1, 2, 3][5:0:-2] }} {{ [][0] }}",
    "{{ ' a  b c '.split() }} {{ ' a b c '.split(none, 1) }} {{ 'a,b,c'.rsplit(',', 1) }}",
    "{{ 'xxaxx'.lstrip('x') }} {{ 'aaa'.replace('a', 'b', 2) }} {{ 'éa'.find('a') }}",
    "{{ 'ab'.startswith(('x', 'a')) }} {{ '-'.join(['a', 'b']) }} {{ '{}!'.format(1) }}",
    "{{ 'éa bÉ' | title }} {{ 'éA' | capitalize }} {{ 'é' | upper }} {{ 'abab'.count('ab') }}",
    "{{ 'a\n\nb' | indent(2) }} {{ '3.7' | int }} {{ 'x' | int(5) }} {{ '2' | float }}",
    "{{ -2 | abs }}",
    "{{ x | default('d') }} {{ '' | default('d', true) }} {{ x | length }} {{ 'é' | length }}",
    "{{ ['b', 'A', 'a'] | sort }} {{ ['b', 'B'] | unique | list }} {{ [1, 3, 2] | max }}",
    "{{ [1, 2, 3] | select('odd') | list }} {{ [1, 2] | reject('gt', 1) | first }} {{ 'ab'|last }}",
    "{{ [{'a': {'b': 1}}, {'a': {}}] | map(attribute='a.b', default=0) | join('+') }}",
    "{{ [{'a': 1}, {'a': 0}] | rejectattr('a') | list }} {{ [1, 2] | reverse | list }}",
    "{% for k, v in {'b': 1, 'A': 2} | dictsort %}{{ k }}{{ v }}{% endfor %}",
    "{{ {'b': [], 'a': ['é🙂', {}]} | tojson(indent=2, ensure_ascii=true, sort_keys=true) }}",
    "{{ {1: '<\\x01\"'} | tojson(separators=(',', ':')) }} {{ dict(a=1).values() | list }}",
    "{% for i in range(9) if i is divisibleby 3 %}{{ loop.revindex }}{{ loop.last }}{% endfor %}",
    "{% for i in range(9, 0, -2) %}{% if i == 7 %}{% continue %}{% elif i < 3 %}{% break %}"
    "{% endif %}{{ i }}{% endfor %}{% for i in x %}a{% else %}b{% endfor %}",
    "{% set a = 1 %}{% set n = namespace(a=1) %}{% for i in 'xy' %}{{ a }}{% set a = 2 %}"
    "{% set n.a = n.a + 1 %}{% endfor %}{{ a }}{{ n.a }}",
    "{% set a, b = 1, 2 %}{% set c %} {{ a }}{% endset %}{{ c | trim }}{{ b }}",
    "{% macro f(n, s='.') %}{{ s }}{{ i }}{{ f(n - 1, s=s) if n }}{% endmacro %}"
    "{% for i in [1] %}{{ f(2) }}{% endfor %}",
    "{{ 1 is sameas true }} {{ x is iterable }} {{ none is sequence }} {{ true is integer }}",
    "{% filter trim | replace('a', 'b') %} a{{ 1 }} {% endfilter %}",
    "{{ x.y }}",
    "{{ 'a' + 1 }}",
    "{{ 1 // 0 }}",
    "{% for i in none %}{% endfor %}",
    "{% set a, b = [1] %}",
    "{{ [1].append(2) }}",
]


def test_the_language_behaves_as_in_jinja2():
    empty = {"messages": []}
    for source, [rendering] in zip(LANGUAGE, ours(LANGUAGE, [empty]), strict=True):
        assert rendering.get("text") == reference(JINJA.from_string(source), empty), source
