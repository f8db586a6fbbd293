// The Python module: turns plans and numpy arrays into what the runtime takes.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <algorithm>

#include "engine.h"
#include "error.h"
#include "host.h"
#include "program.h"
#include "thread_pool.h"

namespace py = pybind11;

namespace sporec {
namespace {

std::string text_of(py::handle value) { return py::str(value); }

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

Task read_task(py::handle task) {
  if (py::hasattr(task, "kernel"))
    return Launch{natural(task.attr("kernel")), read_all(task.attr("buffers"), read_buffer)};
  return Copy{read_buffer(task.attr("source")), read_buffer(task.attr("destination")),
              natural(task.attr("size"))};
}

struct ArraySpec {
  std::vector<py::ssize_t> shape;
  py::dtype dtype;
  size_t bytes;
  bool is_updated = false;
};

// From a pair of a shape and a numpy dtype.
ArraySpec read_spec(py::handle pair) {
  const auto [shape, dtype] = pair.cast<std::pair<py::object, py::dtype>>();
  ArraySpec spec{{}, dtype, static_cast<size_t>(dtype.itemsize())};
  for (size_t size : read_all(shape, natural)) {
    spec.shape.push_back(size);
    if (__builtin_mul_overflow(spec.bytes, size, &spec.bytes))
      refuse("the plan holds the impossible shape ", text_of(shape));
  }
  return spec;
}

Plan read_plan(const py::object &source, const std::vector<ArraySpec> &arguments,
               const std::vector<ArraySpec> &results) {
  Plan plan;
  plan.architecture = text_of(source.attr("architecture"));
  plan.features = read_all(source.attr("features"), text_of);
  plan.kernels = read_all(source.attr("kernels"), read_kernel);
  for (const ArraySpec &spec : arguments) plan.argument_bytes.push_back(spec.bytes);
  for (const ArraySpec &spec : results) plan.result_bytes.push_back(spec.bytes);
  plan.parameters = read_all(source.attr("parameters"), natural);
  plan.updated = read_all(source.attr("updated"), natural);
  plan.constants = read_all(source.attr("constants"), read_bytes);
  plan.arena_bytes = natural(source.attr("arena_bytes"));
  plan.prepared_bytes = natural(source.attr("prepared_bytes"));
  plan.setup = read_all(source.attr("setup"), read_task);
  plan.tasks = read_all(source.attr("tasks"), read_task);
  return plan;
}

void *checked_data(py::handle value, const ArraySpec &spec, size_t position) {
  if (!py::isinstance<py::array>(value))
    throw py::type_error(
        join("argument ", position, " must be a numpy array, not ", Py_TYPE(value.ptr())->tp_name));
  const auto array = py::reinterpret_borrow<py::array>(value);
  const py::dtype dtype = array.dtype();
  if (!dtype.is(spec.dtype) && !dtype.equal(spec.dtype))
    throw py::type_error(join("argument ", position, " must have dtype ", text_of(spec.dtype),
                              ", not ", text_of(dtype)));
  const py::ssize_t *shape = array.shape();
  if (!std::equal(spec.shape.begin(), spec.shape.end(), shape, shape + array.ndim()))
    refuse("argument ", position, " must have shape ", text_of(py::tuple(py::cast(spec.shape))),
           ", not ", text_of(array.attr("shape")));
  if (!(array.flags() & py::array::c_style)) refuse("argument ", position, " must be contiguous");
  if (!(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_))
    refuse("argument ", position, " must be aligned for its dtype");
  if (spec.is_updated && !array.writeable())
    refuse("argument ", position, " is updated in place, so it must be writable");
  return const_cast<void *>(array.data());
}

// Releases the GIL around `work`. When the interpreter exits, taking the GIL back ends a daemon
// thread by unwinding it, which from a destructor such as gil_scoped_release's would abort.
template <typename Work>
void without_gil(Work work) {
  std::exception_ptr error;
  PyThreadState *state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();  // unwinding further would free Python objects without the GIL
  }
  if (error) std::rethrow_exception(error);
}

class ArrayProgram {
 public:
  ArrayProgram(const py::object &plan, const py::object &arguments, const py::object &results)
      : arguments_(read_all(arguments, read_spec)),
        results_(read_all(results, read_spec)),
        program_(read_plan(plan, arguments_, results_)) {
    for (size_t i : read_all(plan.attr("updated"), natural)) arguments_[i].is_updated = true;
  }

  py::list run(const py::object &sequence, uint64_t weights_version) {
    const py::tuple arguments(sequence);  // keeps the arrays alive while other threads run
    if (arguments.size() != arguments_.size())
      throw py::type_error(
          join("the program takes ", arguments_.size(), " arguments, not ", arguments.size()));
    std::vector<void *> argument_data(arguments_.size()), result_data(results_.size());
    for (size_t i = 0; i < arguments_.size(); ++i)
      argument_data[i] = checked_data(PyTuple_GET_ITEM(arguments.ptr(), i), arguments_[i], i);

    py::list results(results_.size());
    for (size_t i = 0; i < results_.size(); ++i) {
      require_possible(results_[i].bytes);
      py::array result(results_[i].dtype, results_[i].shape);
      result_data[i] = result.mutable_data();
      results[i] = std::move(result);
    }
    without_gil([&] { program_.run(std::move(argument_data), result_data, weights_version); });
    return results;
  }

 private:
  std::vector<ArraySpec> arguments_, results_;
  Program program_;
};

}  // namespace
}  // namespace sporec

PYBIND11_MODULE(_native, module) {
  using namespace sporec;
  py::class_<ArrayProgram>(module, "Program")
      .def(py::init<const py::object &, const py::object &, const py::object &>())
      .def("run", &ArrayProgram::run);
  module.def("host_architecture", host_architecture, "\"x86_64\" or \"aarch64\".");
  module.def("host_features", host_features);
  module.def("launch_count", launch_count, "How many kernels this process has launched.");
  module.def("thread_count", thread_count, "How many threads share a kernel, the caller included.");
}
