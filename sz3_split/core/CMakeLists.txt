cmake_minimum_required(VERSION 3.18)

file(STRINGS ../__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "\"(([0-9]+\\.[0-9]+\\.[0-9]+).*)\"" _ "${version_line}")
set(version_text "${CMAKE_MATCH_1}")
project(sz3_split VERSION ${CMAKE_MATCH_2} LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(. include)
find_package(Threads REQUIRED)
# A fused multiply-add rounds differently, and so would change the bytes that are written.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Loops join their conditions with & and |, since a branch would keep them from vectors.
  add_compile_options(-Wno-bitwise-instead-of-logical -Wno-bitwise-conditional-parentheses)
endif()

file(GLOB stages CONFIGURE_DEPENDS common/*.cpp device/*.cpp exact/*.cpp frame/*.cpp
  tile/*.cpp)
add_library(stages OBJECT ${stages})
set(core $<TARGET_OBJECTS:stages>)

# The code in the cpu folders is built once for each instruction set, in a namespace of that name.
# Builds may still share an instance of a standard template, and the linker keeps the first that it
# meets. So they are linked from the plainest up, and none can run an instruction that it lacks.
file(GLOB kernels CONFIGURE_DEPENDS */cpu/*.cpp)
# The sweeps come in a hundred variants, whose short tails are not worth the time to vectorise.
set_source_files_properties(tile/cpu/compare.cpp tile/cpu/measures.cpp tile/cpu/survey.cpp
  tile/cpu/transforms.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0;--param=max-completely-peel-times=2>")
macro(add_build name)
  add_library(${name} OBJECT ${kernels})
  target_compile_definitions(${name} PRIVATE ISA=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  list(APPEND core $<TARGET_OBJECTS:${name}>)
endmacro()

add_build(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_build(avx2 -mavx2 -mpopcnt)
  add_build(avx512 -mavx2 -mpopcnt -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi2
    -mprefer-vector-width=512)
endif()

# The kernels are compiled at run time, so the library holds their sources.
file(GLOB_RECURSE kernel_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS *.hip *.hpp)
list(FILTER kernel_sources EXCLUDE REGEX "^(api|device|frame|hdf5|system)/|/cpu/")
string(REPLACE ";" "," listed "${kernel_sources}")
set(embedded ${PROJECT_BINARY_DIR}/kernel_sources.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS cmake/embed.cmake ${kernel_sources}
  COMMAND ${CMAKE_COMMAND} -DOUT=${embedded} -DFILES=${listed} -P cmake/embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
file(GLOB launchers CONFIGURE_DEPENDS */gpu/*.cpp)
add_library(gpu OBJECT ${launchers} ${embedded})

# Builds a library of the core and some more sources, which exports only the symbols of a map.
function(add_core_library name kind map)
  add_library(${name} ${kind} ${ARGN} hdf5/parameters.cpp ${core})
  target_link_options(${name} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${map}")
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

set_source_files_properties(api/public.cpp PROPERTIES
  COMPILE_DEFINITIONS SZ3_SPLIT_VERSION_TEXT="${version_text}")
add_core_library(sz3_split SHARED api/public.map api/public.cpp api/gpu.cpp $<TARGET_OBJECTS:gpu>)

# The HDF5 filter has its own copy of the core, so that it works in whatever folder it is put.
add_core_library(h5sz3_split MODULE hdf5/plugin.map hdf5/chunk.cpp hdf5/library.cpp hdf5/plugin.cpp)

if(SKBUILD)
  # The same core with what only Python uses: batches of tiles, and files.
  file(GLOB for_python CONFIGURE_DEPENDS api/*.cpp system/*.cpp)
  add_core_library(driver MODULE api/private.map ${for_python} $<TARGET_OBJECTS:gpu>)
  install(TARGETS driver sz3_split DESTINATION sz3_split/core)
  # HDF5 opens every library in a plugin's folder.
  install(TARGETS h5sz3_split DESTINATION sz3_split/core/plugins)
else()
  include(cmake/install.cmake)
endif()
