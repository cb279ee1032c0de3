// The functions of sz3_split.h, which is their manual. Those for a GPU are in gpu.cpp.
#include "api/arguments.hpp"
#include "hdf5/parameters.hpp"

const char* sz3_split_version() { return SZ3_SPLIT_VERSION_TEXT; }

const char* sz3_split_error_text(int64_t result) {
  switch (result) {
    case SZ3_SPLIT_DAMAGED:
      return "the bytes are damaged, cut short, or not from sz3_split";
    case SZ3_SPLIT_NO_MEMORY:
      return "the system has no more memory to give";
    case SZ3_SPLIT_BAD_ARGUMENT:
      return "an argument breaks a rule of sz3_split.h";
    case SZ3_SPLIT_TOO_SMALL:
      return "the result does not fit into the given capacity";
    case SZ3_SPLIT_NEWER:
      return "the frame needs a later release of sz3_split";
    case SZ3_SPLIT_OUTLIER:
      return "a value far from all others would wreck the range";
    case SZ3_SPLIT_MISMATCH:
      return "the frame holds another type or shape than the layout";
    case SZ3_SPLIT_OVER_LIMIT:
      return "decoding needs more memory than memory_limit allows";
    case SZ3_SPLIT_NO_GPU:
      return "there is no GPU, or its driver or its compiler is missing";
    case SZ3_SPLIT_GPU_FAILED:
      return "the GPU or its compiler failed";
    case SZ3_SPLIT_NO_GPU_MEMORY:
      return "there is too little working memory on the GPU";
    default:
      return result >= 0 ? "no error" : "an error that this release does not know";
  }
}

const char* sz3_split_error_details() { return latest_reason(); }

int64_t sz3_split_max_size(const sz3_split_layout* layout) {
  return exported([&] { return array_at("", layout).bytes() + kFrameOverhead; });
}

int64_t sz3_split_encode(void* frame, size_t capacity, const void* values,
                         const sz3_split_layout* layout, const sz3_split_options* options) {
  return exported([&] { return encode_into(cpu(), frame, capacity, values, layout, options); });
}

int64_t sz3_split_describe(sz3_split_description* description, const void* frame, size_t size) {
  return exported([&] { return describe(cpu(), description, frame, size); });
}

int64_t sz3_split_decode(void* values, size_t capacity, const sz3_split_layout* layout,
                         const void* frame, size_t size, size_t memory_limit) {
  return sz3_split_decode_on_threads(values, capacity, layout, frame, size, memory_limit, 1);
}

int64_t sz3_split_decode_on_threads(void* values, size_t capacity, const sz3_split_layout* layout,
                                    const void* frame, size_t size, size_t memory_limit,
                                    int32_t threads) {
  return exported([&] {
    require_argument(threads >= 0, "the number of threads is negative");
    const MemoryLimit limit(memory_limit ? memory_limit : ~size_t{0});
    return decode_into(cpu(), values, capacity, layout, frame, size, threads);
  });
}

int64_t sz3_split_rans_max_size(int32_t type, size_t count) {
  return exported([&] {
    const rans::Task task = rans_task(nullptr, type, count);
    return task.max_size();
  });
}

int64_t sz3_split_rans_encode(void* stream, size_t capacity, const void* values, int32_t type,
                              size_t count) {
  return exported([&] {
    require_argument((stream && values) || count == 0, "the stream or the values are missing");
    const rans::Task task = rans_task(values, type, count);
    require_room(task.max_size(), capacity);
    return count ? cpu().encode_rans_into(task, rans::kUsualBits, static_cast<u8*>(stream)) : 0;
  });
}

int64_t sz3_split_rans_decode(void* values, int32_t type, size_t count, const void* stream,
                              size_t size) {
  return exported([&] {
    require_argument(values || count == 0, "the values are missing");
    rans::Task task = rans_task(values, type, count);
    task.stream = bytes_at(stream, size);
    cpu().decode_rans({task});
    return 0;
  });
}

int64_t sz3_split_hdf5_parameters(unsigned* parameters, size_t capacity,
                                  const sz3_split_hdf5_options* options) {
  return exported([&] {
    require_argument(parameters && options, "the parameters or the options are missing");
    const hdf5::Words words = hdf5::Request(*options).words();
    require_room(words.size(), capacity);
    std::copy(words.begin(), words.end(), parameters);
    return words.size();
  });
}
