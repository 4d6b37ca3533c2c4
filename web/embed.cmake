# SPDX-License-Identifier: Apache-2.0
# Writes FILES to OUTPUT as rows of struct asset.
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

foreach(file ${FILES})
    get_filename_component(name ${file} NAME)
    get_filename_component(extension ${file} LAST_EXT)
    file(SIZE ${file} length)
    file(READ ${file} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    string(APPEND rows "{\"/${name}\", \"${type${extension}}\", \"${bytes}\", ${length}},\n")
endforeach()
file(WRITE ${OUTPUT} "${rows}")
