cmake_minimum_required(VERSION 3.21)
project(hashldl LANGUAGES CXX)

option(HASHLDL_PYTHON "Build the Python extension" ON)
option(HASHLDL_TESTS "Build the C++ tests, which also run cross-compiled and under sanitizers" OFF)
option(HASHLDL_BENCHMARKS "Build the microbenchmarks (needs Google Benchmark)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT MSVC)
  add_compile_options(-Wall -Wextra)
endif()
find_package(Threads REQUIRED)

include(CheckCXXSourceCompiles)
# The kernels need GNU vector types. Clang for Windows has them, but does not define __GNUC__.
set(lacks_vectors "!(defined(__GNUC__) || defined(__clang__))")
check_cxx_source_compiles(
  "#if !defined(__x86_64__) || ${lacks_vectors}\n#error\n#endif\nint main() {}" TARGET_X86)
check_cxx_source_compiles(
  "#if !defined(__aarch64__) || ${lacks_vectors}\n#error\n#endif\nint main() {}" TARGET_ARM)

file(GLOB core_sources CONFIGURE_DEPENDS
  cpp/core/*.cpp cpp/simd/*.cpp cpp/index/*.cpp cpp/search/*.cpp cpp/train/*.cpp cpp/trees/*.cpp
  cpp/duplicates/*.cpp)
add_library(hashldl_core STATIC ${core_sources})
target_include_directories(hashldl_core PUBLIC cpp)
target_link_libraries(hashldl_core PUBLIC Threads::Threads)
# Reading these, and Eigen below, again for each file would take much of the build.
target_precompile_headers(hashldl_core PRIVATE <algorithm> <chrono> <cmath> <condition_variable>
  <functional> <memory> <memory_resource> <mutex> <numeric> <optional> <span> <thread> <vector>)

# Everything in cpp/kernels is compiled once per instruction set. Eigen's namespace is renamed
# each time, or the linker could hand an old CPU the AVX-512 copy of a shared template.
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/kernels/*/*.cpp)
function(add_kernels level)
  add_library(kernels_${level} OBJECT ${kernel_sources})
  target_include_directories(kernels_${level} PRIVATE cpp)
  target_include_directories(kernels_${level} SYSTEM PRIVATE cpp/third_party/eigen)
  target_precompile_headers(kernels_${level} PRIVATE <Eigen/Core>)
  string(TOUPPER ${level} LEVEL)
  target_compile_definitions(kernels_${level} PRIVATE
    HASHLDL_LEVEL=${level} HASHLDL_IS_${LEVEL} Eigen=Eigen_${level})
  # On Arm, GCC notes an old change in how small arrays are passed; only inlined functions do so.
  target_compile_options(kernels_${level} PRIVATE ${ARGN} $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)
  target_sources(hashldl_core PRIVATE $<TARGET_OBJECTS:kernels_${level}>)
endfunction()

add_kernels(portable)
if(TARGET_X86)
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt -ffp-contract=fast)
  add_kernels(avx2 ${avx2})
  add_kernels(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vbmi
    -mavx512vnni -mprefer-vector-width=512)
  # GCC 12's own AVX-512 headers set off these warnings.
  target_compile_options(kernels_avx512 PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  target_compile_definitions(hashldl_core PUBLIC HASHLDL_X86)
elseif(TARGET_ARM)
  add_kernels(neon -ffp-contract=fast)
  target_compile_definitions(hashldl_core PUBLIC HASHLDL_ARM)
endif()

if(HASHLDL_PYTHON)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE hashldl_core)
  # Each file would spend most of its time on pybind11's headers.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
  install(TARGETS _core DESTINATION hashldl)
endif()

if(HASHLDL_TESTS)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(core_tests ${test_sources})
  target_link_libraries(core_tests PRIVATE hashldl_core)
endif()

if(HASHLDL_BENCHMARKS)
  find_package(benchmark REQUIRED)
  file(GLOB benchmark_sources CONFIGURE_DEPENDS bench/cpp/*.cpp)
  add_executable(microbenchmarks ${benchmark_sources})
  target_link_libraries(microbenchmarks PRIVATE hashldl_core benchmark::benchmark_main)
endif()
