/* sz3_split: error-bounded compression of scientific arrays. This header is the manual of its
 * C library, which needs no Python.
 *
 * An array becomes a FRAME: a run of bytes that describes itself and ends in a checksum. The same
 * array and options give the same frame on every processor, on a GPU, and from Python.
 *
 *     const int64_t shape[] = {64, 128, 256};
 *     const sz3_split_layout layout = {SZ3_SPLIT_FLOAT32, 3, shape, NULL};
 *     const sz3_split_options options = {.error_bound = 1e-3};
 *     const int64_t capacity = sz3_split_max_size(&layout);
 *     void* frame = malloc(capacity);
 *     const int64_t size = sz3_split_encode(frame, capacity, values, &layout, &options);
 *     if (size < 0) fprintf(stderr, "%s\n", sz3_split_error_text(size));
 *
 * PROMISES. Every finite value returns within the bound, and within the range of the original's
 * values. NaN, Inf and fill values return with their very bits, and no other value becomes one.
 * The same holds for markers that nobody has declared, such as -9999, and for a floor or a ceiling
 * on which many values lie. The mean moves by at most 0.1% of the mean magnitude.
 *
 * ERRORS. A function that returns int64_t gives a size, or 0, on success, and on failure one of
 * the negative codes of sz3_split_error. None aborts or throws, and only those for a GPU print or
 * touch a file. After a failure, the memory that was given for the result is undefined.
 *
 * MEMORY. The caller owns every buffer, and says how many bytes it holds. No pointer is kept after
 * a call, and none need be aligned. A call's input and output must not overlap. Each calling thread
 * keeps up to 96 MiB of working memory for its next call, which is freed when the thread ends.
 *
 * THREADS. Any number of threads may call any function at once. The library starts threads of
 * its own only where `threads` asks for them, and they end with the call. They share out an array's
 * tiles, of 2 to 4 million values, and change no byte of a result.
 * A thread's floating-point mode has no effect on a result, and is left as it was found.
 */
#ifndef SZ3_SPLIT_H
#define SZ3_SPLIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SZ3_SPLIT_API __attribute__((visibility("default")))

/* ---------------------------------------------------------------------------------------------
 * Version and errors
 */

/* The release of the library that is running, such as "3.0.0". The text is static. */
SZ3_SPLIT_API const char* sz3_split_version(void);

typedef enum {
  SZ3_SPLIT_DAMAGED = -1,       /* The bytes are damaged, cut short, or not ours. */
  SZ3_SPLIT_NO_MEMORY = -2,     /* The system gave no more memory. */
  SZ3_SPLIT_BAD_ARGUMENT = -3,  /* An argument breaks a rule of this header. */
  SZ3_SPLIT_TOO_SMALL = -4,     /* The result does not fit into the given capacity. */
  SZ3_SPLIT_NEWER = -5,         /* The frame is sound, but needs a later release. */
  SZ3_SPLIT_OUTLIER = -6,       /* Only release 2 returns this. */
  SZ3_SPLIT_MISMATCH = -7,      /* The frame holds another type or shape than the layout. */
  SZ3_SPLIT_OVER_LIMIT = -8,    /* Decoding needs more memory than memory_limit allows. */
  SZ3_SPLIT_NO_GPU = -9,        /* There is no GPU, or its driver or its compiler is missing. */
  SZ3_SPLIT_GPU_FAILED = -10,   /* The GPU or its compiler failed. */
  SZ3_SPLIT_NO_GPU_MEMORY = -11 /* The scratch memory, the allocator or the GPU had too little. */
} sz3_split_error;

/* A sentence for any result of any function here. The text is static. */
SZ3_SPLIT_API const char* sz3_split_error_text(int64_t result);

/* The cause of this thread's latest failure. The text lasts until its next one. */
SZ3_SPLIT_API const char* sz3_split_error_details(void);

/* ---------------------------------------------------------------------------------------------
 * Arrays
 */

