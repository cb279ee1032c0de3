// The parts of a coded tile, and how the CPU and the GPU find them. docs/format.md specifies them.
#pragma once

#include "exact/numbering.hpp"

struct CodedBitmap {
  // In the place of the axes, this says that the stream is a list of the set bits' places, as u32.
  static constexpr u64 kList = 16;
  static constexpr i64 kLongestList = 40;
  // And this, that it is in spline's raster form.
  static constexpr u64 kRaster = 17;

  u64 differenced_axes;
  Bytes stream;
};

struct CodedValues {
  CodedBitmap places;
  Bytes stream;
};

// The places of a tile that hold one and the same value.
struct CodedMarker {
  u64 value;
  CodedBitmap places;
};

// spline's difference form, but for its pairs, which are the body.
struct CodedDifferences {
  u64 axes, widest, quad_bytes, pair_bytes;
  Bytes low_bits, widths, quads;
};

// What spline's other forms have beside the body.
struct CodedForm {
  double step, origin;  // Of the grid of the difference form or the raster form.
  CodedDifferences differences;
  u64 pattern_axis;
  Bytes pattern;
};

// How the mode `detail` has scaled the planes.
struct CodedPlanes {
  u64 axes;      // See planes::Axes.
  u64 reach;     // The work lies within so much of 0.
  Bytes scales;  // A planes::Scaling for each.
};

struct Payload {
  enum Flag : u32 {
    kMask = 8,
    kSigns = 16,
    kPatches = 32,
    kEntropy = 64,
    kLimits = 128,
    kLogarithmicGrid = 256,
    kMarkers = 512,
    kShift = 1024,
    kDifferences = 2048,
    kShortExponential = 4096,
    kRaster = 8192,
    kPattern = 16384,
    kNumbered = 32768,
    kScaled = 65536,
    kFirstUnknownFlag = 131072
  };
  static constexpr u64 kMostMarkers = 8;
  static constexpr u32 kKindBits = 7;

  u64 flags;      // With the kind in the low bits.
  u64 low, high;  // The range of integers, or the limits.
  double offset, step;
  u64 span;
  double shift;
  u64 marker_count;
  CodedMarker markers[kMostMarkers];
  CodedValues mask;
  CodedBitmap signs;
  CodedValues patches;
  exact::Numbering numbering;
  CodedPlanes planes;
  CodedForm form;
  u64 unpacked_size;
  Bytes body;
  bool is_whole;  // False if what was read ended too early.

  SHARED Kind kind() const { return Kind(flags & kKindBits); }
  SHARED bool has(Flag flag) const { return flags & flag; }
  SHARED bool uses_codec() const { return kind() != Kind::kConstant && kind() != Kind::kLossless; }

  // Whether its decoder must know the holes before it reads the body.
  SHARED bool skips_holes() const { return has(kRaster) || has(kNumbered); }

  // A shift of 0 changes nothing.
  SHARED void set_shift(double amount) {
    if (amount != 0) shift = amount, flags |= kShift;
  }

