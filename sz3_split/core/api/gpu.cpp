// The functions of sz3_split.h for a GPU.
#include "device/gpu/gpu.hpp"

#include <map>

#include "api/arguments.hpp"
#include "common/lists.hpp"
#include "frame/frame.hpp"
#include "rans/gpu/batch.hpp"

namespace {

// Working memory, from where the caller wants it.
class CallersMemory final : public GpuMemory {
 public:
  CallersMemory(const Driver& driver, const sz3_split_gpu& gpu) : driver_(driver), gpu_(gpu) {}

  bool is_cheap() const override { return gpu_.scratch; }

  u8* allocate(size_t size) override {
    if (gpu_.scratch) return cut_from_scratch(size);
    u8* memory;
    if (!gpu_.allocate) {
      driver_.check(driver_.allocate(&memory, size, u64(gpu_.stream)));
      return memory;
    }
    memory = static_cast<u8*>(gpu_.allocate(size, gpu_.stream, gpu_.context));
    require(memory, SZ3_SPLIT_NO_GPU_MEMORY, "the caller's allocator gave no memory");
    if (driver_.card_holding(memory) && u64(memory) % kAlignment == 0) return memory;
    free(memory);
    throw Failure{SZ3_SPLIT_BAD_ARGUMENT,
                  "the allocator must give a GPU's memory, at a multiple of 256 bytes"};
  }

  void free(u8* memory) noexcept override {
    if (gpu_.scratch) {
      taken_.erase(u64(memory));
    } else if (gpu_.allocate) {
      gpu_.release(memory, gpu_.stream, gpu_.context);
    } else {
      driver_.release(memory, u64(gpu_.stream));
    }
  }

 private:
  // It takes the first gap that is large enough.
  u8* cut_from_scratch(size_t size) {
    u64 start = round_up(u64(gpu_.scratch), kAlignment);
    for (const auto& [first, end] : taken_) {
      if (start + size <= first) break;
      start = round_up(end, kAlignment);
    }
    const u64 needed = start + size - u64(gpu_.scratch);
    if (needed > gpu_.scratch_size)
      throw Failure{SZ3_SPLIT_NO_GPU_MEMORY,
                    "the scratch memory has " + std::to_string(gpu_.scratch_size) +
                        " bytes, and the call needs " + std::to_string(needed) + " or more"};
    taken_[start] = start + size;
    return reinterpret_cast<u8*>(start);
  }

  const Driver& driver_;
  const sz3_split_gpu& gpu_;
  std::map<u64, u64> taken_;  // From the start of each part to its end.
};

// A pointer that must be to a GPU's memory, unless it is null.
struct OnCard {
  const void* memory;
  const char* name;
};

int card_of(const List<OnCard>& pointers) {
  const Driver& driver = Driver::of_process();
  std::optional<int> card;
  for (const auto& [memory, name] : pointers) {
    if (!memory) continue;
    const std::optional<int> own = driver.card_holding(memory);
    if (!own)
      throw Failure{SZ3_SPLIT_BAD_ARGUMENT,
                    name + std::string(" points to the host's memory, and not to a GPU's")};
    require_argument(!card || card == own, "the pointers are to the memory of different GPUs");
    card = own;
  }
  require_argument(card.has_value(), "no pointer to a GPU's memory was given");
  return *card;
}

// Calls work(gpu) on the card that the pointers are to.
template <class Work>
i64 on_card(const sz3_split_gpu* given, List<OnCard> pointers, Work work) {
  const sz3_split_gpu asked = given ? *given : sz3_split_gpu{};
  require_zeros(asked.reserved);
  require_argument(!asked.allocate == !asked.release, "give both allocate and release, or neither");
  require_argument(!(asked.scratch && asked.allocate),
                   "give scratch or an allocator, but not both");
  pointers.push_back({asked.scratch, "scratch"});
  Card& card = Card::numbered(card_of(pointers));
  CallersMemory memory(card.driver(), asked);
  Gpu gpu(card, u64(asked.stream), memory);
  return work(gpu);
}

List<rans::Source> sources_of(const sz3_split_rans_item* items, size_t count) {
  require_argument((items || count == 0) && count >> 31 == 0, "the items are missing");
  return each(List<sz3_split_rans_item>(items, items + count), [](const auto& item) {
    rans::Task task = rans_task(item.values, item.type, item.count);
    task.stream = {static_cast<u8*>(item.coded), i64(std::min(item.size, kLargestSize))};
    return rans::Source{task, {}};
  });
}

// Calls step(batch).
template <class Step>
i64 on_rans_batch(const sz3_split_gpu* asked, const List<rans::Source>& sources,
                  List<OnCard> pointers, Step step) {
  if (sources.empty()) return 0;
  for (const rans::Source& source : sources) {
    const rans::Task& task = source.task;
    require_argument(
        (task.values || task.count == 0) && (task.stream.data || task.stream.size == 0),
        "an item's values or coded bytes are missing");
    require_argument(u64(task.values) % task.width == 0 && u64(task.stream.data) % 2 == 0,
                     "an item's values must be aligned, and its coded bytes at an even address");
    pointers.push_back({task.values, "an item's `values`"});
    pointers.push_back({task.stream.data, "an item's `coded`"});
  }
  return on_card(asked, pointers, [&](Gpu& gpu) {
    const Buffer scratch(gpu.memory(), rans::scratch_size(sources));
    rans::Batch batch(gpu.queue(), sources, scratch.data());
    step(batch);
    return 0;
  });
}

}  // namespace

