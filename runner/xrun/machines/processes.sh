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
            while [ $# -gt 20 ]; do
                case $1 in *")") break ;; esac
                shift
            done
            [ $# -gt 20 ] || continue # only a piece of a row, since a name may have a newline too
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

# xrun_sum FILE NAME NAME [FOLDER...] sets xrun_total to the sum of two figures, in KiB, from that file in each of
# these folders of /proc.
xrun_sum() {
    xrun_file=$1 xrun_first=$2 xrun_second=$3 xrun_files= xrun_total=0 xrun_word_before=
    shift 3
    for xrun_folder; do xrun_files="$xrun_files /proc/$xrun_folder/$xrun_file"; done
    for xrun_word in $(cat $xrun_files 2>/dev/null); do
        case $xrun_word_before in "$xrun_first" | "$xrun_second") xrun_total=$((xrun_total + xrun_word)) ;; esac
        xrun_word_before=$xrun_word
    done
}

# xrun_may_exceed KIB FILE NAME NAME [FOLDER...] fails only if that sum is known, and is within the limit.
xrun_may_exceed() {
    xrun_most=$1
    shift
    xrun_sum "$@"
    [ "$xrun_total" -gt "$xrun_most" ] || [ "$xrun_total" = 0 ]
}

# xrun_await_excess KIB SECONDS MARK [PID...] returns once the processes together use more than KIB of memory.
# It counts the pages in use that no file on disk backs. A limit on the address space (ulimit -v or -d) would not do,
# because QEMU and the sanitizers reserve terabytes that they never touch.
xrun_await_excess() {
    xrun_limit=$1 xrun_pause=$2
    shift 2
    while :; do
        # From the cheapest bound to the exact figure: the whole machine's memory, then that of the processes, and then
        # the same with each page that forked processes share counted once. Kernels before 5.3 lack the last.
        # That is read twice, because a process that forks or ends during one reading has its pages counted again.
        if xrun_may_exceed "$xrun_limit" meminfo AnonPages: Shmem: . && xrun_find "$@" &&
            xrun_sum status RssAnon: RssShmem: $xrun_found && [ "$xrun_total" -gt "$xrun_limit" ] &&
            xrun_may_exceed "$xrun_limit" smaps_rollup Pss_Anon: Pss_Shmem: $xrun_found && xrun_find "$@" &&
            xrun_may_exceed "$xrun_limit" smaps_rollup Pss_Anon: Pss_Shmem: $xrun_found; then
            return 0
        fi
        sleep "$xrun_pause" || sleep 1
    done
}
