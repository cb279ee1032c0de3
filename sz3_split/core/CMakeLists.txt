cmake_minimum_required(VERSION 3.18)
project(sz3_split_core LANGUAGES CXX)

find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS system/*.cpp */cpu/*.cpp)

# One whole library per instruction set: the linker can then never pick an AVX2 copy of an inline
# function for the portable path.
function(add_core name)
  add_library(${name} MODULE ${sources})
  set_target_properties(${name} PROPERTIES
    PREFIX "lib" SUFFIX ".so" CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  target_include_directories(${name} PRIVATE .)
  target_compile_features(${name} PRIVATE cxx_std_17)
  # A fused multiply-add rounds differently, and so would change a container's bytes.
  target_compile_options(${name} PRIVATE
    -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wno-psabi ${ARGN})
  install(TARGETS ${name} DESTINATION sz3_split/core)
endfunction()

add_core(core_portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_core(core_avx2 -mavx2 -mpopcnt)
  add_core(core_avx512 -mavx2 -mpopcnt -mavx512f -mavx512bw -mavx512dq -mavx512vl
    -mprefer-vector-width=512)
endif()
