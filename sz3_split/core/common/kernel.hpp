// All that differs between NVIDIA and AMD, and the helpers that every kernel uses.
//
// A block has 256 threads. A team is 32 consecutive threads of it: a warp, or half a wavefront of
// 64. Kernels know teams only. All lanes of a team must reach a team function together; two teams
// may part ways, even within one wavefront.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

constexpr u32 kThreads = 256;
constexpr u32 kLanes = 32;
constexpr u32 kTeams = kThreads / kLanes;

#define DEVICE __device__ inline __attribute__((always_inline))

#define RARELY(condition) __builtin_expect(condition, false)

DEVICE u32 lane() { return threadIdx.x % kLanes; }
DEVICE u32 team() { return threadIdx.x / kLanes; }

#ifdef __HIP__

#define KERNEL(resident_blocks) \
  template <int kVariant>       \
  __global__ void __launch_bounds__(kThreads)

DEVICE u32 team_ballot(bool vote) {
  return u64(__ballot(vote)) >> (threadIdx.x % warpSize - lane());
}

DEVICE u32 from_lane(u32 value, u32 source) { return __shfl(value, source, kLanes); }

DEVICE void sync_team() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T>
DEVICE T* in_global_memory(T* pointer) {
  return pointer;
}

using SharedAddress = u8*;

DEVICE SharedAddress shared_address(void* pointer) { return static_cast<u8*>(pointer); }
DEVICE void* shared_pointer(SharedAddress address) { return address; }
DEVICE u32 opaque(u32 value) { return value; }

#else

// Opens a kernel, and limits its registers so that this many blocks fit on a multiprocessor. As a
// template, it is compiled only when asked for; device/gpu/kernels.cpp lists those that can be.
#define KERNEL(resident_blocks) \
  template <int kVariant>       \
  __global__ void __launch_bounds__(kThreads, resident_blocks)

// Bit l is the vote of lane l.
DEVICE u32 team_ballot(bool vote) { return __ballot_sync(~0u, vote); }

DEVICE u32 from_lane(u32 value, u32 source) { return __shfl_sync(~0u, value, source); }

// Orders the team's accesses to memory. A ballot does not.
DEVICE void sync_team() { __syncwarp(); }

// Spares a pointer that was read from memory the slower, generic loads and stores.
template <class T>
DEVICE T* in_global_memory(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// Hides a value's origin from the optimiser, where that would trade one instruction for two.
DEVICE u32 opaque(u32 value) {
#ifdef __CUDA_ARCH__
  asm("" : "+r"(value));
#endif
  return value;
}

// Counts bytes like a pointer into shared memory, which would take 64-bit arithmetic to move.
using SharedAddress = u32;

DEVICE SharedAddress shared_address(void* pointer) {
  return opaque(__cvta_generic_to_shared(pointer));
}

DEVICE void* shared_pointer(SharedAddress address) { return __cvta_shared_to_generic(address); }

#endif

// team(), in a way that tells the compiler that all lanes agree. It then spares their loops the
// checks for lanes that have parted. All lanes must call it together.
DEVICE u32 whole_team() { return from_lane(team(), 0); }

template <class T>
DEVICE T lesser(T a, T b) {
  return a < b ? a : b;
}

// Where the sign of a zero does not matter, these take one instruction for floats too.
template <class T>
DEVICE T lesser_number(T a, T b) {
  return a < b ? a : b;
}

template <class T>
DEVICE T greater_number(T a, T b) {
  return a > b ? a : b;
}

DEVICE float lesser_number(float a, float b) { return fminf(a, b); }
DEVICE float greater_number(float a, float b) { return fmaxf(a, b); }

template <class T>
DEVICE T ceil_div(T a, u32 b) {
  return (a + b - 1) / b;
}

template <class T>
DEVICE T round_up(T a, u32 b) {
  return ceil_div(a, b) * b;
}

// The address must be aligned for T.
template <class T>
DEVICE T load(const void* from) {
  return *static_cast<const T*>(from);
}

template <class T>
DEVICE void store(void* to, T value) {
  *static_cast<T*>(to) = value;
}

template <class T>
DEVICE T& shared(SharedAddress address) {
  return *static_cast<T*>(shared_pointer(address));
}

// Starts to bring memory into the cache. Any address will do.
DEVICE void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// For inner loops: on NVIDIA this saves an instruction over its plain form.
DEVICE void store_shared_if(bool wanted, SharedAddress address, u16 value) {
#ifdef __CUDA_ARCH__
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.u16 [%1], %2; }"
               :
               : "r"(u32(wanted)), "r"(address), "h"(value)
               : "memory");
