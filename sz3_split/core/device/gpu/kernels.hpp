// The kernels that there are. Each is compiled on its own, so that a call waits only for its own.
#pragma once

#include <string>
#include <vector>

#include "tile/types.hpp"

struct Kernel {
  const char* program;  // The name of its .hip file.
  const char* element;  // What that file gets as the macro ELEMENT, if it wants one.
  const char* name;
  int variant = 0;  // What the kernel gets as kVariant.

  // As the source spells it, and then as no other kernel is spelled.
  std::string instance() const { return name + ('<' + std::to_string(variant) + '>'); }
  std::string key() const { return program + (' ' + (element + (' ' + instance()))); }
};

using Kernels = std::vector<Kernel>;

// All that arrays of a type can need, the likeliest first.
Kernels kernels_for(Type type);

// A kernel, those that always follow it, and up to `spare` others that the same call may need.
Kernels kernels_around(const Kernel& kernel, size_t spare);

// A file of the kernels' source, which the build has put into the library.
struct SourceFile {
  const char *path, *text;
};

extern const SourceFile kSourceFiles[];
extern const int kSourceFileCount;
