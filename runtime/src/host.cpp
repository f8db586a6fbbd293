#include "host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <system_error>
#include <utility>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace sporec {
namespace {

using FeatureTable = std::vector<std::pair<const char *, bool>>;

#if defined(__x86_64__)

constexpr const char *kArchitecture = "x86_64";

struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // zero where the CPU lacks the leaf
  Leaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

// XCR0: the register files that the OS saves on a context switch.
uint32_t saved_registers() {
  uint32_t low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

FeatureTable feature_table() {
  constexpr uint32_t kYmmState = 0x06, kZmmState = 0xe6;
  constexpr unsigned kAvxVnni = 1 << 4;  // bit_AVXVNNI, which older headers lack
  const Leaf basic(1, 0), extended(7, 0), newer(7, 1);
  const uint32_t saved = basic.ecx & bit_OSXSAVE ? saved_registers() : 0;
  const bool avx = (saved & kYmmState) == kYmmState && basic.ecx & bit_AVX;
  const bool avx512 = avx && (saved & kZmmState) == kZmmState && extended.ebx & bit_AVX512F;
  return {
      {"sse2", basic.edx & bit_SSE2},
      {"sse4.2", basic.ecx & bit_SSE4_2},
      {"avx", avx},
      {"avx2", avx && extended.ebx & bit_AVX2},
      {"fma", avx && basic.ecx & bit_FMA},
      {"f16c", avx && basic.ecx & bit_F16C},
      {"bmi", extended.ebx & bit_BMI},
      {"bmi2", extended.ebx & bit_BMI2},
      {"avx512f", avx512},
      {"avx512vl", avx512 && extended.ebx & bit_AVX512VL},
      {"avx512bw", avx512 && extended.ebx & bit_AVX512BW},
      {"avx512dq", avx512 && extended.ebx & bit_AVX512DQ},
      {"avx512vnni", avx512 && extended.ecx & bit_AVX512VNNI},
      {"avxvnni", avx && extended.eax >= 1 && newer.eax & kAvxVnni},
      {"avx512bf16", avx512 && extended.eax >= 1 && newer.eax & bit_AVX512BF16},
  };
}

#else

constexpr const char *kArchitecture = "aarch64";

FeatureTable feature_table() {
  const unsigned long capabilities = getauxval(AT_HWCAP);
  constexpr unsigned long kBfloat16 = 1 << 14;  // HWCAP2_BF16, which older headers lack
  return {
      {"neon", capabilities & HWCAP_ASIMD},
      {"dotprod", capabilities & HWCAP_ASIMDDP},
      {"bf16", getauxval(AT_HWCAP2) & kBfloat16},
  };
}

#endif

// Version 2 has both numbers in one file. No limit is "max" there, and -1 in version 1.
double quota_in(const std::string &folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

double memory_in(const std::string &folder) {
  double bytes = 0;
  if (!(std::ifstream(folder + "/memory.max") >> bytes))
    std::ifstream(folder + "/memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? bytes : INFINITY;
}

// Each line is "number:controllers:path", with no controllers in version 2. Every group above
// counts too, and in a container only the topmost exists.
double least_of_groups(const std::string &root, const std::string &controller,
                       double (*limit_in)(const std::string &)) {
  double least = INFINITY;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool is_unified = controllers.empty();
    if (!is_unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string mount = root + "/sys/fs/cgroup" + (is_unified ? "" : "/" + controller);
    for (path += "/"; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      least = std::min(least, limit_in(mount + path));
    }
  }
  return least;
}

}  // namespace

const char *host_architecture() { return kArchitecture; }

std::vector<std::string> host_features() {
  std::vector<std::string> names;
  for (const auto &[name, present] : feature_table())
    if (present) names.emplace_back(name);
  return names;
}

int usable_cores() {
  cpu_set_t sets[8];  // 8,192 cores, the most that Linux is built for
  if (sched_getaffinity(0, sizeof sets, sets) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot read the CPU affinity");
  return CPU_COUNT_S(sizeof sets, sets);
}

double cpu_quota(const std::string &root) { return least_of_groups(root, "cpu", quota_in); }

double memory_quota(const std::string &root) { return least_of_groups(root, "memory", memory_in); }

std::pair<long, long> cache_sizes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return {std::max(sysconf(_SC_LEVEL1_DCACHE_SIZE), 0L), std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 0L)};
#else
  return {0, 0};
#endif
}

}  // namespace sporec
