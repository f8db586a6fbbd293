// The conversions that LLVM calls where the CPU has no instruction for a 16-bit float.
#pragma once

namespace sporec {

// LLVM passes a 16-bit float in the low bits of a floating-point register. So does this type,
// which unlike _Float16 and __bf16 exists in every compiler.
using Bits16 = float;

float f16_to_f32(Bits16 value);
double f16_to_f64(Bits16 value);
Bits16 f32_to_f16(float value);
Bits16 f64_to_f16(double value);
Bits16 f32_to_bf16(float value);
Bits16 f64_to_bf16(double value);

}  // namespace sporec
