// Takes a batch of tiles through the stages, one stage after another.
#include <cmath>

#include "common/lists.hpp"
#include "tile/entropy.hpp"
#include "tile/recipe.hpp"
#include "tile/search.hpp"
#include "tile/sparse.hpp"

namespace {

// A huge value counts as a fill value if more than this share of a tile holds it.
constexpr double kRarestFill = 0x1p-8;

// The values beyond a kept one are set aside if they are at most this share of a tile.
constexpr double kThickestFringe = 0x1p-7;

// A tile on its way in.
struct Draft : Recipe {
  Tile tile;
  Missing missing;
  Survey found;
  u64 *holes, *signs, *misses;  // Each is null if it has no bit set.
  // With kept values, the patches lie in a dense tile of their own: that of the latest attempt,
  // and that of the best.
  Buffer latest_patches, patches;
  std::optional<double> pilot_share;

  Search search(const Settings& settings) const {
    return {settings, transform_of(settings.type, payload), work, pilot_share};
  }

  bool has_values() const { return found.holes < tile.view.size(); }

  // The bits of the holes, if there are some and all are alike.
  std::optional<u64> only_hole() const {
    if (found.holes == 0 || found.least_hole != found.greatest_hole) return {};
    return found.least_hole;
  }

  void give_up() {
    payload = {};
    payload.flags = u32(Kind::kLossless);
  }
};

// Of tiles that are not complex.
class BatchEncoder {
 public:
  BatchEncoder(const Coder& coder, const Settings& settings, const List<Tile>& tiles,
               Workspace& workspace)
      : coder_(coder),
        device_(coder.device),
        settings_(settings),
        type_(settings.type),
        workspace_(workspace),
        scratch_(device_.memory()),
        drafts_(tiles.size()) {
    for (size_t i = 0; i < tiles.size(); ++i) {
      drafts_[i].tile = tiles[i];
      drafts_[i].give_up();
    }
  }

  List<CodedTile> encode() {
    const bool is_lossy = settings_.compressor != Compressor::kLossless;
    if (is_lossy) encode_lossy();
    try_lossless();
    if (settings_.entropy) try_entropy_stage();
    return each(drafts_, [&](const Draft& draft) {
      CodedTile coded{pieces_of(draft.payload, width_of(type_)), {}};
      if (is_lossy && draft.has_values())
        coded.range = {to_double(type_, draft.found.low), to_double(type_, draft.found.high)};
      return coded;
    });
  }

 private:
  void encode_lossy() {
    choose_recipes();
    store_constants();
    run_pilots();
    const List<Draft*> too_rough = run_codec();
    store_exact_values(Payload::kMask, &Draft::holes, &Payload::mask);
    store_exact_values(Payload::kPatches, &Draft::misses, &Payload::patches);
    store_signs();
    if (!too_rough.empty()) encode_strictly(too_rough);
  }

  void choose_recipes() {
    survey();
    for (Draft& draft : drafts_) static_cast<Recipe&>(draft) = recipe_for(settings_, draft.found);
  }

  List<Draft*> drafts_for_codec() {
    return those(drafts_, [](const Draft& one) { return one.payload.uses_codec(); });
  }

  u64* bitmap_for(const Draft& draft) {
    return scratch_.take<u64>(bitmap_words(draft.tile.view.size()));
  }

  SurveyTask survey_task(const Draft& draft, const Missing& missing) const {
    SurveyTask task{draft.tile.view, missing, draft.holes, settings_.takes_logarithms()};
    const Kept kept = settings_.kept();
    for (int i = 0; i < kept.count; ++i) task.missing.add(kept.values[i]);
    return task;
  }

  void survey(const List<Draft*>& drafts) {
    const List<Survey> surveys = device_.survey(
        type_, each(drafts, [&](Draft* draft) { return survey_task(*draft, draft->missing); }));
    for (size_t i = 0; i < drafts.size(); ++i) {
      Survey& found = drafts[i]->found = surveys[i];
      if (!drafts[i]->has_values()) found.low = found.high = 0;
    }
  }

