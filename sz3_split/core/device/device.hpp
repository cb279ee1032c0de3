// What the stages of a tile ask of the CPU or a GPU. The stages are written once, against this.
//
// Each method takes the tasks of a whole batch, since a GPU needs many tiles to be busy. Pointers
// in a task are to the device's memory. A method that returns something has waited for the device.
#pragma once

#include <vector>

#include "common/memory.hpp"
#include "planes/tasks.hpp"
#include "rans/tasks.hpp"
#include "spline/differences/task.hpp"
#include "spline/flat/task.hpp"
#include "spline/pattern.hpp"
#include "spline/raster/task.hpp"
#include "tile/measures.hpp"
#include "tile/payload.hpp"
#include "tile/tasks.hpp"
#include "tile/types.hpp"

template <class T>
using List = std::vector<T>;

using DifferenceForms = List<spline::differences::Task>;
// Those of one call are all of fields, or all of bitmaps.
using Rasters = List<spline::raster::Task>;

class Device {
 public:
  virtual Memory& memory() = 0;

  // How many bytes of tiles go through each stage together. It takes one tile at least.
  virtual i64 batch_bytes() const = 0;

  // Says that about so much memory is about to be asked for.
  virtual void expect(i64 bytes) = 0;

  // Whether it does a task's words in order, so that `difference` may read what it has written.
  virtual bool is_sequential() const = 0;

  // Between the host and the device.
  virtual void upload(void* to, const void* from, size_t size) = 0;
  virtual void download(void* to, const void* from, size_t size) = 0;

  virtual void copy_bytes(const List<CopyBytesTask>& tasks) = 0;
  virtual void copy(int width, const List<CopyTask>& tasks) = 0;

  // Moves bytes to an address that suits values of any type, if this device needs that.
  virtual void align(const List<Bytes*>& streams, Workspace& workspace) = 0;

  // `type` is never complex. All tasks of a survey want the same.
  virtual List<Survey> survey(Type type, const List<SurveyTask>& tasks) = 0;
  virtual void to_work(Type type, const List<TransformTask>& tasks) = 0;
  virtual void from_work(Type type, const List<TransformTask>& tasks) = 0;
  virtual List<Comparison> compare(Type type, const List<CompareTask>& tasks) = 0;
  virtual List<Measures> measure(Type type, const List<MeasureTask>& tasks) = 0;

  // The stages that measure return the sums of each task's planes.
  virtual List<List<planes::Sums>> run_planes(planes::Stage stage, Type type,
                                              const List<planes::Task>& tasks) = 0;

  // The bits of the values at these addresses.
  virtual List<u64> gather(int width, const List<const u8*>& addresses) = 0;
  virtual void take_values(int width, const List<MoveTask>& tasks) = 0;
  virtual void put_values(int width, const List<MoveTask>& tasks) = 0;
  virtual void fill_places(int width, const List<FillTask>& tasks) = 0;
  // Returns how many places of each match.
  virtual List<i64> split_places(int width, const List<SplitTask>& tasks) = 0;

  virtual void difference(const List<DifferenceTask>& tasks) = 0;
  // The same, and returns how many bits of each result are set.
  virtual List<i64> difference_and_count(const List<DifferenceTask>& tasks) = 0;

  virtual void list_bits(const List<ListTask>& tasks) = 0;
  virtual void unlist_bits(const List<ListTask>& tasks) = 0;

  virtual List<Payload> read_payloads(const List<ReadTask>& tasks) = 0;
  virtual List<u64> checksums(const List<ChecksumTask>& tasks) = 0;

  // Encoders leave their streams in the workspace.
  virtual List<Bytes> encode_rans(const List<rans::Task>& tasks, Workspace& workspace) = 0;
  virtual List<spline::Stream> encode_spline(const List<spline::EncodeTask>& tasks,
                                             Workspace& workspace) = 0;

  virtual void run_flat(spline::flat::Stage stage, const List<spline::flat::Task>& tasks) = 0;
  virtual List<spline::differences::Costs> sample_differences(const DifferenceForms& tasks) = 0;
  // The low bits are left in `kept`, and the rest in `scratch`. All tasks or none want only errors.
  virtual List<spline::differences::Split> split_differences(const DifferenceForms& tasks,
                                                             Workspace& scratch,
                                                             Workspace& kept) = 0;

  virtual List<spline::raster::Probe> probe_rasters(
      const List<spline::raster::ProbeTask>& tasks) = 0;
  virtual List<Bytes> encode_rasters(const Rasters& tasks, Workspace& workspace) = 0;
  // Returns the sums of the errors.
  virtual List<i64> run_pattern(spline::pattern::Stage stage,
                                const List<spline::pattern::Task>& tasks) = 0;

  // Returns how many entries each task's table has, or 0 if that would pass its limit.
  virtual List<i64> fill_tables(int width, const List<exact::Task>& tasks) = 0;
  virtual List<exact::Split> split_exact(int width, const List<exact::Task>& tasks,
                                         Workspace& workspace) = 0;

  // A damaged stream is reported by these, or else by the next finish().
  virtual void decode_rans(const List<rans::Task>& tasks) = 0;
  virtual void decode_spline(const List<spline::DecodeTask>& tasks) = 0;
  virtual void join_differences(const DifferenceForms& tasks) = 0;
  virtual void decode_rasters(const Rasters& tasks) = 0;
  virtual void join_exact(int width, const List<exact::Task>& tasks) = 0;
  virtual void finish() = 0;

 protected:
  ~Device() = default;
};

// The host itself. Its code is built once for each instruction set.
class Cpu : public Device {
 public:
  // Writes a stream into room of its max_size, with probabilities of 9 to 12 bits.
  virtual i64 encode_rans_into(const rans::Task& task, int bits, u8* out) = 0;
};

// The builds that this processor can run: 0 is portable, 1 has AVX2 and 2 has AVX-512.
int best_build();

// The best build, unless another was chosen. All give the same bytes.
Cpu& cpu();
void choose_build(int build);

// Calls body(first, end) for each batch of items, where item i has bytes_of(i).
template <class BytesOf, class Body>
void in_batches(const Device& device, size_t count, BytesOf bytes_of, Body body) {
  for (size_t first = 0, end = 0; first < count; first = end) {
    i64 bytes = bytes_of(end++);
    while (end < count && (bytes += bytes_of(end)) <= device.batch_bytes()) ++end;
    body(first, end);
  }
}
