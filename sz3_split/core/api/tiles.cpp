// The functions of private.hpp for tiles and frames.
#include <numeric>

#include "api/caller.hpp"
#include "common/lists.hpp"
#include "frame/frame.hpp"
#include "planes/axes.hpp"
#include "tile/bounds.hpp"
#include "tile/detail.hpp"

namespace {

Settings settings_of(const SettingsRef& given) {
  const auto bits = [](Type type, Bytes values) {
    return bits_in(type, values.data, values.size / width_of(type));
  };
  Settings settings{};
  settings.type = Type(given.type);
  settings.compressor = Compressor(given.compressor);
  settings.version = given.version;
  settings.bound = given.bound;
  settings.rms_bound = given.rms_bound;
  settings.logscale = given.logscale;
  settings.entropy = given.entropy;
  settings.is_detail = given.is_detail;
  settings.effort = Effort(given.effort);
  settings.packed_origin = given.packed_origin;
  settings.fills = bits(settings.type, given.fills);
  settings.valid_range = bits(part_type(settings.type), given.valid_range);
  settings.kept_values = bits(part_type(settings.type), given.kept_values);
  return settings;
}

Coder coder_for(Caller& caller, const SettingsRef& given) {
  const Settings settings = settings_of(given);
  if (settings.compressor != Compressor::kSpline && settings.compressor != Compressor::kLossless)
    return {settings, cpu(), caller.device(), &caller};
  return {settings, caller.device(), caller.device(), nullptr};
}

// The settings' type counts, since integers may be meant otherwise.
Array part_of_array(const SettingsRef& settings, const ArrayRef& given) {
  Array array = array_of(given, Type(settings.type));
  if (settings.plane_axes) array.plane_axes = settings.plane_axes;
  return array;
}

// Python's arrays, as tiles.
struct Tiles {
  List<Folded> folded;

  Tiles(Device& device, const SettingsRef& settings, i64 count, const ArrayRef* arrays) {
    for (const ArrayRef* given = arrays; given < arrays + count; ++given)
      folded.emplace_back(device, part_of_array(settings, *given));
  }

  List<Tile> views() const {
    return each(folded, [](const Folded& one) { return one.tile(); });
  }

  List<Tile> loaded() const {
    for (const Folded& one : folded) one.load();
    return views();
  }
};

}  // namespace

i64 szs_encode_tiles(const Call* call, const SettingsRef* settings, i64 count,
                     const ArrayRef* arrays, i64 gap, TileOutcome* outcomes) {
  return with_caller(call, [&](Caller& caller) {
    const Coder coder = coder_for(caller, *settings);
    const Tiles tiles(coder.device, *settings, count, arrays);
    Workspace workspace(coder.device.memory());
    Pieces all;
    const List<CodedTile> all_coded = encode_tiles(coder, tiles.loaded(), workspace);
    const List<i64> covered = count_covered_planes(coder.device, coder.settings, tiles.views());
    for (const CodedTile& coded : all_coded) {
      all.skip(gap);
      all.append(coded.payload);
      const auto range = coded.range.value_or(std::pair(__builtin_inf(), -__builtin_inf()));
      *outcomes++ = {coded.payload.size(), range.first, range.second,
                     covered[&coded - all_coded.data()]};
    }
    all.skip(gap);
    all.write(coder.device, caller.make_result(all.size()));
    return 0;
  });
}

i64 szs_decode_tiles(const Call* call, const SettingsRef* settings, i64 count,
                     const ArrayRef* arrays, const Bytes* payloads) {
  return with_caller(call, [&](Caller& caller) {
    const Coder coder = coder_for(caller, *settings);
    const Tiles tiles(coder.device, *settings, count, arrays);
    decode_tiles(coder, {payloads, payloads + count}, tiles.views());
    for (const Folded& one : tiles.folded) one.store();
    return 0;
  });
}

i64 szs_preview_tiles(const Call* call, const SettingsRef* settings, i64 count,
                      const ArrayRef* outs, const Bytes* payloads, const Preview* previews) {
  return with_caller(call, [&](Caller& caller) {
    const Coder coder = coder_for(caller, *settings);
    const int width = width_of(coder.settings.type);
    Workspace workspace(coder.device.memory());
    List<Tile> tiles = Tiles(coder.device, *settings, count, outs).views();
    List<CopyTask> copies;
    for (Tile& tile : tiles) {
      const View out = tile.view;
      const Preview& preview = *previews++;
      std::copy_n(preview.shape, kAxes, tile.view.shape);
      std::copy_n(preview.steps, kAxes, tile.steps);
      tile.view = tile.view.dense_at(workspace.take(tile.view.size() * width), width);
      copies.push_back({out, tile.view.every(tile.steps)});
    }
    decode_tiles(coder, {payloads, payloads + count}, tiles);
    copy_values(coder.device, coder.settings.type, copies);
    return 0;
  });
}

