#include "api/testing.hpp"

#include "api/caller.hpp"
#include "tile/flat.hpp"
#include "tile/logarithm.hpp"

namespace {

spline::Field field_of(Device& device, const SplineItem& item) {
  return {Folded(device, array_of(item.values)).tile().view, item.values.type == SZ3_SPLIT_FLOAT64,
          item.is_whole != 0, item.low, item.high};
}

}  // namespace

i64 szs_encode_spline(const Call* call, i64 count, const SplineItem* items, i64* sizes) {
  return with_caller(call, [&](Caller& caller) {
    Device& device = caller.device();
    List<spline::EncodeTask> tasks;
    for (const SplineItem* item = items; item < items + count; ++item) {
      const spline::Style style{item->high_effort != 0, false};
      tasks.push_back(
          {field_of(device, *item), item->bound, 0, item->has_holes != 0, style, nullptr, 0});
    }
    Workspace workspace(device.memory());
    Pieces all;
    for (const Bytes& stream : encode_spline(device, tasks, workspace)) {
      all.rest(stream);
      *sizes++ = stream.size;
    }
    all.write(device, caller.make_result(all.size()));
    return 0;
  });
}

i64 szs_decode_spline(const Call* call, i64 count, const SplineItem* items, i32 version) {
  return with_caller(call, [&](Caller& caller) {
    Device& device = caller.device();
    List<spline::DecodeTask> tasks;
    for (const SplineItem* item = items; item < items + count; ++item)
      tasks.push_back({field_of(device, *item), item->stream, version, {1, 1, 1, 1}});
    decode_spline(device, tasks);
    device.finish();
    return 0;
  });
}

i64 szs_checksums(const Call* call, i64 count, const ChecksumTask* tasks, u64* out) {
  return with_caller(call, [&](Caller& caller) {
    for (const u64 checksum : caller.device().checksums({tasks, tasks + count})) *out++ = checksum;
    return 0;
  });
}

i64 szs_logarithms(double* values, i64 count) {
  return exported([&] {
    for (double* value = values; value < values + count; ++value) *value = logarithm(*value);
    return 0;
  });
}

void szs_emulate_gpu(void* (*finder)(const char*)) { Library::emulate(finder); }

i64 szs_list_kernels(const Call* call, i32 type) {
  return with_caller(call, [&](Caller& caller) {
    std::string lines;
    for (const Kernel& kernel : kernels_for(Type(type))) lines += kernel.key() + '\n';
    std::copy(lines.begin(), lines.end(), caller.make_result(lines.size()));
    return 0;
  });
}
