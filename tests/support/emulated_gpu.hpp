// Runs GPU kernels on the host, as NVIDIA's with 32 lanes or, with -D__HIP__, as AMD's with 64.
//
// Blocks run one after another. Each thread is a fiber, and runs until it must wait for its team or
// its block. A team runs as far ahead as it can, which shows up a missing barrier.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

struct Coordinates {
  unsigned x;
};
static Coordinates threadIdx, blockIdx, gridDim;

namespace emulation {

constexpr unsigned kThreads = 256, kLanes = 32;

enum class Wait { kTeam, kBlock, kNextBlock };

struct Fiber {
  jmp_buf place;
  Wait wait;
  unsigned turn;  // exchanges alternate between two sets of values
  char stack[1 << 16];
};

static Fiber fibers[kThreads];
static jmp_buf scheduler;
static std::function<void()> kernel;
static unsigned offered[2][kThreads], ballots[2][kThreads / kLanes];

[[noreturn]] inline void fail(const char* why) {
  std::fprintf(stderr, "block %u, thread %u: %s\n", blockIdx.x, threadIdx.x, why);
  std::abort();
}

__attribute__((noinline)) inline void wait_for(Wait wait) {
  fibers[threadIdx.x].wait = wait;
  if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) inline Wait resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].place, 1);
  return fibers[threadIdx.x].wait;
}

inline void thread_main() {
  for (;;) {
    wait_for(Wait::kNextBlock);
    kernel();
  }
}

__attribute__((noinline)) inline bool start_fibers() {
  for (threadIdx.x = 0; threadIdx.x < kThreads; ++threadIdx.x) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibers[threadIdx.x].stack, 0, sizeof(Fiber::stack)};
    makecontext(&context, thread_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }
  return true;
}

inline Wait run_team(unsigned team) {
  for (;;) {
    const Wait wait = resume(team * kLanes);
    for (unsigned lane = 1; lane < kLanes; ++lane)
      if (resume(team * kLanes + lane) != wait) fail("the lanes of a team parted ways");
    if (wait != Wait::kTeam) return wait;
  }
}

inline void run_block() {
  for (Wait wait = Wait::kBlock; wait == Wait::kBlock;) {
    wait = run_team(0);
    for (unsigned team = 1; team < kThreads / kLanes; ++team)
      if (run_team(team) != wait) fail("only some teams reached a barrier");
  }
}

inline unsigned shuffle(unsigned value, unsigned source) {
  unsigned* values = offered[fibers[threadIdx.x].turn ^= 1];
  values[threadIdx.x] = value;
  wait_for(Wait::kTeam);
  return values[threadIdx.x / kLanes * kLanes + source % kLanes];
}

inline unsigned ballot(bool vote) {
  unsigned& votes = ballots[fibers[threadIdx.x].turn ^= 1][threadIdx.x / kLanes];
  votes = votes >> 1 | unsigned(vote) << 31;
  wait_for(Wait::kTeam);
  return votes;
}

}  // namespace emulation

// Every parameter of our kernels is an integer or a pointer, so one signature can call them all.
using Slot = std::uint64_t;
using Kernel = void(Slot, Slot, Slot, Slot, Slot, Slot);

extern "C" __attribute__((visibility("default"))) void launch(Kernel* kernel, unsigned blocks,
                                                              unsigned threads,
                                                              const Slot* const* s) {
  [[maybe_unused]] static const bool started = emulation::start_fibers();
  if (threads != emulation::kThreads) emulation::fail("a block has the wrong size");
  emulation::kernel = [=] { kernel(*s[0], *s[1], *s[2], *s[3], *s[4], *s[5]); };
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) emulation::run_block();
}

// An exported template would share its statics with its namesake for another type.
#define __global__
#define EXPORTED __attribute__((visibility("default")))
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clz __builtin_clz

inline void __syncthreads() { emulation::wait_for(emulation::Wait::kBlock); }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t(a) * b >> 32; }
inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) {
  return (unsigned __int128)a * b >> 64;
}
inline int __clzll(std::uint64_t bits) { return bits ? __builtin_clzll(bits) : 64; }

template <class T, class Term>
T atomicAdd(T* sum, Term term) {
  return (*sum += term) - term;
}

template <class T>
T atomicMax(T* greatest, T value) {
  return std::exchange(*greatest, value > *greatest ? value : *greatest);
}

template <class T>
T atomicOr(T* bits, T more) {
  return std::exchange(*bits, *bits | more);
}

template <class T>
T atomicCAS(T* place, T expected, T value) {
  return std::exchange(*place, *place == expected ? value : *place);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

#ifdef __HIP__

constexpr unsigned warpSize = 64;

// The other half of the wavefront always votes the opposite way, so any leak between them shows.
inline std::uint64_t __ballot(bool vote) {
  const std::uint64_t own = emulation::ballot(vote), other = ~unsigned(own);
  return threadIdx.x % warpSize < 32 ? other << 32 | own : own << 32 | other;
}

inline unsigned __shfl(unsigned value, unsigned source, unsigned width) {
  if (width != emulation::kLanes) emulation::fail("a shuffle reaches into another team");
  return emulation::shuffle(value, source);
}

inline void __builtin_amdgcn_fence(int, const char*) {}
inline void __builtin_amdgcn_wave_barrier() { emulation::wait_for(emulation::Wait::kTeam); }

#else

#define __builtin_assume(condition)

inline unsigned __ballot_sync(unsigned, bool vote) { return emulation::ballot(vote); }
inline unsigned __shfl_sync(unsigned, unsigned value, unsigned source) {
  return emulation::shuffle(value, source);
}
inline void __syncwarp() { emulation::wait_for(emulation::Wait::kTeam); }

// Shared memory is static data here, and so lies within 2 GiB of any other.
inline std::uintptr_t shared_base() { return std::uintptr_t(&threadIdx) - (1u << 31); }
inline unsigned __cvta_generic_to_shared(void* at) { return std::uintptr_t(at) - shared_base(); }
inline void* __cvta_shared_to_generic(unsigned at) { return (void*)(shared_base() + at); }

#endif

// Forced inlining would make the kernels several times slower to compile.
#define always_inline
