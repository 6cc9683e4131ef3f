// A stack that execution can be switched to and from.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <memory>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#ifdef __x86_64__
// swapcontext makes a system call, and takes many times as long.
extern "C" void flexnet_switch_stacks(void** save, void* load);
asm(R"(.pushsection .text
flexnet_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");
#endif

namespace simulator {

class Fibre {
  static constexpr size_t kStackBytes = 128 << 10;
  std::unique_ptr<char[]> memory;
  const void* bottom = nullptr;  // with `size`, what AddressSanitizer is told
  size_t size = 0;
#ifdef __x86_64__
  void* top = nullptr;
#else
  ucontext_t context;
#endif
  static inline Fibre* previous;

 public:
  // `entry` starts with `arrived()`, and never returns.
  void start(void (*entry)()) {
    if (!memory) memory.reset(new char[kStackBytes]);
    bottom = memory.get(), size = kStackBytes;
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(bottom, size);
#endif
#ifdef __x86_64__
    void** end = reinterpret_cast<void**>(memory.get() + kStackBytes);
    end[-1] = nullptr, end[-2] = reinterpret_cast<void*>(entry), top = end - 8;
#else
    getcontext(&context);
    context.uc_stack.ss_sp = memory.get(), context.uc_stack.ss_size = kStackBytes;
    makecontext(&context, entry, 0);
#endif
  }

  static void arrived() {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, &previous->bottom, &previous->size);
#endif
  }

  void switch_to(Fibre& other) {
    previous = this;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(nullptr, other.bottom, other.size);
#endif
#ifdef __x86_64__
    flexnet_switch_stacks(&top, other.top);
#else
    swapcontext(&context, &other.context);
#endif
    arrived();
  }
};

}  // namespace simulator
