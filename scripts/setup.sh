# shellcheck shell=bash
# Shared by ./run and the test scripts, which source it after setting `root`.

build_packages=(
  build-essential ca-certificates flite gpgv libasound2-dev libclang-dev pkg-config python3-pip
  libavcodec-dev libavformat-dev libavutil-dev libswresample-dev libswscale-dev
)
# shellcheck disable=SC2154
release=${CARGO_TARGET_DIR:-$root/target}/release
# shellcheck disable=SC2034
program=$release/video-evidence

say() { printf '%s\n' "$*" >&2; }

# Installs whichever of the named Debian packages are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu, so install your system's equivalents if they are missing: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *' installed'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    as_root=(sudo)
    command -v sudo >/dev/null || { say "That needs root: install them with apt-get and run this again." && exit 1; }
  fi
  # One broken third-party source should not stop the packages that we need.
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" </dev/null >&2
}

find_rust() {
  command -v cargo >/dev/null || PATH=$HOME/.cargo/bin:$PATH
  if ! command -v cargo >/dev/null; then
    say "Rust 1.100 or newer is needed; rustup installs it."
    exit 1
  fi
}

build() {
  find_rust
  install_packages "${build_packages[@]}"
  if ! pkg-config --atleast-version=59.37 libavcodec; then
    say "FFmpeg's libraries must be version 5.1 or newer, as in Debian 12 and Ubuntu 24.04."
    exit 1
  fi
  local quiet=(--quiet)
  if [[ ! -x $program ]]; then
    say "Building. The first time takes about a quarter of an hour on two cores."
    quiet=()
  fi
  cargo build --release --locked --workspace --manifest-path "$root/Cargo.toml" "${quiet[@]}" </dev/null >&2
}

# Makes a Python environment in a folder, holding the packages of a requirements file.
python_environment() {
  cmp -s "$2" "$1/requirements.txt" && return
  install_packages python3-venv
  python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2" >&2
  cp "$2" "$1/requirements.txt"
}