/* All are in the machine's byte order. A complex number is its real and then its imaginary part. */
typedef enum {
  SZ3_SPLIT_FLOAT32 = 0,
  SZ3_SPLIT_FLOAT64 = 1,
  SZ3_SPLIT_INT8 = 2,
  SZ3_SPLIT_INT16 = 3,
  SZ3_SPLIT_INT32 = 4,
  SZ3_SPLIT_INT64 = 5,
  SZ3_SPLIT_UINT8 = 6,
  SZ3_SPLIT_UINT16 = 7,
  SZ3_SPLIT_UINT32 = 8,
  SZ3_SPLIT_UINT64 = 9,
  SZ3_SPLIT_FLOAT16 = 10,
  SZ3_SPLIT_BFLOAT16 = 11,
  SZ3_SPLIT_COMPLEX64 = 12,
  SZ3_SPLIT_COMPLEX128 = 13
} sz3_split_type;

#define SZ3_SPLIT_MAX_AXES 32

/* How an array lies in memory, counted from the value whose indices are all 0.
 * With no axes it is a single value, and with an axis of length 0 it is empty.
 * It may hold up to 2^52 bytes. */
typedef struct {
  int32_t type;           /* An sz3_split_type. */
  int32_t axes;           /* 0 to SZ3_SPLIT_MAX_AXES. */
  const int64_t* shape;   /* A length for each axis, the slowest first, as in a C array. */
  const int64_t* strides; /* For each axis, the BYTES from one value to the next, which may be
                             negative. NULL stands for a dense array in C order. */
} sz3_split_layout;

/* ---------------------------------------------------------------------------------------------
 * Encoding
 */

/* What error_bound, E, means. The range is the greatest value less the least, without NaN, Inf,
 * fill values and markers. For complex numbers an error is the modulus of the difference, and the
 * range is the larger of the two parts' ranges. */
typedef enum {
  SZ3_SPLIT_ABS = 0,   /* No error is larger than E. */
  SZ3_SPLIT_REL = 1,   /* No error is larger than E times the range. */
  SZ3_SPLIT_PWREL = 2, /* No error is larger than E times the size of its own value. */
  SZ3_SPLIT_PSNR = 3,  /* The peak signal-to-noise ratio, against the range, is at least E dB. */
  SZ3_SPLIT_DETAIL = 6 /* No error is larger than E times the detail of its own plane: the usual
                          difference between neighbours there. 0.1 suits most fields. */
} sz3_split_error_mode;

typedef enum {
  SZ3_SPLIT_SPLINE = 0,  /* The lossy codec. */
  SZ3_SPLIT_LOSSLESS = 1 /* Keeps every bit. error_bound, error_mode and logscale must be 0. */
} sz3_split_compressor;

#define SZ3_SPLIT_MAX_FILL_VALUES 16
#define SZ3_SPLIT_MAX_KEEP_VALUES 10

/* Start from all zeros, which is the default of every field, and set what you need. */
typedef struct {
  double error_bound;      /* Finite, and 0 or more. With 0, every bit returns. */
  int32_t error_mode;      /* An sz3_split_error_mode. */
  int32_t compressor;      /* An sz3_split_compressor. */
  int32_t logscale;        /* If not 0, the bound holds for the natural logarithm of each value's
                              size, and signs and zeros return exactly. Only with SZ3_SPLIT_ABS. */
  int32_t allow_outliers;  /* If not 0, the range behind SZ3_SPLIT_REL and SZ3_SPLIT_PSNR includes
                              values that look like markers, such as -9999 or 1e20. */
  const void* fill_values; /* Values that mark missing data, in the array's own type. */
  int64_t fill_count;      /* 0 to SZ3_SPLIT_MAX_FILL_VALUES. */
  int32_t rewritable;      /* Errors add up if decoded values are encoded again, as when a chunk is
                              updated in parts. If not 0, values are rounded to a fixed grid, and the
                              bound holds through any number of rewrites with the same options.
                              Frames are larger, most of all for smooth data at a loose bound.
                              Only with SZ3_SPLIT_ABS or SZ3_SPLIT_PWREL. */
  int32_t high_effort;     /* If not 0, encoding takes more time for a smaller frame. */
  const void* keep_values; /* Values that return exactly, and that no other value becomes or
                              crosses: with 0, signs hold. They are not missing, and so count in the
                              range. In the array's own type, or for complex in that of a part. */
  int64_t keep_count;      /* 0 to SZ3_SPLIT_MAX_KEEP_VALUES. */
  int32_t threads;         /* How many may work on the call, the caller's included. 0 means 1. */
  int32_t fast_effort;     /* If not 0, both ways are several times as fast, for a larger frame.
                              Not with high_effort. */
  int32_t reserved[14];    /* For later releases. They must be 0. */
} sz3_split_options;

