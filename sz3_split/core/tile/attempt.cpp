#include "tile/attempt.hpp"

#include <algorithm>
#include <cmath>

#include "common/lists.hpp"

namespace {

// A tile before the guard.
struct Guarded {
  Draft* draft;
  Attempt* attempt;
  u8* restored;  // What the codec's decoder will give.
  u8* decoded;   // Room for the values that those stand for, once it is needed.
  u64* misses;
};

class Guard {
 public:
  Guard(const Coder& coder, const Settings& settings, Workspace& scratch)
      : coder_(coder), settings_(settings), type_(settings.type), scratch_(scratch) {}

  void judge(List<Guarded>& tiles) {
    const auto by_guard = [](const Guarded& one) {
      return one.draft->mean_check != MeanCheck::kByCodec;
    };
    check_patches(
        those(tiles, [&](auto& one) { return !by_guard(one) && one.attempt->mean.holds; }));
    find_shifts(those(tiles, by_guard));
  }

 private:
  // Finds the misses of tiles whose mean holds by the codec's sum, which spares the guard its own.
  // Many patches leave that in doubt.
  void check_patches(const List<Guarded*>& tiles) {
    const List<Comparison> found = compare(tiles, List<double>(tiles.size()));
    for (size_t i = 0; i < tiles.size(); ++i) {
      note(*tiles[i], found[i]);
      Draft& draft = *tiles[i]->draft;
      if (!judge_by_codec(settings_, draft, tiles[i]->attempt->body.errors, found[i].misses).holds)
        draft.mean_check = MeanCheck::kByGuard;
    }
  }

  // Finds the misses of each tile, and the shift that keeps its mean.
  void find_shifts(const List<Guarded*>& all) {
    const List<Comparison> unshifted = compare(all, List<double>(all.size()));
    List<ShiftSearch> searches;
    for (size_t i = 0; i < all.size(); ++i) {
      note(*all[i], unshifted[i]);
      searches.emplace_back(settings_, *all[i]->draft, unshifted[i], all[i]->attempt->body.size());
    }
    for (;;) {
      const auto open = those(searches, [](const ShiftSearch& one) { return !one.is_over(); });
      if (open.empty()) break;
      const auto owners = each(open, [&](ShiftSearch* one) { return all[one - searches.data()]; });
      const List<Comparison> found =
          compare(owners, each(open, [](ShiftSearch* one) { return one->next(); }));
      for (size_t i = 0; i < open.size(); ++i) {
        open[i]->record(found[i]);
        if (open[i]->verdict().holds) note(*owners[i], found[i]);
      }
    }
    for (size_t i = 0; i < all.size(); ++i) all[i]->attempt->mean = searches[i].verdict();
  }

  List<Comparison> compare(const List<Guarded*>& tiles, const List<double>& shifts) {
    const int width = width_of(type_);
    List<TransformTask> transforms;
    List<CompareTask> checks;
    for (size_t i = 0; i < tiles.size(); ++i) {
      Guarded& tile = *tiles[i];
      const Draft& draft = *tile.draft;
      const View& view = draft.tile.view;
      Payload payload = shifted(settings_, draft, shifts[i]);
      const MeanTally tally = tally_for(settings_, draft, payload);
      // After a rewrite the limits may be wider, so a grid's points must pass without them.
      if (payload.kind() == Kind::kGrid) payload.flags &= ~u64{Payload::kLimits};
      Transform transform = transform_of(type_, payload);
      const bool needs_transform = !gives_final_values(coder_, type_, transform);
      if (needs_transform) {
        if (!tile.decoded) tile.decoded = scratch_.take(view.size() * width);
        transforms.push_back(
            {view.dense_at(tile.decoded, width), transform, tile.restored, nullptr, draft.signs});
      }
      // Only rounding could take a grid's point into another cell.
      if (!draft.may_round_too_far && !draft.forced_misses) transform.kind = Kind::kPlain;
      checks.push_back({view, needs_transform ? tile.decoded : tile.restored, draft.holes,
                        draft.missing, tolerance_of(settings_), transform, tile.misses, draft.kept,
                        draft.latest_patches.data(), draft.forced_misses, tally, draft.found.low,
                        draft.found.high});
    }
    coder_.device.from_work(type_, transforms);
    return coder_.device.compare(type_, checks);
  }

