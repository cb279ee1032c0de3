// Keeps compiled kernels in a folder, which any number of processes may share.
#pragma once

#include <filesystem>

#include "device/gpu/compiler.hpp"

class KernelCache {
 public:
  explicit KernelCache(const std::string& target);

  const std::filesystem::path& folder() const { return folder_; }

  std::optional<CompiledKernel> find(const Kernel& kernel) const;

  // Compiles those that the cache lacks, side by side, and adds them if it can be written. A kernel
  // that another process is compiling is waited for.
  std::vector<CompiledKernel> fill(const Kernels& kernels) const;

  static int compiling_threads();

 private:
  std::filesystem::path path_of(const Kernel& kernel) const;
  std::optional<CompiledKernel> obtain(const Kernel& kernel, bool waits) const;

  const Compiler compiler_;
  const std::filesystem::path folder_;
  const std::string recipe_;  // As a hash.
};
