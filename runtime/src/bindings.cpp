// The Python module: turns numpy arrays into what the runtime takes.
#include <fcntl.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cstring>

#include "container.h"
#include "engine.h"
#include "error.h"
#include "gil.h"
#include "host.h"
#include "plan_reader.h"
#include "program.h"
#include "thread_pool.h"

namespace sporec {
namespace {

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

// Serves one run, which has released the GIL.
class PythonCaller final : public Caller {
 public:
  PythonCaller(PyThreadState *state, const std::vector<CallSpec> &calls, py::handle dispatch)
      : state_(state), calls_(calls), dispatch_(dispatch) {}

  void call(size_t number, void *const *buffers) override {
    with_gil(state_, [&] {
      const CallSpec &call = calls_[number];
      py::list operands;
      for (const ArraySpec &spec : call.operands) {
        py::array copy(spec.dtype, spec.shape);
        if (void *data = *buffers++; spec.bytes) std::memcpy(copy.mutable_data(), data, spec.bytes);
        operands.append(std::move(copy));
      }
      const auto returned = py::reinterpret_steal<py::object>(or_park([&] {
        return PyObject_CallFunctionObjArgs(dispatch_.ptr(), call.task.ptr(), operands.ptr(),
                                            nullptr);
      }));
      if (!returned) throw py::error_already_set();
      const py::list results(returned);
      for (size_t i = 0; i < call.results.size(); ++i) {
        const ArraySpec &spec = call.results[i];
        const py::object result = results[i];
        if (spec.bytes) std::memcpy(buffers[i], checked_data(result, spec, i), spec.bytes);
      }
    });
  }

  void poll() override {
    with_gil(state_, [] {
      if (or_park(PyErr_CheckSignals) != 0) throw py::error_already_set();
    });
  }

 private:
  PyThreadState *state_;
  const std::vector<CallSpec> &calls_;
  py::handle dispatch_;
};

class ArrayProgram {
 public:
  ArrayProgram(const py::object &plan, const py::object &dtype_named, const py::object &prepared)
      : program_(read_plan(plan, prepared, dtype_named, signature_)) {
    const auto add = [&](size_t bytes) {
      largest_bytes_ = std::max(largest_bytes_, bytes);
      total_bytes_ += std::min(bytes, SIZE_MAX - total_bytes_);
    };
    for (size_t bytes : program_.working_bytes()) add(bytes);
    for (const ArraySpec &result : signature_.results) add(result.bytes);
  }

  // `dispatch` takes a Call of the plan and its operands, and returns a list of its results.
  py::list run(const py::object &sequence, uint64_t weights_version, const py::object &dispatch) {
    return run_with(sequence, weights_version, dispatch, nullptr);
  }

  std::vector<Span> time(const py::object &sequence, uint64_t weights_version,
                         const py::object &dispatch) {
    std::vector<Span> spans;
    run_with(sequence, weights_version, dispatch, &spans);
    return spans;
  }

 private:
  py::list run_with(const py::object &sequence, uint64_t weights_version,
                    const py::object &dispatch, std::vector<Span> *spans) {
    const std::vector<ArraySpec> &given = signature_.arguments, &made = signature_.results;
    const py::tuple arguments(sequence);  // keeps the arrays alive while other threads run
    if (arguments.size() != given.size())
      throw py::type_error(
          join("the program takes ", given.size(), " arguments, not ", arguments.size()));
    std::vector<void *> argument_data(given.size()), result_data(made.size());
    for (size_t i = 0; i < given.size(); ++i)
      argument_data[i] = checked_data(PyTuple_GET_ITEM(arguments.ptr(), i), given[i], i);

    require_possible(largest_bytes_);
    require_possible(total_bytes_);  // the system might grant each part, and then end the process
    py::list results(made.size());
    for (size_t i = 0; i < made.size(); ++i) {
      py::array result(made[i].dtype, made[i].shape);
      result_data[i] = result.mutable_data();
      results[i] = std::move(result);
    }
    without_gil([&](PyThreadState *state) {
      PythonCaller caller(state, signature_.calls, dispatch);
      program_.run(std::move(argument_data), result_data, weights_version, caller, spans);
    });
    return results;
  }

  Signature signature_;
  Program program_;
  size_t largest_bytes_ = 0, total_bytes_ = 0;  // of the memory that a run needs
};

std::unique_ptr<Container> open_container(int descriptor) {
  std::unique_ptr<Container> container;
  try {
    without_gil([&](PyThreadState *) {
      container = std::make_unique<Container>(Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)));
    });
  } catch (const FileError &error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
    throw py::error_already_set();
  }
  return container;
}

py::buffer_info blobs_of(const Container &container) {
  const std::string_view blobs = container.blobs();
  return {reinterpret_cast<uint8_t *>(const_cast<char *>(blobs.data())),
          static_cast<py::ssize_t>(blobs.size())};
}

// Whether each dict still has that very value at its key, where `missing` stands for none. A model
// checks thousands of attributes before each run, which in Python can take a tenth of a step.
bool entries_hold(const py::list &dicts_keys_values, py::handle missing) {
  PyObject *items = dicts_keys_values.ptr();
  for (py::ssize_t i = 0; i + 2 < PyList_GET_SIZE(items); i += 3) {
    PyObject *found = PyDict_GetItemWithError(PyList_GET_ITEM(items, i), PyList_GET_ITEM(items, i + 1));
    if (!found && PyErr_Occurred()) throw py::error_already_set();
    if ((found ? found : missing.ptr()) != PyList_GET_ITEM(items, i + 2)) return false;
  }
  return true;
}

// Whether each function, given its tuple of arguments, still returns that very value.
bool reads_hold(const py::list &functions_arguments_values) {
  const py::list &items = functions_arguments_values;
  for (size_t i = 0; i + 2 < items.size(); i += 3) {
    const auto found = py::reinterpret_steal<py::object>(
        PyObject_CallObject(items[i].ptr(), items[i + 1].ptr()));
    if (!found) PyErr_Clear();  // the caller then reads again, and knows what the error means
    if (!found.is(items[i + 2])) return false;
  }
  return true;
}

}  // namespace
}  // namespace sporec

PYBIND11_MODULE(_native, module) {
  using namespace sporec;
  py::class_<ArrayProgram>(module, "Program")
      .def(py::init<const py::object &, const py::object &, const py::object &>(), py::arg(),
           py::arg(), py::arg() = py::none())
      .def("run", &ArrayProgram::run)
      .def("time", &ArrayProgram::time);
  py::class_<Container>(module, "Container", py::buffer_protocol())
      .def(py::init(&open_container))
      .def_buffer(blobs_of)
      .def("metadata", [](const Container &container) { return py::bytes(container.metadata()); })
      .def("is_mapped", &Container::is_mapped)
      .def("require_intact", &Container::require_intact);
  module.def("host_architecture", host_architecture, "\"x86_64\" or \"aarch64\".");
  module.def("host_features", host_features);
  module.def("cache_sizes", cache_sizes, "Bytes of L1 and L2 data cache; 0 if unknown.");
  module.def("cpu_quota", cpu_quota);
  module.def("memory_quota", memory_quota);
  module.def("entries_hold", entries_hold);
  module.def("reads_hold", reads_hold);
  module.def("launch_count", launch_count, "How many kernels this process has launched.");
  module.def("thread_count", thread_count, "How many threads share a kernel, the caller included.");
}
