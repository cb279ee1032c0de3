/* Calls every function of sz3_split.h, rightly and wrongly. The argument names a group of checks.
 */
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sz3_split.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _Exit(1)))

enum { Z = 12, Y = 30, X = 40, COUNT = Z * Y * X, ROOM = 4 * COUNT + 64 };

static const int64_t shape[] = {Z, Y, X};
static const sz3_split_layout layout = {SZ3_SPLIT_FLOAT32, 3, shape, NULL};
static const sz3_split_options options = {.error_bound = 0.01};

/* A field, its frame, and what that decodes to. */
static float values[COUNT], decoded[COUNT];
static unsigned char frame[ROOM];
static int64_t size;

static float out[2 * COUNT];
static unsigned char other[2 * ROOM];

static int64_t encode_with(sz3_split_options changed) {
  return sz3_split_encode(other, ROOM, values, &layout, &changed);
}

static int64_t decode_into(sz3_split_layout changed) {
  return sz3_split_decode(out, sizeof out, &changed, frame, size, 0);
}

static void texts(void) {
  for (int code = SZ3_SPLIT_NO_GPU_MEMORY - 1; code <= 0; ++code)
    for (int later = code + 1; later <= 0; ++later)
      CHECK(strcmp(sz3_split_error_text(code), sz3_split_error_text(later)) != 0);
  CHECK(strcmp(sz3_split_error_text(size), "no error") == 0);
  CHECK(strlen(sz3_split_error_text(INT64_MIN)) > 0);
  puts(sz3_split_version());
}

static void description(void) {
  sz3_split_description held;
  CHECK(sz3_split_describe(&held, frame, size) == 0);
  CHECK(held.type == SZ3_SPLIT_FLOAT32 && held.axes == 3 && held.bytes == sizeof values);
  CHECK(memcmp(held.shape, shape, sizeof shape) == 0);
  CHECK(held.error_bound == 0.01 && !held.logscale && held.compressor == SZ3_SPLIT_SPLINE);
  int64_t end = encode_with((sz3_split_options){.error_bound = 0.1, .error_mode = SZ3_SPLIT_PWREL});
  CHECK(sz3_split_describe(&held, other, end) == 0);
  CHECK(held.logscale && fabs(held.error_bound - log(1.1)) < 1e-12);
  end = encode_with((sz3_split_options){.compressor = SZ3_SPLIT_LOSSLESS});
  CHECK(sz3_split_describe(&held, other, end) == 0 && held.compressor == SZ3_SPLIT_LOSSLESS);
}

static void capacities(void) {
  CHECK(sz3_split_max_size(&layout) == ROOM);
  memset(other, 7, sizeof other);
  CHECK(sz3_split_encode(other, size - 1, values, &layout, &options) == SZ3_SPLIT_TOO_SMALL);
  CHECK(other[size - 1] == 7);
  CHECK(sz3_split_encode(other, size, values, &layout, &options) == size && other[size] == 7);
  out[COUNT - 1] = out[COUNT] = 7;
  CHECK(sz3_split_decode(out, sizeof values - 1, NULL, frame, size, 0) == SZ3_SPLIT_TOO_SMALL);
  CHECK(out[COUNT - 1] == 7);
  CHECK(sz3_split_decode(out, sizeof values, NULL, frame, size, 0) == sizeof values);
  CHECK(out[COUNT] == 7);

  /* Noise in the most axes is the worst case. */
  int64_t many[SZ3_SPLIT_MAX_AXES];
  for (int a = 0; a < SZ3_SPLIT_MAX_AXES; ++a) many[a] = a < 2 ? 130 : 1;
  const sz3_split_layout noisy = {SZ3_SPLIT_UINT8, SZ3_SPLIT_MAX_AXES, many, NULL};
  for (int i = 0; i < 130 * 130; ++i) ((unsigned char*)out)[i] = rand() >> 8;
  CHECK(sz3_split_encode(other, sz3_split_max_size(&noisy), out, &noisy, &options) > 130 * 130);
}

