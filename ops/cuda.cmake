# The CUDA kernels. The runtime is linked statically, so the module loads without a GPU.
option(FLEXNET_CUDA_DETECT "Compile for the GPUs of this machine, if it has any" ON)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE present RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  string(REPLACE "." "" present "${present}")
  list(REMOVE_DUPLICATES present)
  if(failed OR NOT present OR NOT FLEXNET_CUDA_DETECT)
    set(for_any_gpu ON)
    set(present 75)  # until the compiler's version is known
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${present})
endif()
enable_language(CUDA)
if(for_any_gpu)
  # Machine code serves a whole major version, so 80 covers 86 and 89. An entry without "-real"
  # also gets PTX, which the driver compiles for any later GPU.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    list(PREPEND CMAKE_CUDA_ARCHITECTURES 70-real)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 11.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 90-real)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
message(STATUS "flexnet: CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")

flexnet_module(cuda ${bindings} ${cuda_sources})
target_compile_definitions(cuda PRIVATE FLEXNET_GPU)
target_compile_options(cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -lineinfo>)
set_target_properties(cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
# Distances must have the same bits on every backend, so that ties fall the same way.
set_source_files_properties(ops/knn/search.cu ops/knn/by_warps.cu ops/sampling/farthest.cu
                            PROPERTIES COMPILE_OPTIONS -fmad=false)
