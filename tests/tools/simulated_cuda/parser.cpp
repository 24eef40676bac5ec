#include <algorithm>
#include <iterator>
#include <sstream>
#include <stdexcept>

#include "ptx.h"

namespace kvgraft::test::ptx {
namespace {

std::vector<std::string> split(std::string text, std::string_view separators) {
  std::ranges::replace_if(text, [&](char c) { return separators.find(c) != separators.npos; }, ' ');
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

size_t aligned(size_t offset, size_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

class KernelParser {
 public:
  explicit KernelParser(Kernel& kernel) : kernel_(kernel) {}

  void read(const std::string& line) {
    const std::vector<std::string> words = split(line, ",;[]{}");
    if (words.empty()) return;
    if (words[0] == ".param") {
      const bool is_struct = words[1] == ".align";
      const size_t size = is_struct ? std::stoul(words.back()) : sizeof(uint64_t);
      value_of(words[words.size() - (is_struct ? 2 : 1)]) = parameter_bytes_;
      parameter_bytes_ += size;
      kernel_.parameter_sizes.push_back(size);
    } else if (words[0] == ".shared") {
      const size_t start = value_of(words[4]) = aligned(kernel_.shared_bytes, std::stoul(words[2]));
      kernel_.shared_bytes = start + std::stoul(words[5]);
    } else if (words[0].ends_with(':')) {
      value_of(words[0].substr(0, words[0].size() - 1)) = kernel_.code.size();
    } else if (words[0][0] != '.' && words[0] != ")") {
      kernel_.code.push_back(instruction(line));
    }
  }

 private:
  int register_of(const std::string& name) {
    const auto [found, is_new] = registers_.try_emplace(name, kernel_.registers.size());
    if (!is_new) return found->second;
    const bool is_number = name[0] == '-' || std::isdigit(name[0]) != 0;
    kernel_.registers.push_back(name.starts_with("0f") ? std::stoull(name.substr(2), nullptr, 16)
                                : is_number            ? std::stoull(name, nullptr, 0)
                                                       : UINT64_MAX);
    return found->second;
  }

  uint64_t& value_of(const std::string& name) { return kernel_.registers[register_of(name)]; }

  Instruction instruction(const std::string& line) {
    using enum Op;
    static const std::map<std::string, Op> kOps = {{"add", Add},
                                                   {"sub", Sub},
                                                   {"mul", Mul},
                                                   {"mad", Mad},
                                                   {"div", Div},
                                                   {"rem", Rem},
                                                   {"min", Min},
                                                   {"max", Max},
                                                   {"neg", Neg},
                                                   {"and", And},
                                                   {"or", Or},
                                                   {"xor", Xor},
                                                   {"not", Not},
                                                   {"shl", Shl},
                                                   {"shr", Shr},
                                                   {"fma", Fma},
                                                   {"rcp", Rcp},
                                                   {"sqrt", Sqrt},
                                                   {"mov", Mov},
                                                   {"cvta", Mov},
                                                   {"cvt", Cvt},
                                                   {"selp", Selp},
                                                   {"setp", Setp},
                                                   {"prmt", Prmt},
                                                   {"bfi", Bfi},
                                                   {"dp4a", Dp4a},
                                                   {"ld", Ld},
                                                   {"st", St},
                                                   {"atom", Atom},
                                                   {"bra", Bra},
                                                   {"bar", Bar},
                                                   {"mma", Mma},
                                                   {"ret", Ret},
                                                   {"abs", Abs},
                                                   {"bfe", Bfe},
                                                   {"ldmatrix", Ldmatrix},
                                                   {"prefetch", Prefetch},
                                                   {"griddepcontrol", Griddepcontrol}};
    std::vector<std::string> words = split(line, ",;{}");
    Instruction parsed{.text = line};
    if (words[0][0] == '@') {
      parsed.negated = words[0][1] == '!';
      parsed.guard = register_of(words[0].substr(parsed.negated ? 2 : 1));
      words.erase(words.begin());
    }
    const std::vector<std::string> parts = split(words[0], ".");
    if (!kOps.contains(parts[0])) {
      throw std::runtime_error("the simulator lacks " + line);
    }
    parsed.op = kOps.at(parts[0]);
    if (parts.size() > 1) parsed.variant = parts[1];
    for (const std::string& part : parts) {
      const bool is_type = std::string_view("busf").find(part[0]) != std::string_view::npos &&
                           std::isdigit(part[1]) != 0;
      if (!is_type && part != "pred") continue;
      parsed.type = is_type ? Type{part[0], std::stoi(part.substr(1))} : Type{'b', 1};
      if (parsed.result.bits == 0) parsed.result = parsed.type;
    }
    for (size_t i = 1; i < words.size(); ++i) {
      std::vector<std::string> names = split(words[i], "[]+");
      if (words[i][0] == '[') names.resize(2, "0");
      for (const std::string& name : names) parsed.operands.push_back(register_of(name));
    }
    return parsed;
  }

  Kernel& kernel_;
  std::map<std::string, int> registers_ = {{"%tid.x", Kernel::kThread},
                                           {"%ctaid.x", Kernel::kBlock}};
  size_t parameter_bytes_ = 0;
};

}  // namespace

std::map<std::string, Kernel> parse(const std::string& text) {
  std::map<std::string, Kernel> kernels;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(".visible .entry")) continue;
    KernelParser parser(kernels[split(line, "(")[2]]);
    while (std::getline(lines, line) && line != "}") parser.read(line.substr(0, line.find("//")));
  }
  return kernels;
}

}  // namespace kvgraft::test::ptx
