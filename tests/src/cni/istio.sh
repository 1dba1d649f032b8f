#!/usr/bin/env -S unshare --mount sh
# shellcheck shell=sh
# Becomes istio-cni's AGENT, under a root in which its fixed paths lead to the folders of MACHINE.
# The mounts end with the process.
set -eu
machine=$1 agent=$2
root=$machine-root

share() {
    mkdir -p "$(dirname "$root$2")"
    if [ -d "$1" ]; then mkdir -p "$root$2"; else touch "$root$2"; fi
    mount --rbind "$1" "$root$2"
}

mkdir -p "$root"
mount -t tmpfs tmpfs "$root"
for path in /usr /bin /sbin /lib /lib64 /etc; do
    [ -e "$path" ] || continue
    share "$path" "$path"
    mount -o remount,bind,ro "$root$path"
done
for path in /proc /dev/null "$machine"; do share "$path" "$path"; done
mkdir "$root/run" "$root/tmp"
share "$machine/netns" "/host$machine/netns"
share "$machine/proc" /host/proc
share "$machine/conf" /host/etc/cni/net.d
share "$machine/bin" /host/opt/cni/bin
share "$machine/account" /var/run/secrets/kubernetes.io/serviceaccount
share "$(dirname "$agent")/istio-cni" /opt/cni/bin/istio-cni
share "$agent" /install-cni

# Not chroot: the agent changes the propagation of its root, which must be a mount.
cd "$root"
mkdir old
pivot_root . old
umount --lazy /old
exec /install-cni
