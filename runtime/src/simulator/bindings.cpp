// The module sporec_runtime._native_simulator.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "../gil.h"
#include "launch.h"

namespace py = pybind11;

namespace sporec::simulator {
namespace {

SimulatedKernel load(const std::string &symbol, const py::bytes &code, size_t blocks,
                     size_t threads, size_t shared_bytes, std::vector<size_t> buffer_bytes,
                     std::vector<TensorMap> maps) {
  const Kernel kernel{symbol, std::string_view(code), blocks, shared_bytes};
  return {kernel, threads, std::move(buffer_bytes), std::move(maps)};
}

py::tuple run(const SimulatedKernel &kernel, const std::vector<uintptr_t> &buffers,
              bool counts_conflicts) {
  std::array<Banks::Count, 2> counts;
  without_gil([&](PyThreadState *state) {
    counts = kernel.run(buffers, counts_conflicts, [&] {
      with_gil(state, [] {
        if (or_park(PyErr_CheckSignals) != 0) throw py::error_already_set();
      });
    });
  });
  const auto &[elsewhere, main_loop] = counts;
  return py::make_tuple(py::make_tuple(main_loop.accesses, main_loop.conflicts),
                        py::make_tuple(elsewhere.accesses, elsewhere.conflicts));
}

}  // namespace
}  // namespace sporec::simulator

PYBIND11_MODULE(_native_simulator, module) {
  using namespace sporec::simulator;
  py::register_local_exception<Fault>(module, "Fault", PyExc_RuntimeError);
  using Sizes = std::vector<size_t>;
  py::class_<TensorMap>(module, "TensorMap")
      .def(py::init<size_t, size_t, size_t, Sizes, Sizes, Sizes>());
  py::class_<SimulatedKernel>(module, "Kernel").def(py::init(&load)).def("run", run);
}