  void survey() {
    Missing missing = settings_.missing();
    if (settings_.takes_logarithms()) missing.add(0);
    for (Draft& draft : drafts_) {
      draft.missing = missing;
      draft.holes = bitmap_for(draft);
    }
    survey(those(drafts_, [](const Draft&) { return true; }));
    survey(adopt_undeclared_fills());
    for (const bool is_low : {true, false})
      if (!settings_.logscale && !settings_.kept_values.empty()) set_fringes_aside(is_low);
    for (Draft& draft : drafts_)
      if (draft.found.holes == 0) draft.holes = nullptr;
  }

  // Counts each huge end of a range by surveying as if it were missing. Returns the drafts whose
  // surveys that has spoilt.
  List<Draft*> adopt_undeclared_fills() {
    List<SurveyTask> tasks;
    List<Draft*> owners, spoilt;
    for (Draft& draft : drafts_) {
      for (const u64 end : huge_ends(settings_, draft.found)) {
        tasks.push_back(survey_task(draft, draft.missing));
        tasks.back().missing.add(end);
        owners.push_back(&draft);
        if (spoilt.empty() || spoilt.back() != &draft) spoilt.push_back(&draft);
      }
    }
    const List<Survey> surveys = device_.survey(type_, tasks);
    for (size_t i = 0; i < tasks.size(); ++i) {
      const Missing& tried = tasks[i].missing;
      if (surveys[i].holes - owners[i]->found.holes > kRarestFill * tasks[i].tile.size())
        owners[i]->missing.add(tried.markers[tried.marker_count - 1]);
    }
    return spoilt;
  }

  // Rain has a few tiny negative values, and very many small positive ones. With the few in the
  // mask, the kept 0 lies outside the range, and clamping holds the many on their side for nothing.
  void set_fringes_aside(bool is_low) {
    List<SurveyTask> tasks;
    List<Draft*> owners;
    for (Draft& draft : drafts_) {
      const Kept kept = kept_within(settings_, draft.found);
      if (kept.count == 0) continue;
      SurveyTask task = survey_task(draft, draft.missing);
      const u64 low = draft.found.low, high = draft.found.high;
      const u64 line = kept.values[is_low ? 0 : kept.count - 1];
      const double width =
          is_low ? span_between(type_, low, line) : span_between(type_, line, high);
      if (width > settings_.bound) continue;
      task.missing.least = is_low ? line : low;
      task.missing.greatest = is_low ? high : line;
      task.holes = bitmap_for(draft);
      tasks.push_back(task);
      owners.push_back(&draft);
    }
    const List<Survey> surveys = device_.survey(type_, tasks);
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (surveys[i].holes - owners[i]->found.holes > kThickestFringe * tasks[i].tile.size())
        continue;
      owners[i]->found = surveys[i];
      owners[i]->holes = tasks[i].holes;
    }
  }

  void store_constants() {
    const auto drafts =
        those(drafts_, [](auto& one) { return one.payload.kind() == Kind::kConstant; });
    if (drafts.empty()) return;
    const List<u64> values = each(drafts, [](const Draft* draft) { return draft->found.low; });
    u64* const kept = workspace_.take<u64>(values.size());
    device_.upload(kept, values.data(), values.size() * sizeof(u64));
    for (size_t i = 0; i < drafts.size(); ++i)
      drafts[i]->payload.body = {reinterpret_cast<u8*>(kept + i), width_of(type_)};
  }

