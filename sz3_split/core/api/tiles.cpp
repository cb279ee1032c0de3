// What the Python driver calls for tiles and frames. binding/tiles.py and binding/frames.py say
// what the arguments are.
#include <array>

#include "api/caller.hpp"
#include "common/lists.hpp"
#include "frame/frame.hpp"
#include "tile/bounds.hpp"
#include "tile/quality.hpp"

namespace {

Settings settings_from(const void* packed) {
  Words words(packed);
  Settings settings{Type(words.take()),
                    Compressor(words.take()),
                    int(words.take()),
                    words.take<double>(),
                    words.take<double>(),
                    words.take() != 0,
                    words.take() != 0,
                    {},
                    {}};
  settings.works_hard = words.take();
  settings.packed_origin = words.take<double>();
  const i64 fills = words.take(), valid = words.take(), kept = words.take();
  const Type part = part_type(settings.type);
  const u8* const reals = words.rest() + fills * width_of(settings.type);
  settings.fills = bits_in(settings.type, words.rest(), fills);
  settings.valid_range = bits_in(part, reals, valid);
  settings.kept_values = bits_in(part, reals + valid * width_of(part), kept);
  return settings;
}

Coder coder_for(Caller& caller, const void* packed_settings) {
  const Settings settings = settings_from(packed_settings);
  if (settings.compressor == Compressor::kSz3 || settings.compressor == Compressor::kZfp)
    return {settings, cpu(), caller.device(), &caller};
  return {settings, caller.device(), caller.device(), nullptr};
}

// Python's arrays, as tiles.
struct Tiles {
  List<Folded> folded;

  Tiles(Device& device, Type type, i64 count, const void* packed) {
    Words words(packed);
    for (i64 i = 0; i < count; ++i) folded.emplace_back(device, words.array(type));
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

EXPORT i64 szs_encode_tiles(const Call* call, const void* settings, i64 count, const void* arrays,
                            i64 gap, i64* sizes, double (*ranges)[2]) {
  return with_caller(call, [&](Caller& caller) {
    const Coder coder = coder_for(caller, settings);
    const Tiles tiles(coder.device, coder.settings.type, count, arrays);
    Workspace workspace(coder.device.memory());
    Pieces all;
    for (const CodedTile& coded : encode_tiles(coder, tiles.loaded(), workspace)) {
      all.skip(gap);
      all.append(coded.payload);
      *sizes++ = coded.payload.size();
      const auto range = coded.range.value_or(std::pair(__builtin_inf(), -__builtin_inf()));
      store(ranges++, std::array{range.first, range.second});
    }
    all.skip(gap);
    all.write(coder.device, caller.make_result(all.size()));
    return 0;
  });
}

EXPORT i64 szs_decode_tiles(const Call* call, const void* settings, i64 count, const void* arrays,
                            const Bytes* payloads) {
  return with_caller(call, [&](Caller& caller) {
    const Coder coder = coder_for(caller, settings);
    const Tiles tiles(coder.device, coder.settings.type, count, arrays);
    decode_tiles(coder, {payloads, payloads + count}, tiles.views());
    for (const Folded& one : tiles.folded) one.store();
    return 0;
  });
}

// Each of `arrays` gets the values of a tile of its shape in `shapes` whose indices are multiples
// of `steps`. Both have four numbers for each tile.
EXPORT i64 szs_preview_tiles(const Call* call, const void* settings, i64 count, const void* arrays,
                             const Bytes* payloads, const i64 (*shapes)[kAxes],
                             const i64 (*steps)[kAxes]) {
  return with_caller(call, [&](Caller& caller) {
    const Coder coder = coder_for(caller, settings);
    const int width = width_of(coder.settings.type);
    Workspace workspace(coder.device.memory());
    List<Tile> tiles = Tiles(coder.device, coder.settings.type, count, arrays).views();
    List<CopyTask> copies;
    for (Tile& tile : tiles) {
      const View out = tile.view;
      std::copy_n(*shapes++, kAxes, tile.view.shape);
      std::copy_n(*steps++, kAxes, tile.steps);
      tile.view = tile.view.dense_at(workspace.take(tile.view.size() * width), width);
      copies.push_back({out, tile.view.every(tile.steps)});
    }
    decode_tiles(coder, {payloads, payloads + count}, tiles);
    copy_values(coder.device, coder.settings.type, copies);
    return 0;
  });
}

EXPORT i64 szs_measure_tiles(const Call* call, const void* packed, i64 count, const void* originals,
                             const void* decoded, Quality* out) {
  return with_caller(call, [&](Caller& caller) {
    const Settings settings = settings_from(packed);
    const Tiles wanted(caller.device(), settings.type, count, originals);
    const Tiles found(caller.device(), settings.type, count, decoded);
    const auto qualities =
        measure_tiles(caller.device(), settings, wanted.loaded(), found.loaded());
    std::copy(qualities.begin(), qualities.end(), out);
    return 0;
  });
}

// Each extreme that occurs more than once is given twice, so that the result can be surveyed in the
// tiles' place. `out` has room for four times kExtremesAtEachEnd values. Returns how many it fills.
EXPORT i64 szs_find_extremes(const Call* call, const void* packed, i64 count, const void* arrays,
                             u8* out) {
  return with_caller(call, [&](Caller& caller) {
    const Settings settings = settings_from(packed);
    const Tiles tiles(caller.device(), settings.type, count, arrays);
    const int width = width_of(part_type(settings.type));
    const auto parts =
        each(find_extremes(caller.device(), settings, tiles.loaded()), [](const Extremes& found) {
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

EXPORT i64 szs_absolute_bounds(const void* packed, i64 mode, i64 allows_outliers, i64 count,
                               const void* arrays, double* bounds) {
  return exported([&] {
    const Settings asked = settings_from(packed);
    const Settings found =
        with_absolute_bound(cpu(), asked, sz3_split_error_mode(mode), allows_outliers,
                            Tiles(cpu(), asked.type, count, arrays).loaded());
    bounds[0] = found.bound;
    bounds[1] = found.rms_bound;
    return 0;
  });
}

EXPORT i64 szs_encode_frame(const Call* call, i64 type, const void* array,
                            const sz3_split_options* options) {
  return with_caller(call, [&](Caller& caller) {
    return encode_frame(caller.device(), Words(array).array(Type(type)), *options,
                        [&](i64 size) { return caller.make_result(size); });
  });
}

EXPORT i64 szs_encode_chunk(const Call* call, const void* packed, const void* array) {
  return with_caller(call, [&](Caller& caller) {
    const Settings settings = settings_from(packed);
    return encode_frame(caller.device(), Words(array).array(settings.type), settings,
                        [&](i64 size) { return caller.make_result(size); });
  });
}

EXPORT i64 szs_decode_frame(const Call* call, const u8* data, i64 size) {
  return with_caller(call, [&](Caller& caller) {
    const Frame frame(caller.device(), {data, size});
    frame.decode(caller.find_output(frame.description()));
    return 0;
  });
}
