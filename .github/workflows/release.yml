# SPDX-License-Identifier: Apache-2.0
# Publishes the packages, the image and the chart of a version tag. docs/development.md lists the
# variables and the secret that it needs.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - name: Check that the registry is set
        run: test -n "$REGISTRY"
      - name: Check that the tag is the project's version
        run: grep -F "project(sickbay VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt

  tarballs:
    needs: check
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - run: PATH=$PATH:$CONDA/bin make source dist
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: package-tarballs
          path: build/packages/*.tar.gz
          if-no-files-found: error

  packages:
    needs: check
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        format: [deb, rpm]
        include:
          - {format: deb, system: "debian:12"}
          - {format: rpm, system: "almalinux:9"}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - if: matrix.format == 'deb'
        env:
          DEBFULLNAME: ${{ vars.DEBFULLNAME }}
          DEBEMAIL: ${{ vars.DEBEMAIL }}
        run: |
          apt-get update
          apt-get install -y make
          make deb
      - if: matrix.format == 'rpm'
        run: |
          dnf install -y dnf-plugins-core npm rpm-build
          dnf config-manager --set-enabled crb
          sed s/@VERSION@/0/ packaging/sickbay.spec >/tmp/sickbay.spec
          dnf builddep -y /tmp/sickbay.spec
          make rpm
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: package-${{ matrix.format }}-${{ runner.arch }}
          path: |
            build/packages/*.${{ matrix.format }}
            !build/packages/*.src.rpm
          if-no-files-found: error

  images:
    needs: check
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - run: |
          podman build -t sickbay .
          podman push sickbay "oci-archive:image-$RUNNER_ARCH.tar"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: image-${{ runner.arch }}
          path: image-*.tar
          if-no-files-found: error

  # Nothing is published until everything is built.
  registry:
    needs: [tarballs, packages, images]
    runs-on: ubuntu-24.04
    env:
      IMAGE: ${{ vars.REGISTRY }}/sickbay
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: image-*, merge-multiple: true}
      - run: packaging/make-chart build "$IMAGE"
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          login=(login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin)
          podman "${login[@]}" <<<"$REGISTRY_PASSWORD"
          helm registry "${login[@]}" <<<"$REGISTRY_PASSWORD"
      - name: Push the image, and then the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          podman manifest create both
          for archive in image-*.tar; do
              podman manifest add both "oci-archive:$archive"
          done
          podman manifest push --all both "docker://$IMAGE:$version"
          helm push "build/packages/sickbay-$version.tgz" "oci://$REGISTRY/charts"

  release:
    needs: registry
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: package-*, merge-multiple: true}
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum sickbay* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes sickbay* SHA256SUMS
