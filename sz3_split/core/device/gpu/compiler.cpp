#include "device/gpu/compiler.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <memory>

#include "common/lists.hpp"

namespace {

bool is_amd(const std::string& target) {
  const bool is_hip = target.rfind("gfx", 0) == 0;
  require_argument(is_hip || target.rfind("sm_", 0) == 0,
                   "a target is named as its compiler names it, such as sm_90 or gfx90a");
  return is_hip;
}

Library find_compiler(bool is_hip) {
  if (Library::emulation()) return Library(Library::emulation());
  const std::string toolkit = setting({"CUDA_HOME", "CUDA_PATH"}, "/usr/local/cuda");
  const auto library =
      is_hip ? Library::find("hiprtc", {rocm_libraries()}, {""})
             : Library::find("nvrtc", {toolkit + "/lib64", toolkit + "/lib"}, {"", ".13", ".12"});
  require(library.has_value(), SZ3_SPLIT_NO_GPU,
          is_hip ? "AMD's run-time compiler, hipRTC, was not found; set ROCM_PATH to the folder "
                   "where ROCm is installed"
                 : "NVIDIA's run-time compiler, NVRTC, was not found; set CUDA_HOME to the CUDA "
                   "toolkit, or for Python run `pip install cuda-pathfinder nvidia-cuda-nvrtc` "
                   "(nvidia-cuda-nvrtc-cu12 for CUDA 12)");
  return *library;
}

std::string source_of(const Kernel& kernel) {
  std::string source = "#define ELEMENT " + std::string(kernel.element) + '\n';
  for (const SourceFile* file = kSourceFiles; file < kSourceFiles + kSourceFileCount; ++file)
    if (std::filesystem::path(file->path).filename() == kernel.program + std::string(".hip"))
      source += "#include \"" + std::string(file->path) + "\"\n";
  return source;
}

}  // namespace

Compiler::Compiler(const std::string& target)
    : target_(target),
      is_hip_(is_amd(target)),
      prefix_(is_hip_ ? "hiprtc" : "nvrtc"),
      library_(find_compiler(is_hip_)) {}

template <class... Arguments>
int Compiler::attempt(const std::string& name, Arguments... arguments) const {
  int (*function)(Arguments...);
  library_.bind(function, prefix_ + name);
  return function(arguments...);
}

template <class... Arguments>
void Compiler::call(const std::string& name, Arguments... arguments) const {
  if (const int status = attempt(name, arguments...))
    throw Failure{SZ3_SPLIT_GPU_FAILED,
                  prefix_ + name + " failed with status " + std::to_string(status)};
}

// A GPU must compute the very bits that the CPU does.
std::vector<std::string> Compiler::options() const {
  if (is_hip_)
    return {"-std=c++17", "--offload-arch=" + target_, "-O3", "-ffp-contract=off",
            "-fno-gpu-flush-denormals-to-zero"};
  // Without the third, some versions take a generic lambda for a function of the host.
  return {"-std=c++17",
          "--gpu-architecture=" + target_,
          "--device-as-default-execution-space",
          "--ftz=false",
          "--fmad=false",
          "--prec-div=true",
          "--prec-sqrt=true"};
}

std::string Compiler::version() const {
  int major, minor;
  call("Version", &major, &minor);
  return prefix_ + ' ' + std::to_string(major) + '.' + std::to_string(minor);
}

std::string Compiler::recipe() const {
  std::string recipe = version();
  // hipRTC's version is always 9.0. Its file tells releases apart, in whatever folder they lie.
  if (Dl_info found; dladdr(library_.address_of(prefix_ + "Version"), &found)) {
    std::error_code ignored;
    const std::filesystem::path path = std::filesystem::canonical(found.dli_fname, ignored);
    recipe += path.filename().string() + std::to_string(std::filesystem::file_size(path, ignored));
  }
  for (const std::string& option : options()) recipe += option;
  for (int i = 0; i < kSourceFileCount; ++i) recipe += kSourceFiles[i].text;
  return recipe;
}

std::string Compiler::fetch(void* job, const std::string& product) const {
  size_t size = 0;
  call("Get" + product + "Size", job, &size);
  std::string bytes(size, '\0');
  if (size) call("Get" + product, job, bytes.data());
  return bytes;
}

CompiledKernel Compiler::compile(const Kernel& kernel) const {
  const std::vector<SourceFile> files(kSourceFiles, kSourceFiles + kSourceFileCount);
  const auto texts = each(files, [](const SourceFile& file) { return file.text; });
  const auto paths = each(files, [](const SourceFile& file) { return file.path; });
  const std::string source = source_of(kernel), instance = kernel.instance();
  void* job;
  call("CreateProgram", &job, source.c_str(), kernel.program, kSourceFileCount, texts.data(),
       paths.data());
  const auto destroy = [this](void* own) { attempt("DestroyProgram", &own); };
  const std::unique_ptr<void, decltype(destroy)> owner(job, destroy);

  call("AddNameExpression", job, instance.c_str());
  const std::vector<std::string> words = options();
  const auto pointers = each(words, [](const std::string& word) { return word.c_str(); });
  if (attempt("CompileProgram", job, int(pointers.size()), pointers.data()))
    throw Failure{SZ3_SPLIT_GPU_FAILED,
                  version() + " could not compile " + kernel.key() + " for " + target_ +
                      "; if the card is newer than the compiler, update that\n" +
                      fetch(job, "ProgramLog")};
  const char* symbol;
  call("GetLoweredName", job, instance.c_str(), &symbol);
  return {symbol, fetch(job, is_hip_ ? "Code" : "CUBIN")};
}
