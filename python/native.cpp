// kvgraft._native: the C++ API as the Python package needs it. Options are the C++ structs, results
// are the command's JSON, and no call holds the GIL while it works.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/size.h"
#include "base/text.h"
#include "kvgraft/chat.h"
#include "kvgraft/knowledge.h"
#include "kvgraft/runtime.h"

namespace kvgraft {
namespace {

namespace nb = nanobind;
using Cancel = std::stop_source;
using OnText = std::optional<std::function<void(std::string_view)>>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// A reply's JSON, and the logits behind its tokens if the request kept them.
struct Generated {
  std::string json;
  std::vector<float> logits;

  void keep(const Step& step) {
    logits.insert(logits.end(), step.logits.begin(), step.logits.end());
  }
};

Generated run(Runtime& runtime, std::string_view prompt, Request request, const Cancel& cancel,
              const OnText& on_text) {
  Generated generated;
  request.prompt = runtime.raw_prompt(prompt);
  request.cancel = cancel.get_token();
  request.on_step = [&](const Step& step) {
    generated.keep(step);
    if (on_text) (*on_text)(step.text);
  };
  const Completion completion = runtime.generate(request);
  runtime.secure(completion);
  generated.json = dump_json(completion);
  return generated;
}

Generated chat(Runtime& runtime, ChatRequest turn, Request request, const Cancel& cancel,
               const OnText& on_text) {
  Generated generated;
  request.cancel = cancel.get_token();
  const auto on_delta = [&](const Message& delta, const Step* step) {
    if (step != nullptr) generated.keep(*step);
    if (on_text) (*on_text)(delta.content);
  };
  const ChatResult result = ChatTurn(runtime, std::move(turn)).run(std::move(request), on_delta);
  runtime.secure(result.completion);
  Json json = result.completion;
  json["text"] = result.message.content;
  json["reasoning"] = result.message.reasoning;
  json["tool_calls"] = Json::array();
  for (const ToolCall& call : result.message.tool_calls) {
    json["tool_calls"].push_back(
        {{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}});
  }
  generated.json = dump_json(json);
  return generated;
}

Call call_of(const Cancel& cancel) { return {.cancel = cancel.get_token()}; }

void raise_as_python(const std::exception_ptr& failure, void* /*unused*/) {
  constexpr std::array kKinds = {"invalid_input", "not_found", "context_overflow", "corrupt", "io",
                                 "unavailable",   "busy",      "cancelled"};
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("kvgraft.results").attr("Error");
    const nb::object raised = type(repair_utf8(error.what()), kKinds.at(size_t(error.kind())));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

template <class Struct>
nb::class_<Struct> bind_struct(nb::module_& module, const char* name) {
  return nb::class_<Struct>(module, name).def(nb::init<>());
}

void bind_options(nb::module_& module) {
  nb::enum_<CacheType>(module, "CacheType")
      .value("f16", CacheType::F16)
      .value("q8_0", CacheType::Q8_0);
  nb::enum_<DeviceKind>(module, "DeviceKind")
      .value("cpu", DeviceKind::Cpu)
      .value("cuda", DeviceKind::Cuda)
      .value("opencl", DeviceKind::OpenCl);
  bind_struct<ModelOptions>(module, "ModelOptions")
      .def_rw("model", &ModelOptions::name)
      .def_rw("threads", &ModelOptions::threads)
      .def_rw("context", &ModelOptions::context)
      .def_rw("gpu_layers", &ModelOptions::gpu_layers)
      .def_rw("device", &ModelOptions::device)
      .def_rw("device_layers", &ModelOptions::device_layers)
      .def_rw("parallel", &ModelOptions::parallel)
      .def_rw("cache_type_k", &ModelOptions::cache_type_k)
      .def_rw("cache_type_v", &ModelOptions::cache_type_v)
      .def_rw("draft_model", &ModelOptions::draft_model);
  bind_struct<StoreOptions>(module, "StoreOptions")
      .def_rw("store", &StoreOptions::dir)
      .def_rw("budget", &StoreOptions::budget)
      .def_rw("remote", &StoreOptions::remote);
  bind_struct<Options>(module, "Options")
      .def_ro("of_model", &Options::model)
      .def_ro("of_store", &Options::store)
      .def_rw("tenant", &Options::tenant)
      .def_rw("by", &Options::by)
      .def_rw("judge", &Options::judge)
      .def_rw("embedder", &Options::embedder)
      .def_rw("reranker", &Options::reranker);
}

void bind_runtime(nb::module_& module) {
  bind_struct<Sampling>(module, "Sampling")
      .def_rw("temperature", &Sampling::temperature)
      .def_rw("seed", &Sampling::seed)
      .def_rw("top_k", &Sampling::top_k)
      .def_rw("top_p", &Sampling::top_p)
      .def_rw("min_p", &Sampling::min_p)
      .def_rw("repeat_penalty", &Sampling::repeat_penalty)
      .def_rw("logit_bias", &Sampling::logit_bias);
  bind_struct<Request>(module, "Request")
      .def_ro("sampling", &Request::sampling)
      .def_rw("n", &Request::max_tokens)
      .def_rw("stop", &Request::stop)
      .def_rw("ignore_eos", &Request::ignore_eos)
      .def_rw("cache", &Request::use_cache)
      .def_rw("logits", &Request::keep_logits);
  nb::class_<ToolCall>(module, "ToolCall").def(nb::init<std::string, std::string, std::string>());
  bind_struct<Message>(module, "Message")
      .def_rw("role", &Message::role)
      .def_rw("content", &Message::content)
      .def_rw("reasoning_content", &Message::reasoning)
      .def_rw("tool_calls", &Message::tool_calls)
      .def_rw("tool_call_id", &Message::tool_call_id)
      .def_rw("name", &Message::name);
  bind_struct<Conversation>(module, "Conversation")
      .def_rw("messages", &Conversation::messages)
      .def_rw("tools", &Conversation::tools);
  bind_struct<ChatRequest>(module, "ChatRequest")
      .def_ro("conversation", &ChatRequest::conversation)
      .def_rw("schema", &ChatRequest::schema)
      .def_rw("reason", &ChatRequest::reason);
  nb::class_<Generated>(module, "Generated")
      .def_ro("json", &Generated::json)
      .def_prop_ro("logits", [](Generated& self) {
        return nb::ndarray<nb::numpy, float>(self.logits.data(), {self.logits.size()});
      });
  nb::class_<Runtime>(module, "Runtime")
      .def_static(
          "load",
          [](const Options& options, const Cancel& cancel) {
            return new Runtime(options, cancel.get_token());
          },
          WithoutGil())
      .def("tokenize", &Runtime::tokenize, WithoutGil())
      .def("run", run, WithoutGil(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("chat", chat, WithoutGil(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

void bind_knowledge_options(nb::module_& module) {
  bind_struct<LearnOptions>(module, "LearnOptions")
      .def_rw("solve", &LearnOptions::solve)
      .def_rw("lazy", &LearnOptions::lazy)
      .def_rw("eager", &LearnOptions::eager)
      .def_rw("samples", &LearnOptions::samples)
      .def_rw("token_budget", &LearnOptions::token_budget)
      .def_prop_rw(
          "reasoning", [](const LearnOptions& self) { return to_string(self.reasoning); },
          [](LearnOptions& self, std::string_view name) { self.reasoning = parse_reasoning(name); })
      .def_rw("teacher", &LearnOptions::teacher)
      .def_rw("teacher_model", &LearnOptions::teacher_model)
      .def_rw("verify_with", &LearnOptions::verify_with)
      .def_rw("attach", &LearnOptions::attach)
      .def_rw("confirmed", &LearnOptions::confirmed)
      .def_rw("embed", &LearnOptions::embed);
  bind_struct<AddOptions>(module, "AddOptions")
      .def_rw("lazy", &AddOptions::lazy)
      .def_rw("eager", &AddOptions::eager)
      .def_rw("passage_tokens", &AddOptions::passage_tokens)
      .def_rw("embed", &AddOptions::embed)
      .def_rw("prune", &AddOptions::prune)
      .def_rw("encoding", &AddOptions::encoding);
  bind_struct<AskOptions>(module, "AskOptions")
      .def_prop_rw(
          "via", [](const AskOptions& self) { return int(self.via); },
          [](AskOptions& self, std::string_view name) { self.via = parse_via(name); })
      .def_rw("effort", &AskOptions::effort)
      .def_rw("n", &AskOptions::max_tokens)
      .def_rw("passages", &AskOptions::passages)
      .def_rw("verify_with", &AskOptions::verify_with)
      .def_rw("cache", &AskOptions::use_cache)
      .def_rw("history", &AskOptions::history)
      .def_rw("only_known", &AskOptions::only_known)
      .def_rw("within", &AskOptions::within)
      .def_rw("today", &AskOptions::today);
  bind_struct<ConfirmOptions>(module, "ConfirmOptions")
      .def_rw("answer", &ConfirmOptions::answer)
      .def_rw("program", &ConfirmOptions::program)
      .def_rw("as_id", &ConfirmOptions::as)
      .def_rw("id", &ConfirmOptions::id);
  bind_struct<ReviewOptions>(module, "ReviewOptions")
      .def_rw("limit", &ReviewOptions::limit)
      .def_rw("solve", &ReviewOptions::solve)
      .def_rw("id", &ReviewOptions::id)
      .def_rw("teacher", &ReviewOptions::teacher)
      .def_rw("teacher_model", &ReviewOptions::teacher_model);
}

std::string learn(Knowledge& self, std::string_view task, const LearnOptions& options,
                  const Cancel& cancel) {
  return dump_json(
      self.learn(task_from_json(parse_json(task, "the task")), options, call_of(cancel)));
}

std::string add(Knowledge& self, const std::vector<std::filesystem::path>& paths,
                const AddOptions& options, const Cancel& cancel) {
  Json results = Json::array();
  self.add(paths, options, [&](const Added& added) { results.push_back(added); }, call_of(cancel));
  return dump_json(results);
}

std::string ask(Knowledge& self, std::string_view question, AskOptions options,
                const Cancel& cancel, const OnText& on_text) {
  if (on_text) options.on_text = *on_text;
  return dump_json(self.ask(question, options, call_of(cancel)));
}

std::string call_deposit(Knowledge& self, std::string_view id, std::string_view arguments,
                         std::string today, const Cancel& cancel) {
  return dump_json(self.call(id, arguments, {.today = std::move(today)}, call_of(cancel)));
}

std::string eval(Knowledge& self, const std::vector<std::string>& records, std::string today,
                 const Cancel& cancel) {
  std::vector<Task> tasks;
  tasks.reserve(records.size());
  for (const std::string& record : records)
    tasks.push_back(task_from_json(parse_json(record, "a task")));
  return dump_json(self.eval(tasks, {.today = std::move(today)}, call_of(cancel)));
}

std::string search(Knowledge& self, std::string_view query, size_t limit, std::string within,
                   const Cancel& cancel) {
  return dump_json(self.search(query, {limit, std::move(within)}, call_of(cancel)));
}

std::string confirm(Knowledge& self, std::string_view question, const ConfirmOptions& options,
                    const Cancel& cancel) {
  return dump_json(self.confirm(question, options, call_of(cancel)));
}

std::string reject(Knowledge& self, std::string_view question, std::string_view as,
                   std::string_view id, const Cancel& cancel) {
  return dump_json(id.empty() ? self.reject(question, as, call_of(cancel))
                              : self.reject_answer(id, call_of(cancel)));
}

std::string review(Knowledge& self, const ReviewOptions& options, const Cancel& cancel) {
  return dump_json(self.review(options, call_of(cancel)));
}

std::string history(Knowledge& self, std::string id, size_t offset, size_t limit) {
  return dump_json(self.history({std::move(id), offset, limit}));
}

std::string undo(Knowledge& self, std::string_view change) { return dump_json(self.undo(change)); }

void bind_knowledge(nb::module_& module) {
  nb::class_<Knowledge>(module, "Knowledge")
      .def(nb::init<const Options&>())
      .def(nb::init<const Options&, Runtime&>(), nb::keep_alive<1, 3>())
      .def("learn", learn, WithoutGil())
      .def("add", add, WithoutGil())
      .def("ask", ask, WithoutGil(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("call", call_deposit, WithoutGil())
      .def("eval", eval, WithoutGil())
      .def("search", search, WithoutGil())
      .def("confirm", confirm, WithoutGil())
      .def("reject", reject, WithoutGil())
      .def("review", review, WithoutGil())
      .def("history", history, WithoutGil())
      .def("undo", undo, WithoutGil())
      .def(
          "entries", [](Knowledge& self) { return dump_json(self.list()); }, WithoutGil())
      .def(
          "remove", [](Knowledge& self, std::string_view id) { return dump_json(self.remove(id)); },
          WithoutGil());
}

}  // namespace
}  // namespace kvgraft

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace kvgraft;
  nb::register_exception_translator(raise_as_python);
  nb::class_<Cancel>(module, "Cancel").def(nb::init<>()).def("request", [](Cancel& self) {
    self.request_stop();
  });
  module.def("version", version);
  module.def("parse_size", parse_size);
  bind_options(module);
  bind_runtime(module);
  bind_knowledge_options(module);
  bind_knowledge(module);
}
