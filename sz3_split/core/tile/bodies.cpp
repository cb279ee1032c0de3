#include "tile/bodies.hpp"

#include <algorithm>

#include "common/lists.hpp"
#include "tile/holes.hpp"

namespace {

// On ocean data a smooth fill wins above this ratio of bound to range, and a constant one below.
constexpr double kSmoothFillFrom = 3e-4;

bool is_whole(const Transform& transform) {
  return transform.kind == Kind::kIntegers || transform.kind == Kind::kGrid;
}

// Whether the tile's values are the very floats that a codec works on.
bool is_plain(Type type, const Transform& transform) {
  return transform.kind == Kind::kPlain && width_of(type) == work_width(transform);
}

// Whether spline can use the tile where it lies. A GPU counts its values in 32 bits.
bool suits_spline(const View& view, int width) {
  i64 extent = 0;
  for (int a = 0; a < kAxes; ++a) {
    if (view.shape[a] > 1 && view.strides[a] <= 0) return false;
    extent += (view.shape[a] - 1) * view.strides[a];
  }
  return view.is_dense(width) ? view.is_aligned(width)
                              : view.is_aligned(width) && extent / width < i64{1} << 30;
}

// The limits of what spline sees follow from the transform, so that a decoder knows them too.
spline::Field field_of(Type type, const Transform& transform, const View& values) {
  const double largest = transform.is_wide ? Traits<double>::kLargest : Traits<float>::kLargest;
  spline::Field field{values, transform.is_wide, is_whole(transform), -largest, largest};
  if (field.is_whole) {
    field.low = 0;
    field.high = transform.span;
  } else if (transform.kind == Kind::kPlain || transform.kind == Kind::kNarrowed) {
    field.low = clamped(to_double(type, transform.low) - transform.offset, -largest, largest);
    field.high = clamped(to_double(type, transform.high) - transform.offset, -largest, largest);
  }
  return field;
}

// For a codec that cannot skip holes.
template <class Real>
void fill_holes(const View& view, const Work& work, bool whole) {
  Real* const values = reinterpret_cast<Real*>(view.data);
  const Buffer buffer(host_memory(), view.size());
  u8* const holes = buffer.data();
  const double middle = work.low / 2 + work.high / 2;
  const Real filler = whole ? Real(i64(middle)) : Real(middle);
  for (i64 i = 0; i < view.size(); ++i) {
    holes[i] = values[i] != values[i];
    if (holes[i]) values[i] = filler;
  }
  if (work.bound < kSmoothFillFrom * (work.high - work.low)) return;

  List<i64> lengths{1, 1};
  std::copy_if(view.shape, view.shape + kAxes, std::back_inserter(lengths),
               [](i64 length) { return length > 1; });
  const i64 rows = lengths.rbegin()[1], columns = lengths.back();
  fill_smoothly(values, holes, view.size() / (rows * columns), rows, columns);
  // Rounding may have carried a fill past the range, or past the largest float.
  for (i64 i = 0; i < view.size(); ++i)
    values[i] = std::clamp(values[i], Real(work.low), Real(work.high));
}

template <class To, class From>
void convert(const u8* from, i64 count, u8* to) {
  for (i64 i = 0; i < count; ++i) store(to + i * sizeof(To), To(load<From>(from + i * sizeof(To))));
}

Type foreign_type(const Transform& transform) {
  if (is_whole(transform)) return transform.is_wide ? SZ3_SPLIT_INT64 : SZ3_SPLIT_INT32;
  return transform.is_wide ? SZ3_SPLIT_FLOAT64 : SZ3_SPLIT_FLOAT32;
}

Bytes encode_foreign(ForeignCodec& codec, const BodyToEncode& body, const View& work,
                     Workspace& workspace) {
  const bool is_wide = body.transform.is_wide, whole = is_whole(body.transform);
  if (body.holes) (is_wide ? fill_holes<double> : fill_holes<float>)(work, body.work, whole);
  if (whole)
    (is_wide ? convert<i64, double> : convert<i32, float>)(work.data, work.size(), work.data);
  // SZ3 takes several times the tile's size from the heap, and cannot use the blocks that we keep.
  free_idle_host_memory();
  const Bytes stream =
      codec.encode({work, body.tile.axes}, foreign_type(body.transform), body.work.bound);
  u8* kept = workspace.take(stream.size);
  std::copy_n(stream.data, stream.size, kept);
  return {kept, stream.size};
}

// The floats last until the codec's next call.
u8* decode_foreign(ForeignCodec& codec, Bytes stream, const Tile& tile,
                   const Transform& transform) {
  u8* work = codec.decode(stream, tile, foreign_type(transform));
  if (is_whole(transform))
    (transform.is_wide ? convert<double, i64> : convert<float, i32>)(work, tile.view.size(), work);
  return work;
}

FormTask form_task_for(Type type, const BodyToEncode& body, const spline::EncodeTask& task) {
  const Transform& transform = body.transform;
  const Work& work = body.work;
  FormTask own{
      task, task.field.low, task.field.high, 0, work.error_allowance, body.holes, body.values, 0};
  if (transform.kind == Kind::kLog32 || transform.kind == Kind::kLog64) {
    // The work's range is that of the exact logarithms.
    own.low = work.low - work.bound / 16, own.high = work.high + work.bound / 16;
    return own;
  }
  const double offset =
      transform.kind == Kind::kIntegers ? to_double(type, transform.low) : transform.offset;
  own.zero = body.background - offset;
  // A rewritable tile's values have been rounded to its grid already.
  own.own_steps = transform.kind != Kind::kGrid ? 0.99 : transform.is_on_logarithms ? 0 : 1.5;
  return own;
}

}  // namespace

