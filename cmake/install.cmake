# Installs the headers, the static library, a package config and a pkg-config file. All of it can be
# moved, which the wheel relies on.
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
  set(root tickweave/)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(library_folder ${root}${CMAKE_INSTALL_LIBDIR})
install(TARGETS tickweave EXPORT tickweave ARCHIVE DESTINATION ${library_folder}
        INCLUDES DESTINATION ${root}${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tickweave DESTINATION ${root}${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tickweave NAMESPACE tickweave:: FILE tickweaveConfig.cmake
        DESTINATION ${library_folder}/cmake/tickweave)

# A program written against a release works with every later one.
write_basic_package_version_file(tickweaveConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tickweaveConfigVersion.cmake
        DESTINATION ${library_folder}/cmake/tickweave)

file(RELATIVE_PATH TICKWEAVE_PKGCONFIG_TO_PREFIX /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/tickweave.pc.in tickweave.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tickweave.pc DESTINATION ${library_folder}/pkgconfig)
