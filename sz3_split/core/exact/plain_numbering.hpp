// Chooses, from a sample, how many bits of each value are worth a prediction.
#pragma once

#include "exact/sample.hpp"

namespace exact {

// The numbering of integers or of floats, for values from `low` to `high`. If `trusts_sample`, it
// takes the divisor or the zeros that the sample has in common to be those of all values.
Numbering plain_numbering(const Sample& sample, u64 low, u64 high, bool trusts_sample,
                          bool may_be_wide);

// The logarithm to base 2 of the distance between the values that it can give, near this one.
double log_spacing(Type type, const Numbering& plain, u64 bits);

// Whether neighbours often differ by that least distance, so that no other way can gain.
bool is_dense(const Sample& sample, const Numbering& plain);

}  // namespace exact
