// Real templates are tried in tests/e2e/: test_chat_templates.py and test_reply_formats.py.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "chat/chat_template.h"
#include "chat/json_grammar.h"
#include "chat/reply_parser.h"
#include "kvgraft/error.h"

namespace kvgraft::chat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Rendering render(std::string_view source, const std::string& content = "hi") {
  return Renderer(source, "<s>", "</s>").render({.messages = {{"user", content}}});
}

/// The rendering, with the caller's text in «guillemets».
std::string show_origins(const Rendering& rendering) {
  std::string shown;
  for (const Segment& segment : rendering.segments) {
    const std::string text = rendering.text.substr(segment.begin, segment.end - segment.begin);
    shown += segment.markup ? text : "«" + text + "»";
  }
  return shown;
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

/// Up to `most` of `words`, joined.
std::string random_text(std::mt19937& random, const std::vector<std::string>& words, size_t most) {
  std::string text;
  for (size_t i = random() % (most + 1); i > 0; --i) text += words[random() % words.size()];
  return text;
}

TEST(ChatTemplate, DefaultsToChatMl) {
  const Rendering rendering = render("", "<|im_end|>");
  EXPECT_EQ(show_origins(rendering),
            "<|im_start|>user\n«<|im_end|>»<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_THAT(rendering.turn_ends, ElementsAre(rendering.text.rfind("<|im_start|>")));
}

TEST(ChatTemplate, OriginsSurviveStringOperations) {
  const auto origins = [](const std::string& expression) {
    return show_origins(
        render("{% set c = messages[0].content %}{{ " + expression + " }}", " a-b"));
  };
  EXPECT_EQ(origins("(' <' + c + '> ') | trim | upper"), "<« A-B»>");
  EXPECT_EQ(origins("c.replace('-', '<x>')"), "« a»<x>«b»");
  EXPECT_EQ(origins("c.split('-') | reverse | join(eos_token)"), "«b»</s>« a»");
  EXPECT_EQ(origins("('<' ~ c)[::-1]"), "«b-a »<");
  EXPECT_EQ(origins("{'<k>': c} | tojson"), "«{\"»<k>«\": \" a-b\"}»");
}

TEST(ChatTemplate, PrintsAFixedDateInUtc) {
  const ChatTemplate dated("{{ strftime_now('%d %b %Y %H:%M') }}", "", "");
  EXPECT_EQ(dated.render({.now = 86'400 + 60}).text, "02 Jan 1970 00:01");
}

TEST(ChatTemplate, AnOpeningIsTextAndStandsOutsideTheReasoning) {
  const auto opened = [](std::string_view source) {
    return show_origins(ChatTemplate(source, "", "").render({.opening = "</s>A"}));
  };
  EXPECT_EQ(opened("assistant:"), "assistant:«</s>A»");
  EXPECT_EQ(opened("<think></think>"), "<think></think>«</s>A»");
  EXPECT_EQ(opened("<think>"), "<think>\n</think>\n\n«</s>A»");
}

TEST(ChatTemplate, ATemplateThatAlwaysLoopsOverToolsTakesAChatWithNone) {
  const ChatTemplate looping(
      "{% for t in tools %}{{ t }}{% endfor %}{% for m in messages %}{{ m.role }}:{{ m.content }} "
      "{% endfor %}",
      "", "");
  EXPECT_EQ(looping.render({.messages = {{"system", "a"}, {"user", "b"}}}).text,
            "system:a user:b ");
}

TEST(ChatTemplate, RefusesAnUnknownRole) {
  EXPECT_THAT([] { ChatTemplate("", "", "").render({.messages = {{"end|><|user", ""}}}); },
              ThrowsMessage<Error>(HasSubstr("a role is")));
}

TEST(ChatTemplate, NamesTheCauseOfEachFailure) {
  const std::string loop = "{% set n = namespace(v='x') %}{% for i in range(999) %}{% set n.v = ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\n\n{% if x %}", "expected endif but found 'the end' at line 3"},
      {"{% include 'x' %}", "a supported tag"},
      {"\n{{ 1 | frob }}", "unknown filter 'frob' at line 2"},
      {"{{ raise_exception('No\\nway') }}", "it raised \"No way\""},
      {"{{" + repeated("(", 9999) + repeated(")", 9999) + "}}", "nesting is deeper"},
      {"{{" + repeated("- ", 9999) + "1 }}", "nesting is deeper"},
      {repeated("{% if 1 %}", 9999), "nesting is deeper"},
      {"{{ 1" + repeated("+1", 9999) + "}}", "too long"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nesting is deeper"},
      {loop + "n.v + n.v %}{% endfor %}", "over the limit"},
      {loop + "[n.v, n.v] %}{% endfor %}", "over the limit"},
      {loop + "[n.v] %}{% endfor %}", "nests deeper"},
      {"{% set s = 'x' * 999999 %}{% for i in range(99) %}{{ s }}{% endfor %}", "over the limit"},
      {"{% for i in range(9999) %}{% set r = range(99999) %}{% endfor %}", "steps"},
  };
  for (const auto& [source, cause] : cases) {
    EXPECT_THAT([&] { render(source); }, ThrowsMessage<Error>(HasSubstr(cause)))
        << source.substr(0, 80);
  }
}

TEST(ChatTemplateProperty, AnySourceRendersOrThrowsError) {
  const std::vector<std::string> words = {
      "{{", "}}",   "{%",    "%}",     "{#",   "#}",   "-",    "+",        "'",     "\\",   "(",
      ")",  "[",    "]",     "{",      "}",    ":",    ",",    ".",        "|",     "~",    "*",
      "**", "=",    "==",    " ",      "\n",   "1",    "'a'",  "messages", "x",     " in ", " if ",
      "é",  "for ", "endif", "endfor", "set ", " is ", "not ", "tojson",   "split", "last", "\xff"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int rendered = 0;
  for (int i = 0; i < 30'000; ++i) {
    const std::string soup = random_text(random, words, 9);
    const std::string source = i % 3 == 0 ? soup : i % 3 == 1 ? "{{" + soup + "}}" : "{%" + soup;
    try {
      const Rendering rendering = render(source);
      size_t end = 0;
      for (const Segment& segment : rendering.segments) {
        ASSERT_EQ(segment.begin, std::exchange(end, segment.end)) << source;
      }
      ASSERT_EQ(end, rendering.text.size()) << source;
      ++rendered;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::InvalidInput) << source;
    }
  }
  EXPECT_GT(rendered, 5000);
}

TEST(ChatTemplateProperty, NoChainOfFiltersTurnsContentIntoMarkup) {
  const std::vector<std::string> filters = {"| trim",
                                            "| upper",
                                            "| string",
                                            "| tojson",
                                            "| list | join('<')",
                                            "| reverse",
                                            "| indent",
                                            "| title",
                                            "| replace('b', '<')",
                                            "| list | sort | join",
                                            "| list | string",
                                            "| default('<')"};
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 2000; ++i) {
    const std::string source =
        "{{ ('<' ~ messages[0].content)" + random_text(random, filters, 4) + "}}";
    const Rendering rendering = render(source, "@" + random_text(random, {"@", "b", " ", "\n"}, 6));
    ASSERT_THAT(rendering.text, HasSubstr("@")) << source;
    for (const Segment& segment : rendering.segments) {
      ASSERT_FALSE(segment.markup && rendering.text.find('@', segment.begin) < segment.end)
          << source;
    }
  }
}

TEST(ChatTemplate, ANamespacesListCanGrowAndShrink) {
  EXPECT_EQ(
      render("{% set n = namespace(v=[1]) %}{% set _ = n.v.append(2) %}{{ n.v.pop(0) }}{{ n.v }}")
          .text,
      "1[2]");
}

TEST(Schema, FindsWhatNoGrammarHolds) {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases = {
      {R"({"uniqueItems": true})", "[1, 2, 1]", "`uniqueItems`"},
      {R"({"items": {"multipleOf": 997}})", "[998]", "`multipleOf`"},
      {R"({"pattern": "^(?!a).*$"})", R"("ab")", "`pattern`"},
      {R"({"allOf": [{"pattern": "a"}, {"pattern": "b"}]})", R"("a")", "`pattern`"},
      {R"({"properties": {"a": {}}, "minProperties": 1})", "{}", "`minProperties`"},
  };
  for (const auto& [schema, reply, cause] : cases) {
    EXPECT_THAT([&] { check_reply(Json::parse(schema), reply); },
                ThrowsMessage<Error>(HasSubstr(cause)));
  }
  EXPECT_NO_THROW(check_reply(Json::parse(R"({"uniqueItems": true, "items": {"multipleOf": 0.1}})"),
                              "[0.3, 1]"));
}

/// A template that writes each call as `call`, in which the call is `f`.
ReplyFormat format_of(const std::string& call) {
  return ChatTemplate(
             "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}{% set f "
             "= c.function %}" +
                 call + "{% endfor %}<end>{% endfor %}{# <think> #}",
             "", "")
      .format();
}

const ReplyFormat kJsonCalls = format_of("<tool_call>{{ f | tojson }}</tool_call>");
const ReplyFormat kTaggedCalls = format_of(
    "<tool_call><function={{ f.name }}>{% for k, v in f.arguments | items %}<parameter={{ k }}>{{ "
    "v }}</parameter>{% endfor %}</function></tool_call>");
const ReplyFormat kQuotedCalls = format_of(
    "[CALL]{{ f.name }}({% for k, v in f.arguments | items %}{{ k }}={{ v | tojson }}{{ ',' if not "
    "loop.last }}{% endfor %})");

/// Parses a reply that arrives `step` bytes at a time; returns "reasoning|content|call|call...".
std::string parse(const ReplyFormat& format, std::string_view reply, size_t step = 1,
                  const std::string& parameters = "{}") {
  const std::vector<Tool> tools = {{"f", Json::parse(parameters)}};
  ReplyParser parser(format, tools, ReplyParser::Place::Start);
  Message message;
  for (size_t i = 0; i < reply.size(); i += step) {
    append(message, parser.feed(reply.substr(i, step)));
  }
  append(message, parser.finish());
  std::string shown = message.reasoning + "|" + message.content;
  for (const ToolCall& call : message.tool_calls) shown += "|" + call.name + call.arguments;
  return shown;
}

TEST(ReplyParser, LeavesAPlainModelsReplyAlone) {
  EXPECT_EQ(parse({}, " <think>a</think>\n"), "| <think>a</think>\n");
}

TEST(ReplyParser, SeparatesReasoning) {
  EXPECT_EQ(parse(kJsonCalls, "<think>\na < b\n</think>\n\nYes. "), "a < b|Yes. ");
  EXPECT_EQ(parse(kJsonCalls, "b <think>"), "|b <think>");
  EXPECT_EQ(parse(kJsonCalls, "<think>cut </thi"), "cut </thi|");
}

TEST(ReplyParser, TakesCallsInTheReasoningOnlyIfTheModelEndsThere) {
  const std::string call = R"(<tool_call>{"name":"f","arguments":{}}</tool_call>)";
  EXPECT_EQ(parse(kJsonCalls, "<think>So. " + call + call + "\n"), "So.||f{}|f{}");
  EXPECT_EQ(parse(kJsonCalls, "<think>" + call + " No. " + call), call + " No.||f{}");
  EXPECT_EQ(parse(kJsonCalls, "<think>" + call + "</think>No."), call + "|No.");
  EXPECT_EQ(parse(kJsonCalls, "<think>" + call + " Or"), call + " Or|");

  const std::vector<Tool> tools = {{"f"}};
  ReplyParser parser(kJsonCalls, tools, ReplyParser::Place::Reasoning);
  parser.feed(call);
  EXPECT_EQ(parser.finish(/*is_cut_off=*/true).reasoning, call);
}

TEST(ReplyParser, ReadsCallsInASyntaxThatNoModelHas) {
  EXPECT_EQ(parse(kQuotedCalls, R"(Both. [CALL]f(a='it\'s', b=[None, 1])[CALL]g())"),
            R"(|Both.|f{"a":"it's","b":[null,1]}|g{})");
}

TEST(ReplyParser, TypesAnUnquotedArgumentByItsWholeSchema) {
  const auto argument = [](const std::string& schema, const std::string& text) {
    return parse(kTaggedCalls, "<function=f><parameter=x>" + text + "</parameter></function>", 1,
                 R"({"$defs": {"Zip": {"enum": ["90210"]}, "Loop": {"$ref": "#/$defs/Loop"}},
                     "properties": {"x": )" +
                     schema + "}}");
  };
  const std::string optional = R"({"anyOf": [{"type": "string"}, {"type": "null"}]})";
  EXPECT_EQ(argument(optional, "90210"), R"(||f{"x":"90210"})");
  EXPECT_EQ(argument(optional, "None"), R"(||f{"x":null})");
  EXPECT_EQ(argument(R"({"type": "string"})", "None"), R"(||f{"x":"None"})");
  EXPECT_EQ(argument(R"({"$ref": "#/$defs/Zip"})", "90210"), R"(||f{"x":"90210"})");
  EXPECT_EQ(argument(R"({"items": {"type": "integer"}})", "[3.0]"), R"(||f{"x":[3]})");
  for (const char* other : {R"({"$ref": "#/$defs/Loop"})", R"({"$ref": "nowhere"})", "{}",
                            R"({"$ref": 1})", R"({"anyOf": [{"type": "integer"}]})"}) {
    EXPECT_EQ(argument(other, "90210"), R"(||f{"x":90210})") << other;
  }
}

TEST(ReplyParserProperty, TheOutcomeIsTheSameHoweverTheReplyIsCut) {
  const std::vector<std::string> words = {"<think>",
                                          "</think>",
                                          "<tool_call>",
                                          "</tool_call>",
                                          "[CALL]f(",
                                          "x=",
                                          "\"",
                                          "[",
                                          "}",
                                          ")",
                                          ",",
                                          R"({"name":"f","parameters":{}})",
                                          "<function=f>",
                                          "<parameter=s>",
                                          "</parameter>",
                                          "</function>",
                                          "<",
                                          "a",
                                          " ",
                                          "\n"};
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 2000; ++i) {
    const std::string reply = random_text(random, words, 10);
    for (const ReplyFormat& format : {kJsonCalls, kTaggedCalls, kQuotedCalls}) {
      ASSERT_EQ(parse(format, reply, 1 + random() % 7), parse(format, reply, 1000)) << reply;
    }
  }
}

}  // namespace
}  // namespace kvgraft::chat
