cmake_minimum_required(VERSION 3.18)
project(sporec LANGUAGES CXX)

# The runtime is the only native code; the compiler is Python over MLIR's bindings.
add_subdirectory(runtime)
