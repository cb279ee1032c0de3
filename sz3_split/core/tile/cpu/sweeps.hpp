// The sweeps of tile/tasks.hpp on the CPU.
#pragma once

#include "tile/measures.hpp"
#include "tile/tasks.hpp"
#include "tile/types.hpp"

namespace ISA {

Survey survey(Type type, const SurveyTask& task);
void to_work(Type type, const TransformTask& task);
void from_work(Type type, const TransformTask& task);
Comparison compare(Type type, const CompareTask& task);
Measures measure(Type type, const MeasureTask& task);

void copy(int width, const CopyTask& task);
void take_values(int width, const MoveTask& task);
void put_values(int width, const MoveTask& task);
void fill_places(int width, const FillTask& task);

// Returns how many places match.
i64 split_places(int width, const SplitTask& task);

// Returns how many bits of the result are set.
i64 difference(const DifferenceTask& task);

}  // namespace ISA
