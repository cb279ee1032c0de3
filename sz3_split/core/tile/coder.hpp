// The one way in which tiles are encoded and decoded, whoever asks and whichever device runs it.
//
//   tile -> mask -> logarithm, integer range or narrowing -> codec -> guard -> entropy -> payload
//
// A tile's bytes never depend on its batch, its strides or the device.
#pragma once

#include <optional>

#include "tile/pieces.hpp"
#include "tile/settings.hpp"

// A codec that the caller runs on the host. SZ3 and ZFP see dense float32, float64, int32 or int64,
// and Zstandard a line of bytes. What it returns is ours until its next call.
class ForeignCodec {
 public:
  virtual Bytes encode(const Tile& field, Type type, double bound) = 0;
  virtual u8* decode(Bytes stream, const Tile& field, Type type) = 0;

 protected:
  ~ForeignCodec() = default;
};

struct Coder {
  Settings settings;
  Device& device;  // Where the tiles and the payloads lie. With a foreign codec it is the host.
  Device& entropy_device;
  ForeignCodec* foreign;
};

struct CodedTile {
  Pieces payload;
  // The least and the greatest value that is not in the mask, if it was looked for and there is
  // one.
  std::optional<std::pair<double, double>> range;
  double widest_bound = 0;  // Under `detail`, of its planes.
};

// The payloads refer to the workspace.
List<CodedTile> encode_tiles(const Coder& coder, const List<Tile>& tiles, Workspace& workspace);

// Fills the tiles, or throws if a payload is damaged.
void decode_tiles(const Coder& coder, const List<Bytes>& payloads, const List<Tile>& tiles);
