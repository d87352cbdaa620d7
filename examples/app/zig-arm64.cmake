# Cross-compiles for an ARM board with the compiler that hexrig installs.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER python-zig cc -target aarch64-linux-gnu.2.17)
set(CMAKE_CXX_FLAGS_INIT "-O2 -fno-exceptions")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# The app needs only the headers of the C++ library, which takes minutes to build. To link it, use c++ in place of cc.
add_compile_options(-lc++)
