// The entropy stage: rANS over the bytes of a body, which a GPU may do for a codec on the host.
#pragma once

#include "tile/coder.hpp"

// Both leave their results in the workspace, which is that of the coder's own device.
List<Bytes> pack_bodies(const Coder& coder, const List<Bytes>& bodies, Workspace& workspace);
void unpack_bodies(const Coder& coder, const List<Payload*>& payloads, Workspace& workspace);
