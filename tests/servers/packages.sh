# shellcheck shell=bash
# Sourced after common.sh: installs what is missing, or says how.

install_packages() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  local how="sudo apt-get update && sudo apt-get install --no-install-recommends $*"
  has apt-get || die "install your system's equivalent of these Debian packages: $*"
  if ((EUID != 0)); then
    if ! has sudo || ! { sudo -n true 2>/dev/null || { [[ -t 2 ]] && sudo -v; }; }; then
      die "packages are missing. Install them with: $how"
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "installing $*"
  # One unreachable source fails the update, though the others may hold all that is needed.
  "${apt[@]}" update </dev/null >&2 || true
  "${apt[@]}" install -y --no-install-recommends "$@" </dev/null >/dev/null || die "this failed: $how"
}

# need PROGRAM[:PACKAGE]...
need() {
  local each missing=()
  for each; do
    has "${each%%:*}" || missing+=("${each##*:}")
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# SQLite and librdkafka are compiled from source.
need_build_tools() {
  has cargo || die "Rust is missing, and Debian's is too old. Install it as https://rustup.rs describes"
  need cc:build-essential c++:build-essential make perl pkg-config
  pkg-config --exists libpq || install_packages libpq-dev
  pkg-config --exists openssl || install_packages libssl-dev
}
