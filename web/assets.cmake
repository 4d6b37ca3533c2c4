# SPDX-License-Identifier: Apache-2.0
# Builds the pages into `core`, with uPlot if available. Without it, panels have no charts.
set(uplot_version 1.6.32)
set(uplot_sha256 4b8a8191e425658e3ea8c8c1314b0fc679c861ee3a1af2b20c7b16ba50b5133d)
set(uplot ${PROJECT_BINARY_DIR}/uplot)
set(UPLOT_ARCHIVE "" CACHE FILEPATH
    "What `npm pack uplot@${uplot_version}` writes, for a build with no network")

file(GLOB web_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)

file(MAKE_DIRECTORY ${uplot})
if(NOT UPLOT_ARCHIVE)
    set(UPLOT_ARCHIVE ${uplot}/uplot-${uplot_version}.tgz)
endif()
if(NOT EXISTS ${UPLOT_ARCHIVE})
    execute_process(COMMAND npm pack --silent --prefer-offline --fetch-retries=0
                            uplot@${uplot_version}
                    WORKING_DIRECTORY ${uplot} TIMEOUT 30 OUTPUT_QUIET ERROR_QUIET)
endif()

if(EXISTS ${UPLOT_ARCHIVE})
    file(SHA256 ${UPLOT_ARCHIVE} found)
    if(NOT found STREQUAL uplot_sha256)
        message(FATAL_ERROR "${UPLOT_ARCHIVE} is not uPlot ${uplot_version}. Delete it.")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${UPLOT_ARCHIVE} DESTINATION ${uplot})
    # The licence must be in every copy of uPlot, including a saved page.
    file(READ ${uplot}/package/LICENSE licence)
    file(READ ${uplot}/package/dist/uPlot.iife.min.js script)
    file(CONFIGURE OUTPUT ${uplot}/uPlot.js CONTENT "/*\n@licence@\n*/\n@script@" @ONLY)
    list(APPEND web_files ${uplot}/uPlot.js ${uplot}/package/dist/uPlot.min.css)
else()
    message(NOTICE "The dashboard will have no charts in its panels: npm is missing, or could not fetch "
                   "uPlot. Install npm and build again, or set UPLOT_ARCHIVE.")
endif()

add_custom_command(OUTPUT ${generated}/assets.inc
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${web_files}" -DOUTPUT=${generated}/assets.inc
                           -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                   DEPENDS ${web_files} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake VERBATIM)
target_sources(core PRIVATE ${generated}/assets.inc)
