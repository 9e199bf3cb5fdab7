#!/bin/sh
# $XRUN_EMULATOR PROGRAM [ARGUMENT...]. The lines that start the program follow.
program=$1
case $program in
*/*) ;;
*) if [ -f "$program" ]; then program=./$program; else program=$(command -v "$program"); fi ;;
esac
if [ ! -f "$program" ]; then
    echo "xrun-cannot: there is no program '$1' to run" >&2
    exit 125
fi
shift
# A program that has been wrapped starts the emulator by itself.
[ ! -f "${program%/*}/.${program##*/}.xrun-real" ] || exec "$program" "$@"
