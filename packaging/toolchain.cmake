# Compiles against glibc 2.28 and the static libraries that libraries.sh has gathered, and sees none
# of the machine's own. DIST_TARGET is one processor's folder, such as build/dist-work/aarch64.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES DIST_TARGET)
set(CMAKE_SYSTEM_NAME Linux)
cmake_path(GET DIST_TARGET FILENAME CMAKE_SYSTEM_PROCESSOR)

set(CMAKE_C_COMPILER ${DIST_TARGET}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${DIST_TARGET}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
set(CMAKE_C_FLAGS_INIT "-O2 -fPIE -fstack-protector-strong -D_FORTIFY_SOURCE=2")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -Wno-cpp") # This Abseil includes <ciso646>.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-pie -pthread -static-libgcc -static-libstdc++ -Wl,-z,relro,-z,now")

set(CMAKE_FIND_ROOT_PATH ${DIST_TARGET}/libraries)
foreach(kind IN ITEMS INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_LIBRARY_PATH /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(CMAKE_PREFIX_PATH ${CMAKE_LIBRARY_PATH}/cmake)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_FIND_ROOT_PATH})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_FIND_ROOT_PATH}${CMAKE_LIBRARY_PATH}/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(Boost_USE_STATIC_LIBS ON)
