# shellcheck shell=bash disable=SC2154
# What the benchmarks need. ./dev sources this after scripts/install.sh.

# The peers that run on Node need 22.19 or later. Without one, `peers` says that they are left out.
install_node_peers() {
  local node=$root/build/node
  PATH=$node/bin:$PATH
  if ! has_recent_node && command -v micromamba >/dev/null; then
    install_with_conda "$node" nodejs=24 || true
    hash -r
  fi
  rm -f "$root"/build/{pi-durable,restate}/*.mjs
  has_recent_node || return 0
  install_npm_packages pi-durable @earendil-works/{pi-durable,pi-ai,chord}@1.6.1
  cp "$root"/bench/players/{on_pi,playing}.mjs "$root/build/pi-durable"
  # The server's package for this platform, and not its wrapper, which reports each install.
  install_npm_packages restate @restatedev/restate-sdk@1.17.2 \
    "@restatedev/restate-server-linux-$(node --print process.arch)@1.8.1"
  cp "$root"/bench/players/{on_restate,playing}.mjs "$root/build/restate"
}

has_recent_node() {
  command -v node >/dev/null && printf 'v22.19\n%s\n' "$(node --version)" | sort --check=quiet -V
}