  // Where the codec's own check is not enough, this also finds the values that need patches.
  List<Attempt> attempt(const List<Draft*>& drafts) {
    Workspace decoded(device_.memory());
    List<CompareTask> checks;
    const List<BodyToEncode> bodies = each(drafts, [&](Draft* draft) {
      if (draft->needs_signs && !draft->signs) draft->signs = bitmap_for(*draft);
      // After a rewrite the limits may be wider, so a grid's points must pass the guard without
      // them.
      Payload judged = draft->payload;
      if (judged.kind() == Kind::kGrid) judged.flags &= ~u64{Payload::kLimits};
      const std::optional<u64> hole = draft->only_hole();
      const bool holes_are_nan = hole && std::isnan(to_double(type_, *hole));
      BodyToEncode body{draft->tile,   transform_of(type_, judged),
                        draft->work,   draft->holes,
                        holes_are_nan, draft->signs,
                        nullptr};
      if (!draft->needs_guard) return body;
      const i64 bytes = draft->tile.view.size() * width_of(type_);
      if (draft->kept.count) draft->latest_patches = Buffer(device_.memory(), bytes);
      body.decoded = draft->kept.count ? draft->latest_patches.data() : decoded.take(bytes);
      checks.push_back({draft->tile.view, body.decoded, draft->holes, draft->missing,
                        tolerance_of(settings_), body.transform, bitmap_for(*draft), draft->kept});
      return body;
    });
    const List<Bytes> streams = encode_bodies(coder_, type_, bodies, workspace_);
    const List<Comparison> results = device_.compare(type_, checks);

    List<Attempt> attempts;
    for (size_t i = 0, check = 0; i < drafts.size(); ++i) {
      Attempt& made = attempts.emplace_back(Attempt{streams[i], nullptr, 0, 0});
      if (!drafts[i]->needs_guard) continue;
      const double values = drafts[i]->tile.view.size() - drafts[i]->found.holes;
      made.miss_count = results[check].misses - results[check].stand_ins;
      made.misses = results[check].misses ? checks[check].misses : nullptr;
      made.share = results[check++].squares / (Tolerance::kUnitsPerSquare * greater(values, 1.0));
    }
    return attempts;
  }

  void run_pilots() {
    List<Tile> parts;
    List<Draft*> owners;
    for (Draft* draft : drafts_for_codec()) {
      if (const auto part = pilot_of(settings_, draft->tile.view)) {
        parts.push_back({*part, draft->tile.axes});
        owners.push_back(draft);
      }
    }
    if (parts.empty()) return;
    Workspace streams(device_.memory());
    BatchEncoder encoder(coder_, settings_, parts, streams);
    encoder.choose_recipes();
    const List<Draft*> pilots = encoder.drafts_for_codec();
    for (Draft* pilot : pilots) pilot->work = pilot->search(settings_).next();
    const List<Attempt> attempts = encoder.attempt(pilots);
    for (size_t i = 0; i < pilots.size(); ++i)
      owners[pilots[i] - encoder.drafts_.data()]->pilot_share = attempts[i].share;
  }

  // Runs the codec as often as each tile's search asks. Returns the drafts whose root-mean-square
  // error stayed too large.
  List<Draft*> run_codec() {
    const List<Draft*> all = drafts_for_codec();
    List<Search> searches = each(all, [&](Draft* draft) { return draft->search(settings_); });
    for (;;) {
      const auto open = those(searches, [](const Search& search) { return !search.is_over(); });
      if (open.empty()) break;
      const List<Attempt> attempts = attempt(each(open, [&](Search* search) {
        Draft* const draft = all[search - searches.data()];
        draft->work = search->next();
        return draft;
      }));
      for (size_t i = 0; i < open.size(); ++i) {
        open[i]->record(attempts[i]);
        Draft* const draft = all[open[i] - searches.data()];
        if (open[i]->best().misses == attempts[i].misses)
          draft->patches = std::move(draft->latest_patches);
      }
    }

    List<Draft*> too_rough;
    for (size_t i = 0; i < all.size(); ++i) {
      const Attempt& best = searches[i].best();
      const bool is_hopeless = 2 * best.miss_count > all[i]->tile.view.size();
      all[i]->payload.body = best.body;
      all[i]->misses = best.misses;
      if (is_hopeless || !best.passes()) all[i]->give_up();
      if (!is_hopeless && !best.passes()) too_rough.push_back(all[i]);
    }
    return too_rough;
  }

  // No error can then be larger than the bound on their root mean square.
  void encode_strictly(const List<Draft*>& drafts) {
    Settings strict = settings_;
    strict.bound = std::exchange(strict.rms_bound, 0);
    BatchEncoder again(coder_, strict, each(drafts, [](Draft* one) { return one->tile; }),
                       workspace_);
    again.encode_lossy();
    for (size_t i = 0; i < drafts.size(); ++i) drafts[i]->payload = again.drafts_[i].payload;
  }