#else
  if (wanted) shared<u16>(address) = value;
#endif
}

// A pointer to global memory, plus so many items. The optimiser would take this sum apart, and
// spend four instructions on it in an inner loop.
template <class T>
DEVICE T* moved(T* pointer, i32 items) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(pointer) : "r"(items), "n"(int(sizeof(T))));
  return in_global_memory(pointer);
#else
  return pointer + items;
#endif
}

// To global memory at a multiple of 16 bytes, in as few instructions as can be.
template <class Real>
DEVICE void store_four(Real* to, Real a, Real b, Real c, Real d) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Real) == 4) {
    __stwb(reinterpret_cast<float4*>(to), float4{a, b, c, d});
  } else {
    __stwb(reinterpret_cast<double2*>(to), double2{a, b});
    __stwb(reinterpret_cast<double2*>(to) + 1, double2{c, d});
  }
#else
  to[0] = a, to[1] = b, to[2] = c, to[3] = d;
#endif
}

// The row of a table that byte `number` of a word picks.
DEVICE SharedAddress row_for_byte(SharedAddress table, u8 row_bytes, u32 word, u32 number) {
#if __CUDA_ARCH__ >= 610
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(table) : "r"(word), "r"(u32(row_bytes) << 8 * number));
  return table;
#else
  return table + row_bytes * (word >> 8 * number & 0xFF);
#endif
}

template <class T>
DEVICE bool aligned_for(const void* address) {
  return u64(address) % alignof(T) == 0;
}

// The bytes from an address up to the next cache line. A team's store should start on one: writing
// parts of lines took up to 1.6 times as long on an H200.
DEVICE u32 bytes_to_line(const void* address) { return -u64(address) % 128; }

// Eight bytes from any address, by aligned loads. It may read up to 7 bytes on either side.
DEVICE u64 load_anywhere(const u8* from) {
  const u32 skew = u64(from) % 8;
  const u64 low = load<u64>(from - skew), high = load<u64>(from - skew + (skew ? 8 : 0));
  return skew ? low >> 8 * skew | high << (64 - 8 * skew) : low;
}

// Every thread of the block must call it. Whole words go to aligned places in global memory, and
// the bytes at either end one by one.
DEVICE void copy_run(const void* source, u32 size, void* target) {
  const u8* __restrict__ const from = in_global_memory(static_cast<const u8*>(source));
  u8* __restrict__ const to = in_global_memory(static_cast<u8*>(target));
  const u32 first = lesser(8 + bytes_to_line(to + 8), size);
  const u32 end = first + (size - lesser(first + 8, size)) / 8 * 8;
#pragma unroll 8
  for (u32 i = first + 8 * threadIdx.x; i < end; i += 8 * kThreads)
    store(to + i, load_anywhere(from + i));
  const u32 edge = threadIdx.x < first ? threadIdx.x : threadIdx.x - first + end;
  if (edge < size) to[edge] = from[edge];
}

// Four bytes at an address that need only be even.
DEVICE u32 load_halves(const u8* from) { return load<u16>(from) | u32(load<u16>(from + 2)) << 16; }

DEVICE void store_halves(u8* to, u32 word) {
  if (aligned_for<u32>(to)) return store(to, word);
  store<u16>(to, word);
  store<u16>(to + 2, word >> 16);
}

