# Runs the function xrun_test with both its streams in one pipe, and ends with the same status or signal. Like CTest, it
# first waits until any processes that the test left running have closed that pipe, since a pattern may match their
# output too.
[ -z "$BASH_VERSION" ] || set +o posix
exec 3>&1
{
    {
        (xrun_test "$@") 2>&1 3>&- 4>&-
        echo "=$?" >&4
    } 2>&4 | cat >&3
} 4>&1 | {
    # A status above 128 may be an exit or a signal. For any signal but SIGINT and SIGPIPE, the shell prints a notice.
    status=137 notice=
    while read -r line; do
        case $line in
        =130 | =141) status=${line#=} notice=yes ;;
        =*) status=${line#=} ;;
        *) notice=yes ;;
        esac
    done
    [ -z "$notice" ] || [ "$status" -le 128 ] || kill "-$((status - 128))" $$
    exit "$status"
}