  static void note(const Guarded& tile, const Comparison& result) {
    Attempt& attempt = *tile.attempt;
    attempt.misses = result.misses ? tile.misses : nullptr;
    attempt.miss_count = result.misses - result.stand_ins;
    attempt.share = result.squares /
                    (Tolerance::kUnitsPerSquare * greater<i64>(tile.draft->values_in_range, 1));
  }

  const Coder& coder_;
  const Settings& settings_;
  const Type type_;
  Workspace& scratch_;
};

// The difference form has so few values that they can be held against the markers one by one.
bool expects_few_values(const Settings& settings, const Draft& draft) {
  return settings.effort == Effort::kFast && draft.payload.kind() != Kind::kGrid;
}

bool may_give_marker(Type type, const Draft& draft, const CodedBody& body) {
  return std::any_of(draft.markers.begin(), draft.markers.end(), [&](u64 marker) {
    return !body.has(Payload::kDifferences) ||
           can_give(type, transform_of(type, draft.payload), body.form, marker);
  });
}

// 0, or the next value if that is a marker.
double background_of(Type type, const Draft& draft) {
  if (!std::count(draft.markers.begin(), draft.markers.end(), 0)) return 0;
  return is_float(type) ? grid_zero(type) : 1;
}

}  // namespace

List<Attempt> attempt_tiles(const Coder& coder, const Settings& settings,
                            const List<Draft*>& drafts, Workspace& streams, Workspace& bitmaps) {
  const Type type = settings.type;
  Memory& memory = coder.device.memory();
  Workspace scratch(memory);
  List<Attempt> attempts(drafts.size());
  List<BodyToEncode> bodies;
  List<Guarded> guarded;
  for (size_t i = 0; i < drafts.size(); ++i) {
    Draft& draft = *drafts[i];
    const i64 size = draft.tile.view.size();
    const Transform transform = transform_of(type, draft.payload);
    if (draft.needs_signs && !draft.signs) draft.signs = bitmap_for(draft, bitmaps);
    u8* restored = nullptr;
    if (draft.needs_guard || (draft.has_stand_ins && !expects_few_values(settings, draft))) {
      restored = scratch.take(size * work_width(transform));
      if (draft.has_stand_ins) draft.latest_patches = Buffer(memory, size * width_of(type));
      guarded.push_back({&draft, &attempts[i], restored, nullptr, bitmap_for(draft, bitmaps)});
    }
    const std::optional<u64> hole = draft.only_hole();
    const bool holes_are_nan = hole && std::isnan(to_double(type, *hole));
    bodies.push_back({draft.tile, transform, draft.work, draft.holes, draft.values(), holes_are_nan,
                      draft.signs, restored, background_of(type, draft)});
  }
  const List<CodedBody> coded = encode_bodies(coder, type, bodies, streams);
  for (size_t i = 0; i < drafts.size(); ++i) {
    attempts[i].body = coded[i];
    if (drafts[i]->mean_check == MeanCheck::kByCodec)
      attempts[i].mean = judge_by_codec(settings, *drafts[i], coded[i].errors, 0);
  }
  Guard(coder, settings, scratch).judge(guarded);

  List<Draft*> unsafe;
  List<Attempt*> places;
  for (size_t i = 0; i < drafts.size(); ++i) {
    if (bodies[i].restored || !may_give_marker(type, *drafts[i], coded[i])) continue;
    drafts[i]->needs_guard = true;
    unsafe.push_back(drafts[i]);
    places.push_back(&attempts[i]);
  }
  if (unsafe.empty()) return attempts;
  const List<Attempt> again = attempt_tiles(coder, settings, unsafe, streams, bitmaps);
  for (size_t i = 0; i < again.size(); ++i) *places[i] = again[i];
  return attempts;
}
