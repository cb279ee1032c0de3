// Working memory, on the host or on a GPU.
#pragma once

#include <utility>
#include <vector>

#include "common/shared.hpp"

// A source of uninitialised memory, aligned for any vector.
class Memory {
 public:
  virtual u8* acquire(size_t size) = 0;
  virtual void release(u8* data) noexcept = 0;

 protected:
  ~Memory() = default;
};

// The calling thread's. It keeps what is released for the next call, since fresh pages cost a fault
// each. Vector loops may run kSlackBytes past either end of what it gives.
Memory& host_memory();
constexpr size_t kSlackBytes = 512;

// Like host_memory(), but any thread may release what another has acquired. It keeps nothing.
Memory& heap_memory();

// Gives back to the system what host_memory() keeps for the next call.
void free_idle_host_memory();

// While it lives, this thread's host_memory() refuses to lend more than so many further bytes.
class MemoryLimit {
 public:
  explicit MemoryLimit(size_t bytes);
  ~MemoryLimit();
  MemoryLimit(const MemoryLimit&) = delete;

  // What this thread's limit still allows.
  static size_t room();

 private:
  size_t outer_limit_;
};

// Owns one piece of memory.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Memory& memory, size_t size)
      : memory_(&memory), data_(memory.acquire(size)), size_(size) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  ~Buffer() {
    if (memory_) memory_->release(data_);
  }

  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }

  template <class T = u8>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

  Bytes bytes() const { return {data_, i64(size_)}; }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  Memory* memory_ = nullptr;
  u8* data_ = nullptr;
  size_t size_ = 0;
};

// Lends arrays for as long as it lives.
class Workspace {
 public:
  explicit Workspace(Memory& memory = host_memory()) : memory_(&memory) {}

  template <class T = u8>
  T* take(size_t count) {
    return buffers_.emplace_back(*memory_, count * sizeof(T)).template data<T>();
  }

  // Frees one array early. Any other address is ignored.
  void give_back(const void* array) {
    for (auto buffer = buffers_.end(); array && buffer != buffers_.begin();)
      if ((--buffer)->data() == array) return void(buffers_.erase(buffer));
  }

 private:
  Memory* memory_;
  std::vector<Buffer> buffers_;
};
