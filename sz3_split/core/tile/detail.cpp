#include "tile/detail.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "tile/plane.hpp"

using namespace detail;
using planes::Scaling, planes::Stage, planes::Sums;

namespace {

constexpr double kLargestInteger = 0x1p49;

constexpr int kMostShifts = 4, kMostAttempts = 10;

Type work_type(const CodedPlanes& coded) {
  return coded.reach > kNarrowReach ? SZ3_SPLIT_FLOAT64 : SZ3_SPLIT_FLOAT32;
}

Transform work_transform(const CodedPlanes& coded) {
  const Type type = work_type(coded);
  Payload plain{};
  plain.flags = u32(Kind::kPlain) | Payload::kLimits;
  plain.low = nearest_bits(type, -double(coded.reach));
  plain.high = nearest_bits(type, double(coded.reach));
  return transform_of(type, plain);
}

planes::Task task_for(Type type, const View& values, const Payload& payload, const View& work,
                      const void* scales) {
  return {values,
          {u32(payload.planes.axes)},
          {},
          work,
          work_type(payload.planes) == SZ3_SPLIT_FLOAT64,
          static_cast<const Scaling*>(scales),
          to_double(type, payload.low),
          to_double(type, payload.high),
          0};
}

struct Item {
  Draft* draft;
  Missing holes;
  List<Plane> planes;
  // Those of the present attempt.
  View work, restored, decoded;
  CodedBody body;
  u64* misses;
  bool must_be_coded_again;

  i64 patches() const {
    i64 count = 0;
    for (const Plane& plane : planes) count += plane.patches();
    return count;
  }
};

class ScaledEncoder {
 public:
  ScaledEncoder(const Coder& coder, const Settings& settings, Workspace& kept, Workspace& bitmaps)
      : coder_(coder),
        device_(coder.device),
        settings_(settings),
        type_(settings.type),
        kept_(kept),
        bitmaps_(bitmaps) {}

  void encode(const List<Draft*>& drafts) {
    List<Item> items = survey(drafts);
    List<Item*> open = those(items, [](const Item&) { return true; });
    for (int attempts = 0; !open.empty(); ++attempts) {
      List<Item*> tried;
      for (Item* item : open)
        attempts < kMostAttempts&& is_worth_coding(*item) ? tried.push_back(item)
                                                          : item->draft->give_up();
      Workspace scratch(device_.memory());
      run_codec(tried, scratch);
      judge(tried, attempts == 0, scratch);
      open.clear();
      List<Item*> done;
      for (Item* item : tried) (item->must_be_coded_again ? open : done).push_back(item);
      for (Item* item : open) kept_.give_back(item->body.stream.data);
      finish(done);
    }
  }

 private:
  List<Item> survey(const List<Draft*>& drafts) const {
    List<Item> items = each(drafts, [&](Draft* draft) {
      draft->payload.planes.axes = draft->tile.plane_axes.bits;
      Item item{};
      item.draft = draft, item.holes = holes_of(*draft);
      return item;
    });
    List<planes::Task> tasks =
        each(items, [&](const Item& item) { return task_of(item, {}, nullptr); });
    // A marker may be a true value, as the 0 of rain is, or a far one that stands for none. So the
    // detail is found with the markers too, and the lesser counts.
    List<size_t> marked;
    for (size_t i = 0; i < items.size(); ++i) {
      if (!drafts[i]->has_hidden_values) continue;
      marked.push_back(i);
      tasks.push_back(tasks[i]);
      tasks.back().missing = settings_.missing();
    }
    List<List<Sums>> found = device_.run_planes(Stage::kSurvey, type_, tasks);
    for (size_t m = 0; m < marked.size(); ++m) {
      for (size_t p = 0; p < found[marked[m]].size(); ++p) {
        double& own = found[marked[m]][p].detail;
        own = lesser(own, found[items.size() + m][p].detail);
      }
    }
    for (size_t i = 0; i < items.size(); ++i) {
      const double low = to_double(type_, drafts[i]->found.low);
      items[i].planes = each(found[i], [&](const Sums& one) { return Plane(settings_, one, low); });
    }
    return items;
  }

