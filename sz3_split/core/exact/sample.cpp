#include "exact/sample.hpp"

#include "common/lists.hpp"

namespace exact {
namespace {

constexpr int kValuesAPlane = 32;

struct Place {
  i64 at[kAxes];
  const u8* address;

  Place(const View& view, u32 sample) : address(view.data) {
    for (int a = 0; a < kAxes; ++a) {
      at[a] = view.shape[a] > 1 ? spline::draw(sample, a, view.shape[a]) : 0;
      address += at[a] * view.strides[a];
    }
  }
};

// Goes through a task's places, always in the same order. read(address) says what lies there.
template <class Read>
void visit(const SampleTask& task, Read read, Sample& sample) {
  const View& tile = task.tile;
  for (int number = 0; number < task.points; ++number) {
    const Place place(tile, number);
    Sample::Point point{};
    const Found own = read(place.address);
    for (int a = 0; a < kAxes; ++a)
      for (int back = 1; back <= lesser<i64>(place.at[a], 2); ++back)
        point.before[a][back - 1] = read(place.address - back * tile.strides[a]);
    point.own = own.value_or(0);
    if (own) sample.points.push_back(point);
  }
  sample.planes.resize(task.planes);
  for (size_t plane = 0; plane < sample.planes.size(); ++plane) {
    const View view = plane_of(tile, plane);
    for (int number = 0; number < kValuesAPlane; ++number)
      if (const Found own = read(Place(view, number).address)) sample.planes[plane].push_back(*own);
  }
}

}  // namespace

int points_for(const View& tile) { return clamped<i64>(tile.size() >> 9, 32, 160); }

List<Sample> take_samples(Device& device, Type type, const List<SampleTask>& tasks) {
  List<const u8*> addresses;
  for (const SampleTask& task : tasks) {
    Sample unused;
    visit(
        task, [&](const u8* address) { return addresses.push_back(address), Found(); }, unused);
  }
  const List<u64> values = device.gather(width_of(type), addresses);
  const u64* next = values.data();
  return with_type(type, [&](auto like) {
    using T = decltype(like);
    return each(tasks, [&](const SampleTask& task) {
      Sample sample{type, {}, {}};
      const auto read = [&](const u8*) {
        const u64 bits = *next++;
        return task.holes.includes<T>(number_of(from_bits<T>(bits))) ? Found() : bits;
      };
      visit(task, read, sample);
      return sample;
    });
  });
}

View plane_of(const View& tile, i64 plane) {
  if (plane_size_of(tile) == tile.size()) return tile;
  View own = tile;
  own.data += spline::offset_in(tile, plane, 0, 0);
  own.shape[0] = own.shape[1] = 1;
  return own;
}

Encoding encoding_of(Type type) {
  return with_type(type, [](auto like) {
    using Own = Traits<decltype(like)>;
    if constexpr (Own::kFloat) return Encoding{u32(-rough_log2(Own::kEpsilon)), true};
    return Encoding{0, Own::kSigned};
  });
}

}  // namespace exact
