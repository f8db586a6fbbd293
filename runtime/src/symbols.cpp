#include "symbols.h"

#include <math.h>
#include <string.h>

#include <unordered_map>

#include "error.h"
#include "half.h"
#include "sorting.h"

namespace sporec {
namespace {

template <typename Function>
uintptr_t address(Function *function) {
  return reinterpret_cast<uintptr_t>(function);
}

template <typename T> using Unary = T(T);
template <typename T> using Binary = T(T, T);
template <typename T> using Ternary = T(T, T, T);
template <typename T> using Scaling = T(T, int);
template <typename T> using TwoResults = void(T, T *, T *);

// libm's lgamma writes the sign to a global, which threads would race for.
double log_gamma(double x) {
  int sign;
  return lgamma_r(x, &sign);
}

}  // namespace

#define LIBM(name, Signature) \
  {#name, address<Signature<double>>(::name)}, {#name "f", address<Signature<float>>(::name##f)}

uintptr_t provided_symbol(std::string_view name) {
  static const std::unordered_map<std::string_view, uintptr_t> table = {
      {"memcpy", address(memcpy)},
      {"memmove", address(memmove)},
      {"memset", address(memset)},
      LIBM(exp, Unary),
      LIBM(exp2, Unary),
      LIBM(exp10, Unary),  // LLVM makes this of pow(10, x)
      LIBM(expm1, Unary),
      LIBM(log, Unary),
      LIBM(log1p, Unary),
      LIBM(tanh, Unary),
      LIBM(erf, Unary),
      LIBM(erfc, Unary),
      LIBM(sin, Unary),
      LIBM(cos, Unary),
      LIBM(sqrt, Unary),
      LIBM(floor, Unary),
      LIBM(ceil, Unary),
      LIBM(trunc, Unary),
      LIBM(rint, Unary),
      LIBM(nearbyint, Unary),
      LIBM(round, Unary),
      LIBM(roundeven, Unary),
      LIBM(pow, Binary),
      LIBM(atan2, Binary),
      LIBM(fmod, Binary),
      LIBM(fmin, Binary),
      LIBM(fmax, Binary),
      LIBM(fma, Ternary),
      LIBM(ldexp, Scaling),
      LIBM(sincos, TwoResults),
      {"lgamma", address(log_gamma)},
      {"sporec_arg_sort", address(arg_sort)},
      {"sporec_arg_sort_part", address(arg_sort_part)},
      {"__extendhfsf2", address(f16_to_f32)},
      {"__extendhfdf2", address(f16_to_f64)},
      {"__truncsfhf2", address(f32_to_f16)},
      {"__truncdfhf2", address(f64_to_f16)},
      {"__truncsfbf2", address(f32_to_bf16)},
      {"__truncdfbf2", address(f64_to_bf16)},
  };
  const auto found = table.find(name);
  if (found == table.end()) refuse("unknown symbol '", name, "'");
  return found->second;
}

}  // namespace sporec
