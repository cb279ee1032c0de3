// Takes tiles and bitmaps through the raster form of spline; see spline/raster/task.hpp.
#pragma once

#include "tile/forms.hpp"

// Whether the grid has few enough points.
bool fits_raster(const spline::differences::Task& grid);

// For values from `low` to `high`. Its model has only their range.
spline::raster::Task raster_task(const spline::differences::Task& grid, double low, double high);

// Fits the tasks' models, and leaves their streams in the workspace.
List<Bytes> encode_rasters(Device& device, List<spline::raster::Task> tasks, Workspace& workspace);

spline::raster::Task raster_to_decode(const FormToDecode& task);

// For an encoder, or with a stream for a decoder.
spline::raster::Task raster_of_bitmap(const View& tile, const u64* bitmap, Bytes stream = {});
