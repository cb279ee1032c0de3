// What is done for one item of a flat stream's stages, for the CPU and the GPU alike.
#pragma once

#include "spline/flat/events.hpp"
#include "spline/flat/task.hpp"
#include "spline/tuning.hpp"

// The CPU builds this once for each instruction set, and those copies must stay apart.
namespace spline::flat {
namespace {

// The rows of a tile, counted through all its planes.
template <class Real>
class Tile {
 protected:
  SHARED explicit Tile(const Task& task)
      : task_(task),
        view_(task.view()),
        length_(view_.shape[kRowAxis]),
        pitch_(view_.strides[kRowAxis] / i64{sizeof(Real)}) {}

  OUT_OF_LINE Real* row_at(i64 row) const {
    const i64 plane = row / view_.shape[2], block = plane / view_.shape[1];
    return reinterpret_cast<Real*>(view_.data + block * view_.strides[0] +
                                   (plane - block * view_.shape[1]) * view_.strides[1] +
                                   (row - plane * view_.shape[2]) * view_.strides[2]);
  }

  SHARED i64 stride(int axis) const { return view_.strides[axis] / i64{sizeof(Real)}; }
  OUT_OF_LINE i64 first_row(i64 segment, i64 segments) const {
    return task_.rows() * segment / segments;
  }

  struct Piece {
    i64 row, x;
    int count;
    Real* values;
    bool has_above, has_behind;
  };

  OUT_OF_LINE Piece piece_at(i64 number) const {
    const i64 row = number / task_.pieces_a_row(),
              x = (number - row * task_.pieces_a_row()) * kPiece;
    return {row,
            x,
            int(lesser<i64>(kPiece, length_ - x)),
            row_at(row) + x * pitch_,
            row % view_.shape[2] > 0,
            row / view_.shape[2] % view_.shape[1] > 0};
  }

  const Task& task_;
  const View& view_;
  const i64 length_, pitch_;
};

template <class Real>
class Encoder : Tile<Real> {
  using Base = Tile<Real>;
  using Base::pitch_, Base::task_, Base::view_;
  using typename Base::Piece;

 public:
  SHARED explicit Encoder(const Task& task) : Base(task), aim_(task.task), grid_(laid_grid()) {}

  // There is a sample in each of so many equal parts of the tile.
  SHARED void sample(i64 item) const {
    const i64 all = task_.pieces();
    tally((all * item + draw(u32(item), 0, Index(lesser<i64>(all, 1 << 30)))) / task_.samples(),
          false);
  }

  OUT_OF_LINE void tally(i64 number, bool marks_events) const {
    const Piece piece = this->piece_at(number);
    check(piece);
    i32 around[4][kPiece + 1];
    const bool unlike = leaves_origin(piece);
    for (int corner = 0; unlike && corner < 4; ++corner) read(piece, corner, around[corner]);
    for (int choice = 0; choice < kAxisSets; ++choice) {
      const u32 marks = unlike ? tally(around, piece.count, choice) : 0;
      if (!marks_events && marks && choice + 1 == kAxisSets) add_to(task_.outcome->busy_pieces, 1);
      if (marks_events) task_.marks[choice * task_.pieces() + number] = marks;
    }
  }

