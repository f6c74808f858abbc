#!/usr/bin/env bash
# Gathers a compiler for glibc 2.28, and static libraries with their notices, for one processor.
# Usage: libraries.sh WORK/PROCESSOR
#
# The libraries are Debian 12's. So a release holds the versions that the tests run on, with Debian's
# security fixes. Most come compiled. The others have no static build there, or one that needs
# Kerberos and LDAP, and are compiled from Debian's source.
set -euo pipefail

compiled=(
  libabsl-dev libarchive-dev libboost{,-container,-json}1.81-dev libcli11-dev libicu-dev liblmdb-dev
  libpcre2-dev libssl-dev libstemmer-dev libtomlplusplus-dev libxxhash-dev libyaml-dev libzstd-dev
  tzdata
)

PATH+=:/usr/sbin # For ICU's tools.
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
target=$(realpath --canonicalize-missing "$1")
processor=${target##*/}
apt=${target%/*}/apt
usr=$target/libraries/usr
lib=lib/$processor-linux-gnu
notices=$target/libraries/notices
tools=$target/compiler/bin/$processor-conda-linux-gnu
case $processor in
  x86_64) debian=amd64 conda=linux-64 ;;
  aarch64) debian=arm64 conda=linux-aarch64 ;;
esac

# Has lists of its own, since the machine's have no sources and no other processors.
apt_get() {
  apt-get -qq -o Dir::State="$apt/state" -o Dir::State::status=/dev/null -o Dir::Cache="$apt/cache" \
    -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=- \
    -o APT::Architectures=amd64,arm64 -o Acquire::Languages=none -o APT::Sandbox::User=root "$@"
}

fetch_lists() {
  mkdir -p "$apt/state/lists/partial" "$apt/cache"
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' | sort -u |
    awk '$2 ~ /^bookworm(-security|-updates)?$/ { print "deb", $0, "main\ndeb-src", $0, "main" }' \
      >"$apt/sources.list"
  # A release must not silently go without Debian's security fixes.
  if ! grep --quiet ' bookworm-security ' "$apt/sources.list"; then
    echo "apt has no list for bookworm-security; add that source, and run apt-get update"
    return 1
  fi
  apt_get update --error-on=any
}

fetch_compiler() {
  rm -rf "$target/compiler"
  micromamba create --quiet --yes --prefix "$target/compiler" --override-channels \
    --channel conda-forge "gxx_impl_$conda=15.2" "sysroot_$conda=2.28"
}

# With this file, each program would look for libraries in the folder of the compiler that built it.
drop_conda_specs() { rm -f "$target"/compiler/lib/gcc/*/*/specs; }

fetch_compiled() {
  local deb name
  apt_get -o APT::Architecture="$debian" download "$@" libstemmer0d # It has libstemmer-dev's notice.
  for deb in *.deb; do
    dpkg-deb --extract "$deb" "$target/libraries"
  done
  for name in "$@"; do
    cp "$usr/share/doc/$name/copyright" "$notices/${name%-dev} $(dpkg-deb -f "$name"_*.deb Version)"
  done
}

# Unpacks a source package, and enters it.
enter_source() {
  apt_get source "$1"
  cd ./*/
  cp debian/copyright "$notices/$1 $(dpkg-parsechangelog --show-field Version)"
}

build_with_cmake() {
  enter_source "$1"
  local -x CFLAGS=-ffile-prefix-map=$target/= CXXFLAGS=-ffile-prefix-map=$target/=
  cmake -S . -B out -G Ninja --toolchain "$here/toolchain.cmake" -DDIST_TARGET="$target" \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR="$lib" \
    -DBUILD_SHARED_LIBS=OFF "${@:2}"
  DESTDIR=$target/libraries cmake --build out --target install
}

build_libpq() {
  enter_source postgresql-15
  ./configure --host="$processor-linux-gnu" --sysconfdir=/etc/postgresql-common --with-ssl=openssl \
    --without-readline --without-zlib --with-system-tzdata=/usr/share/zoneinfo \
    CC="$tools-gcc" AR="$tools-ar" RANLIB="$tools-ranlib" \
    CFLAGS='-O2 -fstack-protector-strong' CPPFLAGS="-I$usr/include -D_FORTIFY_SOURCE=2" \
    LDFLAGS="-L$usr/$lib" LIBS='-pthread -ldl'
  local -x MAKEFLAGS
  MAKEFLAGS="--silent --jobs=$(nproc)"
  make -C src/backend generated-headers
  make -C src/port libpgport_shlib.a
  make -C src/common libpgcommon_shlib.a
  make -C src/interfaces/libpq libpq.a SHLIB_PREREQS=
  cp src/{port/libpgport_shlib,common/libpgcommon_shlib,interfaces/libpq/libpq}.a "$usr/$lib"
  cp src/interfaces/libpq/libpq-fe.h src/include/{postgres_ext,pg_config_ext}.h "$usr/include"
  cat >"$usr/$lib/pkgconfig/libpq.pc" <<END
Name: libpq
Description: PostgreSQL's client
Version: 15
Libs: -L/usr/$lib -lpq -lpgcommon_shlib -lpgport_shlib -lssl -lcrypto
END
}

# Perdure folds case and splits words. That needs none of the data on collation, currencies, the
# names of things or legacy encodings, which are three quarters of ICU's 31 MB.
trim_icu_data() {
  "$tools-ar" x "$usr/$lib/libicudata.a"
  "$tools-objcopy" --output-target binary --only-section .rodata ./*.o icudt72l.dat
  icupkg --list icudt72l.dat | grep -E '^(coll|curr|lang|rbnf|region|translit|unit|zone)/|\.cnv$' \
    >unused.txt
  icupkg --remove unused.txt icudt72l.dat
  genccode --assembly gcc --entrypoint icudt72 icudt72l.dat
  "$tools-gcc" -c icudt72l_dat.S
  "$tools-ar" rcs "$usr/$lib/libicudata.a" icudt72l_dat.o
}

adapt_compiled() {
  find "$usr/lib" -name '*.so*' -delete
  cp -r "$usr/include/$processor-linux-gnu/." "$usr/include"
  rm -f "$usr/include/xxh_x86dispatch.h" # Only the shared library has these functions.
  # These are copies, tables, and a link to the machine's own zone.
  rm -rf "$usr"/share/zoneinfo/{right,posix,localtime,*.*,leapseconds}
  # Without its shared library, toml++ is used as headers.
  sed -i 's/if (True)/if (False)/' "$usr/$lib/cmake/tomlplusplus/tomlplusplusConfig.cmake"
  # Debian's notices refer to the first text, and lack those of ICU's dictionaries.
  cp /usr/share/common-licenses/Apache-2.0 "$notices"
  cp "$usr"/share/icu/*/LICENSE "$notices/libicu data"
}

# Runs a step in an empty folder, unless it and the steps before it have already run as they are now.
step() {
  mark=$target/steps/$( (declare -f "$1" && echo "${mark##*/}" "$@") | sha256sum | cut -c-16)
  [[ -f $mark ]] && return
  echo "dev: $processor: ${*:1:2}" >&2
  rm -rf "$target/scratch"
  mkdir -p "$target/scratch" "$target/steps" "$notices"
  trap 'tail -n 30 "$target/log" >&2' EXIT
  (
    cd "$target/scratch"
    "$@"
  ) &>"$target/log"
  trap - EXIT
  touch "$mark"
}

write_notices() {
  local file previous=/dev/null
  echo "The perdure program holds these libraries, in the versions of these Debian packages. It also"
  echo "holds GCC's runtime, which is under the GPL 3 with the GCC Runtime Library Exception."
  for file in "$notices"/*; do
    printf '\n======== %s\n\n' "${file##*/}"
    if cmp --silent "$file" "$previous"; then echo "The same as above."; else cat "$file"; fi
    previous=$file
  done
}

mark=
step fetch_lists
step fetch_compiler
step fetch_compiled "${compiled[@]}"
step adapt_compiled
step build_with_cmake fmtlib -DFMT_DOC=OFF -DFMT_TEST=OFF
step build_with_cmake curl -DHTTP_ONLY=ON -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF \
  -DCURL_USE_OPENSSL=ON -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_ZLIB=OFF -DUSE_LIBIDN2=OFF \
  -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF -DCURL_DISABLE_COOKIES=ON -DENABLE_MANUAL=OFF
step build_libpq
step trim_icu_data
step drop_conda_specs
write_notices >"$target/libraries/third-party-notices.txt"
