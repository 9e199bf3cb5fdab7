#!/bin/sh
# Makes a root with which Debian's GCC or Clang builds for musl. toolchains/sysroots.py describes the arguments.
#
# Debian has no C++ library for musl. But musl has most of glibc's binary interface, so the compiler's own libraries
# work with it once a few names are changed and musl.c fills the holes. No mathematical function comes from there.
set -eu
packages=$1 root=$2 final=$3 additions=${0%.sh}.c
cc() { eval "$CC \"\$@\""; }
cxx() { eval "$CXX \"\$@\""; }
is_clang() { cc --version | grep -q clang; }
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
        # The compiler's and the linker's usual folders have libraries for glibc, so those are not searched.
        if is_clang; then
            printf '%s\n' -Qunused-arguments "--sysroot=$top" "--gcc-toolchain=${gcc_folder%/lib/gcc*}"
        else
            printf '%s\n' -mmusl "-specs=$top/folders.specs" "-L$gcc_folder"
        fi
        echo -Wl,-nostdlib
        printf -- '-idirafter%s\n' "$@" "$(cc -print-file-name=include)" "$top/include"
    } | sed 's/[^[:alnum:]/=,._+-]/\\&/g'
}
gcc_folder=$(dirname "$(cc -print-file-name=crtbegin.o)")
printf '*link_libgcc:\n-L.%%s\n' >folders.specs
case $loader in *-powerpc*) own_options=-mlong-double-64 ;; *) own_options= ;; esac # musl has no double-double
options "$root" >c.options
cc @c.options -O2 -fPIC -fvisibility=hidden -c "$additions" -o additions.o

# adapt NAME: copies one of the compiler's static libraries, if it has that, and makes it fit for musl. glibc has
# further names for some functions, such as __isoc23_strtoul, __sysconf and fopen64. Any other function that only glibc
# has gets a stand-in, which ends the program with a message if it is ever called.
{ "${PREFIX}nm" --dynamic --defined-only lib/libc.so && "${PREFIX}nm" --defined-only additions.o; } >defined
"${PREFIX}nm" --dynamic --defined-only "$(cc -print-file-name=libc.so.6)" | sed -n 's/.* [TWi] \([^@]*\).*/\1/p' >of-glibc
adapt() {
    file=$(cc "-print-file-name=lib$1.a")
    [ -f "$file" ] || return 0
    "${PREFIX}nm" --defined-only "$file" >own 2>/dev/null
    "${PREFIX}nm" --undefined-only "$file" 2>/dev/null | sort -u | awk '
        FILENAME == "defined" { defined[$3]; next }
        FILENAME == "of-glibc" { of_glibc[$1]; next }
        FILENAME == "own" { delete of_glibc[$3]; next }
        seen[$2]++ { next }
        { name = $2; sub(/^__(isoc[0-9]+_)?/, "", name); sub(/64$/, "", name) }
        $2 ~ /^(__(new|dup|free)locale|strerror_r)$/ { print $2, "xrun_" name; next }
        $2 in defined { next }
        name in defined { print $2, name; next }
        $1 == "U" && $2 in of_glibc { print $2, "xrun_missing_" $2 }' defined of-glibc own - >names
    echo '# objcopy refuses an empty file.' >>names
    "${PREFIX}objcopy" --redefine-syms=names "$file" "lib/lib$1.a"
    sed -n 's/.* xrun_missing_\(.*\)/MISSING(\1)/p' names >missing.c
    cc @c.options -O2 -fPIC -fvisibility=hidden -include "$additions" -c missing.c -o additions.o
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
    mutex_size=$(echo __SIZEOF_PTHREAD_MUTEX_T | cc -E -P -include pthread.h - | tail -n 1)
    cxx -E -v -xc++ /dev/null 2>&1 | header_folders | grep -F /c++/ >c++.folders
    while IFS= read -r folder; do
        set -- "$@" "$folder"
        # musl has no pthread_cond_clockwait and the like.
        [ ! -f "$folder/bits/c++config.h" ] ||
            sed '/define _GLIBCXX_USE_PTHREAD_.*_CLOCK/d' "$folder/bits/c++config.h" >c++/bits/c++config.h
        # A file stream holds a mutex, and must keep the layout that the library was built with.
        [ ! -f "$folder/fstream" ] ||
            sed "s/__c_lock[[:space:]]*_M_lock;/union { & char _M_room[$mutex_size]; };/" "$folder/fstream" >c++/fstream
    done <c++.folders
    options "$final" "$@" >c++.options
    ;;
esac
options "$final" >c.options
rm -f additions.o missing.c defined of-glibc own names ./*.folders
