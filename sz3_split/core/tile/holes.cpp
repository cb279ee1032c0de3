// Fills the holes of each plane smoothly, so that a predictor meets no step at their edges.
//
// A plane is halved until it has no hole, each coarse value being the mean of the known ones under
// it. On the way back, a hole takes its coarse value and is then relaxed towards its neighbours.
#include "tile/holes.hpp"

#include <algorithm>
#include <vector>

namespace {

constexpr int kSweeps = 3;

template <class T>
void relax(T* values, const u8* holes, i64 rows, i64 columns) {
  // Red-black order: no value of a sweep waits for its neighbour.
  for (int sweep = 0; sweep < 2 * kSweeps; ++sweep) {
    for (i64 y = 0; y < rows; ++y) {
      T* row = values + y * columns;
      const T* above = y > 0 ? row - columns : row;
      const T* below = y + 1 < rows ? row + columns : row;
      for (i64 x = (y + sweep) & 1; x < columns; x += 2) {
        if (!holes[y * columns + x]) continue;
        const T left = row[x - (x > 0)], right = row[x + (x + 1 < columns)];
        row[x] = (above[x] / 4 + below[x] / 4) + (left / 4 + right / 4);
      }
    }
  }
}

// The plane holds at least one known value.
template <class T>
void fill_plane(T* values, const u8* holes, i64 rows, i64 columns) {
  if (std::none_of(holes, holes + rows * columns, [](u8 hole) { return hole; })) return;
  const i64 coarse_rows = (rows + 1) / 2, coarse_columns = (columns + 1) / 2;
  std::vector<T> coarse(coarse_rows * coarse_columns);
  std::vector<u8> tally(coarse.size());
  for (i64 y = 0; y < rows; ++y) {
    for (i64 x = 0; x < columns; ++x) {
      if (holes[y * columns + x]) continue;
      coarse[y / 2 * coarse_columns + x / 2] += values[y * columns + x] / 4;
      ++tally[y / 2 * coarse_columns + x / 2];
    }
  }
  // The tally of known values becomes the coarse plane's holes.
  for (size_t i = 0; i < coarse.size(); ++i) {
    if (tally[i]) coarse[i] *= T(4) / tally[i];
    tally[i] = !tally[i];
  }
  fill_plane(coarse.data(), tally.data(), coarse_rows, coarse_columns);
  for (i64 y = 0; y < rows; ++y)
    for (i64 x = 0; x < columns; ++x)
      if (holes[y * columns + x]) values[y * columns + x] = coarse[y / 2 * coarse_columns + x / 2];
  relax(values, holes, rows, columns);
}

}  // namespace

template <class T>
void fill_smoothly(T* values, const u8* holes, i64 planes, i64 rows, i64 columns) {
  const i64 size = rows * columns;
  for (i64 plane = 0; plane < planes; ++plane, values += size, holes += size) {
    if (std::memchr(holes, 0, size)) {
      fill_plane(values, holes, rows, columns);
    } else if (plane > 0) {
      std::copy_n(values - size, size, values);
    }
  }
}

template void fill_smoothly(float*, const u8*, i64, i64, i64);
template void fill_smoothly(double*, const u8*, i64, i64, i64);
