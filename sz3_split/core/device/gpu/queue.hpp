// The caller's stream on a card: memory, copies and launches, all in the order of that stream.
#pragma once

#include "common/memory.hpp"
#include "device/gpu/card.hpp"

// A card's memory, from the program that calls. All of it is for use on the caller's stream.
class GpuMemory {
 public:
  static constexpr size_t kAlignment = 256;

  // It throws if there is none.
  virtual u8* allocate(size_t size) = 0;
  virtual void free(u8* memory) noexcept = 0;

  // Whether every small array may have an allocation of its own.
  virtual bool is_cheap() const = 0;

 protected:
  ~GpuMemory() = default;
};

class Queue final : public Memory {
 public:
  Queue(Card& card, u64 stream, GpuMemory& memory);
  ~Queue();

  u8* acquire(size_t size) override;
  void release(u8* data) noexcept override;
  void expect(size_t bytes) { expected_ = bytes; }

  // The host's memory is free again when this returns. A few kilobytes do not wait for the stream.
  void upload(void* to, const void* from, size_t size);
  // Waits for the stream.
  void download(void* to, const void* from, size_t size);

  void fill(void* memory, u8 byte, size_t size);

  // These two last as long as the workspace. That may end before the work that was queued does,
  // since whoever gets the memory next is on the same stream.

  template <class T>
  T* upload(const std::vector<T>& items, Workspace& workspace) {
    T* copy = workspace.take<T>(items.size());
    upload(copy, items.data(), items.size() * sizeof(T));
    return copy;
  }

  template <class T>
  T* zeros(size_t count, Workspace& workspace) {
    T* items = workspace.take<T>(count);
    fill(items, 0, count * sizeof(T));
    return items;
  }

  template <class T>
  std::vector<T> download(const T* items, size_t count) {
    std::vector<T> copy(count);
    download(copy.data(), items, count * sizeof(T));
    return copy;
  }

  // Every block has kThreads. Arguments are pointers and integers.
  template <class... Arguments>
  void launch(const Kernel& kernel, u64 blocks, Arguments... arguments) {
    static_assert(sizeof...(arguments) <= kMostArguments);
    u64 slots[kMostArguments] = {u64(arguments)...};
    if (blocks) launch_with(kernel, blocks, slots);
  }

  static constexpr u32 kThreads = 256;

  // How many of a block's eight teams take a segment, in a rANS launch over so many values. Where
  // they are too few to fill a card, four is a little quicker: each has a scheduler to itself.
  static u32 busy_teams(u64 values) { return values <= 1 << 26 ? 4 : 8; }

 private:
  static constexpr int kMostArguments = 6;

  // One of the caller's allocations, from which arrays are cut.
  struct Allocation {
    u8* start;
    size_t size, used, arrays;
  };

  void launch_with(const Kernel& kernel, u64 blocks, u64* slots);

  Card& card_;
  const Card::Visit visit_;
  const Driver& driver_;
  const u64 stream_;
  GpuMemory& memory_;
  std::vector<Allocation> allocations_;
  size_t expected_ = 0;
};
