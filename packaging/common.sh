#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Shared by the make-* scripts. Their one argument is the build folder, and they write their
# output to its packages/.
# shellcheck disable=SC2034
set -euo pipefail
umask 022

mkdir -p "${1:?name the build folder}/packages"
build=$(realpath "$1")
packages=$build/packages
cd "$(dirname "${BASH_SOURCE[0]}")/.."

jobs=${JOBS:-$(nproc)}
version=$(sed -n 's/^project(sickbay VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
source_archive=$packages/sickbay-$version.tar.gz
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Creates an empty folder NAME in the build folder, replacing any old one, and prints its path.
fresh_folder() {
    rm -rf "${build:?}/$1"
    mkdir -p "$build/$1"
    echo "$build/$1"
}

# archive FILE FOLDER: packs it with fixed owners and times, so that the result is reproducible.
archive() {
    tar --create --gzip --file "$1" --sort=name --owner=0 --group=0 --numeric-owner \
        --mode=u+w,go-w,a+rX --mtime="@$SOURCE_DATE_EPOCH" --directory "${2%/*}" "${2##*/}"
    echo "Wrote $1"
}