int64_t sz3_split_gpu_encode(const sz3_split_gpu* gpu, void* frame, size_t capacity,
                             const void* values, const sz3_split_layout* layout,
                             const sz3_split_options* options) {
  return exported([&] {
    return on_card(gpu, {{frame, "`frame`"}, {values, "`values`"}}, [&](Gpu& device) {
      require_argument(options, "the options are missing");
      sz3_split_options on_one_thread = *options;
      on_one_thread.threads = 1;
      return encode_into(device, frame, capacity, values, layout, &on_one_thread);
    });
  });
}

int64_t sz3_split_gpu_describe(const sz3_split_gpu* gpu, sz3_split_description* description,
                               const void* frame, size_t size) {
  return exported([&] {
    return on_card(gpu, {{frame, "`frame`"}},
                   [&](Gpu& device) { return describe(device, description, frame, size); });
  });
}

int64_t sz3_split_gpu_decode(const sz3_split_gpu* gpu, void* values, size_t capacity,
                             const sz3_split_layout* layout, const void* frame, size_t size) {
  return exported([&] {
    return on_card(gpu, {{frame, "`frame`"}, {values, "`values`"}}, [&](Gpu& device) {
      return decode_into(device, values, capacity, layout, frame, size, 1);
    });
  });
}

int64_t sz3_split_gpu_rans_scratch_size(const sz3_split_rans_item* items, size_t count) {
  return exported([&] {
    // There is a table for each of four widths, and each part starts at a multiple.
    const size_t tables = count * sizeof(ItemFields) + 6 * GpuMemory::kAlignment;
    return rans::scratch_size(sources_of(items, count)) + tables;
  });
}

int64_t sz3_split_gpu_rans_encode(const sz3_split_gpu* gpu, const sz3_split_rans_item* items,
                                  size_t count, int64_t* sizes) {
  return exported([&] {
    require_argument((sizes || count == 0) && u64(sizes) % 8 == 0,
                     "`sizes` is missing or not aligned");
    const List<rans::Source> sources = sources_of(items, count);
    for (const rans::Source& one : sources) require_room(one.task.max_size(), one.task.stream.size);
    return on_rans_batch(gpu, sources, {{sizes, "`sizes`"}},
                         [&](rans::Batch& batch) { batch.encode(sizes, rans::kUsualBits); });
  });
}

int64_t sz3_split_gpu_rans_decode(const sz3_split_gpu* gpu, const sz3_split_rans_item* items,
                                  size_t count, const int64_t* sizes, uint8_t* sound) {
  return exported([&] {
    require_argument((sound || count == 0) && u64(sizes) % 8 == 0,
                     "`sound` is missing, or `sizes` is not aligned");
    return on_rans_batch(
        gpu, sources_of(items, count), {{sizes, "`sizes`"}, {sound, "`sound`"}},
        [&](rans::Batch& batch) { batch.decode(reinterpret_cast<bool*>(sound), sizes); });
  });
}

int64_t sz3_split_gpu_compile(const char* target, int32_t type) {
  return exported([&] {
    require_argument(is_type(type), "the type is unknown");
    List<std::string> targets;
    if (target) targets.push_back(target);
    for (int card = 0; !target && card < Driver::of_process().card_count(); ++card)
      targets.push_back(Driver::of_process().target_of(card));
    require(!targets.empty(), SZ3_SPLIT_NO_GPU, "no GPU was found; name a target");
    const Kernels kernels = kernels_for(Type(type));
    for (const std::string& one : targets) {
      const KernelCache cache(one);
      // The first shows at once whether the cache can be written.
      for (const Kernels& part : {Kernels{kernels[0]}, kernels}) {
        cache.fill(part);
        for (const Kernel& kernel : part)
          if (!cache.find(kernel))
            throw Failure{SZ3_SPLIT_GPU_FAILED, "the cache " + cache.folder().string() +
                                                    " cannot be written; set SZ3_SPLIT_CACHE"};
      }
    }
    return kernels.size();
  });
}