static void scalars_and_empty_arrays(void) {
  const sz3_split_layout scalar = {SZ3_SPLIT_FLOAT32, 0, NULL, NULL};
  int64_t end = sz3_split_encode(other, ROOM, values + 5, &scalar, &options);
  CHECK(sz3_split_decode(out, 4, &scalar, other, end, 0) == 4 && out[0] == values[5]);
  const sz3_split_layout empty = {SZ3_SPLIT_INT16, 2, (int64_t[]){3, 0}, NULL};
  end = sz3_split_encode(other, ROOM, NULL, &empty, &options);
  CHECK(end > 0 && sz3_split_decode(NULL, 0, &empty, other, end, 0) == 0);
}

static void bad_arguments(void) {
  const int bad = SZ3_SPLIT_BAD_ARGUMENT;
  const sz3_split_layout layouts[] = {{-1, 3, shape, NULL},
                                      {14, 3, shape, NULL},
                                      {0, -1, shape, NULL},
                                      {0, SZ3_SPLIT_MAX_AXES + 1, shape, NULL},
                                      {0, 3, NULL, NULL},
                                      {0, 1, (int64_t[]){-1}, NULL},
                                      {0, 2, (int64_t[]){INT64_MAX, INT64_MAX}, NULL}};
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; ++i) {
    CHECK(sz3_split_max_size(&layouts[i]) == bad);
    CHECK(sz3_split_encode(other, ROOM, values, &layouts[i], &options) == bad);
    CHECK(decode_into(layouts[i]) == bad);
  }
  const sz3_split_options wrong[] = {{.error_bound = -1},
                                     {.error_bound = NAN},
                                     {.error_bound = INFINITY},
                                     {.error_mode = 4},
                                     {.error_mode = SZ3_SPLIT_PSNR},
                                     {.compressor = 2},
                                     {.compressor = SZ3_SPLIT_LOSSLESS, .error_bound = 1},
                                     {.logscale = 1, .error_mode = SZ3_SPLIT_REL},
                                     {.rewritable = 1, .error_mode = SZ3_SPLIT_REL},
                                     {.fill_count = 1},
                                     {.fill_count = -1, .fill_values = values},
                                     {.fill_count = 17, .fill_values = values},
                                     {.keep_count = 1},
                                     {.keep_count = 11, .keep_values = values},
                                     {.threads = -1},
                                     {.high_effort = 1, .fast_effort = 1},
                                     {.reserved[13] = 1}};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i) CHECK(encode_with(wrong[i]) == bad);

  sz3_split_description held;
  CHECK(sz3_split_max_size(NULL) == bad);
  CHECK(sz3_split_encode(NULL, ROOM, values, &layout, &options) == bad);
  CHECK(sz3_split_encode(other, ROOM, NULL, &layout, &options) == bad);
  CHECK(sz3_split_encode(other, ROOM, values, NULL, &options) == bad);
  CHECK(sz3_split_encode(other, ROOM, values, &layout, NULL) == bad);
  CHECK(sz3_split_describe(NULL, frame, size) == bad);
  CHECK(sz3_split_describe(&held, NULL, size) == bad);
  CHECK(sz3_split_describe(&held, frame, SZ3_SPLIT_TOO_SMALL) == bad);
  CHECK(sz3_split_decode(NULL, sizeof out, NULL, frame, size, 0) == bad);
  CHECK(sz3_split_decode(out, sizeof out, NULL, NULL, size, 0) == bad);
}

static void damage_and_mismatch(void) {
  sz3_split_description held;
  for (int64_t at = 0; at < size; at += at < 70 ? 1 : 97) {
    CHECK(sz3_split_describe(&held, frame, at) == SZ3_SPLIT_DAMAGED);
    frame[at] ^= 16;
    CHECK(decode_into(layout) == SZ3_SPLIT_DAMAGED);
    frame[at] ^= 16;
  }
  CHECK(sz3_split_describe(&held, frame, size + 1) == SZ3_SPLIT_DAMAGED);
  CHECK(decode_into((sz3_split_layout){SZ3_SPLIT_INT32, 3, shape, NULL}) == SZ3_SPLIT_MISMATCH);
  CHECK(decode_into((sz3_split_layout){0, 3, (int64_t[]){X, Y, Z}, NULL}) == SZ3_SPLIT_MISMATCH);
}