  SHARED void write(i64 segment) const {
    const i64 first_row = this->first_row(segment, task_.segments);
    const i64 first = first_row * task_.pieces_a_row(),
              end = this->first_row(segment + 1, task_.segments) * task_.pieces_a_row();
    const u32* const marks = task_.marks + task_.choice * task_.pieces();
    i64 count = 0;
    for (i64 number = first; number < end; ++number) count += set_bits(marks[number]);
    RangeWriter writer(room_of(segment) + sizeof(i64), task_.room_each - sizeof(i64));
    EventModel model(first_row);
    model.transfer_count(writer, count);
    for (i64 number = first; count > 0 && !writer.is_full(); ++number) {
      // Most pieces have no event, and four loads at once wait no longer than one.
      while (number + 4 < end &&
             !(marks[number] | marks[number + 1] | marks[number + 2] | marks[number + 3]))
        number += 4;
      if (marks[number] == 0) continue;
      const Piece piece = this->piece_at(number);
      const Real* corners[4];
      for (int corner = 0; corner < 4; ++corner)
        corners[corner] = corner & ~(task_.choice >> 1) ? nullptr : corner_of(piece, corner);
      for (u32 left = marks[number]; left; left &= left - 1, --count) {
        const int i = bit_length(left & -left) - 1;
        const auto index = [&](int corner, int back) INLINED {
          return corners[corner] && piece.x + i >= back
                     ? index_of(corners[corner][(i - back) * pitch_])
                     : 0;
        };
        model.transfer(writer, {piece.row, piece.x + i, difference(task_.choice, index)});
      }
    }
    add_to(task_.outcome->size, size_of(segment) = writer.finish());
    if (writer.is_full()) add_to(task_.outcome->faults, 1);
  }

  // The stream is as large as it is to be, which may be a byte more than its parts.
  SHARED void pack(i64 segment) const {
    u8* const stream = const_cast<u8*>(task_.stream.data);
    u8* to = stream + task_.head_size() + 2 * (task_.segments - 1);
    for (i64 earlier = 0; earlier < segment; ++earlier) to += size_of(earlier);
    const i64 size = size_of(segment);
    for (i64 i = 0; i < size; ++i) to[i] = room_of(segment)[sizeof(i64) + i];
    if (segment + 1 < task_.segments) return put(stream + task_.head_size() + 2 * segment, size, 2);
    if (to + size < stream + task_.stream.size) to[size] = 0;
    put(stream, bits_of(grid_.step), sizeof(Real));
    put(stream + sizeof(Real), bits_of(grid_.origin), sizeof(Real));
    put(stream + 2 * sizeof(Real), task_.choice | (task_.segments - 1) << 8, 2);
  }

 private:
  SHARED Grid<Real> laid_grid() const {
    const Real first = *this->row_at(0);
    const Real step = aim_.is_whole
                          ? 2 * nearest<Real>(aim_.limit) + 1
                          : lesser(aim_.limit, Traits<Real>::kLargest / 4) * Real(2 - 0x1p-8);
    return {step, first == first ? first : clamped<Real>(0, aim_.low, aim_.high), task_.task.field};
  }

  SHARED static void put(u8* to, u64 bits, int bytes) {
    for (int i = 0; i < bytes; ++i) to[i] = u8(bits >> 8 * i);
  }

  SHARED u8* room_of(i64 segment) const { return task_.room + segment * task_.room_each; }
  SHARED i64& size_of(i64 segment) const { return *reinterpret_cast<i64*>(room_of(segment)); }

  // A hole takes the origin. So does a value that is too far from it, which then misses its
  // bound.
  SHARED i32 index_of(Real value) const {
    return grid_.index_of(value) & -i32{absolute(grid_.steps_to(value)) < Grid<float>::kFarthest};
  }

  // Calls body(i, value). A CPU takes a whole and dense piece in vectors.
  template <class Body>
  SHARED void for_each_value(const Real* values, int count, Body body) const {
    if (pitch_ == 1 && count == kPiece) {
      ROLLED
      for (int i = 0; i < kPiece; ++i) body(i, values[i]);
    } else {
      for (int i = 0; i < count; ++i) body(i, values[i * pitch_]);
    }
  }

  // Adds up a piece's faults and errors.
  OUT_OF_LINE void check(const Piece& piece) const {
    const ErrorUnits<Real> units(task_.task.error_unit);
    u32 faults = 0, errors = 0;
    for_each_value(piece.values, piece.count, [&](int, Real value) INLINED {
      const Real error = grid_.value(index_of(value)) - value;
      faults += (value == value) & !(absolute(error) < aim_.limit);
      errors += units.template of<u32>(error) & -u32{value == value};
    });
    if (faults) add_to(task_.outcome->faults, faults);
    if (errors) add_to(task_.outcome->errors, u64(i64(i32(errors))));
  }

