// Reads a sporec_runtime.plan.Plan.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>
#include <vector>

#include "plan.h"

namespace sporec {

namespace py = pybind11;

struct ArraySpec {
  std::vector<py::ssize_t> shape;
  py::dtype dtype;
  size_t bytes;
  bool is_updated = false;
};

struct CallSpec {
  py::object task;
  std::vector<ArraySpec> operands, results;
};

// What a run needs to know of a plan, to deal in numpy arrays.
struct Signature {
  std::vector<ArraySpec> arguments, results;
  std::vector<CallSpec> calls;
  py::list borrowed;  // keeps the memory alive that the program reads in place
};

inline std::string text_of(py::handle value) { return py::str(value); }

// Fills in `signature` too. `dtype_named` turns the plan's names into numpy's dtypes.
Plan read_plan(const py::object &source, const py::object &prepared, const py::object &dtype_named,
               Signature &signature);

}  // namespace sporec