Transform transform_of(Type type, const Payload& payload) {
  const Kind kind = payload.kind();
  Transform transform{kind,
                      false,
                      payload.low,
                      payload.high,
                      payload.offset,
                      0,
                      payload.span,
                      payload.step,
                      payload.has(Payload::kLogarithmicGrid),
                      payload.has(Payload::kShortExponential),
                      payload.has(Payload::kShift) ? payload.shift : -0.0};
  if (kind == Kind::kIntegers) {
    const u64 span = rank_of(type, payload.high) - rank_of(type, payload.low);
    transform.dropped_bits = bit_length(span / kLargestSpan);
    transform.span = span >> transform.dropped_bits;
    transform.is_wide = transform.span > kLargestSpanInFloat;
    return transform;
  }
  transform.is_wide = kind == Kind::kLog64 || transform.span > kLargestSpanInFloat ||
                      (kind == Kind::kPlain && type == SZ3_SPLIT_FLOAT64);
  if (!payload.has(Payload::kLimits)) {
    const Missing finite = Settings{type, {}, 0, 0, 0, false, false, {}, {}}.missing();
    transform.low = finite.least;
    transform.high = finite.greatest;
  }
  return transform;
}

bool gives_final_values(const Coder& coder, Type type, const Transform& transform) {
  // The others leave the clamping to the transform, as version 1 of spline does.
  const bool clamps = !coder.foreign && coder.settings.version > 1;
  return clamps && is_plain(type, transform) && transform.shift == 0;
}

bool keeps_bound(Compressor compressor, const Transform& transform, const Work& work) {
  if (compressor != Compressor::kSz3) return compressor == Compressor::kSpline;
  // SZ3 checks each value itself, which is sound while nothing overflows or underflows.
  const double limit = transform.is_wide ? 0x1p1000 : 0x1p104;
  return is_whole(transform) || (work.bound > 1 / limit && std::max(-work.low, work.high) < limit);
}

bool can_give(Type type, const Transform& transform, const CodedForm& coded, u64 bits) {
  return with_type(type, [&](auto like) {
    using T = decltype(like);
    const T wanted = from_bits<T>(bits);
    bool gives = false;
    with_mapping<T>(transform, [&](auto mapping) {
      using Real = typename decltype(mapping)::Real;
      const spline::Grid<Real> grid(coded.step, coded.origin, field_of(type, transform, {}));
      const i32 nearest = grid.index_of(mapping.to_work(wanted));
      for (const i32 index : {nearest - 1, nearest, nearest + 1})
        gives |= number_of(mapping.from_work(grid.value(index), to_double(type, bits) < 0, 0)) ==
                 number_of(wanted);
    });
    return gives;
  });
}

