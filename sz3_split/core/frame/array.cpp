#include "frame/array.hpp"

#include <numeric>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "planes/axes.hpp"

namespace {

constexpr i64 kLargestBytes = i64{1} << 52;
constexpr size_t kCopiesAtOnce = 4096;

Array without_single_axes(Array array) {
  for (int a = array.shape.size() - 1; a >= 0; --a) {
    if (array.shape[a] != 1) continue;
    const u64 later = (u64{1} << (array.shape.size() - 1 - a)) - 1;
    array.plane_axes = (array.plane_axes & later) | (array.plane_axes >> 1 & ~later);
    array.shape.erase(array.shape.begin() + a);
    array.strides.erase(array.strides.begin() + a);
  }
  return array;
}

// Of the array's last axes, up to four.
View last_axes(const Array& array) {
  View view{array.data, {1, 1, 1, 1}, {0, 0, 0, width_of(array.type)}};
  for (int from = array.shape.size() - 1, to = kRowAxis; from >= 0 && to >= 0; --from, --to) {
    view.shape[to] = array.shape[from];
    view.strides[to] = array.strides[from];
  }
  return view;
}

}  // namespace

bool is_possible(Type type, const List<i64>& shape) {
  i64 bytes = width_of(type);
  for (const i64 length : shape) {
    if (length < 0 || length > kLargestBytes / bytes) return false;
    bytes *= greater<i64>(length, 1);
  }
  return shape.size() <= SZ3_SPLIT_MAX_AXES;
}

Array::Array(const void* values, const sz3_split_layout& layout)
    : data(static_cast<u8*>(const_cast<void*>(values))) {
  require_argument(is_type(layout.type), "the type is unknown");
  require_argument(0 <= layout.axes && layout.axes <= SZ3_SPLIT_MAX_AXES,
                   "an array may have up to 32 axes");
  require_argument(layout.shape || layout.axes == 0, "the shape is missing");
  type = Type(layout.type);
  shape.assign(layout.shape, layout.shape + layout.axes);
  require_argument(is_possible(type, shape), "an array may hold up to 2^52 bytes");
  plane_axes = plane_axes_of(shape);
  strides.resize(layout.axes);
  i64 dense = width_of(type);
  for (int a = layout.axes - 1; a >= 0; dense *= shape[a--])
    strides[a] = layout.strides ? layout.strides[a] : dense;
}

i64 Array::size() const {
  return std::accumulate(shape.begin(), shape.end(), i64{1}, std::multiplies<>());
}

Folded::Folded(Device& device, const Array& array)
    : device_(device), array_(array.shape.size() > kAxes ? without_single_axes(array) : array) {
  const int axes = array_.shape.size();
  tile_ = {last_axes(array_), clamped(axes, 1, kAxes)};
  tile_.plane_axes = {array_.plane_axes};
  bool merges = true;
  for (int a = axes - kAxes - 1; a >= 0; --a) {
    merges &= array_.strides[a] == tile_.view.shape[0] * tile_.view.strides[0];
    tile_.view.shape[0] *= array_.shape[a];
  }
  if (merges || array.size() == 0) return;
  copy_ = Buffer(device.memory(), array.bytes());
  tile_.view = tile_.view.dense_at(copy_.data(), width_of(array.type));
}

void Folded::copy(bool loads) const {
  if (!copy_.data()) return;
  const int width = width_of(array_.type);
  const View first = last_axes(array_);
  const i64 count = array_.size() / first.size();
  List<CopyTask> tasks;
  for (i64 block = 0; block < count; ++block) {
    View own = first;
    i64 rest = block;
    for (int a = array_.shape.size() - kAxes - 1; a >= 0; rest /= array_.shape[a--])
      own.data += rest % array_.shape[a] * array_.strides[a];
    const View dense = own.dense_at(copy_.data() + block * own.size() * width, width);
    tasks.push_back(loads ? CopyTask{dense, own} : CopyTask{own, dense});
    if (tasks.size() == kCopiesAtOnce || block + 1 == count)
      copy_values(device_, array_.type, std::exchange(tasks, {}));
  }
}

void copy_values(Device& device, Type type, const List<CopyTask>& tasks) {
  const int width = width_of(part_type(type));
  for (const Part part : parts_of(type)) {
    device.copy(width, each(tasks, [=](const CopyTask& task) {
                  return CopyTask{Tile{task.to, kAxes}.of(part, width).view,
                                  Tile{task.from, kAxes}.of(part, width).view};
                }));
  }
}
