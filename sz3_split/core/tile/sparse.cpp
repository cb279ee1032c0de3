#include "tile/sparse.hpp"

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "tile/raster.hpp"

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
    return Marked<CodedBitmap>{item.tile, item.bits, &item.coded->places, item.dear_from};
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

// The outline of a coast or a storm takes about half the bytes there.
void try_raster(Device& device, List<Marked<CodedBitmap>> items, Workspace& workspace) {
  const auto dear =
      those(items, [](const auto& one) { return one.coded->stream.size >= one.dear_from; });
  if (dear.empty()) return;
  const List<Bytes> streams = device.encode_rasters(
      each(dear, [](const auto* one) { return raster_of_bitmap(one->tile.view, one->bits); }),
      workspace);
  for (size_t i = 0; i < dear.size(); ++i) {
    CodedBitmap rival{CodedBitmap::kRaster, streams[i]};
    if (rival.stream.size < dear[i]->coded->stream.size) std::swap(rival, *dear[i]->coded);
    workspace.give_back(rival.stream.data);
  }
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

// The items' bits have been decoded, and counted.
void put_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items,
                      const List<i64>& counts) {
  Workspace scratch(device.memory());
  ValueLists lists;
  for (size_t i = 0; i < items.size(); ++i) {
    lists.add(type, items[i].tile, items[i].bits, counts[i], scratch);
    lists.streams[i].stream = items[i].coded->stream;
  }
  device.decode_rans(lists.streams);
  device.put_values(width_of(type), lists.moves);
}

template <class Coded>
List<i64> decode_places(Device& device, List<Marked<Coded>>& items, Workspace& workspace) {
  if (items.empty()) return {};
  auto places = places_of(items);
  const List<i64> counts = decode_bitmaps(device, places, workspace);
  for (size_t i = 0; i < items.size(); ++i) items[i].bits = places[i].bits;
  return counts;
}

}  // namespace

List<i64> encode_bitmaps(Device& device, const List<Marked<CodedBitmap>>& items,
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
  try_raster(device, items, workspace);
  return counts;
}

void encode_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items,
                         Workspace& workspace) {
  Workspace scratch(device.memory());
  const List<i64> counts = encode_bitmaps(device, places_of(items), workspace);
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
    markers.push_back({holes.tile, places, &marker.places, holes.dear_from});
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
    masks.push_back({holes->tile, holes->bits, &holes->payload->mask, holes->dear_from});
  }
  encode_exact_values(device, type, masks, workspace);
}

List<i64> decode_bitmaps(Device& device, List<Marked<CodedBitmap>>& items, Workspace& workspace) {
  List<Changing> bitmaps;
  List<rans::Task> streams;
  List<ListTask> lists;
  Rasters rasters;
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
    if (axes == CodedBitmap::kRaster) {
      rasters.push_back(raster_of_bitmap(item.tile.view, bitmap.spare(), stream));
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
  device.decode_rasters(rasters);

  for (int axis = 0; axis < kAxes; ++axis) {
    accumulate(device, axis, those(bitmaps, [&](const Changing& one) {
                 const u64 axes = items[&one - bitmaps.data()].coded->differenced_axes;
                 return axes < CodedBitmap::kList && axes & one.flag_of(axis);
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

void restore_exact_values(Device& device, Type type, List<Marked<CodedValues>> items) {
  Workspace scratch(device.memory());
  const List<i64> counts = decode_places(device, items, scratch);
  put_exact_values(device, type, items, counts);
}

HoleDecoder::HoleDecoder(Device& device, Type type, List<Payload>& payloads,
                         const List<Tile>& tiles)
    : device_(device), type_(type), scratch_(device.memory()), holes_(payloads.size()) {
  List<Marked<CodedMarker>> markers;
  for (size_t i = 0; i < payloads.size(); ++i) {
    Payload& payload = payloads[i];
    for (u64 turn = 0; turn < payload.marker_count; ++turn)
      markers.push_back({tiles[i], nullptr, payload.markers + turn});
    if (payload.has(Payload::kMask)) masks_.push_back({tiles[i], nullptr, &payload.mask});
  }
  decode_places(device, markers, scratch_);
  mask_counts_ = decode_places(device, masks_, scratch_);

  // An encoder's bitmaps never overlap, so their exclusive-or has all their bits.
  List<DifferenceTask> unions[Payload::kMostMarkers + 1];
  auto marker = markers.begin();
  auto mask = masks_.begin();
  for (size_t i = 0; i < payloads.size(); ++i) {
    const View& view = tiles[i].view;
    const auto add = [&](u64 turn, const u64* bits) {
      if (!payloads[i].skips_holes()) return;
      if (!holes_[i]) return void(holes_[i] = bits);
      u64* const both = scratch_.take<u64>(bitmap_words(view.size()));
      unions[turn].push_back({bits, both, view.size(), 0, 64, std::exchange(holes_[i], both)});
    };
    for (u64 turn = 0; turn < payloads[i].marker_count; ++turn, ++marker) {
      fills_[turn].push_back({view, marker->bits, marker->coded->value});
      add(turn, marker->bits);
    }
    if (payloads[i].has(Payload::kMask)) add(Payload::kMostMarkers, mask++->bits);
  }
  for (const List<DifferenceTask>& tasks : unions)
    if (!tasks.empty()) device.difference(tasks);
}

void HoleDecoder::restore() {
  for (const List<FillTask>& fills : fills_)
    if (!fills.empty()) device_.fill_places(width_of(type_), fills);
  put_exact_values(device_, type_, masks_, mask_counts_);
}
