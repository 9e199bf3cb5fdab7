#!/bin/sh
# Usage: $XRUN_EMULATOR PROGRAM [ARGUMENT...]. workspace.py appends the lines that start the program.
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
# If xrun has replaced the program with a wrapper script, that script starts the emulator itself.
[ ! -f "${program%/*}/.${program##*/}.xrun-real" ] || exec "$program" "$@"
