// The sweep behind `verify`.
#include "tile/cpu/chunks.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

// Adds each value and its original to a result, which stays in registers for a chunk.
template <class Value, class Result, class... Context>
Result sweep(const MeasureTask& given, const Context... context) {
  const MeasureTask task = given;
  Result result{};
  Chunks<Value> originals(task.tile), decoded(task.decoded);
  while (originals.next() && decoded.next()) {
    const Value *const wanted = originals.read(), *const found = decoded.read();
    for (int i = 0; i < originals.count; ++i) result.add(task, context..., wanted[i], found[i]);
  }
  return result;
}

}  // namespace

Measures measure(Type type, const MeasureTask& task) {
  Measures measures;
  with_type(type, [&](auto part) {
    with_value<decltype(part)>(task.parts, [&](auto value) {
      measures.findings = sweep<decltype(value), Findings>(task);
      measures.totals = sweep<decltype(value), Totals>(task, measures.findings);
    });
  });
  return measures;
}

}  // namespace ISA
