# The CUDA kernels. The runtime is linked statically, so the module loads without a GPU.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE present RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  string(REPLACE "." "" present "${present}")
  list(REMOVE_DUPLICATES present)
  if(failed OR NOT present)
    set(present 80)  # without a suffix, an architecture gets both machine code and PTX
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${present})
endif()
enable_language(CUDA)
message(STATUS "flexnet: CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")

flexnet_module(cuda ${cuda_sources})
target_compile_definitions(cuda PRIVATE FLEXNET_GPU)
target_compile_options(cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -lineinfo>)
set_target_properties(cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
# Distances must have the same bits on every backend, so that ties fall the same way.
set_source_files_properties(ops/knn/search.cu ops/sampling/farthest.cu
                            PROPERTIES COMPILE_OPTIONS -fmad=false)
