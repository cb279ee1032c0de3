#include "planes/cpu/planes.hpp"

#include "planes/sweeps.hpp"

namespace planes::ISA {
namespace {

// With these as pointers, the stages are compiled once and not for each type.
struct AnyValues {
  decltype(&Values<float>::read) read;
  decltype(&Values<float>::write) write;
};

}  // namespace

void run(Stage stage, Type type, const Task& task, Sums* sums) {
  const AnyValues access = with_type(type, [](auto like) {
    return AnyValues{Values<decltype(like)>::read, Values<decltype(like)>::write};
  });
  for (i64 plane = 0, count = task.axes.count(task.tile); plane < count; ++plane)
    sums[plane] = Sweep(task, plane, access).run(stage);
}

}  // namespace planes::ISA
