#include "device/gpu/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

namespace {

std::atomic<Library::Finder> chosen_emulation;

bool is_release_of(const std::string& name, const std::filesystem::path& path) {
  return path.filename().string().rfind("lib" + name + ".so", 0) == 0;
}

std::vector<std::string> loaded_paths() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* object, size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->push_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

}  // namespace

std::optional<Library> Library::loaded(const std::string& name) {
  for (const std::string& path : loaded_paths())
    if (void* handle = is_release_of(name, path) ? dlopen(path.c_str(), RTLD_LAZY) : nullptr)
      return Library(handle);
  return {};
}

std::optional<Library> Library::find(const std::string& name,
                                     const std::vector<std::string>& folders,
                                     const std::vector<std::string>& endings) {
  if (const auto library = loaded(name)) return library;
  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored))
      if (is_release_of(name, entry.path())) paths.push_back(entry.path());
  }
  for (const std::string& ending : endings) paths.push_back("lib" + name + ".so" + ending);
  for (const std::string& path : paths)
    if (void* handle = dlopen(path.c_str(), RTLD_LAZY)) return Library(handle);
  return {};
}

void Library::emulate(Finder finder) { chosen_emulation = finder; }
Library::Finder Library::emulation() { return chosen_emulation; }

void* Library::address_of(const std::string& name) const {
  return finder_ ? finder_(name.c_str()) : dlsym(handle_, name.c_str());
}

std::string setting(const std::vector<const char*>& variables, const std::string& otherwise) {
  for (const char* variable : variables)
    if (const char* value = std::getenv(variable); value && *value) return value;
  return otherwise;
}
