# Runs "$@" under GDB. debugger.py puts lines in front of this file that define xrun_gdb, xrun_emulated, xrun_sysroot,
# xrun_libraries, xrun_trace and the function xrun_qemu.
#
# If xrun_trace names a file, GDB writes a backtrace there. Otherwise the session is interactive: repro/gdb.py starts
# this script on the user's terminal with XRUN_GDB_SESSION set. The job then starts the same command without that
# variable, and the next line makes that second start do nothing.
[ -n "$xrun_trace$XRUN_GDB_SESSION" ] || exit 0
program=$1
shift
# A program may change its folder and then load a library by a relative path. GDB finds that one by its file name.
if [ -n "$XRUN_EMULATOR" ]; then
    own=$(find "${XRUN_EMULATOR%/bin/*}" -name '*.so' -o -name '*.so.*' | sed 's|/[^/]*$||' | sort -u | tr '\n' :)
    xrun_libraries=$xrun_libraries${own:+:${own%:}}
fi
gdb_on() {
    set -- -q -iex 'set debuginfod enabled off' -iex 'set auto-load off' -iex 'set confirm off' -iex 'set width 0' \
        -iex "set sysroot $xrun_sysroot" -iex "set solib-search-path $xrun_libraries" -iex 'set pagination off' \
        -iex 'set breakpoint pending on' -iex 'set print thread-events off' "$@"
    if [ -n "$xrun_trace" ]; then
        "$xrun_gdb" -nx -batch -iex "set logging file $xrun_trace" -iex 'set logging redirect on' \
            -iex 'set logging on' -iex 'set print frame-arguments none' "$@"
    else
        "$xrun_gdb" "$@" </dev/tty >/dev/tty 2>&1
    fi
}
first=${XRUN_GDB_BREAK:+break $XRUN_GDB_BREAK} last=${XRUN_GDB_FRAME:+frame function $XRUN_GDB_FRAME}
if [ -z "$xrun_emulated" ]; then
    gdb_on -ex 'handle SIGPIPE SIGUSR1 SIGUSR2 nostop noprint pass' -ex "$first" -ex run -ex 'backtrace 30' \
        -ex "$last" --args "$program" "$@"
    exit
fi
# The path of a Unix socket has a small length limit, so the socket cannot be in the cache folder.
folder=$(mktemp -d /tmp/xrun-gdb.XXXXXX) || exit
trap 'kill -s KILL $guest 2>/dev/null; rm -rf "$folder"' EXIT
trap exit TERM HUP
trap : INT
exec 3<&0
xrun_qemu ${XRUN_QEMU_ROOT:+-L "$XRUN_QEMU_ROOT"} -g "$folder/socket" "$program" "$@" <&3 &
guest=$!
while [ ! -S "$folder/socket" ] && kill -0 $guest 2>/dev/null; do sleep 0.02; done
gdb_on -ex "target remote $folder/socket" -ex "$first" -ex continue -ex 'backtrace 30' -ex "$last" "$program"
