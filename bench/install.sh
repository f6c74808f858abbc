# shellcheck shell=bash disable=SC2154
# What the benchmarks need. ./dev sources this after scripts/install.sh.

# pi-durable needs Node 22.19 or later. Without one, `peers` says that it is left out.
install_pi_durable() {
  local node=$root/build/node
  PATH=$node/bin:$PATH
  if ! has_recent_node && command -v micromamba >/dev/null; then
    install_with_conda "$node" nodejs=24 || true
    hash -r
  fi
  local player=$root/build/pi-durable/on_pi.mjs
  rm -f "$player"
  if has_recent_node; then
    install_npm_packages pi-durable @earendil-works/{pi-durable,pi-ai,chord}@1.6.1
    cp "$root/bench/players/on_pi.mjs" "$player"
  fi
}

has_recent_node() {
  command -v node >/dev/null && printf 'v22.19\n%s\n' "$(node --version)" | sort --check=quiet -V
}
