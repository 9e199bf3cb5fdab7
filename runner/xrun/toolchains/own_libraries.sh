#!/bin/sh
# Makes the unpacked programs of another Debian release use that release's loader and libraries, since they may need
# a newer C library than this machine has. LD_LIBRARY_PATH cannot do that, because it does not change the loader.
# Usage: own_libraries.sh TREE FINAL-PLACE MULTIARCH. The tree must include patchelf, and will work only in that place.
set -eu
tree=$1 final=$2 libraries=usr/lib/$3
loader=$(cd "$tree" && ls "$libraries"/ld*.so.* "${libraries#usr/}"/ld*.so.* 2>/dev/null | head -n 1)
# patchelf cannot change itself or its libraries while it runs, so it runs from copies.
mkdir "$tree/.patching"
cp -L "$tree/usr/bin/patchelf" "$tree/$loader" "$tree/.patching"
for name in libc.so.6 libm.so.6 libgcc_s.so.1 libstdc++.so.6; do
    cp -L "$tree/$libraries/$name" "$tree/.patching" 2>/dev/null || cp -L "$tree/${libraries#usr/}/$name" "$tree/.patching"
done
patchelf() { "$tree/.patching/${loader##*/}" --library-path "$tree/.patching" "$tree/.patching/patchelf" "$@"; }
own_loader=$(patchelf --print-interpreter "$tree/.patching/patchelf")

echo "Pointing the programs at their own libraries"
cd -P "$tree"
find usr/bin usr/libexec usr/lib bin/ -type f \( -perm -u+x -o -name '*.so*' \) ! -name 'libc.so.*' 2>/dev/null |
    while IFS= read -r file; do
        old=$(patchelf --print-rpath "$file" 2>/dev/null) || continue
        interpreter=$(patchelf --print-interpreter "$file" 2>/dev/null) || interpreter=
        # A library needs no change, unless it has a search path of its own, which would replace the program's.
        # The libraries for targets are never changed.
        case $file in usr/lib/gcc*/*.so* | usr/lib/llvm-*/lib/clang/*) [ "${file##*/}" = liblto_plugin.so ] || continue ;; esac
        [ "$interpreter" = "$own_loader" ] || { [ -z "$interpreter" ] && [ -n "$old" ]; } || continue
        folder=$(realpath "${file%/*}")
        top=\$ORIGIN$(printf %s "${folder#"$PWD"}" | sed 's#/[^/]*#/..#g')
        old=$(printf %s "$old" | sed "s#^/#$top/#; s#:/#:$top/#g")
        patchelf --force-rpath --set-rpath "${old:+$old:}$top/$libraries:$top/${libraries#usr/}" "$file"
        [ -z "$interpreter" ] || patchelf --set-interpreter "$final/$loader" "$file"
    done
rm -r .patching

# A script whose interpreter this machine lacks gets the tree's. The kernel would end its path at a space.
case $final in *[!A-Za-z0-9/._+-]*) exit 0 ;; esac
for interpreter in /usr/bin/perl /usr/bin/python3; do
    [ -e "$interpreter" ] || [ ! -e ".$interpreter" ] ||
        find usr/bin -type f -exec grep -lI "^#! *$interpreter" {} + | xargs -r sed -i "1s|^#! *$interpreter|#!$final$interpreter|"
done
