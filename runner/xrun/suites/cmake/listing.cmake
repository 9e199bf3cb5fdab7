# Has CTest list a project's tests, and adds what its list leaves out.
#
# This file is read twice. As a script, in the build folder, it reads the project's CTestCustom.cmake and starts CTest.
# CTest then reads it as the CTestTestfile.cmake of a scratch folder, and goes on to the project's own.
# XRUN_BUILD and XRUN_LISTING in the environment name the two folders.
cmake_policy(PUSH)
cmake_policy(VERSION 3.18...4.0)

function(xrun_record name value)
  string(HEX "${value}" digits)
  file(APPEND "$ENV{XRUN_LISTING}/facts" "${name} ${digits}\n")
endfunction()

function(xrun_record_environment name)
  execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "$ENV{XRUN_LISTING}/environment")
  file(READ "$ENV{XRUN_LISTING}/environment" digits HEX)
  file(APPEND "$ENV{XRUN_LISTING}/facts" "${name} ${digits}\n")
endfunction()

function(xrun_record_list name values)
  foreach(value IN LISTS values)
    if(NOT value STREQUAL "")
      xrun_record(${name} "${value}")
    endif()
  endforeach()
endfunction()

# CTest does not list a command whose program is missing, although a fixture may still build it. So each command is
# prefixed with /bin/sh, which exists, and listing.py removes the prefix. The calls are put together as code, since a
# list would lose empty words and split at semicolons.
function(add_test)
  set(code [[_add_test("${ARGV0}" /bin/sh xrun-as-written]])
  math(EXPR last "${ARGC} - 1")
  foreach(at RANGE 1 ${last})
    string(APPEND code " \"\${ARGV${at}}\"")
  endforeach()
  cmake_language(EVAL CODE "${code})")
endfunction()

# Before version 3.30, CTest lists no property that it does not know. So the name of each is added as a label.
function(set_tests_properties)
  set(code "")
  set(labels "")
  set(next test)
  math(EXPR last "${ARGC} - 1")
  foreach(at RANGE ${last})
    string(APPEND code " \"\${ARGV${at}}\"")
    if(next STREQUAL "name")
      string(HEX "${ARGV${at}}" digits)
      list(APPEND labels "xrun-assigned-${digits}")
      set(next value)
    elseif(next STREQUAL "value")
      set(next name)
    elseif("${ARGV${at}}" STREQUAL "PROPERTIES")
      string(APPEND code [[ LABELS "${labels}"]])
      set(next name)
    endif()
  endforeach()
  cmake_language(EVAL CODE "_set_tests_properties(${code})")
endfunction()

cmake_policy(POP)

if(NOT CMAKE_SCRIPT_MODE_FILE)
  subdirs("$ENV{XRUN_BUILD}")
  xrun_record_environment(environment_after)
  xrun_record(resources "${CTEST_RESOURCE_SPEC_FILE}")
  unset(CTEST_RESOURCE_SPEC_FILE)
  return()
endif()

xrun_record(version "${CMAKE_VERSION}")
xrun_record_environment(environment_before)
file(STRINGS CMakeCache.txt xrun_configuration REGEX "^CMAKE_BUILD_TYPE:")
string(REGEX REPLACE "^[^=]*=(.*)" "\\1" xrun_configuration "${xrun_configuration}")
xrun_record(configuration "${xrun_configuration}")
if(xrun_configuration)
  set(ENV{CMAKE_CONFIG_TYPE} "${xrun_configuration}")
  set(xrun_configuration -C "${xrun_configuration}")
endif()
foreach(xrun_file CTestCustom.cmake CTestCustom.ctest)
  if(EXISTS "$ENV{XRUN_BUILD}/${xrun_file}")
    include("$ENV{XRUN_BUILD}/${xrun_file}")
    break()
  endif()
endforeach()
xrun_record_list(pre_test "${CTEST_CUSTOM_PRE_TEST}")
xrun_record_list(post_test "${CTEST_CUSTOM_POST_TEST}")
xrun_record_list(ignored "${CTEST_CUSTOM_TESTS_IGNORE}")
execute_process(
  COMMAND ctest ${xrun_configuration} --show-only=json-v1
  WORKING_DIRECTORY "$ENV{XRUN_LISTING}"
  RESULT_VARIABLE xrun_status)
if(NOT xrun_status EQUAL 0)
  message(FATAL_ERROR "CTest could not list the tests")
endif()
