/* Runs a kernel, and survives if it touches a page that it may not. */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>

typedef void Kernel(void *const *buffers, int64_t begin, int64_t end, void *scratch);

static sigjmp_buf back;
void *fault_address;

static void on_fault(int signal, siginfo_t *info, void *context) {
  fault_address = info->si_addr;
  siglongjmp(back, 1);
}

/* Does all the items in one call, or one by one from the last. Returns whether none faulted. */
int run(Kernel *kernel, void *const *buffers, int64_t items, void *scratch, int is_backward) {
  struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, earlier;
  volatile int has_ended = 0;
  sigaction(SIGSEGV, &ours, &earlier);
  if (!sigsetjmp(back, 1)) {
    if (is_backward)
      for (int64_t item = items; item > 0; --item) kernel(buffers, item - 1, item, scratch);
    else
      kernel(buffers, 0, items, scratch);
    has_ended = 1;
  }
  sigaction(SIGSEGV, &earlier, 0);
  return has_ended;
}
