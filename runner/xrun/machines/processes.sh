# Functions that find, kill and measure all the processes that a command has started, for any POSIX shell on Linux.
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
            # Skip to the end of the program's name, which is in parentheses and may contain spaces. After that, $2 is
            # the state, $3 the parent, $4 the process group and $5 the session.
            while [ $# -gt 20 ]; do
                case $1 in *")") break ;; esac
                shift
            done
            [ $# -gt 20 ] || continue # this is only part of a row, which happens if a name contains a newline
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

# xrun_kill MARK [PID...] kills the processes that xrun_find finds. It searches again after each round, since a process
# may have forked in the meantime.
xrun_kill() {
    for _ in 1 2 3 4 5; do
        xrun_find "$@" || break
        kill -s KILL $xrun_found
    done 2>/dev/null
    return 0
}

# xrun_sum FILE NAME NAME [FOLDER...] reads /proc/FOLDER/FILE for each folder, and sets xrun_total to the sum of the two
# named fields in all of them, in KiB.
xrun_sum() {
    xrun_file=$1 xrun_first=$2 xrun_second=$3 xrun_files= xrun_total=0 xrun_word_before=
    shift 3
    for xrun_folder; do xrun_files="$xrun_files /proc/$xrun_folder/$xrun_file"; done
    for xrun_word in $(cat $xrun_files 2>/dev/null); do
        case $xrun_word_before in "$xrun_first" | "$xrun_second") xrun_total=$((xrun_total + xrun_word)) ;; esac
        xrun_word_before=$xrun_word
    done
}

# xrun_may_exceed KIB FILE NAME NAME [FOLDER...] succeeds if that sum is above KIB, or could not be read.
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
        # The checks go from the cheapest upper bound to the exact figure, and stop at the first that is within the
        # limit: the memory in use on the whole machine, then the processes' RSS, and then their PSS, which counts a
        # page that forked processes share only once. Kernels before 5.3 do not report the PSS fields.
        # The PSS is read twice, because pages are counted double if a process forks or exits during a reading.
        if xrun_may_exceed "$xrun_limit" meminfo AnonPages: Shmem: . && xrun_find "$@" &&
            xrun_sum status RssAnon: RssShmem: $xrun_found && [ "$xrun_total" -gt "$xrun_limit" ] &&
            xrun_may_exceed "$xrun_limit" smaps_rollup Pss_Anon: Pss_Shmem: $xrun_found && xrun_find "$@" &&
            xrun_may_exceed "$xrun_limit" smaps_rollup Pss_Anon: Pss_Shmem: $xrun_found; then
            return 0
        fi
        sleep "$xrun_pause" || sleep 1
    done
}
