name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch: # Builds and tests, and publishes nothing.

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: debian:12
      options: --privileged # The tests make a bare root with bubblewrap.
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-version: 2.9.0-0
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: ./dev dist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "build/dist/perdure-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - run: ./dev test --packages
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: build/dist

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
