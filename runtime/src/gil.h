// Leaving and re-entering Python.
//
// When the interpreter exits, taking the GIL ends a daemon thread by unwinding it. From a
// destructor such as gil_scoped_release's that would abort, and elsewhere it would free Python
// objects without the GIL. So such a thread is parked instead.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <exception>

namespace sporec {

// Calls a function of Python's C API that may take the GIL.
template <typename Function>
auto or_park(Function function) {
  try {
    return function();
  } catch (...) {
    for (;;) pause();
  }
}

template <typename Work>
std::exception_ptr error_of(Work work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

// Releases the GIL around `work`, which gets the state that `with_gil` needs.
template <typename Work>
void without_gil(Work work) {
  PyThreadState *state = PyEval_SaveThread();
  const std::exception_ptr error = error_of([&] { work(state); });
  or_park([&] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

template <typename Work>
void with_gil(PyThreadState *state, Work work) {
  or_park([&] { PyEval_RestoreThread(state); });
  const std::exception_ptr error = error_of(work);
  PyEval_SaveThread();
  if (error) std::rethrow_exception(error);
}

}  // namespace sporec