static void outliers(void) {
  sz3_split_options relative = {.error_bound = 1e-3, .error_mode = SZ3_SPLIT_REL};
  values[100] = 1e20f;
  CHECK(sz3_split_decode(out, sizeof out, NULL, other, encode_with(relative), 0) > 0);
  CHECK(out[100] == 1e20f && fabs(out[101] - values[101]) < 0.1);
  relative.allow_outliers = 1;
  sz3_split_description held;
  CHECK(sz3_split_describe(&held, other, encode_with(relative)) == 0 && held.error_bound > 1e16);
}

static void memory_limit(void) {
  CHECK(sz3_split_decode(out, sizeof out, NULL, frame, size, 1000) == SZ3_SPLIT_OVER_LIMIT);
  /* The limit ends with its call. */
  CHECK(encode_with(options) == size);
  CHECK(sz3_split_decode(out, sizeof out, NULL, frame, size, (4 << 20) + 64 * COUNT) > 0);
  CHECK(memcmp(out, decoded, sizeof decoded) == 0);
}

/* The array lies backwards, in every second place. */
static void strides(void) {
  const sz3_split_layout sparse = {0, 3, shape, (int64_t[]){-8 * Y * X, -8 * X, -8}};
  float* const first = out + 2 * COUNT - 1;
  for (int i = 0; i < COUNT; ++i) first[-2 * i] = values[i], first[-2 * i - 1] = 7;
  CHECK(sz3_split_encode(other, ROOM, first, &sparse, &options) == size);
  CHECK(memcmp(other, frame, size) == 0);
  CHECK(sz3_split_decode(first, sizeof values, &sparse, frame, size, 0) == sizeof values);
  for (int i = 0; i < COUNT; ++i) CHECK(first[-2 * i] == decoded[i] && first[-2 * i - 1] == 7);
}

static void unaligned_pointers(void) {
  char* const odd = memcpy((char*)out + 1, values, sizeof values);
  CHECK(sz3_split_encode(other + 3, ROOM, odd, &layout, &options) == size);
  CHECK(memcmp(other + 3, frame, size) == 0);
  CHECK(sz3_split_decode(odd, sizeof values, NULL, other + 3, size, 0) == sizeof values);
  CHECK(memcmp(odd, decoded, sizeof decoded) == 0);
}

static void* repeat(void* unused) {
  unsigned char own_frame[ROOM];
  float own[COUNT];
  for (int turn = 0; turn < 10; ++turn) {
    CHECK(sz3_split_encode(own_frame, ROOM, values, &layout, &options) == size);
    CHECK(memcmp(own_frame, frame, size) == 0);
    CHECK(sz3_split_decode(own, sizeof own, NULL, frame, size, 1) == SZ3_SPLIT_OVER_LIMIT);
    CHECK(sz3_split_decode(own, sizeof own, NULL, frame, size, 0) == sizeof own);
    CHECK(memcmp(own, decoded, sizeof own) == 0);
  }
  return unused;
}

static void threads(void) {
  pthread_t all[8];
  for (int i = 0; i < 8; ++i) CHECK(pthread_create(&all[i], NULL, repeat, NULL) == 0);
  for (int i = 0; i < 8; ++i) CHECK(pthread_join(all[i], NULL) == 0);
}

