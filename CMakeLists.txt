# SPDX-License-Identifier: Apache-2.0
cmake_minimum_required(VERSION 3.20)
project(sickbay VERSION 0.1.0 LANGUAGES C)

option(SICKBAY_FLEET "Build sickbay-fleet, which needs libmicrohttpd and libpq" ON)
option(SICKBAY_TESTS "Build the tests, the stand-in driver and the tools" OFF)
option(SICKBAY_WERROR "Treat warnings as errors" OFF)
option(SICKBAY_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(SICKBAY_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd's units are installed")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions check our own invariants and cost little, so every build keeps them.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SICKBAY_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wno-missing-field-initializers
                    -fstack-protector-strong -fno-semantic-interposition
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:-z,relro,-z,now LINKER:--as-needed,--gc-sections)
if(SICKBAY_WERROR)
    add_compile_options(-Werror)
endif()
if(SICKBAY_SANITIZE)
    add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
else()
    add_compile_options($<$<NOT:$<CONFIG:Debug>>:-Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=2>)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET jansson>=2.13 yaml-0.1 libpcre2-8 zlib
                  sqlite3 libevent_core libnghttp2 libprotobuf-c)
# The build needs only libcurl's header: the library is loaded on first use.
pkg_check_modules(CURL REQUIRED libcurl>=7.66)
find_program(PROTOC NAMES protoc-c protoc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(api deviceplugin podresources)
    add_custom_command(OUTPUT ${generated}/${api}.pb-c.c ${generated}/${api}.pb-c.h
                       COMMAND ${PROTOC} --c_out=${generated} ${api}.proto
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src/k8s
                       DEPENDS src/k8s/${api}.proto)
    list(APPEND message_sources ${generated}/${api}.pb-c.c)
endforeach()

file(GLOB_RECURSE shared_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
list(FILTER shared_sources EXCLUDE REGEX "^src/(cli/|fleet/|agent/main.c)")
add_library(core STATIC ${shared_sources} ${message_sources})
target_include_directories(core SYSTEM PUBLIC ${generated} PRIVATE ${CURL_INCLUDE_DIRS})
target_include_directories(core PUBLIC src)
target_link_libraries(core PUBLIC PkgConfig::LIBRARIES Threads::Threads ${CMAKE_DL_LIBS} m)
include(web/assets.cmake)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(sickbay ${cli_sources})
target_link_libraries(sickbay PRIVATE core)

add_executable(sickbayd src/agent/main.c)
target_link_libraries(sickbayd PRIVATE core)

set(programs sickbay sickbayd)

# Only the server links these: libpq alone would add 18 ms to every start of the others.
if(SICKBAY_FLEET)
    pkg_check_modules(FLEET REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71 gnutls libpq)
    file(GLOB_RECURSE fleet_sources CONFIGURE_DEPENDS src/fleet/*.c)
    add_executable(sickbay-fleet ${fleet_sources})
    target_link_libraries(sickbay-fleet PRIVATE core PkgConfig::FLEET)
    list(APPEND programs sickbay-fleet)
    install(TARGETS sickbay-fleet COMPONENT fleet)
    install(FILES deploy/systemd/sickbay-fleet.service DESTINATION ${SICKBAY_UNIT_DIR}
            COMPONENT fleet)
endif()

# Builds all that is installed. The component `node` is for every node, and `fleet` for a server.
add_custom_target(product ALL)
add_dependencies(product ${programs})

install(TARGETS sickbay sickbayd COMPONENT node)
set(slurm_hooks sickbay-slurm-health sickbay-slurm-prolog sickbay-slurm-epilog)
foreach(hook ${slurm_hooks})
    file(CREATE_LINK sickbay ${PROJECT_BINARY_DIR}/${hook} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${hook} TYPE BIN COMPONENT node)
endforeach()
install(FILES deploy/systemd/sickbayd.service DESTINATION ${SICKBAY_UNIT_DIR} COMPONENT node)
install(DIRECTORY deploy/systemd/ DESTINATION share/sickbay COMPONENT node
        FILES_MATCHING PATTERN *.conf)
include(packaging/manual.cmake OPTIONAL) # the container image is built without it

if(SICKBAY_TESTS)
    add_executable(reference tools/reference.c tools/metrics_page.c tools/dashboards.c
                   tools/grafana.c)
    target_link_libraries(reference PRIVATE core)
    enable_testing()
    add_subdirectory(tests)
endif()
