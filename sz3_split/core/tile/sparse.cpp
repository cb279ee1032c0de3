#include "tile/sparse.hpp"

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "rans/repeats.hpp"

namespace {

// A bitmap that is being changed. Each change goes from one array to the other.
struct Changing {
  Tile tile;
  const u64* bits;
  u64* arrays[2];

  Changing(const Tile& of, const u64* first, Workspace& workspace) : tile(of), bits(first) {
    for (u64*& array : arrays) array = workspace.take<u64>(bitmap_words(tile.view.size()));
  }

  u64* spare() const { return arrays[bits == arrays[0]]; }
  void accept() { bits = spare(); }

  DifferenceTask copy() const { return {bits, spare(), tile.view.size(), 64, 64}; }

  // Pairs each bit with the one so many steps before it along an axis of the view.
  DifferenceTask along(int axis, i64 steps) const {
    const i64 stride = tile.view.dense_at(nullptr, 1).strides[axis];
    return {bits, spare(), tile.view.size(), steps * stride, tile.view.shape[axis] * stride};
  }

  // A payload numbers only the tile's own axes.
  u64 flag_of(int axis) const { return u64{1} << axis >> (kAxes - tile.axes); }

  rans::Task as_bytes() const {
    return {reinterpret_cast<u8*>(const_cast<u64*>(bits)),
            i64(ceil_div(tile.view.size(), 8)),
            1,
            false,
            {}};
  }
};

List<Marked<CodedBitmap>> places_of(const List<Marked<CodedValues>>& items) {
  return each(items, [](const Marked<CodedValues>& item) {
    return Marked<CodedBitmap>{item.tile, item.bits, &item.coded->places};
  });
}

// Returns how many bits of each were set.
List<i64> encode_and_count(Device& device, const List<Marked<CodedBitmap>>& items,
                           Workspace& workspace) {
  Workspace scratch(device.memory());
  List<Changing> bitmaps =
      each(items, [&](const auto& item) { return Changing(item.tile, item.bits, scratch); });
  const List<i64> counts =
      device.difference_and_count(each(bitmaps, [](const Changing& one) { return one.copy(); }));

  // Regions such as land repeat from plane to plane and row to row, so store only the changes.
  List<i64> fewest = counts;
  for (int axis = 0; axis < kAxes; ++axis) {
    const auto tried = those(bitmaps, [=](auto& one) { return one.tile.view.shape[axis] > 1; });
    const List<i64> changes =
        device.difference_and_count(each(tried, [=](auto* one) { return one->along(axis, 1); }));
    for (size_t i = 0; i < tried.size(); ++i) {
      const size_t item = tried[i] - bitmaps.data();
      if (changes[i] >= fewest[item]) continue;
      fewest[item] = changes[i];
      tried[i]->accept();
      items[item].coded->differenced_axes |= tried[i]->flag_of(axis);
    }
  }
  const List<Bytes> streams =
      device.encode_rans(each(bitmaps, [](auto& one) { return one.as_bytes(); }), workspace);
  for (size_t i = 0; i < items.size(); ++i) items[i].coded->stream = streams[i];
  return counts;
}

struct ValueLists {
  List<MoveTask> moves;
  List<rans::Task> streams;

  void add(Type type, const Tile& tile, const u64* places, i64 count, Workspace& workspace) {
    u8* values = workspace.take(count * width_of(type));
    moves.push_back({tile.view, places, values});
    streams.push_back({values, count, width_of(type), is_float(type), {}});
  }
};

}  // namespace

void encode_bitmaps(Device& device, const List<Marked<CodedBitmap>>& items, Workspace& workspace) {
  encode_and_count(device, items, workspace);
}

void encode_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items,
                         Workspace& workspace) {
  Workspace scratch(device.memory());
  const List<i64> counts = encode_and_count(device, places_of(items), workspace);
  ValueLists lists;
  List<CodedValues*> owners;
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto value = items[i].only_value) {
      const List<u8> stream =
          rans::encode_repeats(*value, counts[i], width_of(type), is_float(type));
      u8* const kept = workspace.take(stream.size());
      device.upload(kept, stream.data(), stream.size());
      items[i].coded->stream = {kept, i64(stream.size())};
    } else {
      lists.add(type, items[i].tile, items[i].bits, counts[i], scratch);
      owners.push_back(items[i].coded);
    }
  }
  device.take_values(width_of(type), lists.moves);
  const List<Bytes> streams = device.encode_rans(lists.streams, workspace);
  for (size_t i = 0; i < owners.size(); ++i) owners[i]->stream = streams[i];
}

List<i64> decode_bitmaps(Device& device, List<Marked<CodedBitmap>>& items, Workspace& workspace) {
  List<Changing> bitmaps;
  List<rans::Task> streams;
  for (const auto& item : items) {
    require_sound(item.coded->differenced_axes >> item.tile.axes == 0,
                  "its bitmap names an axis that the tile lacks");
    Changing& bitmap = bitmaps.emplace_back(item.tile, nullptr, workspace);
    bitmap.accept();
    streams.push_back(bitmap.as_bytes());
    streams.back().stream = item.coded->stream;
  }
  device.decode_rans(streams);

  // After the steps 1, 2, 4 and so on, each bit is the exclusive-or of all up to it along the axis.
  for (int axis = 0; axis < kAxes; ++axis) {
    for (i64 steps = 1;; steps *= 2) {
      const auto unfinished = those(bitmaps, [&](const Changing& one) {
        return items[&one - bitmaps.data()].coded->differenced_axes & one.flag_of(axis) &&
               steps < one.tile.view.shape[axis];
      });
      if (unfinished.empty()) break;
      device.difference(each(unfinished, [=](auto* one) { return one->along(axis, steps); }));
      for (Changing* one : unfinished) one->accept();
    }
  }
  // The copy also clears the bits past the tile's end.
  for (size_t i = 0; i < items.size(); ++i) items[i].bits = bitmaps[i].spare();
  return device.difference_and_count(each(bitmaps, [](const Changing& one) { return one.copy(); }));
}

void restore_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items) {
  Workspace scratch(device.memory());
  auto places = places_of(items);
  const List<i64> counts = decode_bitmaps(device, places, scratch);
  ValueLists lists;
  for (size_t i = 0; i < items.size(); ++i) {
    lists.add(type, items[i].tile, places[i].bits, counts[i], scratch);
    lists.streams[i].stream = items[i].coded->stream;
  }
  device.decode_rans(lists.streams);
  device.put_values(width_of(type), lists.moves);
}
