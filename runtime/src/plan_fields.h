// Reads a plan's fields, which have the same names in Python's objects and in a file's JSON.
#pragma once

#include <strings.h>

#include <type_traits>

#include "error.h"
#include "plan.h"

namespace sporec {

// A Format has a `Node` type, and reads one as a `field`, `items`, `natural`, `flag`, `text`,
// `bytes`, `buffer` or `kind` of task. It keeps what it needs of each `call`.
template <typename Format>
class PlanFields {
 public:
  using Node = typename Format::Node;

  explicit PlanFields(Format &format) : format_(format) {}

  template <typename Read>
  static auto each(Node items, Read read) {
    std::vector<std::invoke_result_t<Read, Node>> all;
    for (Node item : Format::items(items)) all.push_back(read(item));
    return all;
  }

  // All but the bytes of the arguments and results, and the prepared weights.
  Plan plan(Node source) {
    Plan plan;
    plan.architecture = Format::text(field(source, "architecture"));
    plan.features = each(field(source, "features"), Format::text);
    plan.kernels = each(field(source, "kernels"), [&](Node kernel) {
      return Kernel{Format::text(field(kernel, "symbol")), format_.bytes(field(kernel, "code")),
                    number(kernel, "items"), number(kernel, "scratch_bytes")};
    });
    plan.parameters = each(field(source, "parameters"), Format::natural);
    plan.updated = each(field(source, "updated"), Format::natural);
    plan.constants = each(field(source, "constants"), [&](Node x) { return format_.bytes(x); });
    plan.arena_bytes = number(source, "arena_bytes");
    plan.prepared_bytes = number(source, "prepared_bytes");
    plan.sequences = number(source, "sequences");
    plan.setup = tasks(field(source, "setup"), 0);
    plan.tasks = tasks(field(source, "tasks"), 0);
    return plan;
  }

 private:
  static decltype(auto) field(Node node, const char *name) { return Format::field(node, name); }
  static size_t number(Node node, const char *name) { return Format::natural(field(node, name)); }

  Tasks tasks(Node sources, size_t depth) {
    if (depth > kDeepestNesting)
      refuse("the plan nests branches and loops more than ", kDeepestNesting, " deep");
    return each(sources, [&](Node source) { return task(source, depth); });
  }

  Task task(Node source, size_t depth) {
    const std::string kind = Format::kind(source);
    const auto is = [&](const char *name) { return strcasecmp(kind.c_str(), name) == 0; };
    const auto buffer = [&](const char *name) { return Format::buffer(field(source, name)); };
    const auto buffers = [&] { return each(field(source, "buffers"), Format::buffer); };
    const auto body = [&](const char *name) { return tasks(field(source, name), depth + 1); };
    const auto size = [&] { return number(source, "size"); };
    if (is("launch")) return {Launch{number(source, "kernel"), buffers()}};
    if (is("copy")) return {Copy{buffer("source"), buffer("destination"), size()}};
    if (is("branch")) return {Branch{buffer("condition"), body("then"), body("otherwise")}};
    if (is("loop")) return {Loop{buffer("condition"), body("body")}};
    if (is("repeat"))
      return {Repeat{buffer("count"), body("body"), Format::flag(field(source, "backward"))}};
    if (is("reserve")) return {Reserve{buffer("sequence"), buffer("count"), size()}};
    if (is("read") || is("write"))
      return {ElementCopy{is("write"), buffer("sequence"), buffer("element"), size()}};
    if (is("call")) return {format_.call(source, buffers())};
    refuse("the plan holds a task of the unknown kind ", kind);
  }

  Format &format_;
};

template <typename Spec>
std::vector<size_t> bytes_of(const std::vector<Spec> &specs) {
  std::vector<size_t> bytes;
  for (const Spec &spec : specs) bytes.push_back(spec.bytes);
  return bytes;
}

}  // namespace sporec