// Lanes take turns, in the order of their numbers, round after round. Each lane keeps its own place
// in the line, which takes one population count a round where a shared place would take two.
class Turns {
 public:
  // Rounds go first to last. Returns the turns taken from this lane's last place up to its new one.
  DEVICE u32 forward(bool takes_turn) {
    const u32 earlier = votes_;
    votes_ = team_ballot(takes_turn);
    return between(earlier, votes_);
  }

  // The same with rounds going last to first.
  DEVICE u32 backward(bool takes_turn) {
    const u32 later = votes_;
    votes_ = team_ballot(takes_turn);
    return between(votes_, later);
  }

  // The turns of the latest round that lie before this lane's place, and from it on.
  DEVICE u32 before() const { return between(0, votes_); }
  DEVICE u32 onward() const { return between(votes_, 0); }

 private:
  DEVICE u32 between(u32 earlier, u32 later) const {
    return __popc((earlier & ~lower_lanes_) | (later & lower_lanes_));
  }

  u32 votes_ = 0;
  u32 lower_lanes_ = opaque((1u << lane()) - 1);
};

// A sum over the threads before this one, and over all.
template <class T>
struct Sums {
  T before, total;
};

DEVICE u64 from_lane(u64 value, u32 source) {
  const u32 low = from_lane(u32(value), source);
  return u64(from_lane(u32(value >> 32), source)) << 32 | low;
}

template <class T>
DEVICE Sums<T> team_sums(T value) {
  T sum = value;
#pragma unroll
  for (u32 reach = 1; reach < kLanes; reach *= 2) {
    const T earlier = from_lane(sum, (lane() - reach) % kLanes);
    if (lane() >= reach) sum += earlier;
  }
  return {sum - value, from_lane(sum, kLanes - 1)};
}

// Every thread of the block must call it. It is also a barrier.
template <class T>
DEVICE Sums<T> block_sums(T value) {
  __shared__ T totals[kTeams];
  const Sums<T> within_team = team_sums(value);
  if (lane() == 0) totals[team()] = within_team.total;
  __syncthreads();
  Sums<T> sums{within_team.before, 0};
#pragma unroll
  for (u32 other = 0; other < kTeams; ++other) {
    if (other < team()) sums.before += totals[other];
    sums.total += totals[other];
  }
  __syncthreads();
  return sums;
}

// Every thread of the block must call it. It is also a barrier.
DEVICE u64 block_greatest(u64 value) {
  __shared__ u64 of_teams[kTeams];
#pragma unroll
  for (u32 reach = 1; reach < kLanes; reach *= 2)
    value = ~lesser(~value, ~from_lane(value, lane() ^ reach));
  if (lane() == 0) of_teams[team()] = value;
  __syncthreads();
  for (const u64 other : of_teams) value = other > value ? other : value;
  __syncthreads();
  return value;
}

// These two bring every thread's value into a result in global memory, with one atomic operation,
// and return the block's own part. Every thread of the block must call them. They are barriers.

template <class T>
DEVICE T add_all(u64& sum, T value) {
  const T total = block_sums(value).total;
  if (threadIdx.x == 0 && total) atomicAdd(&sum, u64{total});
  return total;
}

DEVICE u64 raise_to_greatest(u64& greatest, u64 value) {
  value = block_greatest(value);
  if (threadIdx.x == 0) atomicMax(&greatest, value);
  return value;
}

template <class T>
DEVICE void copy_words(const T& from, T& to) {
  for (u32 i = threadIdx.x; i < sizeof(T) / 4; i += kThreads)
    reinterpret_cast<u32*>(&to)[i] = reinterpret_cast<const u32*>(&from)[i];
}

// Every thread of the block must call these two. They are also barriers.
template <class T>
DEVICE void copy_together(const T& from, T& to) {
  copy_words(from, to);
  __syncthreads();
}

template <class T>
DEVICE void clear_together(T& object) {
  for (u32 i = threadIdx.x; i < sizeof(T) / 4; i += kThreads)
    reinterpret_cast<u32*>(&object)[i] = 0;
  __syncthreads();
}
