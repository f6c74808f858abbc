# shellcheck shell=bash disable=SC2154
# Makes the release files. ./dev sets $root and $python, then sources this file.

# Takes processors; by default, both.
run_dist() {
  local processor processors=("$@")
  (($#)) || processors=(x86_64 aarch64)
  for processor in "${processors[@]}"; do
    [[ $processor =~ ^(x86_64|aarch64)$ ]] || fail "dist builds for x86_64 and aarch64, not $processor"
  done
  [[ $(system_release) == "debian 12" ]] ||
    fail "dist takes its libraries from Debian 12; run it there, or in the container debian:12"
  require_micromamba
  install_with_apt bzip2 ccache cmake dpkg-dev icu-devtools make ninja-build pkg-config python3-venv
  [[ -x $python ]] || python3 -m venv "$root/build/venv"

  mkdir -p "$root/build/dist"
  for processor in "${processors[@]}"; do
    build_dist "$root/build/dist-work/$processor"
  done
  (cd "$root/build/dist" && sha256sum perdure* | tee SHA256SUMS)
}

# Takes a processor's work folder.
build_dist() {
  local out=$1/packages
  "$root/packaging/libraries.sh" "$1"
  cmake -S "$root" -B "$1/build" -G Ninja --toolchain "$root/packaging/toolchain.cmake" \
    -DDIST_TARGET="$1" -DCMAKE_BUILD_TYPE=None -DPERDURE_POSTGRES=ON -DPERDURE_TESTS=OFF >/dev/null
  cmake --build "$1/build" --target perdure >&2

  rm -rf "$out"
  cpack --config "$1/build/CPackConfig.cmake" -B "$out" >/dev/null
  build_wheel "${1##*/}" "$out"
  rm -f "$root"/build/dist/*{"${1##*/}"*,"$(dpkg-deb --field "$out"/*.deb Architecture)".deb}
  mv "$out"/*.{tar.gz,deb,whl} "$root/build/dist"
}

# Takes a processor, and the folder of its archive. The wheel gets the very program that is in that.
build_wheel() {
  local source=$2/wheel
  mkdir "$source"
  cp -r "$root"/{CMakeLists.txt,LICENSE,docs,pyproject.toml,python} "$source"
  tar --extract --file "$2"/*.tar.gz --directory "$source/python/perdure_binary" \
    --transform 's|.*/||' --wildcards '*/bin/perdure' '*/third-party-notices.txt'
  "$python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$2" "$source" \
    --config-settings={wheel.cmake=false,wheel.platlib=true,wheel.exclude=__pycache__} \
    --config-settings="wheel.tags=py3-none-manylinux_2_28_$1"
}
