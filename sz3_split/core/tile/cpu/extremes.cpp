// The range of a tile's values, in one sweep where NumPy needs two.
#include <initializer_list>
#include <limits>

#include "common/host.hpp"

namespace {

// Calls body with a value of the type that has this NumPy kind and width.
template <class Body>
void with_type(i64 kind, i64 width, Body body) {
  if (kind == 'f') return width == 4 ? body(float{}) : body(double{});
  if (width == 1) return kind == 'i' ? body(i8{}) : body(u8{});
  if (width == 2) return kind == 'i' ? body(i16{}) : body(u16{});
  if (width == 4) return kind == 'i' ? body(i32{}) : body(u32{});
  return kind == 'i' ? body(i64{}) : body(u64{});
}

template <class T>
void find_extremes(const u8* values, size_t count, T* out) {
  typedef T Vector __attribute__((vector_size(32)));
  constexpr size_t kEach = sizeof(Vector) / sizeof(T);
  const Vector first = load<T>(values) - Vector{};
  Vector low[2] = {first, first}, high[2] = {first, first};
  auto unordered = first != first;
  size_t i = 0;
  for (; i + 2 * kEach <= count; i += 2 * kEach) {
    for (int half : {0, 1}) {
      const auto next = load<Vector>(values + (i + half * kEach) * sizeof(T));
      low[half] = low[half] < next ? low[half] : next;
      high[half] = high[half] > next ? high[half] : next;
      unordered |= next != next;
    }
  }
  T least = first[0], greatest = first[0];
  bool any_nan = false;
  const auto meet = [&](T value) {
    least = value < least ? value : least;
    greatest = value > greatest ? value : greatest;
    any_nan |= value != value;
  };
  for (; i < count; ++i) meet(load<T>(values + i * sizeof(T)));
  for (size_t lane = 0; lane < kEach; ++lane) {
    for (const Vector& found : {low[0], low[1], high[0], high[1]}) meet(found[lane]);
    any_nan |= unordered[lane] != 0;
  }
  out[0] = any_nan ? std::numeric_limits<T>::quiet_NaN() : least;
  out[1] = any_nan ? std::numeric_limits<T>::quiet_NaN() : greatest;
}

}  // namespace

// The least and the greatest of one or more values. Both are NaN if any value is.
EXPORT void szs_extremes(const u8* values, i64 kind, i64 width, i64 count, void* out) {
  const DefaultFloatMode mode;
  with_type(kind, width,
            [=](auto value) { find_extremes(values, count, static_cast<decltype(value)*>(out)); });
}
