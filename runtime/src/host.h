// What this machine offers, in LLVM's names.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace sporec {

const char *host_architecture();

// Of the features that the compiler can target, those that both the CPU and the OS support.
std::vector<std::string> host_features();

// The number of cores that this process may run on.
int usable_cores();

// How many cores' worth of time its control groups allow; infinity if there is no limit. `root`
// stands before the paths in /proc and /sys.
double cpu_quota(const std::string &root = "");

// The bytes of memory that its control groups allow, likewise.
double memory_quota(const std::string &root = "");

// The bytes of one core's level 1 and level 2 data caches; 0 where the system does not say.
std::pair<long, long> cache_sizes();

}  // namespace sporec
