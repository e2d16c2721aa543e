# shellcheck shell=bash
# The Debian 13 chroot in which images are compiled and packed. Sourced after scripts/setup.sh, with `arch` set.
# shellcheck disable=SC2034,SC2154

cache=$(readlink -m "$root/target/image")
sdk=$cache/sdk-$arch
native=$(dpkg --print-architecture)
case $arch in
  amd64) cpu=x86_64 efi=x64 ;;
  arm64) cpu=aarch64 efi=aa64 ;;
esac
as_root=()
((EUID == 0)) || as_root=(sudo --preserve-env)

# The words of list files, without their comments.
listed() { sed 's/#.*//' "$@" | xargs -r printf '%s\n'; }

# Prints apt's sources. Arguments are the suites.
debian_sources() {
  local suite mirror=${DEBIAN_MIRROR:-http://deb.debian.org}
  for suite; do echo "deb $mirror/debian $suite main non-free-firmware"; done
  echo "deb $mirror/debian-security trixie-security main non-free-firmware"
}

# is_current STAMP INPUTS: whether a step was last done with these inputs, and within the week, for Debian's security fixes.
is_current() { [[ -n $(find "$1" -mtime -7 2>/dev/null) && $(<"$1") == "$2" ]]; }

make_sdk() {
  local packages
  packages=$(listed "$root/buildroot/sdk.packages" | sed "s/ARCH/$arch/; s/TRIPLET/${cpu/_/-}-linux-gnu/" | paste -sd,)
  is_current "$sdk.done" "$packages" && return
  say "Making the Debian 13 build chroot for $arch."
  install_packages mmdebstrap debian-archive-keyring
  mkdir -p "$cache"
  rm -f "$sdk.done"
  "${as_root[@]}" rm -rf --one-file-system "$sdk"
  debian_sources trixie | "${as_root[@]}" mmdebstrap --quiet --variant=apt --include="$packages" \
    --architectures="$(printf '%s\n' "$native" "$arch" | uniq | paste -sd,)" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --dpkgopt=force-unsafe-io trixie "$sdk" -
  echo "$packages" >"$sdk.done"
}

# Runs a command in the chroot, as this user, in /src (the checkout, read-only) and with the cache at /cache.
# Debian's Rust is too old, so this machine's is at /rust, and its crates are where they are here.
in_sdk() {
  find_rust
  # shellcheck disable=SC2016
  "${as_root[@]}" unshare --mount bash -ec '
    sdk=$1 source=$2 cache=$3 user=$4 rust=$5 crates=$6
    shift 6
    mkdir -p "$sdk"/{src,cache,rust} "$sdk$crates"
    mount --bind "$crates" "$sdk$crates"
    mount --bind -o ro "$rust" "$sdk/rust"
    mount --bind -o ro "$source" "$sdk/src"
    mount --bind "$cache" "$sdk/cache"
    for folder in dev proc; do mount --rbind "/$folder" "$sdk/$folder"; done
    cp --remove-destination /etc/{hosts,resolv.conf} "$sdk/etc"
    cp /etc/ssl/certs/ca-certificates.crt "$sdk/etc/ssl/certs"
    exec chroot --userspec="$user" "$sdk" env --chdir=/src --unset={TMPDIR,CARGO_TARGET_DIR} LC_ALL=C.UTF-8 \
      HOME=/cache/home CARGO_HOME="$crates" PATH=/rust/bin:/usr/sbin:/usr/bin "$@"
  ' - "$sdk" "$root" "$cache" "$(id -u):$(id -g)" "$(rustc --print sysroot)" "${CARGO_HOME:-$HOME/.cargo}" "$@"
}

# Runs cargo's `build` for the target. A native build has no options, or it and that of `fetch-for` would undo each other's work.
compile() {
  local triple=$cpu-unknown-linux-gnu cross=() target=()
  if [[ $arch != "$native" ]]; then
    find_rust
    [[ -d $(rustc --print target-libdir --target "$triple") ]] || rustup target add "$triple" >&2
    # Its bindings try FFmpeg's headers with the native compiler, so these must lie apart from the C library's.
    mkdir -p "$cache/ffmpeg-$arch/include"
    ln -sfn "/usr/lib/$cpu-linux-gnu" "$cache/ffmpeg-$arch/lib"
    ln -sft "$cache/ffmpeg-$arch/include" "/usr/include/$cpu-linux-gnu"/lib{avcodec,avformat,avutil,swresample,swscale}
    cross=(PKG_CONFIG_ALLOW_CROSS=1 "PKG_CONFIG_LIBDIR=/usr/lib/$cpu-linux-gnu/pkgconfig" "FFMPEG_DIR=/cache/ffmpeg-$arch")
    target=(--target "$triple" --config "target.$triple.linker='$cpu-linux-gnu-gcc'")
  fi
  in_sdk "${cross[@]}" cargo build --release --locked --target-dir "/cache/compiled-$arch" "${target[@]}" "$@" >&2
  compiled=/cache/compiled-$arch/${target[1]:+$triple/}release
}

# Prints the file of the key that signs updates, and makes it the first time. It never enters the chroot.
signing_key() {
  local key=${XDG_CONFIG_HOME:-$HOME/.config}/video-evidence/signing-key.pem
  if [[ ! -f $key ]]; then
    (umask 077 && mkdir -p "${key%/*}" && openssl genpkey -algorithm ed25519 -out "$key")
    say "Made $key. Keep a copy: boxes with your images take only updates that it has signed."
  fi
  echo "$key"
}
