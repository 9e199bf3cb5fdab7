# Runs the function `xrun_command` and reports how it ended, on any POSIX shell. It needs the functions of processes.sh.
# On both stdout and stderr, $xrun_mark is printed before and after the command's output. That way xrun cannot mistake a
# login banner for output, or a broken stream for a finished command.
# On stdout, the second mark is followed by the exit status and the word "exit" or "signal". If the word "memory"
# follows instead, the command has exceeded its memory limit and is still running.
# With $xrun_syncs, the command counts as ended only when its files are on the disk.
exec 3<&0 4>&2 5>&1 2>/dev/null
ulimit -c 0
[ -z "$BASH_VERSION" ] || set +o posix # in POSIX mode, bash prints no notice when a signal kills a command
# The supervising shells must survive if the command signals its own group, as `kill 0` does. They inherit this setting.
# A trap of their own could come too late, since the command may be running before they have done anything.
xrun_signals='HUP INT QUIT ALRM TERM USR1 USR2'
trap '' $xrun_signals
printf %s "$xrun_mark"
printf %s "$xrun_mark" >&4
if [ -z "$xrun_has_input" ]; then
    exec </dev/null
    # This watcher kills the command and all that it started when xrun sends a line, or when stdin closes, as it does
    # if the connection is cut. It stops the main shell first. Otherwise that shell would see the command end, and would
    # kill the watcher before it had finished.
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
# A status above 128 may come from `exit` or from a signal. Only for a signal does the shell also print a notice, such
# as "Segmentation fault", so the second half of this pipeline looks for one.
{
    trap : $xrun_signals # the command would inherit an ignored signal, but it does not inherit a handler
    (xrun_command) 2>&4 >&5 3<&- 4>&- 5>&-
    echo "=$?"
    [ -z "$xrun_syncs" ] || sync 2>/dev/null
} 2>&1 | {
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
# The last line kills this shell, and what the command has left in its group. Without `setsid`, the shell may be in the
# server's group and have none of its own. In that case the leftover processes are found by their mark.
kill -0 -$$ || xrun_kill "$xrun_process_mark" $$
printf '%s\n' "$xrun_mark" >&4
kill -KILL -$$ || kill -KILL $$
