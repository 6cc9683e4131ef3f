cmake_minimum_required(VERSION 3.24)
project(flexnet LANGUAGES CXX)

set(FLEXNET_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO (when nvcc is found), ON or OFF")
option(FLEXNET_CPU "Build the CPU modules" ON)
option(FLEXNET_SIMULATOR "Build the CUDA kernels as host code, for the tests" OFF)
option(FLEXNET_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# A wheel for every Python leaves the parts that differ between them to the nanobind-backend package.
if(SKBUILD_SABI_VERSION)
  set(abi_options BACKEND_MODULE nanobind_backend)
endif()

if(FLEXNET_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# nanobind adds these too, but at another place for such a wheel, and ccache goes by their order.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
endif()

# Every backend is a module of its own, with the same bindings. Separate modules also keep the
# linker from handing one instruction set's copy of an inline function to another.
set(bindings ${PROJECT_SOURCE_DIR}/ops/common/module.cpp)
function(flexnet_module name)
  nanobind_add_module(${name} NOMINSIZE NB_DOMAIN flexnet ${abi_options} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/ops)
  target_compile_definitions(${name} PRIVATE FLEXNET_MODULE=${name})
  install(TARGETS ${name} LIBRARY DESTINATION flexnet_native)
endfunction()

if(FLEXNET_CPU)
  include(ops/cpu.cmake)
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS ops/*/*.cu)
if(FLEXNET_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(FLEXNET_CUDA ${CMAKE_CUDA_COMPILER})
endif()
if(FLEXNET_CUDA)
  include(ops/cuda.cmake)
endif()
if(FLEXNET_SIMULATOR)
  add_subdirectory(tests/simulator)
endif()