i64 szs_measure_tiles(const Call* call, const SettingsRef* given, i64 count,
                      const ArrayRef* originals, const ArrayRef* decoded, Quality* out) {
  return with_caller(call, [&](Caller& caller) {
    const Settings settings = settings_of(*given);
    const Tiles wanted(caller.device(), *given, count, originals);
    const Tiles found(caller.device(), *given, count, decoded);
    const auto qualities =
        measure_tiles(caller.device(), settings, wanted.loaded(), found.loaded());
    std::copy(qualities.begin(), qualities.end(), out);
    return 0;
  });
}

i64 szs_measure_planes(const Call* call, const SettingsRef* given, i64 count,
                       const ArrayRef* originals, const ArrayRef* decoded,
                       const PlaneBounds* bounds, i32 wants_evidence, planes::Sums* out) {
  return with_caller(call, [&](Caller& caller) {
    const Tiles wanted(caller.device(), *given, count, originals);
    const Tiles found(caller.device(), *given, count, decoded);
    const List<Tile> ones = wanted.loaded(), others = found.loaded();
    List<TileToJudge> tiles;
    for (i64 i = 0; i < count; ++i)
      tiles.push_back(
          {ones[i], others[i], bounds[i].bounds, {bounds[i].least[0], bounds[i].least[1]}});
    const planes::Stage stage = wants_evidence ? planes::Stage::kEvidence : planes::Stage::kCheck;
    const auto sums = measure_planes(caller.device(), settings_of(*given), stage, tiles);
    return std::copy(sums.begin(), sums.end(), out) - out;
  });
}

i64 szs_read_bounds(const SettingsRef* settings, const Bytes* coded, i32 is_frame,
                    const ArrayRef* given) {
  return exported([&] {
    const Array bounds = array_of(*given);
    is_frame ? Frames(cpu(), {*coded})[0].read_bounds(bounds)
             : read_bounds(Type(settings->type), *coded, Folded(cpu(), bounds).tile());
    return 0;
  });
}

i64 szs_plane_axes(i64 axes, const i64* shape) {
  return exported([&] { return plane_axes_of({shape, shape + axes}); });
}

i64 szs_find_extremes(const Call* call, const SettingsRef* given, i64 count, const ArrayRef* arrays,
                      i32 drops_far_markers, u8* out) {
  return with_caller(call, [&](Caller& caller) {
    const Settings settings = settings_of(*given);
    const Tiles tiles(caller.device(), *given, count, arrays);
    const int width = width_of(part_type(settings.type));
    const auto parts =
        each(find_extremes(caller.device(), settings, tiles.loaded()), [&](Extremes found) {
          if (drops_far_markers && !found.empty()) found = without_far_markers(settings, found);
          List<u64> values;
          for (const Extreme& one : found)
            values.insert(values.end(), one.count > 1 ? 2 : 1, one.bits);
          return values;
        });
    const size_t most = std::max(parts.front().size(), parts.back().size());
    // The part of complex values that has fewer is made up with NaN.
    for (size_t i = 0; i < most; ++i) {
      for (const List<u64>& extremes : parts) {
        const u64 bits = i < extremes.size() ? extremes[i] : ~u64{0};
        std::memcpy(std::exchange(out, out + width), &bits, width);
      }
    }
    return most;
  });
}

i64 szs_settle(SettingsRef* given, i32 error_mode, double number, i32 allows_outliers,
               const ArrayRef* extremes) {
  return exported([&] {
    const Goal goal{sz3_split_error_mode(error_mode), number, allows_outliers != 0};
    const Tiles tiles(cpu(), *given, extremes->shape[0] > 0, extremes);
    const Settings settled = settle(cpu(), settings_of(*given), goal, tiles.loaded());
    given->bound = settled.bound;
    given->rms_bound = settled.rms_bound;
    return 0;
  });
}

i64 szs_encode_frames(const Call* call, i64 count, const ArrayRef* arrays,
                      const sz3_split_options* options, i64* ends) {
  return with_caller(call, [&](Caller& caller) {
    List<Array> all;
    for (i64 i = 0; i < count; ++i) all.push_back(array_of(arrays[i]));
    encode_frames(caller.device(), all, *options, [&](const List<i64>& sizes) {
      if (!ends) return each(sizes, [&](i64 size) { return caller.make_result(size); });
      u8* next = caller.make_result(std::partial_sum(sizes.begin(), sizes.end(), ends)[-1]);
      return each(sizes, [&](i64 size) { return std::exchange(next, next + size); });
    });
    return 0;
  });
}

i64 szs_encode_chunk(const Call* call, const SettingsRef* given, const ArrayRef* array) {
  return with_caller(call, [&](Caller& caller) {
    const Settings settings = settings_of(*given);
    encode_frames(caller.device(), {part_of_array(*given, *array)}, settings,
                  [&](const List<i64>& sizes) { return List<u8*>{caller.make_result(sizes[0])}; });
    return 0;
  });
}

i64 szs_decode_frames(const Call* call, i64 count, const Bytes* frames, const ArrayRef* given,
                      i64 threads) {
  return with_caller(call, [&](Caller& caller) {
    const Frames opened(caller.device(), {frames, frames + count}, threads);
    List<Array> outs;
    for (i64 i = 0; i < count; ++i)
      outs.push_back(given ? array_of(given[i]) : caller.find_output(opened.description(i)));
    opened.decode(outs);
    return 0;
  });
}