/* An array of four tiles. */
static void own_threads(void) {
  enum { MANY = 5 << 20, BYTES = 4 * MANY };
  const sz3_split_layout line = {SZ3_SPLIT_FLOAT32, 1, (int64_t[]){MANY}, NULL};
  float *const many = malloc(BYTES), *const alone = malloc(BYTES), *const shared = malloc(BYTES);
  char *const first = malloc(BYTES + 64), *const second = malloc(BYTES + 64);
  for (int i = 0; i < MANY; ++i) many[i] = values[i % COUNT] + i / COUNT;
  sz3_split_options asked = {.error_bound = 1e-4, .error_mode = SZ3_SPLIT_REL};
  const int64_t end = sz3_split_encode(first, BYTES + 64, many, &line, &asked);
  asked.threads = 3;
  CHECK(end > 0 && sz3_split_encode(second, BYTES + 64, many, &line, &asked) == end);
  CHECK(memcmp(first, second, end) == 0);
  CHECK(sz3_split_decode(alone, BYTES, NULL, first, end, 0) == BYTES);
  /* The last limit has room for one thread only. */
  const size_t limits[] = {0, 1 << 30, (4 << 20) + 64 * (MANY / 4)};
  for (int i = 0; i < 3; ++i) {
    memset(shared, 0, BYTES);
    CHECK(sz3_split_decode_on_threads(shared, BYTES, NULL, first, end, limits[i], 3) == BYTES);
    CHECK(memcmp(alone, shared, BYTES) == 0);
  }
  CHECK(sz3_split_decode_on_threads(shared, BYTES, NULL, first, end, 1000, 3) ==
        SZ3_SPLIT_OVER_LIMIT);
  CHECK(sz3_split_decode_on_threads(shared, BYTES, NULL, first, end, 0, -1) ==
        SZ3_SPLIT_BAD_ARGUMENT);
  free(many), free(alone), free(shared), free(first), free(second);
}

static void rounding_mode(void) {
  fesetround(FE_UPWARD);
  repeat(NULL);
  CHECK(fegetround() == FE_UPWARD);
}

static void repeat_at_exit(void) { repeat(NULL); }

static void calls_at_exit(void) {
  repeat(NULL);
  atexit(repeat_at_exit);
}

static void rans(void) {
  const int type = SZ3_SPLIT_FLOAT32;
  const int64_t room = sz3_split_rans_max_size(type, COUNT);
  CHECK(room >= (int64_t)sizeof values && room <= (int64_t)sizeof other);
  CHECK(sz3_split_rans_encode(other, room - 1, values, type, COUNT) == SZ3_SPLIT_TOO_SMALL);
  const int64_t end = sz3_split_rans_encode(other, room, values, type, COUNT);
  CHECK(0 < end && end < (int64_t)sizeof values);
  CHECK(sz3_split_rans_decode(out, type, COUNT, other, end) == 0);
  CHECK(memcmp(out, values, sizeof values) == 0);
  CHECK(sz3_split_rans_decode(out, type, COUNT, other, end - 1) == SZ3_SPLIT_DAMAGED);
  CHECK(sz3_split_rans_encode(NULL, sz3_split_rans_max_size(type, 0), NULL, type, 0) == 0);
  CHECK(sz3_split_rans_decode(NULL, type, 0, NULL, 0) == 0);
  CHECK(sz3_split_rans_max_size(14, COUNT) == SZ3_SPLIT_BAD_ARGUMENT);
  CHECK(sz3_split_rans_max_size(type, SIZE_MAX) == SZ3_SPLIT_BAD_ARGUMENT);
  CHECK(sz3_split_rans_encode(other, room, NULL, type, COUNT) == SZ3_SPLIT_BAD_ARGUMENT);
  CHECK(sz3_split_rans_decode(NULL, type, COUNT, other, end) == SZ3_SPLIT_BAD_ARGUMENT);
}

