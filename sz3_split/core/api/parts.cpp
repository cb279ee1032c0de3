// The functions of private.hpp for the process, and for the core's parts on their own.
#include "api/caller.hpp"
#include "rans/gpu/batch.hpp"
#include "tile/logarithm.hpp"

namespace {

List<rans::Source> sources_of(i64 count, const RansItem* items) {
  List<rans::Source> sources;
  for (const RansItem* item = items; item < items + count; ++item)
    sources.push_back(
        {{item->values, item->count, item->width, item->is_float != 0, item->stream}, item->head});
  return sources;
}

}  // namespace

i64 szs_best_build() { return best_build(); }
void szs_choose_build(i64 build) { choose_build(build); }

void* szs_enter_default_float_mode() { return new DefaultFloatMode; }
void szs_leave_default_float_mode(void* callers_mode) {
  delete static_cast<DefaultFloatMode*>(callers_mode);
}

i64 szs_exponentials(double* values, i64 count) {
  return exported([&] {
    for (double* value = values; value < values + count; ++value) *value = exponential(*value);
    return 0;
  });
}

i64 szs_copy_bytes(const Call* call, i64 count, const CopyBytesTask* tasks) {
  return with_caller(call, [&](Caller& caller) {
    caller.device().copy_bytes({tasks, tasks + count});
    return 0;
  });
}

i64 szs_rans_max_size(i64 count, i32 width) {
  return rans::Task{nullptr, count, width, false, {}}.max_size();
}

i64 szs_rans_encode(u8* values, i64 count, i32 width, i32 is_float, i32 bits, u8* out) {
  return exported([&] {
    return cpu().encode_rans_into({values, count, width, is_float != 0, {}}, bits, out);
  });
}

i64 szs_rans_decode(const u8* stream, i64 size, u8* values, i64 count, i32 width, i32 is_float) {
  return exported([&] {
    cpu().decode_rans({{values, count, width, is_float != 0, {stream, size}}});
    return 0;
  });
}

i64 szs_rans_scratch_size(i64 count, const RansItem* items) {
  return exported([&] { return rans::scratch_size(sources_of(count, items)); });
}

i64 szs_rans_on_gpu(const Call* call, RansStep step, i64 count, const RansItem* items, u8* scratch,
                    i32 bits, i64* sizes, bool* sound) {
  return with_caller(call, [&](Caller& caller) {
    rans::Batch batch(caller.gpu().queue(), sources_of(count, items), scratch);
    if (step == kRansEncode) batch.encode(sizes, bits);
    if (step == kRansMeasure) batch.measure(sizes, bits);
    if (step == kRansPack) batch.pack(bits);
    if (step == kRansDecode) batch.decode(sound, sizes);
    return 0;
  });
}
