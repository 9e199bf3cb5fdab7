# supervise.sh NAME PROGRAM ARGUMENTS COMMAND...: runs the COMMAND that starts a program for the target.
# If $XRUN_ENDINGS names a file, this records in it how the program ended, because the calling script might hide that.
# If NAME is not empty, it becomes the program's argv[0], provided that the shell supports `exec -a`.
xrun_name=$1 xrun_program=$2 xrun_arguments=$3 xrun_log=$XRUN_ENDINGS
shift 3
# The program's own children are not recorded, because it is up to the program to check how they end.
unset XRUN_ENDINGS
xrun_start() {
    if [ -n "$xrun_name" ] && (exec -a sh /bin/sh -c :) 2>/dev/null; then exec -a "$xrun_name" "$@"; fi
    exec "$@"
}
[ -n "$xrun_log" ] || xrun_start "$@"

printf 'began\t%s\t%s\t%s\0' $$ "$xrun_program" "$xrun_arguments" >>"$xrun_log"
# The calling shell reports a crash, so this shell must not report it too. Its own stderr is therefore discarded, while
# the program keeps the original one.
if [ -n "$BASH_VERSION" ]; then
    # Only bash can forward signals while it waits, and still leave the program with the default signal handlers.
    (trap - INT QUIT && xrun_start "$@") <&0 &
    xrun_child=$!
    exec >/dev/null 2>&1 </dev/null
    for xrun_signal in HUP INT QUIT TERM USR1 USR2 ALRM; do
        trap "xrun_woken=yes; kill -s $xrun_signal $xrun_child" $xrun_signal
    done
    xrun_woken=yes
    while [ -n "$xrun_woken" ]; do
        xrun_woken=
        wait $xrun_child
        xrun_status=$?
        # The status is 143 after both exit(143) and SIGTERM. Only after exit(143) does `jobs` show that number.
        if [ $xrun_status -gt 128 ] && jobs %1 >"$xrun_log.$$" && read -r xrun_job <"$xrun_log.$$"; then
            case $xrun_job in *" $xrun_status "*) xrun_exited=yes ;; esac
        fi
    done
    trap - HUP INT QUIT TERM USR1 USR2 ALRM
else
    exec 8>&2 2>/dev/null
    (xrun_start "$@" 2>&8 8>&-)
    xrun_status=$?
fi
[ -z "$xrun_exited" ] || printf 'exiting\t%s\t%s\0' $$ $xrun_status >>"$xrun_log"
if [ $xrun_status -gt 0 ] && [ $xrun_status -lt 126 ]; then
    # The caller's command line leads to its script, which may be a test that this call fails.
    printf 'failed\t%s\t%s\t%s\0' $$ $xrun_status "$(tr '\0' '\n' </proc/$PPID/cmdline)" >>"$xrun_log"
fi
printf 'ended\t%s\t%s\0' $$ $xrun_status >>"$xrun_log"
if [ -z "$xrun_exited" ] && [ $xrun_status -gt 128 ] && [ $xrun_status -le 143 ]; then
    kill -$((xrun_status - 128)) $$
fi
exit $xrun_status
