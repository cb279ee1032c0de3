#include "tile/survey.hpp"

#include <algorithm>
#include <iterator>

#include "common/lists.hpp"
#include "tile/markers.hpp"
#include "tile/mean.hpp"

namespace {

// The values beyond a kept one join the mask if they are at most this share of a tile.
constexpr double kLargestShareBeyondKept = 0x1p-7;

class Surveyor {
 public:
  Surveyor(Device& device, const Settings& settings, List<Draft>& drafts, Workspace& workspace)
      : device_(device),
        settings_(settings),
        type_(settings.type),
        drafts_(drafts),
        workspace_(workspace) {}

  void run() {
    Missing declared = settings_.missing();
    if (settings_.takes_logarithms()) declared.add(0);
    // Exact floats gain from their markers too. Among exact integers, counts would lose.
    const bool seeks_markers = settings_.is_lossy() || is_float(type_);
    List<Task> tasks;
    for (Draft& draft : drafts_) {
      draft.missing = declared;
      draft.holes = bitmap_for(draft, workspace_);
      tasks.push_back(task_for(draft));
      tasks.back().wants_extremes = tasks.back().wants_common_values = seeks_markers;
    }
    survey(tasks);
    const List<i64> declared_holes =
        each(drafts_, [](const Draft& one) { return one.found.holes; });
    if (seeks_markers) mask_markers_and_kept_values();
    if (seeks_markers && !settings_.is_lossy()) mask_lone_zeros();
    for (const bool is_low : {true, false})
      if (settings_.is_lossy() && !settings_.logscale) mask_values_beyond_kept(is_low);
    for (Draft& draft : drafts_) {
      draft.has_hidden_values = draft.found.holes > declared_holes[&draft - drafts_.data()];
      if (draft.found.holes == 0) draft.holes = nullptr;
      if (draft.values() == 0) draft.found.low = draft.found.high = 0;
      list_likely_holes(draft);
    }
  }

 private:
  struct Task : SurveyTask {
    Draft* draft;
  };

  Task task_for(Draft& draft) const {
    return {{draft.tile.view, draft.missing, draft.holes, settings_.takes_logarithms(), false,
             false, settings_.logscale ? 0 : settings_.usual_error(),
             magnitudes_per_unit(settings_), settings_.origin_size()},
            &draft};
  }

  // For a later survey, in which the kept values and all outside a range are holes too.
  Task task_within(Draft& draft, u64 low, u64 high) const {
    Task task = task_for(draft);
    task.missing.least = low;
    task.missing.greatest = high;
    const Kept kept = settings_.kept();
    for (int i = 0; i < kept.count; ++i)
      if (lies_within(type_, kept.values[i], low, high)) task.missing.add(kept.values[i]);
    return task;
  }

  List<Survey> results_of(const List<Task>& tasks) const {
    return device_.survey(type_, {tasks.begin(), tasks.end()});
  }

  void survey(const List<Task>& tasks) const {
    const List<Survey> surveys = results_of(tasks);
    for (size_t i = 0; i < tasks.size(); ++i) tasks[i].draft->found = surveys[i];
  }

  List<double> end_values_of(const Survey& found, const Markers& markers) const {
    List<double> values;
    for (const auto& end : found.extremes)
      for (int i = 0; i < kExtremesAtEachEnd && end[i].count > 0; ++i)
        if (lies_within(type_, end[i].bits, markers.low, markers.high))
          values.push_back(to_double(type_, end[i].bits));
    return values;
  }

  void mask_markers_and_kept_values() {
    List<Task> tasks;
    for (Draft* draft : those(drafts_, [](const Draft& one) { return one.values() > 0; })) {
      const Markers markers = find_markers(settings_, draft->found, draft->values());
      draft->end_values = end_values_of(draft->found, markers);
      const i64 declared = draft->missing.marker_count;
      for (const u64 marker : markers.within) draft->missing.add(marker);
      draft->likely_holes = markers.at_ends;
      draft->values_in_range = draft->values() - markers.values_at_ends;
      Task task = task_within(*draft, markers.low, markers.high);
      task.wants_common_values = true;
      if (!markers.at_ends.empty() || task.missing.marker_count > declared) tasks.push_back(task);
    }
    survey(tasks);
    mask_hidden_markers(tasks);
  }

