// Chooses how exact coding numbers the values of each tile; see exact/numbering.hpp.
#pragma once

#include "exact/grids.hpp"
#include "tile/draft.hpp"

struct NumberedTile {
  Draft* draft;
  exact::Task task;
  double spacing;  // The least distance between its values, as far as it is known, or else 0.
  double usual_log_spacing;
  List<exact::PlaneGrid> grids;
  // The numbering that suits any values, should the chosen one miss too many.
  exact::Numbering safe;
};

// The drafts have been surveyed, and each has two distinct values at least. The tables and the
// grids of the tasks are left in the workspace.
List<NumberedTile> choose_numberings(Device& device, const Settings& settings,
                                     const List<Draft*>& drafts, Workspace& workspace);
