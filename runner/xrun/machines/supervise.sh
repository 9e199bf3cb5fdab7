# Runs the function `xrun_command` as a process group's leader, on any POSIX shell.
# Its output stands between two marks on both streams, so a login banner or a cut stream cannot pass for it.
# After the last mark on stdout come its status and, if a signal ended it, the word "signal".
exec 3<&0 4>&2 5>&1 2>/dev/null
ulimit -c 0
[ -z "$BASH_VERSION" ] || set +o posix # as sh, bash prints no notice of a signal
trap '' TERM HUP
printf %s "$xrun_mark"
printf %s "$xrun_mark" >&4
if [ -z "$xrun_has_input" ]; then
    exec </dev/null
    # Standard input is a lifeline: a line or its end, as when the connection is cut, ends the whole group.
    # Ninja's compilers and GNU timeout have groups of their own, which Linux shows to be in this session.
    (
        read -r _ <&3
        for stat in /proc/[0-9]*/stat; do
            read -r facts <"$stat" || continue
            set -- ${facts##*) }
            stat=${stat%/stat}
            [ "$4" != $$ ] || [ "$3" = $$ ] || kill -s KILL "${stat#/proc/}"
        done
        kill -s TERM 0
        sleep 0.2 || sleep 1
        kill -s KILL 0
    ) >/dev/null 4>&- 5>&- &
    xrun_watcher=$!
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
printf '%s\n' "$xrun_mark" >&4
kill -s KILL 0
