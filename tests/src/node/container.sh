#!/usr/bin/env -S unshare --mount sh
# shellcheck shell=sh
# Becomes PROGRAM, run in the folder ROOT as USER with no capabilities. MODE is ro or rw, and the
# folders in WRITABLE stay writable. The mounts end with the process, and so does CHILD_PROGRAM, if
# that variable names one for /usr/local/bin.
set -eu
root=$1 program=$2 user=$3 mode=$4 writable=$5
shift 5

share() {
    mkdir -p "$(dirname "$root$2")"
    if [ -d "$1" ]; then mkdir -p "$root$2"; else touch "$root$2"; fi
    mount --rbind "$1" "$root$2"
}

mount --bind "$root" "$root"
# What an image holds besides its program: libraries and public roots.
for path in /usr /lib /lib64 /etc/ssl; do
    [ -e "$path" ] || continue
    share "$path" "$path"
    mount -o remount,bind,ro "$root$path"
done
for path in /proc /dev/null /dev/urandom; do share "$path" "$path"; done
for path in $writable; do share "$root$path" "$path"; done
share "$program" /program
if [ -n "${CHILD_PROGRAM:-}" ]; then
    mount -t tmpfs tmpfs "$root/usr/local/bin"
    share "$CHILD_PROGRAM" "/usr/local/bin/$(basename "$CHILD_PROGRAM")"
fi
mount -o "remount,bind,$mode" "$root"

exec unshare --user --map-user="$user" --map-group="$user" --root="$root" --wd=/ \
    ${CHILD_PROGRAM:+--pid --kill-child} /program "$@"