  Missing holes_of(const Draft& draft) const {
    const u64 low = draft.found.low, high = draft.found.high;
    Missing holes{low, high, 0, {}};
    const Kept kept = settings_.kept();
    List<u64> all(draft.missing.markers, draft.missing.markers + draft.missing.marker_count);
    all.insert(all.end(), kept.values, kept.values + kept.count);
    for (const u64 value : all)
      if (lies_within(type_, value, low, high)) holes.add(value);
    return holes;
  }

  planes::Task task_of(const Item& item, const View& other, const void* scales) const {
    planes::Task task = task_for(type_, item.draft->tile.view, item.draft->payload, other, scales);
    task.missing = item.holes;
    task.origin_size = settings_.origin_size();
    return task;
  }

  bool is_worth_coding(const Item& item) const {
    const auto is_lossy = [&](const Plane& one) {
      return one.bound() > (is_float(type_) ? 0 : 0.999);
    };
    if (std::none_of(item.planes.begin(), item.planes.end(), is_lossy)) return false;
    if (is_float(type_)) return 2 * item.patches() <= item.draft->values();
    const Survey& found = item.draft->found;
    return item.patches() == 0 &&
           greater(-to_double(type_, found.low), to_double(type_, found.high)) <= kLargestInteger;
  }

  // Each item's table, on the device.
  List<Bytes> upload(const List<Item*>& items, Scaling (Plane::*entry)() const,
                     Workspace& workspace) {
    List<Scaling> all;
    for (const Item* item : items)
      for (const Plane& plane : item->planes) all.push_back((plane.*entry)());
    const u8* next = reinterpret_cast<u8*>(workspace.take<Scaling>(all.size()));
    device_.upload(const_cast<u8*>(next), all.data(), all.size() * sizeof(Scaling));
    return each(items, [&](const Item* item) {
      const i64 size = item->planes.size() * sizeof(Scaling);
      return Bytes{std::exchange(next, next + size), size};
    });
  }

  bool needs_guard(const Item& item) const {
    return item.draft->has_stand_ins || item.patches() > 0;
  }

  bool needs_judge(const Item& item) const {
    return needs_guard(item) || settings_.compressor == Compressor::kZfp ||
           !std::all_of(item.planes.begin(), item.planes.end(),
                        std::mem_fn(&Plane::is_mean_certain));
  }

  BodyToEncode body_for(Item& item, Workspace& scratch) const {
    Draft& draft = *item.draft;
    CodedPlanes& coded = draft.payload.planes;
    coded.reach = 0;
    for (const Plane& plane : item.planes)
      coded.reach = greater(coded.reach, u64(plane.reach()) + 2);
    const Transform transform = work_transform(coded);
    const int width = work_width(transform);
    item.work = dense_like(draft.tile.view, width, scratch);
    item.restored = needs_judge(item) ? dense_like(item.work, width, scratch) : View{};
    const double reach = coded.reach, bound = 1 - reach * (transform.is_wide ? 0x1p-50 : 0x1p-23);
    return {{item.work, draft.tile.axes},
            transform,
            {bound, -reach, reach, 0, draft.work.style, 0, 0},
            draft.holes,
            draft.values(),
            true,
            nullptr,
            item.restored.data,
            0};
  }

  void run_codec(const List<Item*>& items, Workspace& scratch) {
    const List<BodyToEncode> bodies =
        each(items, [&](Item* item) { return body_for(*item, scratch); });
    const List<Bytes> tables = upload(items, &Plane::unshifted, scratch);
    List<planes::Task> tasks;
    for (size_t i = 0; i < items.size(); ++i)
      tasks.push_back(task_of(*items[i], items[i]->work, tables[i].data));
    device_.run_planes(Stage::kScale, type_, tasks);
    for (const Type type : {SZ3_SPLIT_FLOAT32, SZ3_SPLIT_FLOAT64}) {
      List<BodyToEncode> own;
      List<Item*> owners;
      for (size_t i = 0; i < items.size(); ++i)
        if (work_type(items[i]->draft->payload.planes) == type)
          own.push_back(bodies[i]), owners.push_back(items[i]);
      if (own.empty()) continue;
      const List<CodedBody> coded = encode_bodies(coder_, type, own, kept_);
      for (size_t i = 0; i < own.size(); ++i) owners[i]->body = coded[i];
    }
  }

