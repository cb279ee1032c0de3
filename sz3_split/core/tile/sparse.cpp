#include "tile/sparse.hpp"

#include "common/failure.hpp"
#include "common/lists.hpp"

namespace {

// Fewer holes of one value are not worth a bitmap, which takes some hundred bytes in a large tile.
constexpr i64 kFewestForMarker = 256;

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

  DifferenceTask copy() const { return {bits, spare(), tile.view.size(), 64, 64, bits}; }

  // Pairs each bit with the one so many steps before it along an axis of the view.
  DifferenceTask along(int axis, i64 steps) const {
    const i64 stride = tile.view.dense_at(nullptr, 1).strides[axis];
    return {bits, spare(), tile.view.size(), steps * stride, tile.view.shape[axis] * stride, bits};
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

template <class Coded>
List<Marked<CodedBitmap>> places_of(const List<Marked<Coded>>& items) {
  return each(items, [](const Marked<Coded>& item) {
    return Marked<CodedBitmap>{item.tile, item.bits, &item.coded->places};
  });
}

// A bitmap that is to go through rANS.
struct Dense {
  Changing bitmap;
  i64 set_bits;
  CodedBitmap* coded;
};

void encode_dense(Device& device, List<Dense> items, Workspace& workspace) {
  // Regions such as land repeat from plane to plane and row to row, so store only the changes.
  for (int axis = 0; axis < kAxes; ++axis) {
    const auto tried =
        those(items, [=](const Dense& one) { return one.bitmap.tile.view.shape[axis] > 1; });
    const List<i64> changes = device.difference_and_count(
        each(tried, [=](const Dense* one) { return one->bitmap.along(axis, 1); }));
    for (size_t i = 0; i < tried.size(); ++i) {
      Dense& item = *tried[i];
      if (changes[i] >= item.set_bits) continue;
      item.set_bits = changes[i];
      item.bitmap.accept();
      item.coded->differenced_axes |= item.bitmap.flag_of(axis);
    }
  }
  const List<Bytes> streams = device.encode_rans(
      each(items, [](const Dense& one) { return one.bitmap.as_bytes(); }), workspace);
  for (size_t i = 0; i < items.size(); ++i) items[i].coded->stream = streams[i];
}

// Returns how many bits of each were set.
List<i64> encode_and_count(Device& device, const List<Marked<CodedBitmap>>& items,
                           Workspace& workspace) {
  Workspace scratch(device.memory());
  const List<Changing> bitmaps =
      each(items, [&](const auto& item) { return Changing(item.tile, item.bits, scratch); });
  const List<i64> counts =
      device.difference_and_count(each(bitmaps, [](const Changing& one) { return one.copy(); }));
  List<ListTask> lists;
  List<Dense> dense;
  for (size_t i = 0; i < items.size(); ++i) {
    const i64 bits = items[i].tile.view.size(), list_size = counts[i] * sizeof(u32);
    // rANS's states take about as much as the longest list, and a small bitmap is stored as it is.
    if (counts[i] > CodedBitmap::kLongestList || list_size > bits / 8 || bits >> 32) {
      dense.push_back({bitmaps[i], counts[i], items[i].coded});
      continue;
    }
    *items[i].coded = {CodedBitmap::kList, {workspace.take(list_size), list_size}};
    lists.push_back({bitmaps[i].spare(), bits, items[i].coded->stream});
  }
  device.list_bits(lists);
  encode_dense(device, std::move(dense), workspace);
  return counts;
}

// Makes each bit the exclusive-or of all up to it along an axis, by the steps 1, 2, 4 and so on. A
// sequential device can build on its own results, once a step reaches into an earlier word.
void accumulate(Device& device, int axis, List<Changing*> bitmaps) {
  for (i64 steps = 1; !bitmaps.empty(); steps *= 2) {
    List<DifferenceTask> tasks;
    for (Changing* bitmap : std::exchange(bitmaps, {})) {
      if (steps >= bitmap->tile.view.shape[axis]) continue;
      DifferenceTask& task = tasks.emplace_back(bitmap->along(axis, steps));
      bitmap->accept();
      if (device.is_sequential() && task.distance >= 64) {
        task.earlier = task.to;
      } else {
        bitmaps.push_back(bitmap);
      }
    }
    device.difference(tasks);
  }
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
  for (size_t i = 0; i < items.size(); ++i)
    lists.add(type, items[i].tile, items[i].bits, counts[i], scratch);
  device.take_values(width_of(type), lists.moves);
  const List<Bytes> streams = device.encode_rans(lists.streams, workspace);
  for (size_t i = 0; i < items.size(); ++i) items[i].coded->stream = streams[i];
}

void encode_holes(Device& device, Type type, List<Holes> tiles, Workspace& workspace) {
  Workspace scratch(device.memory());
  List<Marked<CodedBitmap>> markers;
  const auto add_marker = [&](Holes& holes, u64 value, const u64* places, i64 count) {
    Payload& payload = *holes.payload;
    CodedMarker& marker = payload.markers[payload.marker_count++];
    payload.flags |= Payload::kMarkers;
    marker.value = value;
    markers.push_back({holes.tile, places, &marker.places});
    holes.count -= count;
  };
  for (Holes& holes : tiles)
    if (holes.only_value) add_marker(holes, *holes.only_value, holes.bits, holes.count);

  for (size_t turn = 0;; ++turn) {
    const auto open = those(tiles, [=](const Holes& holes) {
      return turn < holes.likely_values.size() && holes.count >= kFewestForMarker &&
             holes.payload->marker_count < Payload::kMostMarkers;
    });
    if (open.empty()) break;
    const List<SplitTask> splits = each(open, [&](const Holes* holes) {
      const i64 words = bitmap_words(holes->tile.view.size());
      return SplitTask{holes->tile.view, holes->bits, holes->likely_values[turn],
                       scratch.take<u64>(words), scratch.take<u64>(words)};
    });
    const List<i64> counts = device.split_places(width_of(type), splits);
    for (size_t i = 0; i < open.size(); ++i) {
      if (counts[i] < kFewestForMarker) continue;
      add_marker(*open[i], splits[i].value, splits[i].matches, counts[i]);
      open[i]->bits = splits[i].others;
    }
  }
  encode_bitmaps(device, markers, workspace);

  List<Marked<CodedValues>> masks;
  for (const Holes* holes : those(tiles, [](const Holes& one) { return one.count > 0; })) {
    holes->payload->flags |= Payload::kMask;
    masks.push_back({holes->tile, holes->bits, &holes->payload->mask});
  }
  encode_exact_values(device, type, masks, workspace);
}

List<i64> decode_bitmaps(Device& device, List<Marked<CodedBitmap>>& items, Workspace& workspace) {
  List<Changing> bitmaps;
  List<rans::Task> streams;
  List<ListTask> lists;
  for (const auto& item : items) {
    const auto& [axes, stream] = *item.coded;
    Changing& bitmap = bitmaps.emplace_back(item.tile, nullptr, workspace);
    if (axes == CodedBitmap::kList) {
      require_sound(stream.size % 4 == 0 && stream.size / 4 <= CodedBitmap::kLongestList,
                    "its list of places has the wrong size");
      lists.push_back({bitmap.spare(), item.tile.view.size(), stream});
      bitmap.accept();
      continue;
    }
    require_sound(axes >> item.tile.axes == 0, "its bitmap names an axis that the tile lacks");
    bitmap.accept();
    streams.push_back(bitmap.as_bytes());
    streams.back().stream = stream;
  }
  device.unlist_bits(lists);
  device.decode_rans(streams);

  for (int axis = 0; axis < kAxes; ++axis) {
    accumulate(device, axis, those(bitmaps, [&](const Changing& one) {
                 return items[&one - bitmaps.data()].coded->differenced_axes & one.flag_of(axis);
               }));
  }
  // The copy also clears the bits past the tile's end.
  for (size_t i = 0; i < items.size(); ++i) items[i].bits = bitmaps[i].spare();
  const List<i64> counts =
      device.difference_and_count(each(bitmaps, [](const Changing& one) { return one.copy(); }));
  for (size_t i = 0; i < items.size(); ++i)
    require_sound(items[i].coded->differenced_axes != CodedBitmap::kList ||
                      counts[i] == items[i].coded->stream.size / 4,
                  "its list has a place twice, or one outside the tile");
  return counts;
}

void restore_markers(Device& device, Type type, const List<Marked<CodedMarker>>& items) {
  Workspace scratch(device.memory());
  auto places = places_of(items);
  decode_bitmaps(device, places, scratch);
  List<FillTask> fills;
  for (size_t i = 0; i < items.size(); ++i)
    fills.push_back({items[i].tile.view, places[i].bits, items[i].coded->value});
  device.fill_places(width_of(type), fills);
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
