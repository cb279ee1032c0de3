// The first stage. It decides which values of a tile go to its mask, and finds the others' range.
#pragma once

#include "tile/draft.hpp"

// The drafts have only their tiles so far. Their holes are left in the workspace.
void survey_tiles(Device& device, const Settings& settings, List<Draft>& drafts,
                  Workspace& workspace);