  // Shifts planes until their means hold, or else marks their tiles for another attempt.
  void judge(const List<Item*>& all, bool is_first, Workspace& scratch) {
    List<Item*> open;
    for (Item* item : all) {
      item->must_be_coded_again = false;
      item->draft->misses = nullptr;
      for (Plane& plane : item->planes) plane.forget_shifts();
      if (!item->restored.data) continue;
      // The work has served, and is at least as large unless it is narrower than the values.
      const int width = width_of(type_);
      item->decoded = width <= item->work.strides[kRowAxis]
                          ? item->work.dense_at(item->work.data, width)
                          : dense_like(item->work, width, scratch);
      open.push_back(item);
    }
    for (int shifts = 0; !open.empty(); ++shifts) {
      const List<Item*> items = std::exchange(open, {});
      const List<List<Sums>> found = decode_and_check(items, scratch);
      for (size_t i = 0; i < items.size(); ++i)
        if (adjust(*items[i], found[i], shifts < kMostShifts, is_first)) open.push_back(items[i]);
    }
  }

  List<List<Sums>> decode_and_check(const List<Item*>& items, Workspace& scratch) {
    const List<Bytes> tables = upload(items, &Plane::scale, scratch);
    List<planes::Task> back, checks;
    List<Item*> guarded;
    for (size_t i = 0; i < items.size(); ++i) {
      const Item& item = *items[i];
      back.push_back(
          task_for(type_, item.decoded, item.draft->payload, item.restored, tables[i].data));
      checks.push_back(task_of(item, item.decoded, tables[i].data));
      if (needs_guard(item)) guarded.push_back(items[i]);
    }
    device_.run_planes(Stage::kUnscale, type_, back);
    patch(guarded);
    return device_.run_planes(Stage::kCheck, type_, checks);
  }

  // Finds the values that have reached a marker or a kept one, and those of exact planes, which
  // are NaN. It patches them as a decoder will.
  void patch(const List<Item*>& items) {
    if (items.empty()) return;
    const int width = width_of(type_);
    const List<Comparison> found = device_.compare(
        type_, each(items, [&](Item* item) {
          Draft& draft = *item->draft;
          if (!item->misses) item->misses = bitmap_for(draft, bitmaps_);
          if (draft.has_stand_ins && !draft.patches.data())
            draft.patches = Buffer(device_.memory(), draft.tile.view.size() * width);
          const Tolerance any{Tolerance::kDistance, Traits<double>::kLargest, ~u64{0}, 0};
          return CompareTask{draft.tile.view,
                             item->decoded.data,
                             draft.holes,
                             draft.missing,
                             any,
                             transform_of(type_, draft.payload),
                             item->misses,
                             draft.kept,
                             draft.patches.data(),
                             nullptr,
                             {},
                             draft.found.low,
                             draft.found.high};
        }));
    Workspace lists(device_.memory());
    List<MoveTask> takes, puts;
    for (size_t i = 0; i < items.size(); ++i) {
      Draft& draft = *items[i]->draft;
      draft.misses = found[i].misses ? items[i]->misses : nullptr;
      if (!draft.misses) continue;
      const View& tile = draft.tile.view;
      u8* const values = lists.take(found[i].misses * width);
      takes.push_back({draft.has_stand_ins ? tile.dense_at(draft.patches.data(), width) : tile,
                       draft.misses, values});
      puts.push_back({items[i]->decoded, draft.misses, values});
    }
    device_.take_values(width, takes);
    device_.put_values(width, puts);
  }

