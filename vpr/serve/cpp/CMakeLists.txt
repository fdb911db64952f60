# In your own project: add_subdirectory(THIS_FOLDER vpr), and link to vpr::client. Or copy the header.
cmake_minimum_required(VERSION 3.10)
project(vpr_client CXX)

add_library(vpr_client INTERFACE)
add_library(vpr::client ALIAS vpr_client)
target_include_directories(vpr_client INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(vpr_client INTERFACE cxx_std_11)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  # Only the example needs OpenCV, to read files. Debian's smaller packages of it have no CMake file.
  find_package(OpenCV QUIET COMPONENTS core imgcodecs)
  if(NOT OpenCV_FOUND)
    find_path(OpenCV_INCLUDE_DIRS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4)
    set(OpenCV_LIBS opencv_core opencv_imgcodecs)
  endif()
  add_executable(vpr_example example.cpp)
  target_include_directories(vpr_example SYSTEM PRIVATE ${OpenCV_INCLUDE_DIRS})
  target_link_libraries(vpr_example vpr::client ${OpenCV_LIBS})
endif()
