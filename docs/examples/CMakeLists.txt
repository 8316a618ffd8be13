# cmake -B build -Dtickweave_DIR="$(python -c 'import tickweave; print(tickweave.get_cmake_dir())')"
cmake_minimum_required(VERSION 3.21...4.0)
project(capture_loops LANGUAGES C)

find_package(tickweave REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(XDP IMPORTED_TARGET libxdp libbpf)
pkg_check_modules(DPDK IMPORTED_TARGET libdpdk)
add_compile_options(-O2 -Wall -Wextra)

if(XDP_FOUND)
  add_executable(af_xdp af_xdp.c)
  target_link_libraries(af_xdp tickweave::tickweave PkgConfig::XDP Threads::Threads)
endif()
if(DPDK_FOUND)
  add_executable(dpdk dpdk.c)
  target_link_libraries(dpdk tickweave::tickweave PkgConfig::DPDK)
endif()
