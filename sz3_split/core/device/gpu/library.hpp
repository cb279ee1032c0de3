// A vendor's shared library, which the core finds at run time and so need not link.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/failure.hpp"

class Library {
 public:
  // Gives a function's address, or null.
  using Finder = void* (*)(const char* name);

  // The release of lib<name>.so that the process has loaded already.
  static std::optional<Library> loaded(const std::string& name);

  // That one, or else one in these folders, or else one with an ending that the system knows.
  static std::optional<Library> find(const std::string& name,
                                     const std::vector<std::string>& folders,
                                     const std::vector<std::string>& endings);

  // Tests put an emulation in the place of all these libraries. Null brings the real ones back.
  static void emulate(Finder finder);
  static Finder emulation();

  explicit Library(Finder finder) : finder_(finder) {}

  void* address_of(const std::string& name) const;

  template <class Function>
  void bind(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(address_of(name));
    if (!function)
      throw Failure{SZ3_SPLIT_NO_GPU, "the GPU's software lacks " + name + "; upgrade it"};
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_ = nullptr;
  Finder finder_ = nullptr;
};

// The value of the first of these environment variables that is set, or else `otherwise`.
std::string setting(const std::vector<const char*>& variables, const std::string& otherwise);

inline std::string rocm_libraries() {
  return setting({"ROCM_PATH", "ROCM_HOME"}, "/opt/rocm") + "/lib";
}
