// The only functions that a kernel may call. Saved models rely on them: add, but never remove.
#pragma once

#include <cstdint>
#include <string_view>

namespace sporec {

// The address of the function, or an error that names it.
uintptr_t provided_symbol(std::string_view name);

}  // namespace sporec
