#include "device/gpu/driver.hpp"

#include <map>
#include <mutex>

#include "device/gpu/vendors.hpp"

namespace {

Library find_driver() {
  if (Library::emulation()) return Library(Library::emulation());
  std::optional<Library> library = Library::loaded("cuda");
  if (!library) library = Library::loaded("amdhip64");
  if (!library) library = Library::find("cuda", {}, {".1"});
  if (!library) library = Library::find("amdhip64", {rocm_libraries()}, {""});
  require(library.has_value(), SZ3_SPLIT_NO_GPU,
          "no GPU driver was found, neither libcuda.so.1 nor libamdhip64.so; run on a node with a "
          "GPU and its driver, or use the CPU");
  return *library;
}

}  // namespace

const Driver& Driver::of_process() {
  static std::mutex turn;
  // It is never destroyed, since a call may come from atexit.
  static auto& drivers = *new std::map<Library::Finder, const Driver*>;
  const std::lock_guard lock(turn);
  const Driver*& driver = drivers[Library::emulation()];
  if (!driver) driver = new Driver(find_driver());
  return *driver;
}

Driver::Driver(const Library& library) : library_(library), is_hip_(!library.address_of("cuInit")) {
  const auto bind = [&](auto*& function, const char* in_cuda, const char* in_hip) {
    library.bind(function, is_hip_ ? in_hip : in_cuda);
  };
  int (*start)(u32 flags);
  bind(start, "cuInit", "hipInit");
  bind(explain_, "cuGetErrorString", "hipDrvGetErrorString");
  bind(attribute_, "cuPointerGetAttribute", "hipPointerGetAttribute");
  bind(current, "cuCtxGetCurrent", "hipGetDevice");
  bind(use, "cuCtxSetCurrent", "hipSetDevice");
  bind(upload, "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync");
  bind(download, "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync");
  bind(wait, "cuStreamSynchronize", "hipStreamSynchronize");
  bind(fill, "cuMemsetD8Async", "hipMemsetD8Async");
  bind(allocate, "cuMemAllocAsync", "hipMallocAsync");
  bind(release, "cuMemFreeAsync", "hipFreeAsync");
  bind(load, "cuModuleLoadData", "hipModuleLoadData");
  bind(find_kernel, "cuModuleGetFunction", "hipModuleGetFunction");
  bind(launch, "cuLaunchKernel", "hipModuleLaunchKernel");
  if (const int status = start(0))
    throw Failure{SZ3_SPLIT_NO_GPU,
                  "no usable GPU was found (" + text_of(status) +
                      "); run on a node with a GPU and its driver, or use the CPU"};
}

template <class... Arguments>
void Driver::call(const char* name, Arguments... arguments) const {
  int (*function)(Arguments...);
  library_.bind(function, name);
  check(function(arguments...));
}

std::string Driver::text_of(int status) const {
  const char* text = nullptr;
  return explain_(status, &text) == 0 && text ? text : "status " + std::to_string(status);
}

void Driver::check(int status) const {
  if (status == 0) return;
  require(status != vendors::kOutOfMemory, SZ3_SPLIT_NO_GPU_MEMORY,
          "the GPU is out of memory; free some, give it less at a time, or let fewer processes "
          "share the card");
  throw Failure{SZ3_SPLIT_GPU_FAILED,
                "the GPU failed (" + text_of(status) + "); check the card and its driver"};
}

int Driver::card_count() const {
  int count;
  call(is_hip_ ? "hipGetDeviceCount" : "cuDeviceGetCount", &count);
  return count;
}

u64 Driver::handle_of(int card) const {
  u64 handle = card;
  // The primary context is the one that CUDA's runtime uses.
  if (!is_hip_) call("cuDevicePrimaryCtxRetain", &handle, card);
  return handle;
}

std::string Driver::target_of(int card) const {
  if (is_hip_) {
    alignas(8) char properties[vendors::kHipPropertiesSize];
    call("hipGetDevicePropertiesR0600", +properties, card);
    return properties + vendors::kHipTargetOffset;
  }
  int major, minor;
  call("cuDeviceGetAttribute", &major, vendors::kCudaMajor, card);
  call("cuDeviceGetAttribute", &minor, vendors::kCudaMinor, card);
  return "sm_" + std::to_string(major) + std::to_string(minor);
}

std::optional<int> Driver::card_holding(const void* memory) const {
  int type = 0, card = 0;
  const bool is_known = attribute_(&type, vendors::kMemoryType, memory) == 0;
  if (!is_known || type < vendors::kOnCard) return {};
  check(attribute_(&card, vendors::kCardOfMemory, memory));
  return card;
}
