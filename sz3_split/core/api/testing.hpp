// Inner parts of the core, for tests and benchmarks alone. tests/support/core.py mirrors this file.
#pragma once

#include "api/private.hpp"

// A field of the spline codec, without the stages around it. See spline/tasks.hpp.
struct SplineItem {
  ArrayRef values;
  double low, high;
  i32 is_whole, has_holes, high_effort;
  double bound;  // For encoding.
  Bytes stream;  // For decoding.
};

// The result has the streams one after another.
EXPORT i64 szs_encode_spline(const Call* call, i64 count, const SplineItem* items, i64* sizes);
EXPORT i64 szs_decode_spline(const Call* call, i64 count, const SplineItem* items, i32 version);

EXPORT i64 szs_checksums(const Call* call, i64 count, const ChecksumTask* tasks, u64* out);
EXPORT i64 szs_logarithms(double* values, i64 count);

// From now on the core takes the functions of a GPU's driver and compiler from `finder`, or with
// null from the vendor again.
EXPORT void szs_emulate_gpu(void* (*finder)(const char* name));
// The result has a line with the key of each kernel that the type can need.
EXPORT i64 szs_list_kernels(const Call* call, i32 type);
