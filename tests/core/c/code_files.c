/* Codes the files of the current folder, so that a test can compare the results with Python's.
 *
 *     code_files decode
 *         frame -> decoded
 *     code_files TYPE BOUND MODE COMPRESSOR LOGSCALE REWRITABLE FILL_COUNT [LENGTH ...]
 *         values, fills -> frame, decoded, stream
 */
#include <stdio.h>
#include <stdlib.h>
#include <sz3_split.h>

enum { ROOM = 32 << 20 };
static char values[ROOM], fills[ROOM], frame[ROOM], decoded[ROOM], stream[ROOM];

static int64_t checked(int64_t result) {
  if (result >= 0) return result;
  fputs(sz3_split_error_text(result), stderr);
  exit(-result);
}

static size_t load(const char* name, char* data) {
  FILE* file = fopen(name, "rb");
  const size_t size = fread(data, 1, ROOM, file);
  fclose(file);
  return size;
}

static void save(const char* name, const char* data, int64_t result) {
  FILE* file = fopen(name, "wb");
  fwrite(data, 1, checked(result), file);
  fclose(file);
}

static void encode(int count, char** words) {
  int64_t shape[SZ3_SPLIT_MAX_AXES], size = 1;
  const sz3_split_layout layout = {atoi(words[1]), count - 8, shape, NULL};
  for (int a = 0; a < layout.axes; ++a) size *= shape[a] = atoi(words[8 + a]);
  const sz3_split_options options = {.error_bound = strtod(words[2], NULL),
                                     .error_mode = atoi(words[3]),
                                     .compressor = atoi(words[4]),
                                     .logscale = atoi(words[5]),
                                     .rewritable = atoi(words[6]),
                                     .fill_count = atoi(words[7]),
                                     .fill_values = fills};
  load("values", values);
  load("fills", fills);
  save("frame", frame, sz3_split_encode(frame, ROOM, values, &layout, &options));
  save("stream", stream, sz3_split_rans_encode(stream, ROOM, values, layout.type, size));
}

int main(int count, char** words) {
  if (count > 2) encode(count, words);
  const size_t size = load("frame", frame);
  save("decoded", decoded, sz3_split_decode(decoded, ROOM, NULL, frame, size, 0));
}
