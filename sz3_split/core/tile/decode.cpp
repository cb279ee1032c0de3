// Takes a batch of payloads back through the stages. Nothing in a payload is trusted.
#include "common/failure.hpp"
#include "common/lists.hpp"
#include "tile/bodies.hpp"
#include "tile/detail.hpp"
#include "tile/entropy.hpp"
#include "tile/exact.hpp"
#include "tile/sparse.hpp"

namespace {

// No payload is larger, because a tile that codes badly is stored losslessly.
u64 largest_payload(u64 tile_bytes) { return tile_bytes + tile_bytes / 1024 + 256; }

bool suits(const Payload& payload, Type type) {
  const bool is_grid = payload.kind() == Kind::kGrid;
  if (payload.flags >= Payload::kFirstUnknownFlag || payload.marker_count > Payload::kMostMarkers ||
      (payload.has(Payload::kLogarithmicGrid) && !is_grid) ||
      (payload.has(Payload::kShortExponential) && payload.kind() != Kind::kLog32) ||
      (payload.has(Payload::kDifferences) && payload.has(Payload::kRaster)) ||
      (payload.has(Payload::kNumbered) &&
       !(payload.kind() == Kind::kLossless && is_possible(type, payload.numbering))) ||
      (payload.has(Payload::kShift) &&
       (payload.has(Payload::kLogarithmicGrid) || !payload.uses_codec())) ||
      !(absolute(payload.shift) <= Traits<double>::kLargest))
    return false;
  if (payload.has(Payload::kScaled))
    return payload.kind() == Kind::kPlain && payload.has(Payload::kLimits) &&
           !payload.has(Payload::kShift) && !payload.has(Payload::kSigns);
  switch (payload.kind()) {
    case Kind::kGrid:
      return payload.span <= kLargestSpan;
    case Kind::kPlain:
      return is_float(type);
    case Kind::kLog32:
    case Kind::kLog64:
      return true;
    case Kind::kNarrowed:
      return type == SZ3_SPLIT_FLOAT64;
    case Kind::kIntegers:
      return !is_float(type) && !payload.has(Payload::kLimits);
    case Kind::kConstant:
    case Kind::kLossless:
      return !payload.has(Payload::kLimits);
  }
  return false;
}

// Of tiles that are not complex.
class BatchDecoder {
 public:
  BatchDecoder(const Coder& coder, const List<ReadTask>& payloads, const List<Tile>& tiles)
      : coder_(coder),
        device_(coder.device),
        type_(part_type(coder.settings.type)),
        tiles_(tiles),
        payloads_(device_.read_payloads(payloads)),
        scratch_(device_.memory()) {}

  void decode() {
    for (const Payload& payload : payloads_) check(payload);
    if (coder_.settings.compressor == Compressor::kZstandard) return run_zstandard();
    if (const auto packed = having(Payload::kEntropy); !packed.empty())
      unpack_bodies(coder_, packed, scratch_);
    HoleDecoder holes(device_, type_, payloads_, tiles_);
    spread_constants();
    run_lossless(holes);
    run_codec(holes);
    decode_scaled(coder_, type_, each(having(Payload::kScaled), [&](const Payload* payload) {
                    return ScaledToDecode{tile_of(payload), payload,
                                          holes.holes_of(payload - payloads_.data())};
                  }));
    holes.restore();
    restore_exact_values(device_, type_, each(having(Payload::kPatches), [&](Payload* payload) {
                           return Marked<CodedValues>{tile_of(payload), nullptr, &payload->patches};
                         }));
  }

 private:
  const Tile& tile_of(const Payload* payload) const { return tiles_[payload - payloads_.data()]; }

  List<Payload*> having(Payload::Flag flag) {
    return those(payloads_, [=](const Payload& payload) { return payload.has(flag); });
  }

  List<Payload*> of_kind(Kind kind) {
    return those(payloads_, [=](const Payload& payload) { return payload.kind() == kind; });
  }

