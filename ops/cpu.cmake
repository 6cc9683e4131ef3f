# The CPU kernels, once per instruction set. flexnet/ops/_native.py picks one at run time.
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(WARNING "OpenMP was not found: the CPU kernels will use one thread.")
endif()

file(GLOB cpu_sources CONFIGURE_DEPENDS ops/*/*cpu.cpp)
# Distances must have the same bits on every backend, so that ties fall the same way.
set(distance_sources ops/knn/search_cpu.cpp ops/sampling/cpu.cpp)
set(other_sources ${cpu_sources})
list(FILTER other_sources EXCLUDE REGEX "knn/search_cpu|sampling/cpu")
set_source_files_properties(${distance_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
set_source_files_properties(${other_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

function(flexnet_cpu_module isa)
  flexnet_module(cpu_${isa} ${cpu_sources})
  target_compile_options(cpu_${isa} PRIVATE ${ARGN} -fno-math-errno -fno-trapping-math
                                            -Wall -Wno-psabi -Wno-unknown-pragmas)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(cpu_${isa} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()

flexnet_cpu_module(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  flexnet_cpu_module(avx2 -mavx2 -mfma)
  flexnet_cpu_module(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma
                     -mprefer-vector-width=512)
endif()
