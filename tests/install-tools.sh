#!/bin/sh
# Installs the real compilers, emulators and servers that the tests use, where they are missing.
# Without root or apt it only lists them; the tests that need them then skip, or fail under CI=true.
set -eu
native=$(uname -m | tr _ -)
packages="g++ make cmake ninja-build meson clang pkg-config git qemu-user-static gdb-multiarch libgtest-dev googletest
    catch2 openssh-client openssh-server dropbear-bin libnss-wrapper mmdebstrap busybox chromium fonts-dejavu-core
    ccache gpg gpg-agent lcov strace llvm-14-tools doctest-dev automake libtool gfortran gfortran-s390x-linux-gnu
    glslang-tools spirv-tools libvulkan-dev mesa-vulkan-drivers vulkan-validationlayers zlib1g-dev"
for triplet in x86-64-linux-gnu aarch64-linux-gnu s390x-linux-gnu powerpc64le-linux-gnu powerpc64-linux-gnu \
    riscv64-linux-gnu arm-linux-gnueabihf i686-linux-gnu; do
    [ "$triplet" = "$native-linux-gnu" ] || packages="$packages g++-$triplet"
done
# The headers for GCC's plugins. xrun fetches those of the other architectures itself, which the slow tests rely on.
plugins=gcc-$(apt-cache depends gcc 2>/dev/null | sed -n 's/^ *Depends: gcc-\([0-9]*\)$/\1/p')-plugin-dev
for triplet in x86-64-linux-gnu aarch64-linux-gnu s390x-linux-gnu arm-linux-gnueabihf; do
    [ "$triplet" = "$native-linux-gnu" ] && packages="$packages $plugins" || packages="$packages $plugins-$triplet"
done
PATH=$PATH:/usr/sbin
command -v cargo >/dev/null || packages="$packages cargo"
command -v dockerd >/dev/null || packages="$packages docker.io"

missing=
for package in $packages; do
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Some tests need the equivalents of these Debian packages:$missing"
    exit 0
elif [ "$(id -u)" = 0 ]; then
    as_root=
elif sudo -n true 2>/dev/null; then
    as_root=sudo
else
    echo "Some tests will be skipped. For all of them: sudo apt-get install$missing"
    exit 0
fi
# The tests start their own servers on loopback, so the packages must not start theirs.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    printf '#!/bin/sh\nexit 101\n' | $as_root tee $policy >/dev/null
    trap '$as_root rm -f $policy' EXIT
    $as_root chmod +x $policy
fi
$as_root apt-get update -qq || true
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes -qq --no-install-recommends $missing
