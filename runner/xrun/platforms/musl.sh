#!/bin/sh
# Makes a root with which Debian's GCC or Clang builds for musl. toolchains/sysroots.py describes the arguments.
#
# Debian has no C++ library for musl. But musl has most of glibc's binary interface, so the compiler's own libraries
# work with it once a few names are changed and musl.c fills the holes. No mathematical function comes from there.
set -eu
packages=$1 root=$2 final=$3 additions=${0%.sh}.c
cc() { eval "$CC \"\$@\""; }
cxx() { eval "$CXX \"\$@\""; }
header_folders() { sed -n '/^#include <\.\.\.>/,/^End of search/s/^ //p'; }

mkdir -p "$root/lib"
cd "$root"
cp -RL "$packages"/usr/include/*-linux-musl* include
cp -L "$packages"/usr/lib/*-linux-musl*/*.[ao] lib
set -- "$packages"/lib/ld-musl-*
loader=${1##*/}
cp -L "$1" lib/libc.so
ln -s libc.so "lib/$loader"
# The kernel's headers belong to no C library.
cc -E -v -xc /dev/null 2>&1 | header_folders >c.folders
while IFS= read -r folder; do
    for name in linux asm asm-generic; do
        [ ! -d "$folder/$name" ] || [ -e "include/$name" ] || ln -s "$folder/$name" include
    done
done <c.folders

# options ROOT FOLDER...: prints a response file. With -idirafter, a project's own -isystem still comes first.
options() {
    top=$1
    shift
    {
        printf '%s\n' $own_options -nostdinc "-B$top/lib" "-L$top/lib" "-Wl,--dynamic-linker=/lib/$loader"
        printf -- '-idirafter%s\n' "$@" "$(cc -print-file-name=include)" "$top/include"
    } | sed 's/[^[:alnum:]/=,._+-]/\\&/g'
}
own_options=-Qunused-arguments
cc --version | grep -q clang || own_options=-mmusl
case $loader in *-powerpc*) own_options="$own_options -mlong-double-64" ;; esac # musl has no double-double
options "$root" >c.options
cc @c.options -O2 -fPIC -fvisibility=hidden -c "$additions" -o additions.o

# adapt NAME: copies one of the compiler's static libraries, if it has that, and makes it fit for musl. glibc has
# further names for some functions, such as __isoc23_strtoul, __sysconf and fopen64.
"${PREFIX}nm" --dynamic --defined-only lib/libc.so >defined
adapt() {
    file=$(cc "-print-file-name=lib$1.a")
    [ -f "$file" ] || return 0
    "${PREFIX}nm" --undefined-only "$file" 2>/dev/null | sort -u | awk '
        NR == FNR { defined[$3]; next }
        $2 ~ /^__(new|dup|free)locale$/ { print $2, "xrun_" substr($2, 3); next }
        { name = $2; sub(/^__(isoc[0-9]+_)?/, "", name); sub(/64$/, "", name) }
        !($2 in defined) && name in defined { print $2, name }' defined - >names
    echo '# objcopy refuses an empty file.' >>names
    "${PREFIX}objcopy" --redefine-syms=names "$file" "lib/lib$1.a"
    "${PREFIX}ar" rs "lib/lib$1.a" additions.o
}
for name in gcc gcc_eh gcov gomp atomic; do adapt $name; done
echo 'GROUP(-lgcc_eh -lgcc)' >lib/libgcc_s.so

# On other architectures, `time_t` or `long double` is not the same in the two C libraries.
case ${CXX:+$loader} in *-x86_64.* | *-aarch64.* | *-s390x.* | *-riscv64.* | *-loongarch64.*)
    adapt stdc++
    cc @c.options -shared -o lib/libstdc++.so.6 -Wl,-soname,libstdc++.so.6,-z,defs \
        -Wl,--whole-archive lib/libstdc++.a -Wl,--no-whole-archive
    ln -s libstdc++.so.6 lib/libstdc++.so
    mkdir -p c++/bits
    cp "$additions" c++/bits/os_defines.h
    set -- "$final/c++"
    cxx -E -v -xc++ /dev/null 2>&1 | header_folders | grep -F /c++/ >c++.folders
    while IFS= read -r folder; do
        set -- "$@" "$folder"
        # musl has no pthread_cond_clockwait and the like.
        [ ! -f "$folder/bits/c++config.h" ] ||
            sed '/define _GLIBCXX_USE_PTHREAD_.*_CLOCK/d' "$folder/bits/c++config.h" >c++/bits/c++config.h
    done <c++.folders
    options "$final" "$@" >c++.options
    ;;
esac
options "$final" >c.options
rm -f additions.o defined names ./*.folders
