#include "tile/numberings.hpp"

#include <algorithm>

#include "common/lists.hpp"
#include "exact/plain_numbering.hpp"

using namespace exact;

namespace {

// A way must gain so many bits a value over the one before it.
constexpr double kLeastGain = 0.1;
// A table's entry takes about so many bits more than it gains for a value.
constexpr double kBitsAnEntry = 4;
constexpr i64 kValuesAnEntry = 3, kSampledGaps = 48;

class Chooser {
 public:
  Chooser(Device& device, const Settings& settings, const List<Draft*>& drafts,
          Workspace& workspace)
      : device_(device),
        type_(settings.type),
        width_(width_of(type_)),
        is_fast_(settings.effort == Effort::kFast),
        workspace_(workspace) {
    const bool may_have_grids = is_float(type_) && width_ >= 4;
    samples_ = take_samples(
        device_, type_, each(drafts, [&](const Draft* draft) {
          const View& tile = draft->tile.view;
          return SampleTask{tile, draft->holes_by_value(), points_for(tile), may_have_grids};
        }));
    for (size_t i = 0; i < drafts.size(); ++i) tiles_.push_back(plainly(*drafts[i], samples_[i]));
  }

  List<NumberedTile> choose() {
    const auto open = those(tiles_, [&](const NumberedTile& one) {
      return !is_dense(sample_of(one), one.task.numbering);
    });
    try_grids(sample_planes(open));
    try_tables(open);
    return tiles_;
  }

 private:
  const Sample& sample_of(const NumberedTile& tile) const {
    return samples_[&tile - tiles_.data()];
  }

  // A survey does not tell the signs of zeros.
  u64 low_of(const Draft& draft) const {
    return is_float(type_) && draft.found.low == 0 ? u64{1} << (8 * width_ - 1) : draft.found.low;
  }

  NumberedTile plainly(Draft& draft, const Sample& sample) const {
    const auto numbering = [&](bool trusts_sample) {
      return plain_numbering(sample, low_of(draft), draft.found.high, trusts_sample, !is_fast_);
    };
    NumberedTile tile{&draft, {}, 0, 0, {}, {}};
    Task& task = tile.task;
    task.tile = draft.tile.view;
    task.encoding = encoding_of(type_);
    task.holes = draft.holes;
    task.plane_size = task.tile.size();
    task.numbering = numbering(true);
    const bool is_safe = task.numbering.divisor <= 1 && task.numbering.zeros == 0;
    tile.safe = is_safe ? task.numbering : numbering(false);
    tile.spacing = task.numbering.divisor;
    for (const Sample::Point& point : sample.points)
      tile.usual_log_spacing +=
          log_spacing(type_, task.numbering, point.own) / sample.points.size();
    return tile;
  }

  // The logarithm of the distance between the values that the tile's present way can give.
  double present_log_spacing(const NumberedTile& tile, u64 bits) const {
    const Numbering& present = tile.task.numbering;
    if (present.way != Way::kGrids) return log_spacing(type_, present, bits);
    return rough_log2(spacing_of(tile.grids[tile.grids.size() / 2]));
  }

  double gain_of(const NumberedTile& tile, const List<PlaneGrid>& grids) const {
    double gain = 0, count = 0;
    for (size_t plane = 0; plane < grids.size(); ++plane) {
      for (const u64 bits : sample_of(tile).planes[plane]) {
        const double own = rough_log2(spacing_of(grids[plane])) - present_log_spacing(tile, bits);
        gain += bits ? own : 0, ++count;
      }
    }
    return gain / count - 8.0 * sizeof(PlaneGrid) * grids.size() / tile.draft->values();
  }

  // Most tiles lie on no grid, which their first plane shows. The others have all planes sampled.
  List<NumberedTile*> sample_planes(const List<NumberedTile*>& all) {
    List<NumberedTile*> tiles;
    List<SampleTask> tasks;
    for (NumberedTile* tile : all) {
      const List<List<u64>>& planes = sample_of(*tile).planes;
      if (planes.empty() || !may_have_grid(type_, planes[0])) continue;
      const View& view = tile->task.tile;
      tiles.push_back(tile);
      tasks.push_back({view, tile->draft->holes_by_value(), 0, view.size() / plane_size_of(view)});
    }
    List<Sample> samples = take_samples(device_, type_, tasks);
    for (size_t i = 0; i < tiles.size(); ++i)
      samples_[tiles[i] - tiles_.data()].planes = std::move(samples[i].planes);
    return tiles;
  }