  // Markers that fill most of a tile, as the padding of a chunk may, took most of the first sample.
  // So the others show only in a sample of what is left.
  void mask_hidden_markers(const List<Task>& resurveyed) {
    List<Task> tasks;
    for (const Task& earlier : resurveyed) {
      Draft& draft = *earlier.draft;
      const List<u64> markers = common_markers(settings_, draft.found);
      if (markers.empty() || draft.found.low == draft.found.high) continue;
      for (const u64 marker : markers) draft.missing.add(marker);
      tasks.push_back(task_within(draft, draft.found.low, draft.found.high));
    }
    survey(tasks);
  }

  // A survey does not tell the signs of zeros, so a tile of those is not known to be constant.
  void mask_lone_zeros() {
    List<Task> tasks;
    for (Draft& draft : drafts_) {
      if (draft.values() == 0 || draft.found.low != 0 || draft.found.high != 0) continue;
      draft.missing.add(0);
      tasks.push_back(task_within(draft, 0, 0));
    }
    survey(tasks);
  }

  // The kept value or marker within a tile's range that lies nearest to an end.
  std::optional<u64> outermost_line(const Draft& draft, bool is_low) const {
    const Kept kept = kept_within(settings_, draft.found);
    List<u64> lines(kept.values, kept.values + kept.count);
    const Missing& missing = draft.missing;
    std::copy_if(
        missing.markers, missing.markers + missing.marker_count, std::back_inserter(lines),
        [&](u64 one) { return lies_within(type_, one, draft.found.low, draft.found.high); });
    if (lines.empty()) return {};
    return *std::min_element(lines.begin(), lines.end(), [&](u64 one, u64 other) {
      return (rank_of(type_, one) < rank_of(type_, other)) == is_low;
    });
  }

  // Rain has a few tiny negative values, and very many small positive ones. With the few in the
  // mask, 0 lies outside the range, and clamping holds the many on their side for nothing.
  void mask_values_beyond_kept(bool is_low) {
    List<Task> tasks;
    for (Draft* draft : those(drafts_, [](const Draft& one) { return one.values() > 0; })) {
      const u64 low = draft->found.low, high = draft->found.high;
      const std::optional<u64> line = outermost_line(*draft, is_low);
      if (!line) continue;
      const double width =
          is_low ? span_between(type_, low, *line) : span_between(type_, *line, high);
      if (width > settings_.bound) continue;
      tasks.push_back(task_within(*draft, is_low ? *line : low, is_low ? high : *line));
      tasks.back().holes = bitmap_for(*draft, workspace_);
    }
    const List<Survey> surveys = results_of(tasks);
    for (size_t i = 0; i < tasks.size(); ++i) {
      Draft& draft = *tasks[i].draft;
      if (surveys[i].holes - draft.found.holes > kLargestShareBeyondKept * draft.tile.view.size())
        continue;
      draft.found = surveys[i];
      draft.holes = tasks[i].holes;
    }
  }

  void list_likely_holes(Draft& draft) const {
    if (!draft.holes || draft.only_hole()) return;
    List<u64> all = std::exchange(draft.likely_holes, {});
    const Kept kept = settings_.kept();
    if (is_float(type_)) all.insert(all.begin() + !all.empty(), usual_nan(type_));
    all.insert(all.end(), draft.missing.markers,
               draft.missing.markers + draft.missing.marker_count);
    all.insert(all.end(), kept.values, kept.values + kept.count);
    // Among these are NaN of other bits, and often -0.
    all.insert(all.end(), {draft.found.greatest_hole, draft.found.least_hole});
    for (const u64 bits : all) {
      const bool may_occur = draft.found.least_hole <= bits && bits <= draft.found.greatest_hole;
      if (may_occur && !std::count(draft.likely_holes.begin(), draft.likely_holes.end(), bits))
        draft.likely_holes.push_back(bits);
    }
  }

  Device& device_;
  const Settings& settings_;
  const Type type_;
  List<Draft>& drafts_;
  Workspace& workspace_;
};

}  // namespace

void survey_tiles(Device& device, const Settings& settings, List<Draft>& drafts,
                  Workspace& workspace) {
  Surveyor(device, settings, drafts, workspace).run();
}
