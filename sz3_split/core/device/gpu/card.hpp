// A GPU, with the kernels that have been loaded onto it.
#pragma once

#include <mutex>
#include <unordered_map>

#include "device/gpu/cache.hpp"
#include "device/gpu/driver.hpp"

class Card {
 public:
  // It lasts as long as the process.
  static Card& numbered(int number);

  const Driver& driver() const { return driver_; }

  // Makes a card this thread's current one, until it ends.
  class Visit {
   public:
    explicit Visit(const Card& card);
    Visit(const Visit&) = delete;
    ~Visit();

   private:
    const Card& card_;
    u64 callers_card_ = 0;
  };

  // Its handle. The card must be current. A kernel is loaded at its first use, and compiled unless
  // the cache has it.
  u64 kernel(const Kernel& kernel);

 private:
  Card(const Driver& driver, int number);

  u64 known(const std::string& key);
  void load(const Kernel& kernel, const CompiledKernel& compiled);

  const Driver& driver_;
  const int number_;
  const u64 handle_;
  std::mutex looking_, loading_;  // A thread that compiles must not hold up the others' launches.
  std::unordered_map<std::string, u64> kernels_;
  std::optional<KernelCache> cache_;
};
