# shellcheck shell=bash
# What the tests and checks of web pages need. ./dev sources this after install.sh.

# Ubuntu has Chromium only as a snap, so there the tests use a Chromium or Chrome that is on PATH.
install_browser() {
  install_python_packages scripts/browser-requirements.txt
  if ! command -v chromium >/dev/null && [[ $(system_release) == debian* ]]; then
    install_with_apt chromium fonts-dejavu-core
  fi
}

# The real clients of the streams for chat pages. Without npm, their tests are skipped.
install_stream_clients() {
  if command -v npm >/dev/null; then
    install_npm_packages stream-clients ai@7.1.21 @ag-ui/client@1.0.5 zod@4.7.0
  fi
}

# Checks the inspector's types, and the layout of all pages. With `true`, it formats the files first.
# shellcheck disable=SC2154
lint_browser_code() {
  local status=0 bin=$root/build/browser-tools/node_modules/.bin
  local prettier=("$bin/prettier" --print-width 100 --log-level warn)
  local files=("$root"/runtime/server/inspector/assets/*.{css,html,js})
  files+=("$root"/examples/chat-page/*.{html,js} "$root"/tests/e2e/harness/clients/*.js)
  command -v npm >/dev/null || install_packages nodejs npm
  install_npm_packages browser-tools prettier@3.10.3 typescript@7.1.2
  if [[ $1 == true ]]; then
    "${prettier[@]}" --write "${files[@]}" || status=1
  fi
  "${prettier[@]}" --check "${files[@]}" || status=1
  "$bin/tsc" --project "$root/scripts/tsconfig.json" || status=1
  return "$status"
}
