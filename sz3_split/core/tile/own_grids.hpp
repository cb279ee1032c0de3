// Tells the tiles whose values already lie on a coarser grid than the bound's.
#pragma once

#include "device/device.hpp"
#include "tile/draft.hpp"

// Values that lie so far apart would gain nothing from being rounded.
double coarse_spacing(const Settings& settings, const Draft& draft);

// Settles each draft's `own_grid`, so that none stays at kPerhaps.
void look_for_own_grids(Device& device, const Settings& settings, List<Draft>& drafts);