/* The capacity that always suffices for a frame of such an array. It is at most 64 bytes more than
 * the values take, since an array that does not shrink is stored as it is.
 * Errors: BAD_ARGUMENT. */
SZ3_SPLIT_API int64_t sz3_split_max_size(const sz3_split_layout* layout);

/* Writes the frame of an array to `frame`, which holds `capacity` bytes, and returns its size.
 * Errors: BAD_ARGUMENT, TOO_SMALL, NO_MEMORY. */
SZ3_SPLIT_API int64_t sz3_split_encode(void* frame, size_t capacity, const void* values,
                                       const sz3_split_layout* layout,
                                       const sz3_split_options* options);

/* ---------------------------------------------------------------------------------------------
 * Decoding. `size` is always the exact size of the frame, so keep that beside it.
 */

typedef struct {
  int32_t type; /* An sz3_split_type. */
  int32_t axes;
  int64_t shape[SZ3_SPLIT_MAX_AXES];
  int64_t bytes;      /* What the values take. */
  double error_bound; /* The absolute bound that they keep, whatever the error mode was. */
  int32_t logscale;   /* If not 0, that bound is on their natural logarithms. */
  int32_t compressor; /* An sz3_split_compressor. */
} sz3_split_description;

/* Checks a frame's checksum, and fills `description`. Returns 0.
 * A small frame can hold a huge array, so look at `bytes` before you allocate for a stranger's.
 * Errors: BAD_ARGUMENT, DAMAGED, NEWER, NO_MEMORY. */
SZ3_SPLIT_API int64_t sz3_split_describe(sz3_split_description* description, const void* frame,
                                         size_t size);

/* Decodes a frame into `values`, and returns the bytes that the values take. Those must not be more
 * than `capacity`; the gaps that strides leave do not count, and are not touched.
 *
 * With a `layout`, the frame must hold that type and shape, and no two values may share their
 * place. With NULL, whatever the frame holds is written densely, in C order.
 *
 * The call never holds more than `memory_limit` bytes of working memory, whatever the frame claims;
 * 0 sets no limit. Allow 4 MiB, and 64 bytes for each value up to 4 million of them.
 * Errors: BAD_ARGUMENT, DAMAGED, NEWER, MISMATCH, TOO_SMALL, OVER_LIMIT, NO_MEMORY. */
SZ3_SPLIT_API int64_t sz3_split_decode(void* values, size_t capacity,
                                       const sz3_split_layout* layout, const void* frame,
                                       size_t size, size_t memory_limit);

/* The same, on up to so many threads, as in sz3_split_options. They share `memory_limit`, and only
 * as many run as it has room for. */
SZ3_SPLIT_API int64_t sz3_split_decode_on_threads(void* values, size_t capacity,
                                                  const sz3_split_layout* layout, const void* frame,
                                                  size_t size, size_t memory_limit,
                                                  int32_t threads);

/* ---------------------------------------------------------------------------------------------
 * The rANS coder alone: lossless order-0 entropy coding of each byte plane of `count` dense values.
 * Its stream is bare. It has no checksum, and its reader must know the type and the count.
 */