  // Returns whether the tile must be checked again.
  static bool adjust(Item& item, const List<Sums>& found, bool may_shift, bool is_first) {
    double errors = 0, magnitudes = 0;
    for (size_t p = 0; p < found.size(); ++p)
      errors += found[p].errors, magnitudes += item.planes[p].magnitudes();
    const double share =
        absolute(errors) <= kShareOfTile * magnitudes ? kShareOfPlane : kShareOfTile / 2;
    bool has_changed = false;
    for (size_t p = 0; p < found.size(); ++p) {
      Plane& plane = item.planes[p];
      const bool keeps_bound = found[p].violations == 0;
      if (keeps_bound && absolute(found[p].errors) <= share * plane.magnitudes()) continue;
      has_changed = true;
      if (keeps_bound && may_shift && plane.shift_against(found[p].errors)) continue;
      plane.tighten(is_first && keeps_bound);
      item.must_be_coded_again = true;
    }
    return has_changed && !item.must_be_coded_again;
  }

  void finish(const List<Item*>& items) {
    const List<Bytes> tables = upload(items, &Plane::scale, kept_);
    for (size_t i = 0; i < items.size(); ++i) {
      Draft& draft = *items[i]->draft;
      items[i]->body.put_into(draft.payload);
      draft.payload.planes.scales = tables[i];
      List<double> bounds = each(items[i]->planes, std::mem_fn(&Plane::bound));
      std::sort(bounds.begin(), bounds.end());
      draft.usual_bound = bounds[bounds.size() / 2];
      draft.widest_bound = bounds.back();
    }
  }

  const Coder& coder_;
  Device& device_;
  const Settings& settings_;
  const Type type_;
  Workspace &kept_, &bitmaps_;
};

void require_fit(const CodedPlanes& coded, const View& tile) {
  require_sound(
      coded.axes < 1 << kAxes && set_bits(coded.axes) <= 2 && coded.reach <= kWideReach &&
          coded.scales.size == planes::Axes{u32(coded.axes)}.count(tile) * i64{sizeof(Scaling)},
      "its bounds do not suit its planes");
}

}  // namespace

void encode_scaled(const Coder& coder, const Settings& settings, const List<Draft*>& drafts,
                   Workspace& kept, Workspace& bitmaps) {
  if (!drafts.empty()) ScaledEncoder(coder, settings, kept, bitmaps).encode(drafts);
}

void decode_scaled(const Coder& coder, Type type, const List<ScaledToDecode>& tiles) {
  if (tiles.empty()) return;
  Workspace scratch(coder.device.memory());
  List<BodyToDecode> bodies[2];  // Of float32 and float64.
  List<CopyBytesTask> tables;
  const List<planes::Task> tasks = each(tiles, [&](const ScaledToDecode& one) {
    const CodedPlanes& coded = one.payload->planes;
    require_fit(coded, one.tile.view);
    const Transform transform = work_transform(coded);
    const View work = dense_like(one.tile.view, work_width(transform), scratch);
    bodies[transform.is_wide].push_back(
        {{work, one.tile.axes}, transform, one.payload, nullptr, one.holes});
    tables.push_back({scratch.take(coded.scales.size), coded.scales});
    return task_for(type, one.tile.view, *one.payload, work, tables.back().to);
  });
  coder.device.copy_bytes(tables);
  decode_bodies(coder, SZ3_SPLIT_FLOAT32, bodies[0]);
  decode_bodies(coder, SZ3_SPLIT_FLOAT64, bodies[1]);
  coder.device.run_planes(Stage::kUnscale, type, tasks);
}

void read_bounds(Type type, Bytes bytes, const Tile& bounds) {
  for (const Part part : parts_of(type)) {
    const Payload payload = ReadTask{bytes, part, width_of(part_type(type))}.read();
    require_sound(payload.is_whole, "its payload is cut short");
    if (!payload.has(Payload::kScaled)) continue;
    const View out = bounds.of(part, sizeof(double)).view;
    require_fit(payload.planes, out);
    const planes::Axes axes{u32(payload.planes.axes)};
    for (i64 plane = 0; plane < axes.count(out); ++plane) {
      u8* const entry = axes.plane(out, plane).data;
      const Scaling scale = load<Scaling>(payload.planes.scales.data + plane * sizeof(Scaling));
      store(entry, greater(load<double>(entry), scale.bound()));
    }
  }
}
