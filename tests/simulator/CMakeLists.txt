# The CUDA kernels as host code. This folder's cuda_runtime.h takes the place of the real one.
set(sources ${cuda_sources} ${CMAKE_CURRENT_SOURCE_DIR}/planted_faults.cu)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++)
flexnet_module(simulator ${bindings} ${sources} scheduler.cpp)
target_include_directories(simulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(simulator PRIVATE FLEXNET_GPU FLEXNET_SIMULATOR)
target_compile_options(simulator PRIVATE -O1 -ffp-contract=off -fno-strict-aliasing -Wall
                                         -Wno-unknown-pragmas)
