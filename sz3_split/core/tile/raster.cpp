#include "tile/raster.hpp"

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "tile/differences.hpp"

using namespace spline::raster;

namespace {

Task task_for(const spline::Field& field, const u64* bitmap, Bytes stream) {
  Task task{};
  task.field = field;
  task.field.values = field.arranged();
  task.bitmap = const_cast<u64*>(bitmap);
  task.places = field.arranged(field.values.dense_at(nullptr, 1).strides);
  task.stream = stream;
  return task;
}

}  // namespace

bool fits_raster(const spline::differences::Task& grid) { return grid.widest <= kSpanBits + 3; }

Task raster_task(const spline::differences::Task& grid, double low, double high) {
  Task task{};
  task.field = grid.field;
  task.step = grid.step, task.origin = grid.origin;
  const auto index_of = [&](double value) {
    return task.field.is_wide ? task.grid<double>().index_of(value)
                              : task.grid<float>().index_of(float(value));
  };
  task.model.first = index_of(low);
  task.model.span = index_of(high) - task.model.first;
  return task;
}

List<Bytes> encode_rasters(Device& device, List<Task> tasks, Workspace& workspace) {
  const List<Probe> probes = device.probe_rasters(each(tasks, [](const Task& task) {
    return ProbeTask{task, 0, true};
  }));
  for (size_t i = 0; i < tasks.size(); ++i) tasks[i].model = probes[i].model;
  return device.encode_rasters(tasks, workspace);
}

Task raster_to_decode(const FormToDecode& given) {
  require_sound(is_grid(given.field, given.form), spline::kDamaged);
  Task task = task_for(given.field, given.holes, given.stream);
  task.step = given.form.step, task.origin = given.form.origin;
  return task;
}

Task raster_of_bitmap(const View& tile, const u64* bitmap, Bytes stream) {
  Task task = task_for({tile, false, true, 0, 1}, bitmap, stream);
  task.is_bitmap = true;
  return task;
}
