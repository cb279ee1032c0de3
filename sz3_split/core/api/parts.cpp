// What the Python driver calls for the core's parts on their own. Each has its wrapper in binding/.
#include "api/caller.hpp"
#include "rans/gpu/batch.hpp"
#include "tile/flat.hpp"

namespace {

spline::Field field_from(Device& device, Words& words) {
  const bool is_wide = words.take(), is_whole = words.take();
  const Array array = words.array(is_wide ? SZ3_SPLIT_FLOAT64 : SZ3_SPLIT_FLOAT32);
  return {Folded(device, array).tile().view, is_wide, is_whole, words.take<double>(),
          words.take<double>()};
}

List<rans::Source> sources_from(i64 count, const void* packed) {
  Words words(packed);
  List<rans::Source> sources;
  for (i64 i = 0; i < count; ++i)
    sources.push_back(
        {{words.take<u8*>(), words.take(), int(words.take()), words.take() != 0, words.bytes()},
         words.bytes()});
  return sources;
}

}  // namespace

EXPORT i64 szs_latest_reason() { return i64(latest_reason()); }

EXPORT i64 szs_best_build() { return best_build(); }
EXPORT void szs_choose_build(i64 build) { choose_build(build); }

// For code outside the core, since NumPy obeys the same thread's mode.
EXPORT void* szs_enter_default_float_mode() { return new DefaultFloatMode; }
EXPORT void szs_leave_default_float_mode(DefaultFloatMode* mode) { delete mode; }

EXPORT i64 szs_map_doubles(i64 takes_logarithms, double* values, i64 count) {
  return exported([&] {
    for (double* value = values; value < values + count; ++value)
      *value = takes_logarithms ? logarithm(*value) : exponential(*value);
    return 0;
  });
}

EXPORT i64 szs_checksums(const Call* call, i64 count, const ChecksumTask* tasks, u64* out) {
  return with_caller(call, [&](Caller& caller) {
    for (const u64 checksum : caller.device().checksums({tasks, tasks + count})) *out++ = checksum;
    return 0;
  });
}

EXPORT i64 szs_copy_bytes(const Call* call, i64 count, const CopyBytesTask* tasks) {
  return with_caller(call, [&](Caller& caller) {
    caller.device().copy_bytes({tasks, tasks + count});
    return 0;
  });
}

EXPORT i64 szs_encode_spline(const Call* call, i64 count, const void* packed, i64* sizes) {
  return with_caller(call, [&](Caller& caller) {
    Device& device = caller.device();
    Words words(packed);
    List<spline::EncodeTask> tasks;
    for (i64 i = 0; i < count; ++i)
      tasks.push_back({field_from(device, words),
                       words.take<double>(),
                       0,
                       words.take() != 0,
                       {words.take() != 0, false},
                       nullptr,
                       0});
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

EXPORT i64 szs_decode_spline(const Call* call, i64 count, const void* packed, i64 version) {
  return with_caller(call, [&](Caller& caller) {
    Device& device = caller.device();
    Words words(packed);
    List<spline::DecodeTask> tasks;
    for (i64 i = 0; i < count; ++i)
      tasks.push_back({field_from(device, words), words.bytes(), int(version), {1, 1, 1, 1}});
    decode_spline(device, tasks);
    device.finish();
    return 0;
  });
}

EXPORT i64 szs_rans_max_size(i64 count, i64 width) { return rans::max_size(count, width); }

EXPORT i64 szs_rans_encode(u8* values, i64 count, i64 width, i64 floats, i64 bits, u8* out) {
  return exported([&] {
    return cpu().encode_rans_into({values, count, int(width), floats != 0, {}}, bits, out);
  });
}

EXPORT i64 szs_rans_decode(const u8* in, i64 size, u8* values, i64 count, i64 width, i64 floats) {
  return exported([&] {
    cpu().decode_rans({{values, count, int(width), floats != 0, {in, size}}});
    return 0;
  });
}

EXPORT i64 szs_rans_scratch_size(i64 count, const void* packed) {
  return exported([&] { return rans::scratch_size(sources_from(count, packed)); });
}

// `step` numbers the methods of rans::Batch.
EXPORT i64 szs_rans_on_gpu(const Call* call, i64 step, i64 count, const void* packed, u8* scratch,
                           i64 bits, i64* sizes, bool* sound) {
  return with_caller(call, [&](Caller& caller) {
    rans::Batch batch(caller.gpu().queue(), sources_from(count, packed), scratch);
    if (step == 0) batch.encode(sizes, bits);
    if (step == 1) batch.measure(sizes, bits);
    if (step == 2) batch.pack(bits);
    if (step == 3) batch.decode(sound, sizes);
    return 0;
  });
}
