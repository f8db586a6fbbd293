#include "plan_reader.h"

#include "error.h"

namespace sporec {
namespace {

size_t natural(py::handle value) {
  const Py_ssize_t number = PyNumber_AsSsize_t(value.ptr(), PyExc_ValueError);
  if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
  if (number < 0) refuse("the plan holds the negative size or position ", number);
  return number;
}

template <typename Read>
auto read_all(const py::object &items, Read read) {
  std::vector<decltype(read(py::handle()))> all;
  for (py::handle item : items) all.push_back(read(item));
  return all;
}

// Borrows from the plan, which outlives the building of the program.
std::string_view read_bytes(py::handle bytes) {
  return py::bytes(py::reinterpret_borrow<py::object>(bytes));
}

Buffer read_buffer(py::handle buffer) {
  return {static_cast<Space>(natural(buffer.attr("space"))), natural(buffer.attr("at"))};
}

Kernel read_kernel(py::handle kernel) {
  return {text_of(kernel.attr("symbol")), read_bytes(kernel.attr("code")),
          natural(kernel.attr("items")), natural(kernel.attr("scratch_bytes"))};
}

struct Reader {
  const py::object &dtype_named;
  Signature &signature;

  ArraySpec spec(py::handle source) const {
    const py::object shape = source.attr("shape");
    const auto dtype = dtype_named(source.attr("dtype")).cast<py::dtype>();
    ArraySpec spec{{}, dtype, static_cast<size_t>(dtype.itemsize())};
    for (size_t size : read_all(shape, natural)) {
      spec.shape.push_back(size);
      if (__builtin_mul_overflow(spec.bytes, size, &spec.bytes))
        refuse("the plan holds the impossible shape ", text_of(shape));
    }
    return spec;
  }

  std::vector<ArraySpec> specs(const py::object &sources) const {
    return read_all(sources, [&](py::handle source) { return spec(source); });
  }

  Tasks tasks(const py::object &sources, size_t depth) {
    if (depth > kDeepestNesting)
      refuse("the plan nests branches and loops more than ", kDeepestNesting, " deep");
    return read_all(sources, [&](py::handle source) { return task(source, depth); });
  }

  Task task(py::handle source, size_t depth) {
    const auto buffer = [&](const char *name) { return read_buffer(source.attr(name)); };
    const auto number = [&](const char *name) { return natural(source.attr(name)); };
    const auto body = [&](const char *name) { return tasks(source.attr(name), depth + 1); };
    const std::string_view kind = Py_TYPE(source.ptr())->tp_name;
    if (kind == "Launch")
      return {Launch{number("kernel"), read_all(source.attr("buffers"), read_buffer)}};
    if (kind == "Copy") return {Copy{buffer("source"), buffer("destination"), number("size")}};
    if (kind == "Branch") return {Branch{buffer("condition"), body("then"), body("otherwise")}};
    if (kind == "Loop") return {Loop{buffer("condition"), body("body")}};
    if (kind == "Repeat") return {Repeat{buffer("count"), body("body"), number("backward") != 0}};
    if (kind == "Reserve") return {Reserve{buffer("sequence"), buffer("count"), number("size")}};
    if (kind == "Read" || kind == "Write")
      return {ElementCopy{kind == "Write", buffer("sequence"), buffer("element"), number("size")}};
    if (kind == "Call") return {call(source)};
    refuse("the plan holds a task of the unknown kind ", kind);
  }

  Call call(py::handle source) {
    CallSpec spec{py::reinterpret_borrow<py::object>(source), specs(source.attr("operands")),
                  specs(source.attr("results"))};
    Call call{signature.calls.size(), read_all(source.attr("buffers"), read_buffer),
              bytes_of(spec.operands), bytes_of(spec.results)};
    signature.calls.push_back(std::move(spec));
    return call;
  }

  static std::vector<size_t> bytes_of(const std::vector<ArraySpec> &specs) {
    std::vector<size_t> bytes;
    for (const ArraySpec &spec : specs) bytes.push_back(spec.bytes);
    return bytes;
  }
};

}  // namespace

Plan read_plan(const py::object &source, const py::object &dtype_named, Signature &signature) {
  Reader reader{dtype_named, signature};
  signature.arguments = reader.specs(source.attr("arguments"));
  signature.results = reader.specs(source.attr("results"));
  Plan plan;
  plan.architecture = text_of(source.attr("architecture"));
  plan.features = read_all(source.attr("features"), text_of);
  plan.kernels = read_all(source.attr("kernels"), read_kernel);
  plan.argument_bytes = Reader::bytes_of(signature.arguments);
  plan.result_bytes = Reader::bytes_of(signature.results);
  plan.parameters = read_all(source.attr("parameters"), natural);
  plan.updated = read_all(source.attr("updated"), natural);
  plan.constants = read_all(source.attr("constants"), read_bytes);
  plan.arena_bytes = natural(source.attr("arena_bytes"));
  plan.prepared_bytes = natural(source.attr("prepared_bytes"));
  plan.sequences = natural(source.attr("sequences"));
  plan.setup = reader.tasks(source.attr("setup"), 0);
  plan.tasks = reader.tasks(source.attr("tasks"), 0);
  for (size_t i : plan.updated)  // `validate` refuses the others
    if (i < signature.arguments.size()) signature.arguments[i].is_updated = true;
  return plan;
}

}  // namespace sporec
