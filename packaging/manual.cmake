# SPDX-License-Identifier: Apache-2.0
# Writes and installs the man pages, the completions and the example of the settings. They come from
# the table of settings and from the programs' own --help, so the build must be able to run those.
set(SICKBAY_ZSH_DIR share/zsh/site-functions CACHE STRING "Where zsh's completion is installed")

file(GLOB manual_sources CONFIGURE_DEPENDS tools/manual/*.c)
add_executable(write-manual ${manual_sources})
target_link_libraries(write-manual PRIVATE core)

set(manual ${PROJECT_BINARY_DIR}/manual)
file(MAKE_DIRECTORY ${manual})

# Fills in the template `name` from `programs`, and installs it as `path`.
function(add_manual component name programs path)
    set(template ${PROJECT_SOURCE_DIR}/packaging/manual/${name}.in)
    list(TRANSFORM programs PREPEND ${PROJECT_BINARY_DIR}/ OUTPUT_VARIABLE program_paths)
    add_custom_command(OUTPUT ${manual}/${name}
                       COMMAND write-manual ${template} ${program_paths} > ${manual}/${name}
                       DEPENDS write-manual ${template} ${programs} VERBATIM)
    target_sources(product PRIVATE ${manual}/${name})
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET path FILENAME file)
    install(FILES ${manual}/${name} DESTINATION ${folder} RENAME ${file} COMPONENT ${component})
endfunction()

set(bash_dir share/bash-completion/completions)
add_manual(node sickbay.1 sickbay share/man/man1/sickbay.1)
add_manual(node sickbay.yaml.5 "" share/man/man5/sickbay.yaml.5)
add_manual(node sickbayd.8 sickbayd share/man/man8/sickbayd.8)
add_manual(node sickbay.example.yaml "" share/sickbay/sickbay.example.yaml)
add_manual(node sickbay.bash "${programs}" ${bash_dir}/sickbay)
add_manual(node sickbay.zsh "${programs}" ${SICKBAY_ZSH_DIR}/_sickbay)
if(SICKBAY_FLEET)
    add_manual(fleet sickbay-fleet.8 sickbay-fleet share/man/man8/sickbay-fleet.8)
endif()

# man and bash-completion both look for a file with the program's name.
function(add_alias target folder name)
    file(CREATE_LINK ${target} ${manual}/${name} SYMBOLIC)
    install(FILES ${manual}/${name} DESTINATION ${folder} COMPONENT node)
endfunction()

foreach(hook ${slurm_hooks})
    add_alias(sickbay.1 share/man/man1 ${hook}.1)
endforeach()
foreach(program ${programs})
    if(NOT program STREQUAL sickbay)
        add_alias(sickbay ${bash_dir} ${program})
    endif()
endforeach()

install(FILES README.md CHANGELOG.md DESTINATION share/doc/sickbay COMPONENT node)
install(DIRECTORY docs DESTINATION share/doc/sickbay COMPONENT node)
