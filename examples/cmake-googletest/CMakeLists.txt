cmake_minimum_required(VERSION 3.20)
project(quant CXX)

option(QUANT_SIGNED_WEIGHTS "Hold weights in signed char" OFF)

add_library(quant src/quant.cpp)
target_include_directories(quant PUBLIC include)
target_compile_definitions(quant PUBLIC $<$<BOOL:${QUANT_SIGNED_WEIGHTS}>:QUANT_SIGNED_WEIGHTS>)

include(CTest)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  include(GoogleTest)
  add_executable(quant_test tests/quant_test.cpp)
  target_link_libraries(quant_test PRIVATE quant GTest::gtest_main)
  gtest_discover_tests(quant_test)
endif()
