# shellcheck shell=bash
# Reads the board that the first argument names. Sourced after scripts/setup.sh.
# shellcheck disable=SC2034,SC2154

board=${1-} suites=() boot_files=()
if [[ ! $board =~ ^[a-z0-9-]+$ || ! -f $root/board/$board/board.sh ]]; then
  say "Usage: image/${0##*/} BOARD, where BOARD is one of these:"
  for file in "$root"/board/*/board.sh; do
    # shellcheck source=board/n100/board.sh
    (source "$file" && printf '  %-12s %s\n' "$(basename "${file%/*}")" "$title" >&2)
  done
  exit 2
fi
# shellcheck source=board/n100/board.sh
source "$root/board/$board/board.sh"
# shellcheck source=buildroot/sdk.sh
source "$root/buildroot/sdk.sh"
results=$cache/$board
disk_image=$results/video-evidence-$board.img.gz