  // Whether any index that a piece's differences take is not 0.
  OUT_OF_LINE bool leaves_origin(const Piece& piece) const {
    i32 any = 0;
    for (int corner = 0; corner < 4 && !any; ++corner) {
      const Real* const values = corner_of(piece, corner);
      if (!values) continue;
      if (piece.x > 0) any |= index_of(values[-pitch_]);
      for_each_value(values, piece.count, [&](int, Real value) INLINED { any |= index_of(value); });
    }
    return any;
  }

  // Null if the tile lacks it.
  OUT_OF_LINE const Real* corner_of(const Piece& piece, int corner) const {
    const bool is_above = corner & 1, is_behind = corner & 2;
    if ((is_above && !piece.has_above) || (is_behind && !piece.has_behind)) return nullptr;
    return piece.values - is_above * this->stride(2) - is_behind * this->stride(1);
  }

  // From the point before the piece. Outside the tile, indices are 0.
  OUT_OF_LINE void read(const Piece& piece, int corner, i32 (&indices)[kPiece + 1]) const {
    const Real* const values = corner_of(piece, corner);
    indices[0] = values && piece.x > 0 ? index_of(values[-pitch_]) : 0;
    const int count = values ? piece.count : 0;
    for_each_value(values, count,
                   [&](int i, Real value) INLINED { indices[i + 1] = index_of(value); });
    for (int i = count; i < kPiece; ++i) indices[i + 1] = 0;
  }

  // Returns the marks. An event costs more if it is large, or starts a run.
  OUT_OF_LINE u32 tally(const i32 (&around)[4][kPiece + 1], int count, int choice) const {
    u32 marks = 0, cost = 0;
    for (int i = 0; i < kPiece; ++i) {
      const i32 found = difference(
          choice, [&](int corner, int back) INLINED { return around[corner][i + 1 - back]; });
      const i32 size = greater(found, -found) & -i32{i < count};
      marks |= u32{size > 0} << i;
      cost += 2 * ((size > 0) + (size > 1) + (size > 3) + (size > 15));
    }
    if (marks) add_to(task_.outcome->costs[choice], cost + 3 * set_bits(marks & ~(marks << 1)));
    return marks;
  }

  const Aim<Real> aim_;
  const Grid<Real> grid_;
};

// It works in the tile itself, which holds whole numbers until the last stage. Those may wrap in
// a damaged stream.
template <class Real>
class Decoder : Tile<Real> {
  using Base = Tile<Real>;
  using Base::length_, Base::pitch_, Base::task_, Base::view_;
  using typename Base::Piece;
  using Word = WordOf<Real>;

 public:
  // The stream must be longer than its head.
  SHARED explicit Decoder(const Task& task) : Base(task), choice_(get(2 * sizeof(Real), 1)) {}

  SHARED void clear(i64 number) const {
    const Piece piece = this->piece_at(number);
    for (int i = 0; i < piece.count; ++i) piece.values[i * pitch_] = 0;
  }

  SHARED void read(i64 segment) const {
    const i64 segments = get(2 * sizeof(Real) + 1, 1) + 1;
    if (segment < segments && !(choice_ < kAxisSets && read(segment, segments)))
      add_to(task_.outcome->faults, 1);
  }

  // Along axis 1 or 2.
  OUT_OF_LINE void sum(i64 item, int axis) const {
    if (!(choice_ >> (kRowAxis - axis) & 1)) return;
    const i64 inner = task_.pieces_a_row() * (axis == 1 ? view_.shape[2] : 1),
              stride = this->stride(axis);
    const Piece piece = this->piece_at(item / inner * inner * view_.shape[axis] + item % inner);
    Word sums[kPiece] = {};
    for (i64 place = 0; place < view_.shape[axis]; ++place) {
      Real* const values = piece.values + place * stride;
      for (int i = 0; i < piece.count; ++i)
        values[i * pitch_] = bit_cast<Real>(sums[i] += bits_of(values[i * pitch_]));
    }
  }

