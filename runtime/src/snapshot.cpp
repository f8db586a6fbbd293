#include "snapshot.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <set>
#include <thread>

#include "asan.h"

namespace sporec {
namespace {

constexpr size_t kLeastMappedBytes = 1 << 20;  // less is not worth a thread and a descriptor
constexpr int kBreakSignal = SIGURG;           // ignored by default, unlike SIGIO

// Elsewhere, as on a network, a file can change without this kernel being asked.
bool is_local(const Descriptor &file) {
  static constexpr uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                       F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
  struct statfs system;
  return fstatfs(file.number(), &system) == 0 &&
         std::count(std::begin(kinds), std::end(kinds), static_cast<uint32_t>(system.f_type));
}

bool release(const Descriptor &file) { return fcntl(file.number(), F_SETLEASE, F_UNLCK) == 0; }

}  // namespace

// The thread that hears of broken leases. The signal goes to it alone, so no handler is installed.
class LeaseWatcher {
 public:
  // Neither is freed at exit, when the thread may still be at work.
  static inline std::mutex lock;
  static inline std::set<Snapshot *> &mapped = *new std::set<Snapshot *>;

  // Needs the lock. The kernel grants it to the file's owner, if nobody has it open for writing.
  static bool lease(const Descriptor &file) {
    return watch(file) && fcntl(file.number(), F_SETLEASE, F_RDLCK) == 0;
  }

 private:
  static bool watch(const Descriptor &file) {
    if (!thread) thread = start();
    const f_owner_ex owner{F_OWNER_TID, thread};
    return thread && fcntl(file.number(), F_SETSIG, kBreakSignal) == 0 &&
           fcntl(file.number(), F_SETOWN_EX, &owner) == 0;
  }

  // Returns 0 if there is no thread to be had.
  static pid_t start() try {
    std::promise<pid_t> started;
    std::future<pid_t> id = started.get_future();
    std::thread(serve, std::move(started)).detach();
    return id.get();
  } catch (const std::exception &) {
    return 0;
  }

  [[noreturn]] static void serve(std::promise<pid_t> started) {
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    pthread_setname_np(pthread_self(), "sporec-leases");
    started.set_value(syscall(SYS_gettid));
    sigemptyset(&signals);
    sigaddset(&signals, kBreakSignal);
    for (;;) {
      sigwaitinfo(&signals, nullptr);
      const std::lock_guard<std::mutex> held(lock);
      for (Snapshot *snapshot : mapped) snapshot->leave_file_if_asked();  // signals may merge
    }
  }

  // A child would share its parent's lease, which the parent gives up when it has its own copy. So
  // the child gets another, taken before the fork so that it is never without one.
  static void before_fork() {
    lock.lock();
    for (Snapshot *snapshot : mapped) {
      if (snapshot->leased_) snapshot->leased_for_child_ = second_lease(snapshot->leased_);
      if (snapshot->leased_ && !snapshot->leased_for_child_) snapshot->leave_file();
      snapshot->leave_file_if_asked();
    }
  }

  static Descriptor second_lease(const Descriptor &file) try {
    Descriptor again(open(join("/proc/self/fd/", std::to_string(file.number())).c_str(),
                          O_RDONLY | O_CLOEXEC));
    return lease(again) ? std::move(again) : Descriptor();
  } catch (const std::exception &) {
    return {};
  }

  static void in_parent() {
    for (Snapshot *snapshot : mapped) snapshot->leased_for_child_ = Descriptor();
    lock.unlock();
  }

  static void in_child() {
    thread = 0;
    for (Snapshot *snapshot : mapped) {
      if (snapshot->leased_) std::swap(snapshot->leased_, snapshot->leased_for_child_);
      snapshot->leased_for_child_ = Descriptor();
      if (snapshot->leased_ && !watch(snapshot->leased_)) snapshot->leave_file();
      snapshot->leave_file_if_asked();  // until now, the signal went to the parent
    }
    lock.unlock();
  }

  static inline pid_t thread = 0;
  static inline const int fork_handlers = pthread_atfork(before_fork, in_parent, in_child);
};

Snapshot::Snapshot(Descriptor file) : size_(file.size()) {
  if (size_ < kLeastMappedBytes || !is_local(file) || !try_to_map(file)) memory_ = copy_of(file);
  asan::forbid({memory_.data() + size_, memory_.size() - size_});
}

Snapshot::~Snapshot() {
  asan::allow({memory_.data() + size_, memory_.size() - size_});
  const std::lock_guard<std::mutex> held(LeaseWatcher::lock);
  LeaseWatcher::mapped.erase(this);
  if (leased_) release(leased_);  // a child's mapping would keep it beyond the closing
}

bool Snapshot::try_to_map(Descriptor &file) {
  memory_ = Mapping(size_);
  const std::lock_guard<std::mutex> held(LeaseWatcher::lock);
  if (!LeaseWatcher::lease(file)) return false;
  if (file.size() != size_ || !memory_.show_file(file.number(), size_)) {
    release(file);
    return false;
  }
  LeaseWatcher::mapped.insert(this);
  leased_ = std::move(file);
  return true;
}

Mapping Snapshot::copy_of(const Descriptor &file) const {
  Mapping copy(size_);
  if (file.read(copy.data(), size_) != size_) refuse("the file was truncated while it was read");
  return copy;
}

bool Snapshot::is_mapped() const {
  const std::lock_guard<std::mutex> held(LeaseWatcher::lock);
  return static_cast<bool>(leased_);
}

void Snapshot::require_intact() {
  const std::lock_guard<std::mutex> held(LeaseWatcher::lock);
  leave_file_if_asked();  // a process that was stopped may get here before its watcher
  if (is_lost_)
    throw std::runtime_error("the file changed before the model could copy it: load it again");
}

void Snapshot::leave_file_if_asked() noexcept {
  if (leased_ && fcntl(leased_.number(), F_GETLEASE) != F_RDLCK) leave_file();
}

void Snapshot::leave_file() noexcept {
  try {
    memory_.take_pages(copy_of(leased_));
  } catch (const std::exception &) {
    memory_.clear();  // a run in progress reads zeros, and then fails
    is_lost_ = true;
  }
  // If there is still a lease to give up, no writer has been let in.
  if (!release(leased_)) is_lost_ = true;
  leased_ = Descriptor();
}

}  // namespace sporec
