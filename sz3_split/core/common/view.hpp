// Where the values of a tile lie, for the CPU and the GPU alike.
#pragma once

#include "common/shared.hpp"

constexpr int kAxes = 4;
constexpr int kRowAxis = kAxes - 1;

// Values in a device's memory. A tile of fewer axes has axes of length 1 in front.
struct View {
  u8* data;
  i64 shape[kAxes];
  i64 strides[kAxes];  // In bytes.

  SHARED i64 size() const { return shape[0] * shape[1] * shape[2] * shape[3]; }

  // The same shape, densely in C order, at another place.
  SHARED View dense_at(const void* place, i64 width) const {
    View dense{static_cast<u8*>(const_cast<void*>(place)), {}, {}};
    for (int a = kRowAxis; a >= 0; width *= shape[a--]) {
      dense.shape[a] = shape[a];
      dense.strides[a] = width;
    }
    return dense;
  }

  // The values whose indices are multiples of these.
  SHARED View every(const i64 (&steps)[kAxes]) const {
    View fewer = *this;
    for (int a = 0; a < kAxes; ++a) {
      fewer.shape[a] = (shape[a] + steps[a] - 1) / steps[a];
      fewer.strides[a] *= steps[a];
    }
    return fewer;
  }

  // The same values in the same order, in the fewest and so the longest rows.
  SHARED View merged(i64 width) const {
    View fewer{data, {1, 1, 1, 1}, {0, 0, 0, width}};
    for (int a = kRowAxis, to = kRowAxis; a >= 0; --a) {
      if (shape[a] == 1) continue;
      if (fewer.shape[to] > 1 && strides[a] != fewer.shape[to] * fewer.strides[to]) --to;
      if (fewer.shape[to] == 1) fewer.strides[to] = strides[a];
      fewer.shape[to] *= shape[a];
    }
    return fewer;
  }

  SHARED bool is_dense(i64 width) const {
    const View fewer = merged(width);
    return fewer.shape[kRowAxis] == size() && fewer.strides[kRowAxis] == width;
  }

  SHARED bool is_aligned(i64 width) const {
    u64 bits = u64(data);
    for (int a = 0; a < kAxes; ++a) bits |= shape[a] > 1 ? strides[a] : 0;
    return bits % width == 0;
  }
};

// Walks through a view's values in C order, without a division for each.
template <class Index>
class Cursor {
 public:
  SHARED Cursor(const View& view, Index first)
      : view_(view), stride_(view.strides[kRowAxis]), length_(Index(view.shape[kRowAxis])) {
    x_ = first % length_;
    first /= length_;
    address_ = view.data + x_ * stride_;
    UNROLLED
    for (int a = kRowAxis - 1; a >= 0; --a) {
      at_[a] = a ? first % Index(view.shape[a]) : first;
      first /= Index(view.shape[a]);
      address_ += at_[a] * view.strides[a];
    }
  }

  SHARED u8* address() const { return address_; }
  SHARED Index left_in_row() const { return length_ - x_; }

  SHARED void advance(Index values) {
    address_ += values * stride_;
    for (x_ += values; x_ >= length_; x_ -= length_) {
      address_ -= length_ * stride_;
      UNROLLED
      for (int a = kRowAxis - 1; a >= 0; --a) {
        address_ += view_.strides[a];
        if (++at_[a] < Index(view_.shape[a])) break;
        address_ -= view_.shape[a] * view_.strides[a];
        at_[a] = 0;
      }
    }
  }

 private:
  const View& view_;
  const i64 stride_;
  const Index length_;
  u8* address_;
  Index x_, at_[kRowAxis];
};