  SHARED void restore(i64 row) const {
    const Grid<Real> grid{bit_cast<Real>(Word(get(0, sizeof(Real)))),
                          bit_cast<Real>(Word(get(sizeof(Real), sizeof(Real)))), task_.task.field};
    Real* const values = this->row_at(row);
    Word sum = 0;
    for (i64 x = 0; choice_ & 1 && x < length_; ++x)
      values[x * pitch_] = bit_cast<Real>(sum += bits_of(values[x * pitch_]));
    for (i64 x = 0; x < length_; ++x)
      values[x * pitch_] = grid.value(i32(bits_of(values[x * pitch_])));
  }

 private:
  SHARED u64 get(i64 place, int bytes) const {
    u64 bits = 0;
    for (int i = 0; i < bytes; ++i) bits |= u64{task_.stream.data[place + i]} << 8 * i;
    return bits;
  }

  // False if the segment is damaged.
  SHARED bool read(i64 segment, i64 segments) const {
    const i64 all = task_.stream.size;
    const bool is_last = segment + 1 == segments;
    i64 start = task_.head_size() + 2 * (segments - 1);
    if (start > all) return false;
    for (i64 earlier = 0; earlier < segment; ++earlier)
      start += get(task_.head_size() + 2 * earlier, 2);
    const i64 end = is_last ? all : start + get(task_.head_size() + 2 * segment, 2);
    if (start > end || end > all) return false;

    const i64 first_row = this->first_row(segment, segments),
              end_row = this->first_row(segment + 1, segments);
    RangeReader reader({task_.stream.data + start, end - start});
    EventModel model(first_row);
    for (i64 count = model.transfer_count(reader, 0); count > 0; --count) {
      const Event event = model.transfer(reader, {});
      if (event.row < first_row || event.row >= end_row || event.x < 0 || event.x >= length_ ||
          reader.bytes_left() < 0)
        return false;
      this->row_at(event.row)[event.x * pitch_] = bit_cast<Real>(Word(event.difference));
    }
    return 0 <= reader.bytes_left() && reader.bytes_left() <= is_last;
  }

  const int choice_;
};

// Does every `stride`th item from `first` on.
template <class Real>
SHARED void run_items(const Task& task, Stage stage, i64 first, i64 stride) {
  const i64 end = task.items(stage);
  if (first >= end) return;
  const auto for_items = [&](auto work) INLINED {
    for (i64 item = first; item < end; item += stride) work(item);
  };
  if (stage < Stage::kClear) {
    const Encoder<Real> encoder(task);
    if (stage == Stage::kSample) for_items([&](i64 item) INLINED { encoder.sample(item); });
    if (stage == Stage::kTally) for_items([&](i64 item) INLINED { encoder.tally(item, true); });
    if (stage == Stage::kWrite) for_items([&](i64 item) INLINED { encoder.write(item); });
    if (stage == Stage::kPack) for_items([&](i64 item) INLINED { encoder.pack(item); });
    return;
  }
  const Decoder<Real> decoder(task);
  if (stage == Stage::kClear) for_items([&](i64 item) INLINED { decoder.clear(item); });
  if (stage == Stage::kRead) for_items([&](i64 item) INLINED { decoder.read(item); });
  if (stage == Stage::kSumPlanes) for_items([&](i64 item) INLINED { decoder.sum(item, 1); });
  if (stage == Stage::kSumRows) for_items([&](i64 item) INLINED { decoder.sum(item, 2); });
  if (stage == Stage::kRestore) for_items([&](i64 item) INLINED { decoder.restore(item); });
}

}  // namespace
}  // namespace spline::flat
