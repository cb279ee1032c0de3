# Installs the C library and the HDF5 filter without Python, for find_package and pkg-config.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sz3_split)
set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/hdf5/plugins)

# It rises only when a program that was linked to an earlier release would break.
set_target_properties(sz3_split PROPERTIES SOVERSION 1)
install(TARGETS sz3_split EXPORT sz3_split INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS h5sz3_split DESTINATION ${plugin_folder})
# A compiled Fortran module suits only the compiler that made it, so users get the source.
install(FILES include/sz3_split.h include/sz3_split.f90 TYPE INCLUDE)

install(EXPORT sz3_split NAMESPACE sz3_split:: FILE sz3_split-targets.cmake
  DESTINATION ${package_folder})
configure_package_config_file(cmake/sz3_split-config.cmake.in sz3_split-config.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR plugin_folder)
# A later release keeps the C interface, so it also serves a project that asks for an earlier one.
write_basic_package_version_file(sz3_split-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sz3_split-config.cmake
  ${PROJECT_BINARY_DIR}/sz3_split-config-version.cmake DESTINATION ${package_folder})

# A relative path lets the installed tree move.
file(RELATIVE_PATH from_lib_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/sz3_split.pc.in sz3_split.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sz3_split.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