/* The capacity that sz3_split_rans_encode needs. Errors: BAD_ARGUMENT. */
SZ3_SPLIT_API int64_t sz3_split_rans_max_size(int32_t type, size_t count);

/* Returns the stream's size. `capacity` must be at least sz3_split_rans_max_size, all of which may
 * be overwritten. Errors: BAD_ARGUMENT, TOO_SMALL, NO_MEMORY. */
SZ3_SPLIT_API int64_t sz3_split_rans_encode(void* stream, size_t capacity, const void* values,
                                            int32_t type, size_t count);

/* Fills `count` values from a stream of exactly `size` bytes, and returns 0. Not all damage is
 * noticed. Errors: BAD_ARGUMENT, DAMAGED, NO_MEMORY. */
SZ3_SPLIT_API int64_t sz3_split_rans_decode(void* values, int32_t type, size_t count,
                                            const void* stream, size_t size);

/* ---------------------------------------------------------------------------------------------
 * On a GPU, with CUDA or HIP. The bytes are those that the CPU writes and reads.
 *
 * Values, frames and coded bytes lie in the memory of one card, on which the call then runs, in the
 * context that the vendor's runtime uses. All other arguments lie on the host, unless it is said.
 * Values must be aligned for their type. The work is queued on the caller's stream, so a result is
 * ready for whatever is queued there next. The calls cannot be captured into a graph.
 *
 * The library loads the driver and NVRTC or hipRTC at the first such call. It compiles a kernel at
 * its first use, on several threads, and says so if stderr is a terminal. Kernels are kept in
 * $SZ3_SPLIT_CACHE, or else in sz3_split under $XDG_CACHE_HOME or ~/.cache.
 *
 * Each function here has the errors of its namesake above, and NO_GPU, GPU_FAILED and
 * NO_GPU_MEMORY. A pointer to the host's memory is a BAD_ARGUMENT.
 */

/* Where a call runs and finds its working memory. With all zeros, or with NULL in its place, those
 * are the default stream and cudaMallocAsync or hipMallocAsync. */
typedef struct {
  void* stream; /* A cudaStream_t or a hipStream_t. */
  /* Memory on the card, which is in use until the stream has done the call's work. A plain float32
   * field takes some 20 bytes a value. For any frame, allow 16 MiB and 64 bytes a value, or twice
   * that for types of 8 bytes and for SZ3_SPLIT_DETAIL. */
  void* scratch;
  size_t scratch_size;
  /* In the place of `scratch`, these two give and take memory on the card, at multiples of 256
   * bytes. `allocate` returns NULL if it has none. Work on the stream may still be using what is
   * released, so `release` must heed the stream's order, as cudaFreeAsync and cudaFree do. */
  void* (*allocate)(size_t size, void* stream, void* context);
  void (*release)(void* memory, void* stream, void* context);
  void* context;
  int32_t reserved[8]; /* For later releases. They must be 0. */
} sz3_split_gpu;

/* These three wait for the stream, to learn a size or a verdict. `threads` is ignored. */
SZ3_SPLIT_API int64_t sz3_split_gpu_encode(const sz3_split_gpu* gpu, void* frame, size_t capacity,
                                           const void* values, const sz3_split_layout* layout,
                                           const sz3_split_options* options);
SZ3_SPLIT_API int64_t sz3_split_gpu_describe(const sz3_split_gpu* gpu,
                                             sz3_split_description* description, const void* frame,
                                             size_t size);
SZ3_SPLIT_API int64_t sz3_split_gpu_decode(const sz3_split_gpu* gpu, void* values, size_t capacity,
                                           const sz3_split_layout* layout, const void* frame,
                                           size_t size);

/* One array of a batch for the rANS coder. */
typedef struct {
  void* values;
  size_t count;
  void* coded;  /* Its bare rANS stream, at an even address. */
  size_t size;  /* Of `coded`. For encoding, at least sz3_split_rans_max_size. */
  int32_t type; /* An sz3_split_type. */
} sz3_split_rans_item;

