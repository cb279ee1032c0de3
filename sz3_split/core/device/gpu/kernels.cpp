#include "device/gpu/kernels.hpp"

#include <algorithm>
#include <cstring>

#include "planes/tasks.hpp"
#include "spline/flat/task.hpp"
#include "spline/pattern.hpp"

namespace {

// Each group is the kernels of one step.
class Groups : public std::vector<Kernels> {
 public:
  explicit Groups(Type type) : own_(name_of(type)) {
    // The second is for bounds that float32 is too coarse for.
    const char* const work = is_float(type) ? "float" : "i32";
    const char* const wide_work = is_float(type) ? "double" : "i64";
    add("sweeps", own_, {"survey", "find_leaders", "find_common_values"});
    add_interpolation(work);
    add("spline_raster", "float", {"probe"});
    add("checksum", "", {"checksums"});
    add("moves", "", {"merge_leaders", "copy_bytes", "copy", "read_payloads"});
    for (const char* name : {"to_work", "from_work", "compare"}) add("sweeps", own_, {name});
    add_other_forms("float");
    add("spline_raster", "float", {"predict", "make_tables", "code", "pack"});
    add("spline_raster", "float", {"open_tile", "restore"});
    using spline::pattern::Stage;
    add_stages("spline_pattern", "", {Stage::kAverage, Stage::kSubtract, Stage::kAdd});
    add("moves", "", {"gather"});
    add("exact", word_of(width_of(type)), {"collect", "sort", "split", "pack"});
    add("exact", word_of(width_of(type)), {"count", "join"});
    add("moves", "", {"difference", "list_bits", "unlist_bits", "fill_places"});
    add("moves", "", {"split_places", "count_places", "take_values", "put_values"});
    for (const int width : {1, 2, 4, 8}) {
      push_back({{"rans_encode", "", "place"}});
      for (const char* name : {"count", "code", "pack"})
        back().push_back({"rans_encode", "", name, width});
      push_back({{"rans_decode", "", "locate"}, {"rans_decode", "", "decode", width}});
    }
    add("spline_raster", "float", {"predict", "restore"}, 1);
    add("sweeps", own_, {"compare"}, 1);
    add("measures", own_, {"find_peaks", "add_up"});
    add_planes();
    // Grids are whole numbers, and logarithms floats, whatever the type.
    for (const char* element : {wide_work, "float", "double", "i32", "i64"}) {
      add_interpolation(element);
      add("spline_encode", element, {"tune"}, 1);
    }
    add_other_forms("double");
  }

 private:
  void add(const char* program, const char* element, std::vector<const char*> names,
           int variant = 0) {
    emplace_back();
    for (const char* name : names) back().push_back({program, element, name, variant});
  }

  void add_interpolation(const char* element) {
    add("spline_encode", element,
        {"tune", "plan", "predict", "choose_symbols", "make_tables", "code", "pack"});
    add("spline_decode", element, {"open_tile", "take_codes", "restore"});
  }

  template <class Stage>
  void add_stages(const char* program, const char* element, std::initializer_list<Stage> stages) {
    emplace_back();
    for (const Stage stage : stages) back().push_back({program, element, "run_stage", int(stage)});
  }

  void add_planes() {
    using planes::Stage;
    add_stages("planes", own_, {Stage::kSurvey, Stage::kScale, Stage::kUnscale, Stage::kCheck});
    add_stages("planes", own_, {Stage::kEvidence});
  }

  void add_other_forms(const char* element) {
    using spline::flat::Stage;
    add_stages("spline_flat", element, {Stage::kSample, Stage::kTally});
    add_stages("spline_flat", element, {Stage::kWrite, Stage::kPack});
    add_stages("spline_flat", element,
               {Stage::kClear, Stage::kRead, Stage::kSumPlanes, Stage::kSumRows, Stage::kRestore});
    add("spline_differences", element, {"sample", "split", "add_up", "gather"});
    add("spline_differences", element, {"count", "join"});
  }

  const char* const own_;
};

bool is_among(const Kernels& kernels, const Kernel& kernel) {
  return std::any_of(kernels.begin(), kernels.end(),
                     [key = kernel.key()](const Kernel& other) { return other.key() == key; });
}

void add_new(Kernels& kernels, const Kernels& more, size_t most = ~size_t{0}) {
  for (const Kernel& kernel : more)
    if (kernels.size() < most && !is_among(kernels, kernel)) kernels.push_back(kernel);
}

}  // namespace

Kernels kernels_for(Type type) {
  Kernels all;
  for (const Kernels& group : Groups(part_type(type))) add_new(all, group);
  return all;
}

Kernels kernels_around(const Kernel& kernel, size_t spare) {
  Type type = SZ3_SPLIT_FLOAT32;
  for (int other = 0; !is_complex(Type(other)); ++other)
    if (!std::strcmp(name_of(Type(other)), kernel.element)) type = Type(other);
  Kernels around{kernel};
  for (const Kernels& group : Groups(type))
    if (around.size() == 1 && is_among(group, kernel)) add_new(around, group);
  // Encoding starts with a survey, which is the one kernel that tells the array's type.
  if (!std::strcmp(kernel.name, "survey"))
    add_new(around, kernels_for(type), around.size() + spare);
  return around;
}