static void hdf5_parameters(void) {
  const double fills[SZ3_SPLIT_MAX_FILL_VALUES] = {-9999, 1e20};
  unsigned words[SZ3_SPLIT_HDF5_MAX_PARAMETERS];
  const sz3_split_hdf5_options wrong[] = {{.error_bound = -1},
                                          {.error_mode = SZ3_SPLIT_REL},
                                          {.error_mode = SZ3_SPLIT_PWREL, .logscale = 1},
                                          {.fill_count = 1},
                                          {.fill_count = 16, .fill_values = fills},
                                          {.keep_count = 1},
                                          {.keep_count = 9, .keep_values = fills},
                                          {.high_effort = 1, .fast_effort = 1},
                                          {.reserved[0] = 1}};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i)
    CHECK(sz3_split_hdf5_parameters(words, 80, &wrong[i]) == SZ3_SPLIT_BAD_ARGUMENT);
  const sz3_split_hdf5_options right = {0.1, SZ3_SPLIT_PWREL, 0, fills, 2, 1, 0, fills, 1, 1, {0}};
  const int64_t count = sz3_split_hdf5_parameters(words, SZ3_SPLIT_HDF5_MAX_PARAMETERS, &right);
  printf("%d", SZ3_SPLIT_HDF5_FILTER);
  for (int i = 0; i < count; ++i) printf(",%u", words[i]);
  CHECK(sz3_split_hdf5_parameters(words, count - 1, &right) == SZ3_SPLIT_TOO_SMALL);
  CHECK(sz3_split_hdf5_parameters(NULL, count, &right) == SZ3_SPLIT_BAD_ARGUMENT);
  CHECK(sz3_split_hdf5_parameters(words, count, NULL) == SZ3_SPLIT_BAD_ARGUMENT);
}

static void without_a_gpu(void) {
  const int64_t none = SZ3_SPLIT_NO_GPU;
  const sz3_split_rans_item item = {values, COUNT, other, sizeof other, SZ3_SPLIT_FLOAT32};
  sz3_split_description held;
  CHECK(sz3_split_gpu_encode(NULL, other, ROOM, values, &layout, &options) == none);
  CHECK(strstr(sz3_split_error_details(), "GPU"));
  CHECK(sz3_split_gpu_describe(NULL, &held, frame, size) == none);
  CHECK(sz3_split_gpu_decode(NULL, out, sizeof out, NULL, frame, size) == none);
  CHECK(sz3_split_gpu_rans_scratch_size(&item, 1) > (int64_t)sizeof values);
  CHECK(sz3_split_gpu_rans_encode(NULL, &item, 1, &size) == none);
  CHECK(sz3_split_gpu_rans_decode(NULL, &item, 1, NULL, frame) == none);
  CHECK(sz3_split_gpu_compile(NULL, SZ3_SPLIT_FLOAT32) == none);
  CHECK(sz3_split_gpu_compile("a card", SZ3_SPLIT_FLOAT32) == SZ3_SPLIT_BAD_ARGUMENT);
}

int main(int count, char** arguments) {
  for (int i = 0; i < COUNT; ++i) values[i] = 20 + 9 * sin(i % X * 0.2) * cos(i / X * 0.1);
  size = sz3_split_encode(frame, ROOM, values, &layout, &options);
  CHECK(count == 2 && 0 < size && size < ROOM / 4);
  CHECK(sz3_split_decode(decoded, sizeof decoded, &layout, frame, size, 0) == sizeof decoded);
  for (int i = 0; i < COUNT; ++i) CHECK(fabs((double)decoded[i] - values[i]) <= 0.01);

#define GROUP(name) \
  if (strcmp(arguments[1], #name) == 0) return name(), 0
  GROUP(texts);
  GROUP(without_a_gpu);
  GROUP(description);
  GROUP(capacities);
  GROUP(scalars_and_empty_arrays);
  GROUP(bad_arguments);
  GROUP(damage_and_mismatch);
  GROUP(outliers);
  GROUP(memory_limit);
  GROUP(strides);
  GROUP(unaligned_pointers);
  GROUP(threads);
  GROUP(own_threads);
  GROUP(rounding_mode);
  GROUP(calls_at_exit);
  GROUP(rans);
  GROUP(hdf5_parameters);
  return 2;
}
