# Removes a work folder with the programs that still run in it, such as one that has left its session.
# The folder's name is also the machine's mark. Programs that have dropped the mark are known by their working folder.
# A process with a terminal is none of xrun's: it is a person who is looking around.
xrun_remove() {
    cd / || exit
    xrun_kill "@${1##*/}@"
    ls -ldq /proc/[0-9]*/cwd 2>/dev/null | while read -r line; do
        case $line in *" -> "*"/${1##*/}"*)
            process=${line#* /proc/}
            process=${process%%/*}
            read -r facts <"/proc/$process/stat" && facts=${facts##*) } && facts=${facts#* * * * }
            [ "${facts%% *}" != 0 ] || kill -s KILL "$process"
            ;;
        esac
    done 2>/dev/null
    rm -rf "$1" 2>/dev/null || {
        sleep 1
        chmod -R u+rwx "$1"
        rm -rf "$1"
    }
}