  void check(const Payload& payload) const {
    require_sound(payload.is_whole, "its payload is cut short");
    require_sound(suits(payload, type_), "its payload has unknown flags");
    if (payload.kind() == Kind::kIntegers || payload.has(Payload::kLimits)) {
      const double span = span_between(type_, payload.low, payload.high);
      require_sound(rank_of(type_, payload.low) <= rank_of(type_, payload.high) && span == span,
                    "its range is empty");
    }
    require_sound(
        payload.unpacked_size <= largest_payload(tile_of(&payload).view.size() * width_of(type_)),
        "its body claims to be larger than any that we write");
    require_sound(!payload.uses_codec() || coder_.settings.compressor != Compressor::kLossless,
                  "its payload needs a codec, and its header names none");
    const bool is_spline = payload.uses_codec() && !coder_.foreign && coder_.settings.version > 1;
    const u64 forms = Payload::kDifferences | Payload::kRaster | Payload::kPattern;
    require_sound(is_spline || payload.has(Payload::kNumbered) || !(payload.flags & forms),
                  "its payload has a form that its codec lacks");
  }

  void run_zstandard() {
    for (const Payload& payload : payloads_) {
      require_sound(payload.flags == u32(Kind::kLossless), "its payload is not one of bytes");
      decode_bytes(coder_, payload.body, tile_of(&payload));
    }
  }

  void spread_constants() {
    const int width = width_of(type_);
    const auto constants = of_kind(Kind::kConstant);
    List<CopyBytesTask> to_aligned;
    const List<CopyTask> copies = each(constants, [&](const Payload* payload) {
      require_sound(payload->body.size == width, "its constant has the wrong size");
      to_aligned.push_back({scratch_.take(width), payload->body});
      const View& view = tile_of(payload).view;
      return CopyTask{view, view.dense_at(to_aligned.back().to, 0)};
    });
    device_.copy_bytes(to_aligned);
    device_.copy(width, copies);
  }

  void run_lossless(const HoleDecoder& holes) {
    List<NumberedToDecode> numbered;
    List<View> plain;
    List<Bytes> streams;
    for (const Payload* payload : of_kind(Kind::kLossless)) {
      const View& view = tile_of(payload).view;
      if (payload->has(Payload::kNumbered)) {
        numbered.push_back({view, payload, holes.holes_of(payload - payloads_.data())});
      } else {
        plain.push_back(view), streams.push_back(payload->body);
      }
    }
    decode_numbered(device_, type_, numbered);
    decode_planes(device_, type_, plain, streams);
  }

  void run_codec(const HoleDecoder& holes) {
    const auto payloads = those(payloads_, [](const Payload& one) {
      return one.uses_codec() && !one.has(Payload::kScaled);
    });
    List<Marked<CodedBitmap>> signs;
    for (Payload* payload : payloads)
      if (payload->has(Payload::kSigns))
        signs.push_back({tile_of(payload), nullptr, &payload->signs});
    decode_bitmaps(device_, signs, scratch_);
    auto next_signs = signs.begin();
    decode_bodies(coder_, type_, each(payloads, [&](const Payload* payload) {
                    const u64* bits = payload->has(Payload::kSigns) ? next_signs++->bits : nullptr;
                    return BodyToDecode{tile_of(payload), transform_of(type_, *payload), payload,
                                        bits, holes.holes_of(payload - payloads_.data())};
                  }));
  }

  const Coder& coder_;
  Device& device_;
  const Type type_;
  const List<Tile>& tiles_;
  List<Payload> payloads_;
  Workspace scratch_;
};

}  // namespace

void decode_tiles(const Coder& coder, const List<Bytes>& payloads, const List<Tile>& tiles) {
  const int width = width_of(part_type(coder.settings.type));
  const auto bytes_of = [&](size_t i) { return tiles[i].view.size() * width; };
  in_batches(coder.device, tiles.size(), bytes_of, [&](size_t first, size_t end) {
    for (const Part part : parts_of(coder.settings.type)) {
      List<ReadTask> reads;
      List<Tile> own;
      for (size_t i = first; i < end; ++i) {
        reads.push_back({payloads[i], part, width});
        own.push_back(tiles[i].of(part, width));
      }
      BatchDecoder(coder, reads, own).decode();
    }
  });
  coder.device.finish();
}
