#!/bin/sh
# Usage: unpack-automake.sh DEBIAN-RELEASE FOLDER
# Puts that release's Automake into a folder, from which it works with this machine's Perl and Autoconf.
set -eu
folder=$2 work=$2.partial
rm -rf "$work"
XRUN_RELEASE=$1 sh "$(dirname "$0")/../runner/xrun/toolchains/unpack.sh" alone host "$work/apt" "$work/files" automake
sed -Ei "s#'/usr/share/(automake|aclocal)-#'$folder/usr/share/\1-#" \
    "$work"/files/usr/bin/*-* "$work"/files/usr/share/automake-*/Automake/Config.pm
mv "$work/files" "$folder"
rm -r "$work"
