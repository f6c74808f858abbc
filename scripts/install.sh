# shellcheck shell=bash
# How ./dev installs what it needs. It sets $root and $python, then sources this file.

# Prints a name such as "debian 12" or "ubuntu 24". Debian's unreleased branches have no number.
system_release() (
  # shellcheck source=/dev/null
  [[ -r /etc/os-release ]] && source /etc/os-release
  version=${VERSION_ID:-99}
  echo "${ID:-unknown} ${version%%.*}"
)

# clang-tidy 22 skips system headers, which makes it four times as fast. Ubuntu 24.04 lacks it.
llvm_version() {
  if command -v clang-tidy-22 >/dev/null || [[ $(system_release) != "ubuntu 24" ]]; then
    echo 22
  else
    echo 19
  fi
}

# Installs the toolchain, the libraries of cmake/Dependencies.cmake, and the packages given.
install_packages() {
  local system version
  read -r system version < <(system_release)

  local wanted=(
    ccache cmake g++ ninja-build pkg-config python3 tzdata
    libabsl-dev libarchive-dev libcli11-dev libcurl4-openssl-dev libfmt-dev libicu-dev liblmdb-dev
    libpcre2-dev libpq-dev libssl-dev libstemmer-dev libtomlplusplus-dev
    libxxhash-dev libyaml-dev libzstd-dev
    "$@"
  )
  if [[ $system == debian && $version == 12 ]]; then
    # The unversioned Boost is 1.74 there, which has no Boost.JSON.
    wanted+=(catch2 libboost1.81-dev libboost-json1.81-dev)
  else
    wanted+=(libcatch2-dev libboost-dev libboost-json-dev)
  fi

  if [[ $system == debian && $version -ge 12 || $system == ubuntu && $version -ge 24 ]]; then
    install_with_apt "${wanted[@]}"
  else
    echo "dev: packages are installed only on Debian 12+ and Ubuntu 24.04+. If a step fails," \
      "install this system's equivalents (Boost 1.81 or later) of: ${wanted[*]}" >&2
  fi
}

install_with_apt() {
  local installed package missing=()
  installed=$(dpkg-query --show --showformat '${db:Status-Status}:${Package} ')
  for package in "$@"; do
    [[ " $installed" == *" installed:$package "* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "dev: installing ${missing[*]}" >&2
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
}

# Installs a requirements file into build/venv. A copy kept there says that this was done.
# shellcheck disable=SC2154
install_python_packages() {
  local copy=$root/build/venv/${1//\//-}
  if ! cmp --silent "$root/$1" "$copy"; then
    echo "dev: installing $1" >&2
    python3 -m venv "$root/build/venv"
    "$python" -m pip install --quiet --disable-pip-version-check --requirement "$root/$1" >&2
    cp "$root/$1" "$copy"
  fi
}

require_micromamba() {
  command -v micromamba >/dev/null ||
    fail "this needs micromamba, to install compilers from conda-forge; put it on the PATH"
}

# Takes a folder to install into, and packages of conda-forge.
install_with_conda() {
  echo "dev: installing ${*:2}" >&2
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
    "${@:2}" >&2
}

# Takes a folder, and installs the newest compilers and libraries there. Remove it to get newer ones.
install_newest() {
  if [[ ! -f $1/lib/libstemmer.a ]]; then
    require_micromamba
    install_with_conda "$1" gxx clangxx catch2 cli11 fmt icu libabseil libarchive libboost-devel \
      libcurl libpq 'lmdb<1' openssl pcre2 tomlplusplus xxhash yaml zstd
    # conda-forge lacks this one.
    cp /usr/include/libstemmer.h "$1/include"
    cp "$(c++ -print-file-name=libstemmer.a)" "$1/lib"
  fi
  micromamba list --prefix "$1" '^(gxx|clangxx|libboost|fmt)$' >&2
}

# Installs what tests/packages puts in a root with an old C library, and an emulator for aarch64.
# Debian 12's emulator cannot run a tool, since it refuses PR_SET_CHILD_SUBREAPER.
install_bare_root() {
  local prefix=$root/build/bare-root
  if [[ ! -d $prefix/busybox ]]; then
    mkdir -p "$prefix"
    (cd "$prefix" && apt-get -qq download busybox-static && dpkg-deb -x busybox-static_*.deb busybox)
  fi
  [[ -d $prefix/python ]] || install_with_conda "$prefix/python" python=3.11 pip
  [[ -d $prefix/qemu ]] || install_with_conda "$prefix/qemu" 'qemu-execve-aarch64>=10'
}

# Installs an S3 server into build/seaweedfs. Without one, the tests that need it are skipped.
install_seaweedfs() {
  local prefix=$root/build/seaweedfs
  if ! command -v weed >/dev/null && [[ ! -x $prefix/bin/weed ]] &&
    command -v micromamba >/dev/null; then
    install_with_conda "$prefix" seaweedfs=4.18 ||
      echo "dev: that failed, so the tests of s3:// are skipped" >&2
  fi
}

# Installs npm packages into a folder of build/. A list kept there says that this was done.
install_npm_packages() {
  local prefix=$root/build/$1
  if [[ ! -f $prefix/installed || $(<"$prefix/installed") != "${*:2}" ]]; then
    echo "dev: installing ${*:2}" >&2
    npm install --silent --no-audit --no-fund --ignore-scripts --save-exact --prefix "$prefix" \
      "${@:2}" >&2
    echo "${*:2}" >"$prefix/installed"
  fi
}

# Installs the reference MCP servers into build/mcp-servers. The tests of a missing one are skipped.
install_mcp_servers() {
  local venv=$root/build/mcp-servers/venv
  if [[ ! -x $venv/bin/mcp-server-git ]]; then
    echo "dev: installing mcp-server-git" >&2
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check mcp==2.4.1 \
      mcp-server-git==2026.10.19 >&2
  fi
  if command -v npm >/dev/null; then
    install_npm_packages mcp-servers @modelcontextprotocol/sdk@1.32.3 \
      @modelcontextprotocol/server-{everything,filesystem}@2026.8.31
  fi
}