/* The scratch_size that a batch needs, in either direction. Only counts and types matter. */
SZ3_SPLIT_API int64_t sz3_split_gpu_rans_scratch_size(const sz3_split_rans_item* items,
                                                      size_t count);

/* Queues the encoding of `count` items, and returns 0 without waiting for the card. `sizes` lies on
 * the card, and gets the size of each stream. */
SZ3_SPLIT_API int64_t sz3_split_gpu_rans_encode(const sz3_split_gpu* gpu,
                                                const sz3_split_rans_item* items, size_t count,
                                                int64_t* sizes);

/* Queues their decoding, and returns 0 without waiting. `sound` lies on the card, and gets 1 for
 * each stream, or 0 if it is damaged: check it. If `sizes` is not NULL, it lies on the card and
 * holds the streams' sizes, and each item's own `size` is only a limit. */
SZ3_SPLIT_API int64_t sz3_split_gpu_rans_decode(const sz3_split_gpu* gpu,
                                                const sz3_split_rans_item* items, size_t count,
                                                const int64_t* sizes, uint8_t* sound);

/* Fills the cache with all the kernels that a type can need, and returns their number. `target` is
 * one such as "sm_90" or "gfx90a", which needs no GPU, or NULL for this machine's cards. */
SZ3_SPLIT_API int64_t sz3_split_gpu_compile(const char* target, int32_t type);

/* ---------------------------------------------------------------------------------------------
 * The HDF5 filter. It is a plugin of its own, which HDF5 finds through HDF5_PLUGIN_PATH. This
 * library only makes its parameters:
 *
 *     const sz3_split_hdf5_options options = {.error_bound = 1e-3};
 *     unsigned parameters[SZ3_SPLIT_HDF5_MAX_PARAMETERS];
 *     const int64_t count =
 *         sz3_split_hdf5_parameters(parameters, SZ3_SPLIT_HDF5_MAX_PARAMETERS, &options);
 *     H5Pset_filter(dcpl, SZ3_SPLIT_HDF5_FILTER, H5Z_FLAG_MANDATORY, count, parameters);
 */

/* The filter's id is from HDF5's private range, and is not registered with The HDF Group. */
#define SZ3_SPLIT_HDF5_FILTER 54106
#define SZ3_SPLIT_HDF5_MAX_PARAMETERS 80

/* Start from all zeros, which is the default of every field, and set what you need. */
typedef struct {
  double error_bound;        /* As in sz3_split_options. */
  int32_t error_mode;        /* SZ3_SPLIT_ABS, SZ3_SPLIT_PWREL, or with write_once
                                SZ3_SPLIT_DETAIL. A chunk knows no range. */
  int32_t logscale;          /* As in sz3_split_options. */
  const double* fill_values; /* Further ones, beside the dataset's own fill value. */
  int64_t fill_count;        /* 0 to SZ3_SPLIT_MAX_FILL_VALUES - 1. */
  int32_t write_once;        /* If 0, the bound holds under any sequence of writes. If not, chunks
                                are smaller, and you promise to write each in one call: a later
                                write to a part of a chunk adds to the error of the rest. */
  int32_t high_effort;       /* As in sz3_split_options. */
  const double* keep_values; /* As in sz3_split_options. Each stands for the nearest value of the
                                dataset's type. */
  int64_t keep_count;        /* 0 to SZ3_SPLIT_MAX_KEEP_VALUES - 2. */
  int32_t fast_effort;       /* As in sz3_split_options. */
  int32_t reserved[17];      /* For later releases. They must be 0. */
} sz3_split_hdf5_options;

/* Writes the cd_values for H5Pset_filter, or the params for nc_def_var_filter, and returns their
 * number. `capacity` counts values, not bytes. Errors: BAD_ARGUMENT, TOO_SMALL. */
SZ3_SPLIT_API int64_t sz3_split_hdf5_parameters(unsigned* parameters, size_t capacity,
                                                const sz3_split_hdf5_options* options);

#ifdef __cplusplus
}
#endif

#endif
