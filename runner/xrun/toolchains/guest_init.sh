#!/bin/busybox sh
# The first process of a guest. It mounts the disk that holds xrun's work folder, and starts an SSH server.
export PATH=/bin
busybox mkdir -p /proc /sys /dev /tmp /var/tmp /run /work
busybox mount -t proc proc /proc
busybox mount -t sysfs sys /sys
busybox mount -t devtmpfs dev /dev
exec </dev/null >/dev/console 2>&1
# BusyBox's shell prefers BusyBox's own programs, which start sooner. Links are made only for those that are missing.
busybox --install -s /usr/bin
set -e
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
hostname guest
for module in /modules/*.ko; do insmod "$module" || true; done
# Linux starts programs with SVE vectors of at most 512 bits. The kernel's command line may ask for more.
[ -z "$xrun_sve_bytes" ] || echo "$xrun_sve_bytes" >/proc/sys/abi/sve_default_vector_length
# A kernel that has gone wrong must not go on to give results.
echo 1 >/proc/sys/kernel/panic_on_oops

until [ -e /dev/vda ] && [ -e /dev/vdb ] && [ -e /sys/class/net/eth0 ]; do sleep 0.05; done
for disk in vda vdb; do ln -s $disk "/dev/$(cat /sys/block/$disk/serial)"; done
# xrun saves the guest's memory here. Each guest that starts from it finds an archive in the inbox, with its
# keys and its libraries.
echo xrun-guest-has-booted
until head -c 512 /dev/inbox | grep -q ustar; do sleep 0.02; done
# GNU's tar stops at the archive's end, where BusyBox's would read the whole disk.
/usr/bin/tar -C / -b 512 -xmf /dev/inbox
# Without a cache, the loader for s390x looks for each library in hundreds of folders.
ldconfig -X
cat /etc/host-key >/dev/urandom

# After a restart, the disk has its file system already.
if ! mount -t ext4 -o noinit_itable /dev/work /work 2>/dev/null; then
    /usr/bin/mke2fs -q -b 4096 -I 256 -O has_journal,extent,flex_bg,huge_file,uninit_bg,^resize_inode -J size=16 \
        -E lazy_itable_init=1,lazy_journal_init=1,nodiscard /dev/work
    mount -t ext4 -o noinit_itable /dev/work /work
fi
mkdir -p /work/tmp /work/xrun
chmod 1777 /work/tmp /var/tmp
mount --bind /work/tmp /tmp

ip link set lo up
ip addr add 10.0.2.15/24 dev eth0
ip link set eth0 up
# The server has real-time priority, which its commands give up again. So whatever a program prints is sent before it
# runs on, and if the kernel then dies, xrun knows which case had begun.
/usr/bin/chrt --fifo 1 /usr/bin/dropbear -E -s -j -k -W 1048576 -r /etc/host-key -p 10.0.2.15:22 \
    -c 'exec chrt --other 0 sh -c "$SSH_ORIGINAL_COMMAND"'
echo "xrun-guest-is-ready $(uname -r)"
while :; do sleep 3600 & wait; done
