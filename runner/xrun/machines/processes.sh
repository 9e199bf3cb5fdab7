# Finds, ends and measures all that a command has started, on any POSIX shell on Linux.
# A process group is not enough: `timeout` and Ninja make groups of their own, and `setsid` leaves the session too.
xrun_newline='
'

# xrun_find MARK [PID...] sets xrun_found to the processes that have MARK in their environment, the given ones,
# those in their sessions, and all descendants of these. The shell that calls it, and $$, are left out.
xrun_find() {
    xrun_wanted=$1
    shift
    xrun_roots=" $* "
    for xrun_file in $(grep -ls -e "$xrun_wanted" /proc/[0-9]*/environ); do
        xrun_file=${xrun_file#/proc/}
        xrun_roots="$xrun_roots${xrun_file%/environ} "
    done
    read -r xrun_self _ </proc/self/stat
    xrun_table=$(cat /proc/[0-9]*/stat 2>/dev/null)
    xrun_found=" " xrun_before=
    set -f
    # A child can be listed before its parent, so the table is read until nothing more is found.
    while [ "$xrun_found" != "$xrun_before" ]; do
        xrun_before=$xrun_found
        IFS=$xrun_newline
        for xrun_row in $xrun_table; do
            IFS=' '
            set -- $xrun_row
            xrun_pid=$1
            # The program's name stands in brackets, and may have spaces. State, parent, group and session follow it.
            while [ $# -gt 5 ]; do
                case $1 in *")") break ;; esac
                shift
            done
            case " $xrun_self $$$xrun_found" in *" $xrun_pid "*) continue ;; esac
            case $xrun_roots$xrun_found in *" $xrun_pid "* | *" $3 "* | *" $5 "*)
                [ "$2" = Z ] || xrun_found="$xrun_found$xrun_pid "
                ;;
            esac
        done
    done
    set +f
    unset IFS
    [ "$xrun_found" != " " ]
}

# xrun_kill MARK [PID...] looks again after each round, since a process may have forked in the meantime.
xrun_kill() {
    for _ in 1 2 3 4 5; do
        xrun_find "$@" || break
        kill -s KILL $xrun_found
    done 2>/dev/null
    return 0
}

# xrun_sum FILE NAME NAME sets xrun_total to the sum of two of the figures in that file of each process, in KiB.
xrun_sum() {
    xrun_files= xrun_total=0 xrun_word_before=
    for xrun_pid in $xrun_found; do xrun_files="$xrun_files /proc/$xrun_pid/$1"; done
    for xrun_word in $(cat $xrun_files 2>/dev/null); do
        case $xrun_word_before in "$2" | "$3") xrun_total=$((xrun_total + xrun_word)) ;; esac
        xrun_word_before=$xrun_word
    done
}

# xrun_await_excess KIB SECONDS MARK [PID...] returns once the processes together use more than KIB of memory.
# It counts the pages in use that no file on disk backs. A limit on the address space (ulimit -v or -d) would not do,
# because QEMU and the sanitizers reserve terabytes that they never touch.
xrun_await_excess() {
    xrun_limit=$1 xrun_pause=$2
    shift 2
    while :; do
        if xrun_find "$@" && xrun_sum status RssAnon: RssShmem: && [ "$xrun_total" -gt "$xrun_limit" ]; then
            # That counted a page once for each forked process that shares it. The exact figure is slower to get,
            # and kernels before 5.3 lack it.
            xrun_sum smaps_rollup Pss_Anon: Pss_Shmem:
            if [ "$xrun_total" -gt "$xrun_limit" ] || [ "$xrun_total" = 0 ]; then return 0; fi
        fi
        sleep "$xrun_pause" || sleep 1
    done
}
