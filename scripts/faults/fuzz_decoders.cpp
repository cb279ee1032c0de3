// Encodes random arrays, checks that they return, and then decodes damaged copies of their streams.
// Every array has exactly its size, so the sanitizers see any access beyond it. fuzz_decoders.sh
// builds and runs this.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <vector>

#include "common/host.hpp"

extern "C" {
i64 szs_spline_bound(i64 count, i64 width);
i64 szs_spline_encode(const void* values, i64 type, i64, i64, i64, i64, const u8* holes,
                      double bound, u8* out);
i64 szs_spline_decode(const u8* in, i64 size, void* values, i64 type, i64, i64, i64, i64);
i64 szs_rans_bound(i64 count, i64 width);
i64 szs_rans_encode(const u8* values, i64 count, i64 width, i64 rotation, i64 bits, u8* out);
i64 szs_rans_decode(const u8* in, i64 size, u8* values, i64 count, i64 width, i64 rotation);
}

namespace {

using Bytes = std::vector<u8>;

constexpr int kCopies = 40;

std::mt19937_64 generator;
i64 refused = 0, accepted = 0;

u64 below(u64 limit) { return generator() % limit; }
double fraction() { return (generator() >> 11) * 0x1p-53; }

// Mostly small, and now and then of several segments.
double some_size() { return std::pow(below(40) ? 2e4 : 6e5, std::sqrt(std::sqrt(fraction()))); }

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", what);
  std::abort();
}

Bytes damage(Bytes stream) {
  for (u64 changes = 1 + below(2) * below(6); changes > 0 && !stream.empty(); --changes) {
    // Headers, sizes and tables lie near the ends.
    const size_t size = stream.size(), near = below(std::min<size_t>(size, 4 << below(8)));
    const size_t place = below(3) == 0 ? below(size) : below(4) ? near : size - 1 - near;
    const size_t end = std::min(size, place + 1 + below(1 << below(10)));
    switch (below(10)) {
      case 0:
        stream.resize(place);
        break;
      case 1:
        stream.insert(stream.begin() + place, 1 + below(8), u8(generator()));
        break;
      case 2:
        stream.erase(stream.begin() + place, stream.begin() + end);
        break;
      case 3:
        std::fill(stream.begin() + place, stream.begin() + end, below(2) ? 0 : 0xFF);
        break;
      case 4:
        std::generate(stream.begin() + place, stream.begin() + end, [] { return u8(generator()); });
        break;
      default:
        stream[place] ^= 1 << below(8);
    }
  }
  return Bytes(stream.begin(), stream.end());
}

template <class Decode>
void decode_damaged(const Bytes& stream, Decode decode) {
  for (int copy = 0; copy < kCopies; ++copy) {
    const i64 result = decode(damage(stream));
    require(result == 0 || result == kDamaged, "a decoder gave an unknown result");
    ++(result == 0 ? accepted : refused);
  }
}

template <class Value>
void fuzz_spline(i64 type) {
  constexpr bool kWhole = std::numeric_limits<Value>::is_integer;
  i64 shape[4] = {1, 1, 1, 1}, count = 1;
  const double size = some_size();
  for (int part = 0; part < 6; ++part)
    shape[3 - below(1 + below(4))] *= 1 + below(2 * std::pow(size, 1.0 / 6));
  for (i64& length : shape) count *= length = std::min<i64>(length + below(2), 1e6 / count);

  const double largest = !kWhole ? std::numeric_limits<Value>::max() : type == 2 ? 0x1p21 : 0x1p49;
  const double scale = std::pow(largest / 4, kWhole ? fraction() : 2.2 * fraction() - 1.2);
  const double noise = std::pow(1e-5, fraction()), spikes = below(3) ? 0 : 0.01;
  const double wanted = below(10) ? scale * std::pow(below(4) ? 1e-5 : 1e-16, fraction()) : 0;
  const double bound = kWhole ? std::floor(wanted) : wanted;
  std::vector<Value> values(count), out(count);
  Bytes holes(below(4) ? 0 : count);
  for (i64 i = 0; i < count; ++i) {
    const double wave = std::sin(i % shape[3] * 0.1) * std::cos(i / shape[3] * 0.05);
    values[i] = Value(fraction() < spikes ? largest : scale * (wave + noise * fraction()));
    if (!holes.empty()) holes[i] = wave > 0.5;
  }

  Bytes stream(szs_spline_bound(count, sizeof(Value)));
  stream.resize(szs_spline_encode(values.data(), type, shape[0], shape[1], shape[2], shape[3],
                                  holes.empty() ? nullptr : holes.data(), bound, stream.data()));
  const auto decode = [&](const Bytes& in) {
    return szs_spline_decode(in.data(), in.size(), out.data(), type, shape[0], shape[1], shape[2],
                             shape[3]);
  };
  require(decode(stream) == 0, "a sound spline stream was refused");
  for (i64 i = 0; i < count; ++i) {
    if ((!holes.empty() && holes[i]) || std::abs(double(out[i]) - double(values[i])) <= bound)
      continue;
    std::fprintf(
        stderr,
        "value %td of %td x %td x %td x %td, of type %td: %.17g became %.17g at a bound of %.17g\n",
        i, shape[0], shape[1], shape[2], shape[3], type, double(values[i]), double(out[i]), bound);
    std::abort();
  }
  decode_damaged(stream, decode);
  // The same passes may suit another shape.
  std::swap(shape[below(4)], shape[below(4)]);
  decode(stream);
}

void fuzz_rans() {
  const i64 width = 1 << below(4), count = some_size() / width, rotation = below(2);
  Bytes values(count * width), out(values.size()), stream(szs_rans_bound(count, width));
  const double spread = std::pow(300, fraction()) - 1;
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = u8(i64(-std::log(1 - fraction()) * spread) >> i % width);
  stream.resize(
      szs_rans_encode(values.data(), count, width, rotation, 9 + below(4), stream.data()));
  const auto decode = [&](const Bytes& in) {
    return szs_rans_decode(in.data(), in.size(), out.data(), count, width, rotation);
  };
  require(decode(stream) == 0 && out == values, "a sound rANS stream did not return");
  decode_damaged(stream, decode);
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 3, "expected the number of streams and a seed");
  generator.seed(std::atoll(arguments[2]));
  for (i64 round = std::atoll(arguments[1]); round > 0; round -= 5) {
    fuzz_spline<float>(0);
    fuzz_spline<double>(1);
    fuzz_spline<i32>(2);
    fuzz_spline<i64>(3);
    fuzz_rans();
  }
  std::printf("no faults: %lld damaged streams refused, %lld decoded\n", (long long)refused,
              (long long)accepted);
}