  // The drafts that need a part for one of their bitmaps, which this flags in their payloads.
  template <class Coded>
  List<Marked<Coded>> marked(Payload::Flag flag, u64* Draft::*bitmap, Coded Payload::*part) {
    List<Marked<Coded>> items;
    for (Draft& draft : drafts_) {
      if (!(draft.*bitmap) || draft.payload.kind() == Kind::kLossless) continue;
      draft.payload.flags |= flag;
      Tile tile = draft.tile;
      if (flag == Payload::kPatches && draft.kept.count)
        tile.view = tile.view.dense_at(draft.patches.data(), width_of(type_));
      items.push_back({tile, draft.*bitmap, &(draft.payload.*part)});
      if (flag == Payload::kMask) items.back().only_value = draft.only_hole();
    }
    return items;
  }

  void store_exact_values(Payload::Flag flag, u64* Draft::*places, CodedValues Payload::*part) {
    encode_exact_values(device_, type_, marked(flag, places, part), workspace_);
  }

  void store_signs() {
    encode_bitmaps(device_, marked(Payload::kSigns, &Draft::signs, &Payload::signs), workspace_);
  }

  i64 size_of(const Payload& payload) const { return pieces_of(payload, width_of(type_)).size(); }

  // Tries the lossless coder wherever it might win, and keeps the smaller.
  void try_lossless() {
    const auto drafts = those(drafts_, [&](const Draft& one) {
      return one.payload.kind() == Kind::kLossless || settings_.bound == 0 ||
             2 * size_of(one.payload) > one.tile.view.size() * width_of(type_);
    });
    const List<Bytes> streams = encode_lossless(
        device_, type_, each(drafts, [](Draft* one) { return one->tile.view; }), workspace_);
    for (size_t i = 0; i < drafts.size(); ++i) {
      Payload& payload = drafts[i]->payload;
      if (payload.kind() != Kind::kLossless && streams[i].size >= size_of(payload)) continue;
      drafts[i]->give_up();
      payload.body = streams[i];
    }
  }

  void try_entropy_stage() {
    const List<Bytes> streams = pack_bodies(
        coder_, each(drafts_, [](const Draft& one) { return one.payload.body; }), workspace_);
    for (size_t i = 0; i < drafts_.size(); ++i) {
      Payload packed = drafts_[i].payload;
      packed.flags |= Payload::kEntropy;
      packed.unpacked_size = std::exchange(packed.body, streams[i]).size;
      if (size_of(packed) < size_of(drafts_[i].payload)) drafts_[i].payload = packed;
    }
  }

  const Coder& coder_;
  Device& device_;
  const Settings settings_;
  const Type type_;
  Workspace& workspace_;  // For what the payloads refer to.
  Workspace scratch_;
  List<Draft> drafts_;
};

CodedTile joined(const CodedTile& real, const CodedTile& imaginary) {
  CodedTile both{{}, real.range ? real.range : imaginary.range};
  both.payload.number(real.payload.size());
  both.payload.append(real.payload);
  both.payload.append(imaginary.payload);
  if (real.range && imaginary.range)
    both.range = {std::min(real.range->first, imaginary.range->first),
                  std::max(real.range->second, imaginary.range->second)};
  return both;
}

}  // namespace

List<CodedTile> encode_tiles(const Coder& coder, const List<Tile>& tiles, Workspace& workspace) {
  const int width = width_of(part_type(coder.settings.type));
  List<CodedTile> coded;
  const auto bytes_of = [&](size_t i) { return tiles[i].view.size() * width; };
  in_batches(coder.device, tiles.size(), bytes_of, [&](size_t first, size_t end) {
    const List<Tile> batch(tiles.begin() + first, tiles.begin() + end);
    const auto parts = each(parts_of(coder.settings.type), [&](Part part) {
      const List<Tile> own = each(batch, [=](const Tile& tile) { return tile.of(part, width); });
      return BatchEncoder(coder, coder.settings.of(part), own, workspace).encode();
    });
    for (size_t i = 0; i < batch.size(); ++i)
      coded.push_back(parts.size() == 1 ? parts[0][i] : joined(parts[0][i], parts[1][i]));
  });
  coder.device.finish();
  return coded;
}
