# Runs the function `xrun_command`, on any POSIX shell. It needs the functions of processes.sh.
# Its output stands between two marks on both streams, so a login banner or a cut stream cannot pass for it.
# After the last mark on stdout come its status and, if a signal ended it, the word "signal".
# The word "memory" in their place says that it has gone over its limit, and still runs.
exec 3<&0 4>&2 5>&1 2>/dev/null
ulimit -c 0
[ -z "$BASH_VERSION" ] || set +o posix # as sh, bash prints no notice of a signal
trap '' TERM HUP
printf %s "$xrun_mark"
printf %s "$xrun_mark" >&4
if [ -z "$xrun_has_input" ]; then
    exec </dev/null
    # A line on standard input, or its end as when the connection is cut, ends the command with all that it started.
    # The main shell is held still meanwhile, or it would take the command for finished and end this one too early.
    (
        read -r _ <&3
        kill -s STOP $$
        xrun_kill "$xrun_process_mark" $$
        kill -s KILL $$
    ) >/dev/null 4>&- 5>&- &
    xrun_watcher=$!
fi
if [ -n "$xrun_memory" ]; then
    (
        {
            sleep "$xrun_pause"
            xrun_await_excess "$xrun_memory" "$xrun_pause" "$xrun_process_mark" $$
        } >/dev/null 4>&- 5>&-
        printf '%smemory\n' "$xrun_mark"
        printf '%s\n' "$xrun_mark" >&4
    ) 3<&- &
fi
# These shells outlive a command's `kill 0`. A handler, unlike an ignored signal, is not handed down to the command.
trap : TERM HUP INT
# A status above 128 may be an exit or a signal. Only for a signal does the shell also print a notice.
{
    trap : TERM HUP INT
    (xrun_command) 2>&4 >&5 3<&- 4>&- 5>&-
    echo "=$?"
} 2>&1 | {
    trap '' TERM HUP INT
    how=exit
    while read -r line; do
        case $line in
        =*) status=${line#=} ;;
        *) how=signal ;;
        esac
    done
    printf '%s%s %s\n' "$xrun_mark" "$status" "$how"
}
if [ -n "$xrun_watcher" ]; then
    kill -s KILL "$xrun_watcher"
    wait "$xrun_watcher"
fi
# Where there is no `setsid`, this shell may lead no group, and the group that it is in is the server's.
kill -0 -$$ || xrun_kill "$xrun_process_mark" $$
printf '%s\n' "$xrun_mark" >&4
kill -KILL -$$
