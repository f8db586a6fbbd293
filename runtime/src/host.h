// What this machine offers, in LLVM's names.
#pragma once

#include <string>
#include <vector>

namespace sporec {

const char *host_architecture();

// Of the features that the compiler can target, those that both the CPU and the OS support.
std::vector<std::string> host_features();

// The number of cores that this process may run on.
int usable_cores();

}  // namespace sporec