  // Lists the parts, to a writer or a reader. Values have `width` bytes.
  template <class Coder>
  SHARED void transfer(Coder& coder, int width) {
    const auto bitmap = [&](CodedBitmap& coded) {
      coder.number(coded.differenced_axes);
      coder.section(coded.stream);
    };
    const auto values = [&](CodedValues& coded) {
      bitmap(coded.places);
      coder.section(coded.stream);
    };
    const auto real = [&](double& number) {
      u64 bits = bits_of(number);
      coder.value(bits, sizeof bits);
      number = bit_cast<double>(bits);
    };
    coder.number(flags);
    if (kind() == Kind::kNarrowed || kind() == Kind::kGrid) real(offset);
    if (kind() == Kind::kGrid) {
      real(step);
      coder.number(span);
    }
    if (kind() == Kind::kIntegers || has(kLimits)) {
      coder.value(low, width);
      coder.value(high, width);
    }
    if (has(kShift)) real(shift);
    if (has(kMarkers)) coder.number(marker_count);
    for (u64 i = 0; i < marker_count && i < kMostMarkers; ++i) {
      coder.value(markers[i].value, width);
      bitmap(markers[i].places);
    }
    if (has(kMask)) values(mask);
    if (has(kSigns)) bitmap(signs);
    if (has(kPatches)) values(patches);
    if (has(kNumbered)) transfer_numbering(coder, width);
    if (has(kScaled)) {
      coder.number(planes.axes);
      coder.number(planes.reach);
      coder.section(planes.scales);
    }
    if (has(kPattern)) {
      coder.number(form.pattern_axis);
      coder.section(form.pattern);
    }
    if (has(kDifferences) || has(kRaster)) {
      real(form.step);
      real(form.origin);
    }
    if (has(kDifferences)) {
      CodedDifferences& differences = form.differences;
      coder.number(differences.axes);
      coder.number(differences.widest);
      coder.number(differences.quad_bytes);
      coder.number(differences.pair_bytes);
      coder.section(differences.low_bits);
      coder.section(differences.widths);
      coder.section(differences.quads);
    }
    if (has(kEntropy)) coder.number(unpacked_size);
    coder.rest(body);
  }

 private:
  template <class Coder>
  SHARED void transfer_numbering(Coder& coder, int width) {
    using exact::Way;
    u64 way = u64(numbering.way);
    coder.number(way);
    numbering.way = Way(way);
    coder.number(numbering.span);
    if (numbering.way == Way::kIntegers || numbering.way == Way::kFloats) {
      coder.value(numbering.first, width);
      coder.number(numbering.dropped);
    } else {
      coder.section(numbering.side);
    }
    if (numbering.way == Way::kIntegers) coder.value(numbering.divisor, width);
    if (numbering.way == Way::kFloats) {
      coder.number(numbering.zeros);
      coder.number(numbering.floor);
    }
    if (numbering.way != Way::kTable) coder.section(numbering.rest);
  }
};

// Past the end it gives zeros and empty sections, and is no longer whole.
class ByteReader {
 public:
  SHARED explicit ByteReader(Bytes bytes) : left_(bytes) {}

  SHARED void value(u64& bits, int width) {
    const Bytes taken = take(width);
    bits = 0;
    for (int i = 0; i < taken.size; ++i) bits |= u64{taken.data[i]} << 8 * i;
  }

  // Seven bits a byte, lowest first; the top bit says that more follow.
  SHARED void number(u64& number) {
    number = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      u64 digit;
      value(digit, 1);
      number |= (digit & 0x7F) << shift;
      if (digit < 0x80) return;
    }
    is_whole_ = false;
  }

  SHARED void section(Bytes& bytes) {
    u64 size;
    number(size);
    bytes = take(size);
  }

  SHARED void rest(Bytes& bytes) { bytes = take(left_.size); }
  SHARED i64 left() const { return left_.size; }
  SHARED bool is_whole() const { return is_whole_; }

 private:
  SHARED Bytes take(u64 size) {
    is_whole_ = is_whole_ && size <= u64(left_.size);
    const Bytes taken{left_.data, is_whole_ ? i64(size) : 0};
    left_ = {left_.data + taken.size, left_.size - taken.size};
    return taken;
  }

  Bytes left_;
  bool is_whole_ = true;
};

// A complex tile's payload is a section with that of its real parts, and then that of the others.
enum class Part : u32 { kAll, kReal, kImaginary };

struct ReadTask {
  Bytes bytes;
  Part part;
  i32 width;

  SHARED Payload read() const {
    ByteReader reader(bytes);
    if (part != Part::kAll) {
      Bytes real;
      reader.section(real);
      if (part == Part::kReal) reader = ByteReader(real);
    }
    Payload payload{};
    payload.transfer(reader, width);
    payload.is_whole = reader.is_whole();
    return payload;
  }
};
