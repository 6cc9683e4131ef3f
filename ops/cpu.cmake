# The CPU kernels, once per instruction set. flexnet/ops/_internal/backends.py picks one at run time.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "The kernels use vector types that MSVC lacks. Add \"C++ Clang tools for "
                      "Windows\" in the Visual Studio Installer, and build with clang-cl.")
endif()
if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
  set(gnu "/clang:")  # how clang-cl takes GCC's options
endif()

find_package(Threads REQUIRED)
# Only this OpenMP runtime is torch's own. See common/parallel.h.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  find_package(OpenMP COMPONENTS CXX)
endif()

file(GLOB cpu_sources CONFIGURE_DEPENDS ops/*/*cpu.cpp)
# Distances must have the same bits on every backend, so that ties fall the same way.
set(distance_sources ops/knn/search_cpu.cpp ops/knn/strips_cpu.cpp ops/sampling/cpu.cpp)
set(other_sources ${cpu_sources})
list(FILTER other_sources EXCLUDE REGEX "knn/search_cpu|knn/strips_cpu|sampling/cpu")
set_source_files_properties(${distance_sources} PROPERTIES COMPILE_OPTIONS ${gnu}-ffp-contract=off)
set_source_files_properties(${other_sources} PROPERTIES COMPILE_OPTIONS ${gnu}-ffp-contract=fast)

function(flexnet_cpu_module isa)
  flexnet_module(cpu_${isa} ${bindings} ${cpu_sources})
  set(options ${ARGN} -fopenmp-simd -fno-math-errno -fno-trapping-math
              -Wall -Wno-psabi -Wno-unknown-pragmas)
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(APPEND options -Wno-pass-failed)  # a loop that it does not vectorise is still right
  endif()
  list(TRANSFORM options PREPEND "${gnu}")
  target_compile_options(cpu_${isa} PRIVATE ${options})
  target_link_libraries(cpu_${isa} PRIVATE Threads::Threads $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
endfunction()

flexnet_module(survey ops/survey/module.cpp ops/survey/triangles.cpp)
flexnet_cpu_module(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  flexnet_cpu_module(avx2 -mavx2 -mfma)
  flexnet_cpu_module(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma
                     -mprefer-vector-width=512)
endif()
