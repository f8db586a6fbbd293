cmake_minimum_required(VERSION 3.18)
project(sporec_runtime LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "sporec supports Linux on x86-64 and AArch64")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(SPOREC_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
if(SPOREC_SANITIZE)
  add_compile_options(-fsanitize=${SPOREC_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SPOREC_SANITIZE})
endif()

# Knows nothing of Python.
find_package(Threads REQUIRED)
add_library(sporec_core STATIC
  src/aliasing.cpp
  src/container.cpp
  src/elf_object.cpp
  src/engine.cpp
  src/executor.cpp
  src/half.cpp
  src/host.cpp
  src/loader.cpp
  src/mapping.cpp
  src/plan.cpp
  src/program.cpp
  src/relocation_${CMAKE_SYSTEM_PROCESSOR}.cpp
  src/snapshot.cpp
  src/sorting.cpp
  src/steps.cpp
  src/symbols.cpp
  src/thread_pool.cpp
)
target_link_libraries(sporec_core PUBLIC Threads::Threads m -l:libz.so.1)
# Most of each file's time would go to the same standard headers.
set_target_properties(sporec_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The C library. In a wheel it lies inside the package.
include(GNUInstallDirs)
if(SKBUILD)
  set(CMAKE_INSTALL_INCLUDEDIR sporec_runtime/include)
  set(CMAKE_INSTALL_LIBDIR sporec_runtime/lib)
endif()
find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include REQUIRED)
add_library(sporec SHARED
  src/c_api/host_call.cpp
  src/c_api/metadata.cpp
  src/c_api/model.cpp
  src/c_api/sporec.cpp
)
target_include_directories(sporec PUBLIC include PRIVATE src)
target_include_directories(sporec SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
target_link_libraries(sporec PRIVATE sporec_core)
# None of this is hot, and so it may as well build quickly.
target_compile_options(sporec PRIVATE -O1)
set_target_properties(sporec PROPERTIES UNITY_BUILD ON)
# The library's threads never end, so dlclose must leave their code in place.
target_link_options(sporec PRIVATE
  LINKER:-z,nodelete "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/c_api/exports.map")
install(TARGETS sporec DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/sporec.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

if(NOT SKBUILD)  # the rest is for Python
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_native NO_EXTRAS src/bindings.cpp src/plan_reader.cpp)
target_link_libraries(_native PRIVATE sporec_core)
set_target_properties(_native PROPERTIES UNITY_BUILD ON)
install(TARGETS _native DESTINATION sporec_runtime)

pybind11_add_module(_native_simulator NO_EXTRAS
  src/simulator/async_proxy.cpp
  src/simulator/banks.cpp
  src/simulator/bindings.cpp
  src/simulator/block.cpp
  src/simulator/fibers.cpp
  src/simulator/instructions.cpp
  src/simulator/launch.cpp
  src/simulator/memory.cpp
  src/simulator/shadow.cpp
  src/simulator/tensor_cores.cpp
  src/simulator/warpgroups.cpp
)
target_link_libraries(_native_simulator PRIVATE sporec_core)
# As one unit it builds much faster, and the hooks inline what they call.
set_target_properties(_native_simulator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")  # a shadow stack would not follow a change of fiber
  target_compile_options(_native_simulator PRIVATE -fcf-protection=none)
endif()
install(TARGETS _native_simulator DESTINATION sporec_runtime)
