// Compiles kernels with NVRTC or hipRTC. That needs no GPU.
#pragma once

#include "device/gpu/kernels.hpp"
#include "device/gpu/library.hpp"

struct CompiledKernel {
  std::string symbol, code;
};

class Compiler {
 public:
  // For a target such as sm_90 or gfx90a.
  explicit Compiler(const std::string& target);

  const std::string& target() const { return target_; }

  // All that decides the code, beside the kernel: the sources, the options and the compiler itself.
  std::string recipe() const;

  // Any number of threads may call it at once.
  CompiledKernel compile(const Kernel& kernel) const;

 private:
  // Returns the function's status. The two compilers differ in little but their prefix.
  template <class... Arguments>
  int attempt(const std::string& name, Arguments... arguments) const;
  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const;

  std::string fetch(void* job, const std::string& product) const;
  std::string version() const;
  std::vector<std::string> options() const;

  const std::string target_;
  const bool is_hip_;
  const std::string prefix_;
  const Library library_;
};
