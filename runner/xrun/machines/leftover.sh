# xrun_remove FOLDER kills the programs that are left from a run, such as daemons, and then removes its work folder.
# The folder's name is also the mark that all of this machine's commands have in their environment. A program that has
# cleared its environment is recognised by its current directory instead, unless it has a terminal: xrun's programs
# never have one, so that is a person's shell.
xrun_remove() {
    cd / || exit
    xrun_kill "@${1##*/}@"
    ls -ldq /proc/[0-9]*/cwd 2>/dev/null | while read -r line; do
        case $line in *" -> "*"/${1##*/}"*)
            process=${line#* /proc/}
            process=${process%%/*}
            read -r fields <"/proc/$process/stat" && fields=${fields##*) } && fields=${fields#* * * * }
            [ "${fields%% *}" != 0 ] || kill -s KILL "$process"
            ;;
        esac
    done 2>/dev/null
    rm -rf "$1" 2>/dev/null || {
        sleep 1
        chmod -R u+rwx "$1"
        rm -rf "$1"
    }
}
