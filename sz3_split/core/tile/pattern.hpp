// Takes a fixed pattern off tiles and puts it back; see spline/pattern.hpp.
#pragma once

#include "tile/forms.hpp"

class PatternEncoder {
 public:
  explicit PatternEncoder(Device& device) : device_(device), scratch_(device.memory()) {}

  // The task has a grid, and outlives the encoder. `axis` is one of its arranged axes.
  void add(const FormTask& task, int axis);

  // Codes the patterns into the workspace, and returns the tasks for what they leave.
  List<FormTask> take_off(Workspace& workspace);

  // The whole body of an item, given that of its rest.
  CodedBody with_pattern(size_t item, CodedBody rest) const;

  // Gives these items' tasks their restored values, and returns the sums of their errors.
  List<i64> put_back(const List<size_t>& items);

 private:
  struct Item {
    const FormTask* task;
    spline::pattern::Task sweep;
    Bytes stream;
    FormTask rest;
  };

  Device& device_;
  Workspace scratch_;
  List<Item> items_;
};

class PatternDecoder {
 public:
  explicit PatternDecoder(Device& device) : device_(device), scratch_(device.memory()) {}

  // Makes the task that of its rest, and returns the task of its pattern.
  spline::DecodeTask add(FormToDecode& task);

  // Once both have been decoded.
  void put_back();

 private:
  Device& device_;
  Workspace scratch_;
  List<spline::pattern::Task> sweeps_;
};
