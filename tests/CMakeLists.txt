# SPDX-License-Identifier: Apache-2.0
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB unit_tests CONFIGURE_DEPENDS */test_*.c)
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_include_directories(${name} PRIVATE support)
    target_link_libraries(${name} PRIVATE core PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

add_executable(bare_sweep ${PROJECT_SOURCE_DIR}/bench/bare_sweep.c)
set_target_properties(bare_sweep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The stand-in driver, and an older one that lacks the newer symbols.
foreach(age current old)
    add_library(nvml-${age} MODULE standin/nvml.c)
    target_include_directories(nvml-${age} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    set_target_properties(nvml-${age} PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml-${age})
endforeach()
target_compile_definitions(nvml-old PRIVATE OLD_DRIVER)

# Records a driver's answers for the stand-in to play.
add_executable(record_nvml gpu/record.c)
set_target_properties(record_nvml PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(record_nvml PRIVATE core)

# A filesystem that stalls, and a process to wait for it.
foreach(name stallfs fake_job)
    add_executable(${name} standin/${name}.c)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(fake_job PRIVATE Threads::Threads)

# A wall clock that jumps. The agent's commands inherit it, and have no sanitizer's runtime.
add_library(wallclock MODULE standin/wallclock.c)
target_compile_options(wallclock PRIVATE -fno-sanitize=all)
target_link_options(wallclock PRIVATE -fno-sanitize=all)

# Each fuzz target replays its seeds as a test. tools/fuzz links libFuzzer in place of replay.c.
option(SICKBAY_LIBFUZZER "Drive the fuzz targets with libFuzzer, which needs clang" OFF)
add_library(fuzzing OBJECT fuzz/fuzz.c fuzz/mutator.c)
target_link_libraries(fuzzing PUBLIC core PkgConfig::CMOCKA)
add_library(replaying OBJECT fuzz/replay.c)
target_link_libraries(replaying PRIVATE core)
set(driver replaying)
if(SICKBAY_LIBFUZZER)
    set(driver -fsanitize=fuzzer)
endif()

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${fuzz_targets})
    get_filename_component(name ${source} NAME_WE)
    string(REPLACE fuzz_ fuzz/seeds/ folder ${name})
    file(GLOB seeds CONFIGURE_DEPENDS ${folder}/*)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(${name} PRIVATE fuzzing ${driver})
    add_test(NAME ${name} COMMAND ${name} 20 ${seeds})
endforeach()
target_sources(fuzz_slurm PRIVATE ${PROJECT_SOURCE_DIR}/src/fleet/feed/slurm_controller.c)
target_sources(test_kernel_fuzz PRIVATE fuzz/fuzz_kernel.c)
target_link_libraries(test_kernel_fuzz PRIVATE fuzzing)

# The readers that every node runs get a longer look.
file(GLOB logs cases/kernel-log/*.log)
set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds)
add_test(NAME mutate_kernel COMMAND fuzz_kernel 400 ${logs})
add_test(NAME mutate_scrape COMMAND fuzz_scrape 2000 ${seeds}/scrape/mig-repeats-gpu-values.prom)
add_test(NAME mutate_settings COMMAND fuzz_settings 4000 ${seeds}/settings/sickbay.yaml)
