#!/usr/bin/env bash
# Writes an image to a card or disk, verifies it, and sets its claim code.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"
PATH+=:/usr/sbin:/sbin
# What is sold as 8 GB.
smallest=7000000000

refuse() { say "$* Nothing was written." && exit 1; }
fail() { say "$* Do not use it; try another card, reader or port." && exit 1; }

if (($# != 2)); then
  say "Usage: ./flash.sh BOARD|IMAGE.img.gz DEVICE"
  say "This machine's disks:"
  lsblk --nodeps --paths --output NAME,SIZE,TRAN,MODEL >&2 || true
  exit 2
fi
image=$1 device=$(readlink -m "$2")
[[ -f $image ]] || image=$root/target/image/$1/video-evidence-$1.img.gz
[[ -f $image ]] || refuse "There is no image $1; make one with image/build."
[[ -b $device ]] || refuse "$2 is not a disk."
((EUID == 0)) || exec sudo "$root/flash.sh" "$image" "$device"

column() { lsblk --noheadings --raw --paths --bytes --output "$@" "$device"; }
[[ $(column TYPE --nodeps) =~ ^(disk|loop)$ ]] || refuse "$device is part of a disk; name the whole one."
mounted=$(column MOUNTPOINTS | sed 's/\\x0a/\n/g' | sed '/^$/d' | paste -sd' ')
[[ ! " $mounted " =~ \ (/|/boot|/boot/efi|/home|/usr|/var|\[SWAP\])\  ]] || refuse "$device holds this system ($mounted)."
[[ -z $mounted ]] || refuse "$device is mounted at $mounted; unmount it first."
if findmnt --fstab --evaluate --noheadings --output SOURCE 2>/dev/null | grep --quiet -Fx -f <(column NAME); then
  refuse "$device belongs to this system: /etc/fstab names it."
fi
! column TYPE | grep --quiet -vE '^(disk|loop|part)$' || refuse "$device is part of an encrypted, RAID or LVM volume that is in use."
[[ $(column RO --nodeps) == 0 ]] || refuse "$device is read-only; look for a switch on the card."
(($(column SIZE --nodeps) >= smallest)) || refuse "$device is too small: it must hold at least 8 GB."
[[ $(column LOG-SEC --nodeps) == 512 ]] || refuse "$device does not have sectors of 512 bytes."

install_packages mtools
sum=$(sha256sum <"$image" | cut -d' ' -f1) sums=$(dirname "$image")/SHA256SUMS
if grep --quiet --no-messages -F "  ${image##*/}" "$sums" && ! grep --quiet "^$sum " "$sums"; then
  refuse "$image does not match its checksum."
fi
bytes=$(gzip --decompress --stdout <"$image" | wc --bytes) || refuse "$image is damaged, or is not a compressed image."
boot_name=$(head --bytes 1152 < <(gzip --decompress --stdout <"$image") | tail --bytes 72 | tr -d '\0')
[[ $boot_name == video-evidence-boot ]] || refuse "$image is not an image of Video Evidence."

lsblk --paths --output NAME,SIZE,MODEL,FSTYPE,LABEL "$device" >&2
say "Everything on $device, as listed above, will be erased."
printf 'Type yes to go on: ' >&2
read -r answer || true
[[ ${answer,,} == yes ]] || refuse "Stopped."

# It opens the disk exclusively, so it also catches a use that is not listed here.
wipefs --all --quiet "$device" || refuse "$device is in use."
say "Writing."
gzip --decompress --stdout <"$image" | dd of="$device" bs=4M iflag=fullblock oflag=direct conv=fsync,nocreat status=progress ||
  fail "$device could not be written."
say "Reading it back."
blockdev --flushbufs "$device"
gzip --decompress --stdout <"$image" | cmp --silent --bytes "$bytes" - "$device" || fail "$device does not hold what was written."

code=$(head --bytes 2048 /dev/urandom | LC_ALL=C tr -dc 2-9A-HJ-NP-Z | cut -c 1-12 | sed 's/..../&-/g; s/-$//')
boot=$device@@1M file=::video-evidence.txt
text=$(mtype -i "$boot" "$file" | sed "s/^claim_code =/& $code/")
mcopy -o -i "$boot" - "$file" <<<"$text"
blockdev --flushbufs "$device"
[[ $(mtype -i "$boot" "$file") == *"claim_code = $code"* ]] || fail "$device did not keep the claim code."
blockdev --rereadpt "$device" 2>/dev/null || true

echo "Put it in the box, plug in the network and the power, and open https://video-evidence.local"
echo "Claim code: $code"
