# A user's project, which finds an installed sz3_split.
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(sz3_split 2 REQUIRED)
add_executable(calls calls.c)
target_link_libraries(calls PRIVATE sz3_split::sz3_split m pthread)
if(NOT EXISTS ${sz3_split_PLUGIN_PATH}/libh5sz3_split.so)
  message(FATAL_ERROR "the HDF5 filter is not in ${sz3_split_PLUGIN_PATH}")
endif()
