#include "plan_reader.h"

#include "plan_fields.h"

namespace sporec {
namespace {

struct Objects {
  using Node = py::handle;
  using Fields = PlanFields<Objects>;

  const py::object &dtype_named;
  Signature &signature;

  static py::object field(Node node, const char *name) { return node.attr(name); }
  static Node items(Node node) { return node; }
  static bool flag(Node node) { return natural(node) != 0; }
  static std::string text(Node node) { return text_of(node); }
  static std::string kind(Node node) { return Py_TYPE(node.ptr())->tp_name; }

  static size_t natural(Node node) {
    const Py_ssize_t number = PyNumber_AsSsize_t(node.ptr(), PyExc_ValueError);
    if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
    if (number < 0) refuse("the plan holds the negative size or position ", number);
    return number;
  }

  static Buffer buffer(Node node) {
    return {static_cast<Space>(natural(node.attr("space"))), natural(node.attr("at"))};
  }

  // Borrows from bytes or a memoryview.
  std::string_view bytes(Node node) const {
    signature.borrowed.append(node);
    if (!PyMemoryView_Check(node.ptr())) return py::bytes(py::reinterpret_borrow<py::object>(node));
    const py::buffer_info view = py::reinterpret_borrow<py::buffer>(node).request();
    if (!PyBuffer_IsContiguous(view.view(), 'C')) refuse("the plan holds bytes with gaps");
    return {static_cast<const char *>(view.ptr), static_cast<size_t>(view.view()->len)};
  }

  ArraySpec spec(Node node) const {
    const py::object shape = node.attr("shape");
    const auto dtype = dtype_named(node.attr("dtype")).cast<py::dtype>();
    ArraySpec spec{{}, dtype, static_cast<size_t>(dtype.itemsize())};
    for (size_t size : Fields::each(shape, natural)) {
      spec.shape.push_back(size);
      if (__builtin_mul_overflow(spec.bytes, size, &spec.bytes))
        refuse("the plan holds the impossible shape ", text_of(shape));
    }
    return spec;
  }

  std::vector<ArraySpec> specs(Node node, const char *name) const {
    return Fields::each(field(node, name), [&](Node item) { return spec(item); });
  }

  Call call(Node node, std::vector<Buffer> buffers) {
    const CallSpec &spec = signature.calls.emplace_back(CallSpec{
        py::reinterpret_borrow<py::object>(node), specs(node, "operands"), specs(node, "results")});
    return {signature.calls.size() - 1, std::move(buffers), bytes_of(spec.operands),
            bytes_of(spec.results)};
  }
};

}  // namespace

Plan read_plan(const py::object &source, const py::object &prepared, const py::object &dtype_named,
               Signature &signature) {
  Objects objects{dtype_named, signature};
  signature.arguments = objects.specs(source, "arguments");
  signature.results = objects.specs(source, "results");
  Plan plan = Objects::Fields(objects).plan(source);
  plan.argument_bytes = bytes_of(signature.arguments);
  plan.result_bytes = bytes_of(signature.results);
  if (!prepared.is_none()) plan.prepared = objects.bytes(prepared);
  for (size_t i : plan.updated)  // `validate` refuses the others
    if (i < signature.arguments.size()) signature.arguments[i].is_updated = true;
  return plan;
}

}  // namespace sporec
