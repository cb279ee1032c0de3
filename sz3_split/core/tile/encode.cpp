// Takes a batch of tiles through the stages, one stage after another.
#include "common/lists.hpp"
#include "tile/detail.hpp"
#include "tile/entropy.hpp"
#include "tile/exact.hpp"
#include "tile/own_grids.hpp"
#include "tile/search.hpp"
#include "tile/sparse.hpp"
#include "tile/survey.hpp"

namespace {

// Fewer values do not repay what a numbering and spline's header take.
constexpr i64 kFewestToNumber = 64;

// A payload that takes so much of its values' size may not have shrunk them at all.
constexpr double kShareOfNoise = 0.88;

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
      drafts_[i].usual_bound = settings.is_detail ? 0 : settings.usual_error();
      drafts_[i].give_up();
    }
  }

  List<CodedTile> encode() {
    const bool is_for_bytes = settings_.compressor == Compressor::kZstandard;
    if (is_for_bytes) {
      for (Draft& draft : drafts_)
        draft.payload.body = encode_bytes(coder_, draft.tile, workspace_);
    } else if (settings_.is_lossy()) {
      encode_lossy();
      try_exact();
    } else {
      encode_exact();
    }
    if (settings_.entropy) try_entropy_stage();
    return each(drafts_, [&](const Draft& draft) {
      CodedTile coded{pieces_of(draft.payload, width_of(type_)), {}};
      if (settings_.compressor != Compressor::kLossless && !is_for_bytes && draft.values() > 0)
        coded.range = {to_double(type_, draft.found.low), to_double(type_, draft.found.high)};
      if (draft.payload.has(Payload::kScaled)) coded.widest_bound = draft.widest_bound;
      return coded;
    });
  }

 private:
  void encode_exact() {
    survey_tiles(device_, settings_, drafts_, scratch_);
    List<Draft*> numbered;
    for (Draft& draft : drafts_) {
      Survey& found = draft.found;
      if (draft.values() == 0 && draft.only_hole()) {
        found.low = found.high = *draft.only_hole();
        draft.holes = nullptr;
      }
      if (found.low == found.high) {
        draft.payload.flags = u32(Kind::kConstant);
        draft.spacing = __builtin_inf();
      } else if (draft.tile.view.size() >= kFewestToNumber) {
        numbered.push_back(&draft);
      }
    }
    store_constants();
    encode_numbered(device_, settings_, numbered, workspace_, scratch_);
    store_holes();
    store_patches();
    try_planes();
  }

  void encode_lossy() {
    choose_recipes();
    store_constants();
    List<Draft*> too_rough;
    if (settings_.is_detail) {
      encode_scaled(coder_, settings_, drafts_for_codec(), workspace_, scratch_);
    } else {
      run_pilots();
      too_rough = run_codec();
    }
    store_holes();
    store_patches();
    store_signs();
    if (!too_rough.empty()) encode_strictly(too_rough);
  }

  void choose_recipes() {
    // The planes' bounds leave out the markers, which must therefore be found without them.
    Settings surveyed = settings_;
    if (settings_.is_detail) surveyed.bound = 0x1p-1022;
    survey_tiles(device_, surveyed, drafts_, scratch_);
    for (Draft& draft : drafts_)
      static_cast<Recipe&>(draft) = recipe_for(settings_, draft.found, draft.missing);
  }

  List<Draft*> drafts_for_codec() {
    return those(drafts_, [](const Draft& one) { return one.payload.uses_codec(); });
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

  List<Attempt> attempt(const List<Draft*>& drafts) {
    return attempt_tiles(coder_, settings_, drafts, workspace_, scratch_);
  }

  Search search_for(const Draft& draft) const {
    return {settings_, transform_of(type_, draft.payload), draft.work, draft.pilot_share};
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
    for (Draft* pilot : pilots) pilot->work = search_for(*pilot).next();
    const List<Attempt> attempts = encoder.attempt(pilots);
    for (size_t i = 0; i < pilots.size(); ++i)
      owners[pilots[i] - encoder.drafts_.data()]->pilot_share = attempts[i].share;
  }

  // Runs the codec as often as each tile's search asks, and returns the best attempt of each.
  List<Attempt> search(const List<Draft*>& drafts) {
    List<Search> searches = each(drafts, [&](const Draft* draft) { return search_for(*draft); });
    for (;;) {
      const auto open = those(searches, [](const Search& search) { return !search.is_over(); });
      if (open.empty()) break;
      const List<Attempt> attempts = attempt(each(open, [&](Search* search) {
        Draft* const draft = drafts[search - searches.data()];
        draft->work = search->next();
        return draft;
      }));
      for (size_t i = 0; i < open.size(); ++i) {
        open[i]->record(attempts[i]);
        Draft* const draft = drafts[open[i] - searches.data()];
        if (open[i]->best().misses == attempts[i].misses)
          draft->patches = std::move(draft->latest_patches);
      }
    }
    return each(searches, [](const Search& search) { return search.best(); });
  }

  // Codes each tile until its mean holds. Returns the drafts whose root-mean-square error stayed
  // too large.
  List<Draft*> run_codec() {
    List<Draft*> open = drafts_for_codec(), too_rough;
    for (Draft* draft : open) plan_mean_check(settings_, *draft);
    while (!open.empty()) {
      const List<Draft*> drafts = std::exchange(open, {});
      const List<Attempt> attempts = search(drafts);
      for (size_t i = 0; i < drafts.size(); ++i) {
        Draft& draft = *drafts[i];
        const Attempt& best = attempts[i];
        if (2 * best.miss_count > draft.tile.view.size()) {
          draft.give_up();
        } else if (!best.passes()) {
          draft.give_up();
          too_rough.push_back(&draft);
        } else if (!best.mean.holds) {
          if (draft.payload.kind() == Kind::kGrid && draft.retries == 0 && best.miss_count > 0)
            draft.forced_misses = best.misses;
          tighten(settings_, best.mean, draft);
          if (draft.payload.uses_codec()) open.push_back(&draft);
        } else {
          draft.payload = shifted(settings_, draft, best.mean.shift);
          best.body.put_into(draft.payload);
          draft.misses = best.misses;
          draft.own_grid = best.body.own_grid;
        }
      }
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

  // The drafts whose payloads need a part for one of their bitmaps.
  List<Draft*> drafts_with(u64* Draft::*bitmap) {
    return those(drafts_,
                 [=](const Draft& draft) { return draft.*bitmap && !draft.has_given_up(); });
  }

  // A bitmap is worth a slower coder if it would be a good part of the payload.
  i64 dear_from(const Draft& draft) const {
    if (settings_.effort == Effort::kFast) return Marked<CodedBitmap>::kNever;
    return greater<i64>(size_of(draft.payload) >> (settings_.effort == Effort::kHigh ? 8 : 5), 128);
  }

  void store_holes() {
    encode_holes(device_, type_,
                 each(drafts_with(&Draft::holes),
                      [&](Draft* draft) {
                        return Holes{draft->tile,        draft->holes,        draft->found.holes,
                                     draft->only_hole(), draft->likely_holes, &draft->payload,
                                     dear_from(*draft)};
                      }),
                 workspace_);
  }

  void store_patches() {
    const auto items = each(drafts_with(&Draft::misses), [&](Draft* draft) {
      draft->payload.flags |= Payload::kPatches;
      Tile tile = draft->tile;
      if (draft->has_stand_ins)
        tile.view = tile.view.dense_at(draft->patches.data(), width_of(type_));
      return Marked<CodedValues>{tile, draft->misses, &draft->payload.patches};
    });
    encode_exact_values(device_, type_, items, workspace_);
  }

  void store_signs() {
    const auto items = each(drafts_with(&Draft::signs), [&](Draft* draft) {
      draft->payload.flags |= Payload::kSigns;
      return Marked<CodedBitmap>{draft->tile, draft->signs, &draft->payload.signs,
                                 dear_from(*draft)};
    });
    encode_bitmaps(device_, items, workspace_);
  }

  i64 size_of(const Payload& payload) const { return pieces_of(payload, width_of(type_)).size(); }

  bool takes_over(const Draft& draft, double share) const {
    return size_of(draft.payload) > share * draft.tile.view.size() * width_of(type_);
  }

  // Byte planes win on noise and on some bytes, and are never much larger than the values.
  void try_planes() {
    const bool is_fast = settings_.effort == Effort::kFast;
    const auto drafts = those(drafts_, [&](const Draft& one) {
      if (one.is_hopeless) return false;
      if (one.has_given_up() || takes_over(one, is_fast ? 0.97 : kShareOfNoise)) return true;
      return !is_fast && one.payload.has(Payload::kNumbered) &&
             (width_of(type_) == 1 || one.tile.view.size() <= 1 << 12);
    });
    const List<Bytes> streams = encode_planes(
        device_, type_, each(drafts, [](Draft* one) { return one->tile.view; }), workspace_);
    for (size_t i = 0; i < drafts.size(); ++i) {
      Draft& draft = *drafts[i];
      Bytes loser = streams[i];
      if (draft.has_given_up() || streams[i].size < size_of(draft.payload)) {
        workspace_.give_back(draft.payload.numbering.rest.data);
        loser = draft.payload.body;
        const bool is_constant = draft.payload.kind() == Kind::kConstant;
        draft.give_up();
        draft.payload.body = streams[i];
        if (is_constant) continue;
      }
      workspace_.give_back(loser.data);
    }
  }

  // Tries exact coding wherever it might win. Values that lie on a coarser grid than the bound's
  // take it in any case, since rounding would gain nothing on them.
  void try_exact() {
    const double likely_share = settings_.effort == Effort::kFast ? 0.75 : 0.5;
    look_for_own_grids(device_, settings_, drafts_);
    const auto drafts = those(drafts_, [&](const Draft& one) {
      return one.has_given_up() || one.own_grid != OwnGrid::kNo || takes_over(one, likely_share);
    });
    if (drafts.empty()) return;
    BatchEncoder exact(coder_, exact_settings(settings_),
                       each(drafts, [](Draft* one) { return one->tile; }), workspace_);
    for (size_t i = 0; i < drafts.size(); ++i) {
      const bool is_shown = exact.drafts_[i].lies_on_grid = drafts[i]->own_grid == OwnGrid::kShown;
      const bool must =
          is_shown || drafts[i]->has_given_up() || takes_over(*drafts[i], kShareOfNoise);
      exact.drafts_[i].wanted_spacing = must || settings_.logscale ? 0 : drafts[i]->usual_bound / 4;
    }
    exact.encode_exact();
    for (size_t i = 0; i < drafts.size(); ++i) {
      Draft& draft = *drafts[i];
      if (exact.drafts_[i].is_hopeless) continue;
      Payload loser = exact.drafts_[i].payload;
      const bool is_coarser = draft.own_grid == OwnGrid::kShown ||
                              (draft.own_grid == OwnGrid::kLikely &&
                               exact.drafts_[i].spacing >= coarse_spacing(settings_, draft));
      if (draft.has_given_up() || is_coarser || size_of(loser) <= size_of(draft.payload))
        std::swap(loser, draft.payload);
      workspace_.give_back(loser.numbering.rest.data);
      if (loser.kind() != Kind::kConstant) workspace_.give_back(loser.body.data);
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
  CodedTile both{
      {}, real.range ? real.range : imaginary.range, real.widest_bound + imaginary.widest_bound};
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
    const List<Tile> batch = part_of(tiles, first, end);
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
