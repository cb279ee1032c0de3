// The Python side of a call into the core: where it runs, and what the core may ask of it.
#pragma once

#include <algorithm>
#include <optional>

#include "api/private.hpp"
#include "common/failure.hpp"
#include "device/gpu/gpu.hpp"
#include "frame/array.hpp"
#include "tile/coder.hpp"

inline Array array_of(const ArrayRef& array, Type type) {
  return {array.data, {type, array.axes, array.shape, array.strides}};
}

inline Array array_of(const ArrayRef& array) { return array_of(array, Type(array.type)); }

class Caller final : public GpuMemory, public ForeignCodec {
 public:
  explicit Caller(const Call& call) : ask_(*call.callbacks), caller_(call.caller) {
    if (call.card >= 0) gpu_.emplace(Card::numbered(call.card), call.stream, *this);
  }

  Gpu& gpu() { return *gpu_; }
  Device& device() { return gpu_ ? static_cast<Device&>(*gpu_) : cpu(); }

  // With an allocation for each array, an emulation knows where it ends.
  bool is_cheap() const override { return Library::emulation(); }
  u8* allocate(size_t size) override { return answered(ask_.allocate(caller_, size)); }
  void free(u8* memory) noexcept override { ask_.free(caller_, memory); }

  u8* make_result(i64 size) { return answered(ask_.make_result(caller_, size)); }

  Array find_output(const sz3_split_description& held) {
    ArrayRef out = shaped(Type(held.type), held.axes, held.shape);
    answered(ask_.find_output(caller_, &out));
    return array_of(out);
  }

  Bytes encode(const Tile& field, Type type, double bound) override {
    const ArrayRef values = like(field, type);
    Bytes stream;
    answered(ask_.encode(caller_, &values, bound, &stream));
    return stream;
  }

  u8* decode(Bytes stream, const Tile& field, Type type) override {
    ArrayRef values = like(field, type);
    answered(ask_.decode(caller_, &stream, &values));
    return values.data;
  }

 private:
  template <class Answer>
  static Answer answered(Answer answer) {
    require(answer != Answer{}, kCallerFailed, "Python raised an exception");
    return answer;
  }

  static ArrayRef shaped(Type type, i32 axes, const i64* shape) {
    ArrayRef array{nullptr, type, axes, {}, {}};
    std::copy_n(shape, axes, array.shape);
    return array;
  }

  static ArrayRef like(const Tile& tile, Type type) {
    ArrayRef array = shaped(type, tile.axes, tile.view.shape + kAxes - tile.axes);
    array.data = tile.view.data;
    return array;
  }

  const Callbacks& ask_;
  void* caller_;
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
