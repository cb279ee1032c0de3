// The host as a device, which does each task at once and in turn.
#include "checksum/cpu/checksum.hpp"
#include "common/failure.hpp"
#include "common/lists.hpp"
#include "device/device.hpp"
#include "exact/cpu/exact.hpp"
#include "planes/cpu/planes.hpp"
#include "rans/cpu/rans.hpp"
#include "spline/cpu/spline.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

class ThisCpu final : public Cpu {
 public:
  Memory& memory() override { return host_memory(); }

  // One tile at a time stays in the cache from stage to stage.
  i64 batch_bytes() const override { return 0; }
  void expect(i64) override {}
  bool is_sequential() const override { return true; }

  void upload(void* to, const void* from, size_t size) override {
    if (size) std::memcpy(to, from, size);
  }

  void download(void* to, const void* from, size_t size) override { upload(to, from, size); }

  void copy_bytes(const List<CopyBytesTask>& tasks) override {
    for (const CopyBytesTask& task : tasks) upload(task.to, task.from.data, task.from.size);
  }

  void copy(int width, const List<CopyTask>& tasks) override {
    for (const CopyTask& task : tasks) ISA::copy(width, task);
  }

  void align(const List<Bytes*>&, Workspace&) override {}

  List<Survey> survey(Type type, const List<SurveyTask>& tasks) override {
    return each(tasks, [=](const SurveyTask& task) { return ISA::survey(type, task); });
  }

  void to_work(Type type, const List<TransformTask>& tasks) override {
    for (const TransformTask& task : tasks) ISA::to_work(type, task);
  }

  void from_work(Type type, const List<TransformTask>& tasks) override {
    for (const TransformTask& task : tasks) ISA::from_work(type, task);
  }

  List<Comparison> compare(Type type, const List<CompareTask>& tasks) override {
    return each(tasks, [=](const CompareTask& task) { return ISA::compare(type, task); });
  }

  List<Measures> measure(Type type, const List<MeasureTask>& tasks) override {
    return each(tasks, [=](const MeasureTask& task) { return ISA::measure(type, task); });
  }

  List<List<planes::Sums>> run_planes(planes::Stage stage, Type type,
                                      const List<planes::Task>& tasks) override {
    return each(tasks, [=](const planes::Task& task) {
      List<planes::Sums> sums(task.axes.count(task.tile));
      planes::ISA::run(stage, type, task, sums.data());
      return sums;
    });
  }

  List<u64> gather(int width, const List<const u8*>& addresses) override {
    return with_word(width, [&](auto word) {
      return each(addresses, [](const u8* address) { return u64{load<decltype(word)>(address)}; });
    });
  }

  void take_values(int width, const List<MoveTask>& tasks) override {
    for (const MoveTask& task : tasks) ISA::take_values(width, task);
  }

  void put_values(int width, const List<MoveTask>& tasks) override {
    for (const MoveTask& task : tasks) ISA::put_values(width, task);
  }

  void fill_places(int width, const List<FillTask>& tasks) override {
    for (const FillTask& task : tasks) ISA::fill_places(width, task);
  }

  List<i64> split_places(int width, const List<SplitTask>& tasks) override {
    return each(tasks, [=](const SplitTask& task) { return ISA::split_places(width, task); });
  }

  void difference(const List<DifferenceTask>& tasks) override { difference_and_count(tasks); }

  List<i64> difference_and_count(const List<DifferenceTask>& tasks) override {
    return each(tasks, ISA::difference);
  }

  void list_bits(const List<ListTask>& tasks) override {
    for (const ListTask& task : tasks) task.list_words(0, bitmap_words(task.bits), 0);
  }

  void unlist_bits(const List<ListTask>& tasks) override {
    for (const ListTask& task : tasks) {
      std::memset(task.bitmap, 0, bitmap_words(task.bits) * sizeof(u64));
      task.set_listed();
    }
  }

  List<Payload> read_payloads(const List<ReadTask>& tasks) override {
    return each(tasks, [](const ReadTask& task) { return task.read(); });
  }

  List<u64> checksums(const List<ChecksumTask>& tasks) override {
    return each(tasks, [](const ChecksumTask& task) { return checksum(task.bytes, task.seed); });
  }

  i64 encode_rans_into(const rans::Task& task, int bits, u8* out) override {
    return rans::ISA::encode(task, bits, out);
  }

  List<Bytes> encode_rans(const List<rans::Task>& tasks, Workspace& workspace) override {
    return each(tasks, [&](const rans::Task& task) {
      u8* out = workspace.take(task.max_size());
      return Bytes{out, encode_rans_into(task, rans::kUsualBits, out)};
    });
  }

  List<spline::Stream> encode_spline(const List<spline::EncodeTask>& tasks,
                                     Workspace& workspace) override {
    return each(tasks, [&](const spline::EncodeTask& task) {
      return spline::ISA::encode(task, workspace);
    });
  }

  void run_flat(spline::flat::Stage stage, const List<spline::flat::Task>& tasks) override {
    for (const spline::flat::Task& task : tasks) spline::ISA::run_flat(stage, task);
  }

  List<spline::differences::Costs> sample_differences(const DifferenceForms& tasks) override {
    return each(tasks, spline::ISA::sample_differences);
  }

  List<spline::differences::Split> split_differences(const DifferenceForms& tasks,
                                                     Workspace& scratch, Workspace& kept) override {
    return each(tasks,
                [&](auto& task) { return spline::ISA::split_differences(task, scratch, kept); });
  }

  List<spline::raster::Probe> probe_rasters(const List<spline::raster::ProbeTask>& tasks) override {
    return each(tasks, spline::ISA::probe_raster);
  }

  List<Bytes> encode_rasters(const Rasters& tasks, Workspace& workspace) override {
    return each(tasks, [&](auto& task) { return spline::ISA::encode_raster(task, workspace); });
  }

  List<i64> run_pattern(spline::pattern::Stage stage,
                        const List<spline::pattern::Task>& tasks) override {
    return each(tasks, [=](auto& task) { return spline::ISA::run_pattern(stage, task); });
  }

  List<i64> fill_tables(int width, const List<exact::Task>& tasks) override {
    return each(tasks, [=](auto& task) { return exact::ISA::fill_table(width, task); });
  }

  List<exact::Split> split_exact(int width, const List<exact::Task>& tasks,
                                 Workspace& workspace) override {
    return each(tasks, [&](auto& task) { return exact::ISA::split(width, task, workspace); });
  }

  void decode_rans(const List<rans::Task>& tasks) override {
    for (const rans::Task& task : tasks) require_sound(rans::ISA::decode(task), rans::kDamaged);
  }

  void decode_spline(const List<spline::DecodeTask>& tasks) override {
    for (const spline::DecodeTask& task : tasks)
      require_sound(spline::ISA::decode(task), spline::kDamaged);
  }

  void join_differences(const DifferenceForms& tasks) override {
    for (const auto& task : tasks)
      require_sound(spline::ISA::join_differences(task), spline::kDamaged);
  }

  void decode_rasters(const Rasters& tasks) override {
    for (const auto& task : tasks)
      require_sound(spline::ISA::decode_raster(task), spline::kDamaged);
  }

  void join_exact(int width, const List<exact::Task>& tasks) override {
    for (const auto& task : tasks) require_sound(exact::ISA::join(width, task), exact::kDamaged);
  }

  void finish() override {}
};

}  // namespace

Cpu& cpu() {
  static ThisCpu device;
  return device;
}

}  // namespace ISA
