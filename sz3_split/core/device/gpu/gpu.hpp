// A GPU as a device. It turns each list of tasks into a table on the card, and a launch or a few.
#pragma once

#include "device/device.hpp"
#include "device/gpu/queue.hpp"

constexpr char kTooLargeForGpu[] =
    "a tile of 2^31 values or more is too large for a GPU; use layer mode, or the CPU";

class Gpu final : public Device {
 public:
  Gpu(Card& card, u64 stream, GpuMemory& memory) : queue_(card, stream, memory), kept_(queue_) {}

  Queue& queue() { return queue_; }
  Memory& memory() override { return queue_; }

  // Enough to fill the largest cards. The stages need about five times as much.
  i64 batch_bytes() const override { return i64{1} << 30; }
  void expect(i64 bytes) override { queue_.expect(bytes); }
  bool is_sequential() const override { return false; }

  void upload(void* to, const void* from, size_t size) override { queue_.upload(to, from, size); }
  void download(void* to, const void* from, size_t size) override {
    queue_.download(to, from, size);
  }

  void copy_bytes(const List<CopyBytesTask>& tasks) override;
  void copy(int width, const List<CopyTask>& tasks) override;
  void align(const List<Bytes*>& streams, Workspace& workspace) override;

  List<Survey> survey(Type type, const List<SurveyTask>& tasks) override;
  void to_work(Type type, const List<TransformTask>& tasks) override;
  void from_work(Type type, const List<TransformTask>& tasks) override;
  List<Comparison> compare(Type type, const List<CompareTask>& tasks) override;
  List<Measures> measure(Type type, const List<MeasureTask>& tasks) override;
  List<List<planes::Sums>> run_planes(planes::Stage stage, Type type,
                                      const List<planes::Task>& tasks) override;

  List<u64> gather(int width, const List<const u8*>& addresses) override;
  void take_values(int width, const List<MoveTask>& tasks) override;
  void put_values(int width, const List<MoveTask>& tasks) override;
  void fill_places(int width, const List<FillTask>& tasks) override;
  List<i64> split_places(int width, const List<SplitTask>& tasks) override;

  void difference(const List<DifferenceTask>& tasks) override;
  List<i64> difference_and_count(const List<DifferenceTask>& tasks) override;

  void list_bits(const List<ListTask>& tasks) override;
  void unlist_bits(const List<ListTask>& tasks) override;

  List<Payload> read_payloads(const List<ReadTask>& tasks) override;
  List<u64> checksums(const List<ChecksumTask>& tasks) override;

  List<Bytes> encode_rans(const List<rans::Task>& tasks, Workspace& workspace) override;
  List<spline::Stream> encode_spline(const List<spline::EncodeTask>& tasks,
                                     Workspace& workspace) override;
  void run_flat(spline::flat::Stage stage, const List<spline::flat::Task>& tasks) override;
  List<spline::differences::Costs> sample_differences(const DifferenceForms& tasks) override;
  List<spline::differences::Split> split_differences(const DifferenceForms& tasks,
                                                     Workspace& scratch, Workspace& kept) override;
  List<spline::raster::Probe> probe_rasters(const List<spline::raster::ProbeTask>& tasks) override;
  List<Bytes> encode_rasters(const Rasters& tasks, Workspace& workspace) override;
  List<i64> run_pattern(spline::pattern::Stage stage,
                        const List<spline::pattern::Task>& tasks) override;
  List<i64> fill_tables(int width, const List<exact::Task>& tasks) override;
  List<exact::Split> split_exact(int width, const List<exact::Task>& tasks,
                                 Workspace& workspace) override;
  void decode_rans(const List<rans::Task>& tasks) override;
  void decode_spline(const List<spline::DecodeTask>& tasks) override;
  void join_differences(const DifferenceForms& tasks) override;
  void decode_rasters(const Rasters& tasks) override;
  void join_exact(int width, const List<exact::Task>& tasks) override;
  void finish() override;

 private:
  // What a decoder's kernels will say of each of their streams.
  struct Verdicts {
    bool* sound;
    size_t count;
    const char* reason;
  };

  // For the versions that are no longer written, which have no kernels.
  void decode_on_host(spline::DecodeTask task);

  bool* await_verdicts(size_t count, const char* reason);

  Queue queue_;
  Workspace kept_;
  List<Verdicts> verdicts_;
};