List<CodedBody> encode_bodies(const Coder& coder, Type type, const List<BodyToEncode>& bodies,
                              Workspace& workspace) {
  Workspace scratch(coder.device.memory());
  List<TransformTask> there;
  List<FormTask> tasks;
  for (const BodyToEncode& body : bodies) {
    const View& view = body.tile.view;
    const int width = work_width(body.transform);
    const bool plain = is_plain(type, body.transform);
    const bool suits = suits_spline(view, width) && (!coder.foreign || view.is_dense(width));
    // spline knows a hole by its NaN. Another codec needs its holes filled.
    const bool holes_suit = !body.holes || (body.holes_are_nan && !coder.foreign);
    // spline stores a grid's points exactly, so they are what its decoder will give.
    const bool is_restored = body.restored && body.transform.kind == Kind::kGrid && !coder.foreign;
    View work = view;
    if (is_restored) {
      work = view.dense_at(body.restored, width);
    } else if (!(plain && suits && holes_suit)) {
      work = dense_like(view, width, scratch);
    }
    if (work.data != view.data)
      there.push_back({view, body.transform, work.data, body.holes, body.signs});
    tasks.push_back(form_task_for(type, body,
                                  {field_of(type, body.transform, work), body.work.bound,
                                   body.work.step, body.holes != nullptr, body.work.style,
                                   is_restored ? nullptr : body.restored, body.work.error_unit}));
  }
  coder.device.to_work(type, there);

  if (!coder.foreign) return encode_forms(coder.device, coder.settings.effort, tasks, workspace);
  return each(bodies, [&](const BodyToEncode& body) {
    const View& work = tasks[&body - bodies.data()].field.values;
    const Bytes stream = encode_foreign(*coder.foreign, body, work, workspace);
    if (body.restored)
      std::copy_n(decode_foreign(*coder.foreign, stream, body.tile, body.transform),
                  work.size() * work_width(body.transform), body.restored);
    return CodedBody{stream, 0};
  });
}

void decode_bodies(const Coder& coder, Type type, const List<BodyToDecode>& bodies) {
  if (coder.foreign) {
    for (const BodyToDecode& body : bodies) {
      u8* const work =
          decode_foreign(*coder.foreign, body.payload->body, body.tile, body.transform);
      coder.device.from_work(
          type, {{body.tile.view, body.transform, work, nullptr, const_cast<u64*>(body.signs)}});
    }
    return;
  }
  Workspace scratch(coder.device.memory());
  const int version = coder.settings.version;
  List<CopyTask> previews[2];  // Of float32 and float64.
  List<TransformTask> transforms;
  List<FormToDecode> forms;
  for (const BodyToDecode& body : bodies) {
    const View& view = body.tile.view;
    const int width = work_width(body.transform);
    spline::DecodeTask task{
        field_of(type, body.transform, view), body.payload->body, version, {1, 1, 1, 1}};
    // The signs are those of all the values.
    if (!body.signs && !heeds_places(body.transform))
      std::copy_n(body.tile.steps, kAxes, task.steps);
    if (!gives_final_values(coder, type, body.transform) || !suits_spline(view, width)) {
      View work = task.field.values = dense_like(view, width, scratch);
      if (const View wanted = work.every(task.steps); wanted.size() < work.size())
        previews[width / 8].push_back({work = dense_like(wanted, width, scratch), wanted});
      transforms.push_back({view.every(task.steps), body.transform, work.data, nullptr,
                            const_cast<u64*>(body.signs)});
    }
    forms.push_back({task, body.payload->flags, body.payload->form, body.holes});
  }
  decode_forms(coder.device, forms);
  for (const int width : {4, 8}) coder.device.copy(width, previews[width / 8]);
  coder.device.from_work(type, transforms);
}
