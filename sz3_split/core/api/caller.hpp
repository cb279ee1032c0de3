// The Python side of a call into the core: where it runs, and what the core may ask of it.
// binding/caller.py has the twins of these structs.
#pragma once

#include <optional>

#include "common/failure.hpp"
#include "device/gpu/gpu.hpp"
#include "frame/array.hpp"
#include "tile/coder.hpp"

// Reads what Python has packed as 64-bit words.
class Words {
 public:
  explicit Words(const void* words) : next_(static_cast<const i64*>(words)) {}

  template <class T = i64>
  T take() {
    return load<T>(next_++);
  }

  const u8* rest() const { return reinterpret_cast<const u8*>(next_); }
  Bytes bytes() { return {take<const u8*>(), take()}; }

  // Its address, its number of axes, its shape and its strides.
  Array array(Type type) {
    const u8* data = take<const u8*>();
    const i32 axes = take();
    const i64* shape = std::exchange(next_, next_ + 2 * axes);
    return {data, {type, axes, shape, shape + axes}};
  }

 private:
  const i64* next_;
};

struct Call {
  // The arguments and the answers of each are listed at its method in binding/caller.py.
  enum Question : i64 { kAllocate, kFree, kFindKernel, kMakeResult, kFindOutput, kEncode, kDecode };

  // Writes two words of answer. It leaves them 0 if Python raised an exception.
  void (*ask)(void* context, Question question, const i64* arguments, i64* answer);
  void* context;
  const Driver* driver;  // Null if there is no GPU.
  u64 stream;
};

class Caller final : public GpuHost, public ForeignCodec {
 public:
  explicit Caller(const Call& call) : call_(call) {
    if (call.driver) gpu_.emplace(*call.driver, call.stream, *this);
  }

  Gpu& gpu() { return *gpu_; }
  Device& device() { return gpu_ ? static_cast<Device&>(*gpu_) : cpu(); }

  u8* allocate(size_t size) override { return ask(Call::kAllocate, size).take<u8*>(); }

  void free(u8* memory) noexcept override {
    const i64 argument = i64(memory);
    call_.ask(call_.context, Call::kFree, &argument, answer_);
  }

  u64 find_kernel(const char* program, const char* element, const char* name) override {
    return ask(Call::kFindKernel, program, element, name).take();
  }

  // Memory on the device that Python keeps.
  u8* make_result(i64 size) { return ask(Call::kMakeResult, size).take<u8*>(); }

  Array find_output(const sz3_split_description& held) {
    return Words(ask(Call::kFindOutput, held.type, held.axes, held.shape).take<void*>())
        .array(Type(held.type));
  }

  Bytes encode(const Tile& field, Type type, double bound) override {
    return ask(Call::kEncode, type, field.axes, shape_of(field), field.view.data, bits_of(bound))
        .bytes();
  }

  u8* decode(Bytes stream, const Tile& field, Type type) override {
    return ask(Call::kDecode, type, field.axes, shape_of(field), stream.data, stream.size)
        .take<u8*>();
  }

 private:
  static const i64* shape_of(const Tile& tile) { return tile.view.shape + kAxes - tile.axes; }

  template <class... Arguments>
  Words ask(Call::Question question, Arguments... arguments) {
    const i64 words[] = {i64(arguments)...};
    answer_[0] = answer_[1] = 0;
    call_.ask(call_.context, question, words, answer_);
    require(answer_[0] != 0, kCallerFailed, "Python raised an exception");
    return Words(answer_);
  }

  const Call call_;
  i64 answer_[2];
  std::optional<Gpu> gpu_;
};

// The body of an exported function that has a caller.
template <class Work>
i64 with_caller(const Call* call, Work work) {
  return exported([&]() -> i64 {
    Caller caller(*call);
    return work(caller);
  });
}