  void try_grids(const List<NumberedTile*>& tiles) {
    List<NumberedTile*> fitting;
    List<SurveyTask> planes;
    for (NumberedTile* tile : tiles) {
      const List<PlaneGrid> grids = fit_grids(sample_of(*tile));
      if (grids.empty() || gain_of(*tile, grids) < kLeastGain) continue;
      tile->grids = grids;
      fitting.push_back(tile);
      for (size_t plane = 0; plane < grids.size(); ++plane)
        planes.push_back({plane_of(tile->task.tile, plane), tile->draft->holes_by_value(), nullptr,
                          true, false, false, 0, 0, 0});
    }
    if (fitting.empty()) return;
    List<Survey> surveys = device_.survey(type_, planes);
    for (size_t i = 0; i < planes.size(); ++i)
      if (surveys[i].holes == planes[i].tile.size()) surveys[i].least_size = __builtin_inf();
    const Survey* next = surveys.data();
    for (NumberedTile* tile : fitting) {
      List<PlaneGrid>& grids = tile->grids;
      const std::optional<u64> span =
          number_grids(type_, std::exchange(next, next + grids.size()), grids);
      if (!span) continue;
      Task& task = tile->task;
      const i64 size = grids.size() * sizeof(PlaneGrid);
      u8* const copy = workspace_.take(size);
      device_.upload(copy, grids.data(), size);
      task.numbering = {Way::kGrids, *span, 0, 0, 0, 0, 0, {copy, size}, {}};
      task.grids = reinterpret_cast<PlaneGrid*>(copy);
      tile->usual_log_spacing = present_log_spacing(*tile, 0);
      tile->spacing = __builtin_inf();
      for (const PlaneGrid& grid : grids) tile->spacing = lesser(tile->spacing, spacing_of(grid));
    }
  }

  ValueTable table_for(const Draft& draft) const {
    ValueTable table{};
    table.first = rank_of(type_, low_of(draft));
    table.limit = lesser(draft.values() / kValuesAnEntry, ValueTable::kMostEntries);
    if (width_ == 1) table.limit = lesser(table.limit, 256u);
    table.slot_bits = bit_length(table.limit - 1) + 1;
    table.keys = workspace_.take(greater(width_, 4) << table.slot_bits);
    table.places = workspace_.take<u16>(1 << table.slot_bits);
    table.entries = workspace_.take(table.limit * width_);
    return table;
  }

  void try_tables(const List<NumberedTile*>& all) {
    List<NumberedTile*> tiles;
    for (NumberedTile* tile : all) {
      const Draft& draft = *tile->draft;
      if (is_fast_ && !draft.lies_on_grid) continue;
      // Over a type's whole range, the last key would wrap to that of a free slot.
      const u64 span = rank_of(type_, draft.found.high) - rank_of(type_, low_of(draft));
      if (draft.values() < 8 * kValuesAnEntry || span == ~u64{0} >> (width_ == 8 ? 0 : 32))
        continue;
      tile->task.table = table_for(draft);
      tiles.push_back(tile);
    }
    if (tiles.empty()) return;
    const List<i64> counts =
        device_.fill_tables(width_, each(tiles, [](const NumberedTile* one) { return one->task; }));
    List<const u8*> addresses;
    for (size_t i = 0; i < tiles.size(); ++i)
      for (i64 gap = 0; counts[i] > 1 && gap < kSampledGaps; ++gap)
        for (const i64 side : {0, 1})
          addresses.push_back(tiles[i]->task.table.entries +
                              ((counts[i] - 1) * (2 * gap + 1) / (2 * kSampledGaps) + side) *
                                  width_);
    const List<u64> entries = device_.gather(width_, addresses);
    const u64* next = entries.data();
    for (size_t i = 0; i < tiles.size(); ++i)
      if (counts[i] > 1)
        weigh_table(*tiles[i], counts[i], std::exchange(next, next + 2 * kSampledGaps));
  }

  // `pairs` are some neighbours among its entries.
  void weigh_table(NumberedTile& tile, i64 entries, const u64* pairs) const {
    double gain = 0, least_gap = __builtin_inf();
    for (const u64* pair = pairs; pair < pairs + 2 * kSampledGaps; pair += 2) {
      const double gap = span_between(type_, pair[0], pair[1]);
      const u64 larger = absolute(to_double(type_, pair[0])) > absolute(to_double(type_, pair[1]))
                             ? pair[0]
                             : pair[1];
      gain += greater(rough_log2(gap) - present_log_spacing(tile, larger), 0.0) / kSampledGaps;
      least_gap = lesser(least_gap, gap);
    }
    if (gain - (gain + kBitsAnEntry) * entries / tile.draft->values() < kLeastGain) return;
    tile.task.numbering = {Way::kTable, u64(entries - 1), 0, 0, 0, 0, 0, {}, {}};
    tile.spacing = least_gap;
    tile.usual_log_spacing = greater(tile.usual_log_spacing + gain, rough_log2(least_gap));
  }

  Device& device_;
  const Type type_;
  const int width_;
  const bool is_fast_;
  Workspace& workspace_;
  List<Sample> samples_;
  List<NumberedTile> tiles_;
};

}  // namespace

List<NumberedTile> choose_numberings(Device& device, const Settings& settings,
                                     const List<Draft*>& drafts, Workspace& workspace) {
  List<NumberedTile> tiles = Chooser(device, settings, drafts, workspace).choose();
  for (NumberedTile& tile : tiles)
    if (tile.task.numbering.way == Way::kGrids)
      tile.task.plane_size = plane_size_of(tile.task.tile);
  return tiles;
}
