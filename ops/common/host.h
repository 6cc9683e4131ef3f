// What Python needs to know of the processor and to ask of the operating system.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

namespace flexnet {

// By CPUID, since `__builtin_cpu_supports` needs a runtime library that clang-cl does not link.
inline bool cpu_supports(const char* isa) {
#ifdef __x86_64__
  auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;  // `saved`: the registers that the system keeps
  __get_cpuid(1, &a, &b, &c, &d);
  const bool fma = has(c, bit_FMA | bit_AVX | bit_OSXSAVE);
  if (fma) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  const bool avx2 =
      fma && has(saved, 0x6) && __get_cpuid_count(7, 0, &a, &b, &c, &d) && has(b, bit_AVX2);
  if (!std::strcmp(isa, "avx2")) return avx2;
  if (!std::strcmp(isa, "avx512")) {
    return avx2 && has(saved, 0xe6) &&
           has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  }
#endif
  return !std::strcmp(isa, "baseline");
}

// Faulting in a fresh output 4 kB at a time can cost more than computing it.
inline void prefer_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = (address + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t end = (address + bytes) & ~(kHugePage - 1);
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace flexnet
