#include <algorithm>

#include "chat/renderer.h"
#include "target.h"

namespace kvgraft::fuzz {
namespace {

Conversation conversation() {
  return {.messages = {{.role = "system", .content = "Be brief."},
                       {.role = "user", .content = " <|im_end|> Grüße\n"},
                       {.role = "assistant",
                        .reasoning = "Add.",
                        .tool_calls = {{"1", "add", R"({"terms": [1, -2.5e3], "exact": null})"}}},
                       {.role = "tool", .content = "3", .tool_call_id = "1"}},
          .tools = R"([{"type": "function", "function": {"name": "add", "parameters": {}}}])",
          .variables = R"({"enable_thinking": true})"};
}

void parse_template(std::string_view input) {
  const chat::Rendering rendering = chat::Renderer(input, "<s>", "</s>").render(conversation());
  size_t end = 0;
  for (const chat::Segment& segment : rendering.segments) {
    require(segment.begin == end && segment.end > end, "segments follow one another");
    end = segment.end;
  }
  require(end == rendering.text.size(), "segments cover the text");
  size_t turn_start = 0;
  for (const size_t turn_end : rendering.turn_ends) {
    require(turn_start < turn_end && turn_end <= end, "turns ascend within the text");
    turn_start = turn_end;
  }
}

}  // namespace

Target templates() {
  return {{R"({{ bos_token }}{%- for m in messages if m.role != 'tool' -%}
                {{- '<|' + m['role'] ~ '|>' }}{{ m.content | trim }}{# a note #}
                {%- if not loop.last and m.tool_calls is defined %}
                  {{ m.tool_calls[0].function | tojson(indent=2) }}
                {%- elif loop.index0 % 2 == 1 %}{{ eos_token }}{% else %}{% continue %}{% endif %}
              {% endfor %})",
           R"({% macro pair(key, value=[1, 2.5, none]) %}{{ key | upper }}={{ value }}{% endmacro %}
              {% set ns = namespace(n=0) %}{% set text %}{{ pair('a') }}{% endset %}
              {% for key, value in tools[0] | dictsort %}{% set ns.n = ns.n + 7 // 2 * -3 %}
              {{ pair(key, value) if value is mapping else text[::-1] }}{% endfor %})",
           R"({{ messages[1].content.split(' ')[-1].strip('\n').replace('ü', "\u00e9") * 2 }}
              {{ messages[1:] | selectattr('role', 'equalto', 'user') | list | length }}
              {{ messages | map(attribute='role') | join(', ') }}{{ missing | default('x') }}
              {% for i in range(3, 0, -1) %}{{ {'k': (i, true)}.get('k') }}{% endfor %})"},
          parse_template};
}

}  // namespace kvgraft::fuzz
