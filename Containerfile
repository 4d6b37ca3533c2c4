# SPDX-License-Identifier: Apache-2.0
# sickbayd, sickbay and sickbay-fleet. NVML is not in the image: the agent loads the node's own.

# The package names below are Debian 12's.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
        gcc libc6-dev make cmake pkg-config protobuf-c-compiler ca-certificates npm \
        libcurl4-openssl-dev libevent-dev libjansson-dev libnghttp2-dev libpcre2-dev \
        libprotobuf-c-dev libsqlite3-dev libyaml-dev zlib1g-dev \
        libmicrohttpd-dev libgnutls28-dev libpq-dev
WORKDIR /source
COPY CMakeLists.txt ./
COPY deploy/systemd deploy/systemd
COPY src src
COPY web web
# If npm cannot fetch uPlot, CMake only warns, and the pages would have no charts.
RUN cmake -S . -B build \
    && test -f build/uplot/uPlot.js \
    && cmake --build build -j "$(nproc)" \
    && cmake --install build --prefix /staged --strip

FROM ${BASE}
ARG DEBIAN_FRONTEND=noninteractive
# libcurl is loaded with dlopen, so ldd does not show that it is needed. systemd is for journalctl,
# and its installation writes a machine id that every container would share.
RUN apt-get update && apt-get install -y --no-install-recommends \
        ca-certificates libcurl4 libevent-core-2.1-7 libjansson4 libnghttp2-14 libpcre2-8-0 \
        libprotobuf-c1 libsqlite3-0 libyaml-0-2 zlib1g libmicrohttpd12 libgnutls30 libpq5 systemd \
        tzdata \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /etc/machine-id
COPY --from=build /staged/bin/ /usr/local/bin/
COPY LICENSE /usr/share/doc/sickbay/
# Fails the build if a linked library is missing above.
RUN sickbay --help >/dev/null && sickbayd --help >/dev/null && sickbay-fleet --help >/dev/null
# The chart's repair commands need these programs. They are in Debian's essential packages.
RUN test -x /bin/sh && nsenter --version >/dev/null
EXPOSE 9742 9743
ENTRYPOINT ["sickbayd"]
