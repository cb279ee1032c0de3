// An entry is a line with the hash of the rest, a line with the kernel's symbol, and its code. So
// one that is half written counts as missing, and readers need no lock.
#include "device/gpu/cache.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "common/lists.hpp"
#include "common/threads.hpp"
#include "device/device.hpp"

namespace {

std::string hash_of(const std::string& bytes) {
  const ChecksumTask task{{reinterpret_cast<const u8*>(bytes.data()), i64(bytes.size())}, 0};
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016llx", (unsigned long long)cpu().checksums({task})[0]);
  return digits;
}

std::filesystem::path cache_folder() {
  const std::string usual =
      setting({"XDG_CACHE_HOME"}, setting({"HOME"}, "/nonexistent") + "/.cache");
  return setting({"SZ3_SPLIT_CACHE"}, usual + "/sz3_split");
}

// The right to write an entry. Where files cannot be made or locked, everyone has it.
class Claim {
 public:
  Claim(const std::filesystem::path& path, bool waits)
      : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    int status;
    do status = flock(file_, waits ? LOCK_EX : LOCK_EX | LOCK_NB);
    while (status && errno == EINTR);
    is_granted_ = status == 0 || errno != EWOULDBLOCK;
  }

  Claim(const Claim&) = delete;

  // A child that was forked meanwhile would keep the lock past the close.
  ~Claim() {
    if (file_ >= 0) flock(file_, LOCK_UN), close(file_);
  }

  bool is_granted() const { return is_granted_; }

  // A failure leaves an entry that counts as missing.
  void write(const std::string& bytes) const {
    [[maybe_unused]] const bool is_whole =
        ftruncate(file_, 0) == 0 && ::write(file_, bytes.data(), bytes.size()) > 0;
  }

 private:
  const int file_;
  bool is_granted_;
};

void announce(const std::string& target) {
  static std::atomic_flag has_announced;
  if (isatty(STDERR_FILENO) && !has_announced.test_and_set())
    std::fprintf(stderr, "sz3_split: compiling GPU kernels for %s; later runs will reuse them\n",
                 target.c_str());
}

}  // namespace

KernelCache::KernelCache(const std::string& target)
    : compiler_(target), folder_(cache_folder()), recipe_(hash_of(compiler_.recipe())) {}

std::filesystem::path KernelCache::path_of(const Kernel& kernel) const {
  return folder_ / recipe_ / (kernel.name + ('-' + hash_of(kernel.key())));
}

std::optional<CompiledKernel> KernelCache::find(const Kernel& kernel) const {
  std::ifstream file(path_of(kernel), std::ios::binary);
  std::string hash, symbol;
  std::ostringstream code;
  if (!(std::getline(file, hash) && std::getline(file, symbol) && code << file.rdbuf())) return {};
  if (hash != hash_of(symbol + '\n' + code.str())) return {};
  return CompiledKernel{symbol, code.str()};
}

std::optional<CompiledKernel> KernelCache::obtain(const Kernel& kernel, bool waits) const {
  if (auto found = find(kernel)) return found;
  const Claim claim(path_of(kernel), waits);
  if (!claim.is_granted()) return {};
  if (auto found = find(kernel)) return found;
  announce(compiler_.target());
  const CompiledKernel compiled = compiler_.compile(kernel);
  const std::string rest = compiled.symbol + '\n' + compiled.code;
  claim.write(hash_of(rest) + '\n' + rest);
  return compiled;
}

std::vector<CompiledKernel> KernelCache::fill(const Kernels& kernels) const {
  std::error_code ignored;
  std::filesystem::create_directories(folder_ / recipe_, ignored);
  std::vector<std::optional<CompiledKernel>> found(kernels.size());
  // Processes that start together first take what no other has taken, and so share the work.
  for (const bool waits : {false, true}) {
    share_out(compiling_threads(), kernels.size(), [&](i64 first, i64 end) {
      for (i64 i = first; i < end; ++i)
        if (!found[i]) found[i] = obtain(kernels[i], waits);
    });
  }
  return each(found, [](const auto& kernel) { return *kernel; });
}

int KernelCache::compiling_threads() {
  // Each takes up to 200 MiB.
  constexpr int kMost = 16;
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) ? kMost : lesser(CPU_COUNT(&cores), kMost);
}
