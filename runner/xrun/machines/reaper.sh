# Runs beside xrun on the local machine, and kills everything that xrun has started once stdin closes. That happens even
# if xrun is killed with SIGKILL. $1 is the mark that all of the machine's commands have in their environment.
# Until then, xrun sends the line "+PID" when a command starts, and "-PID" when it has ended.
running=" "
while read -r line; do
    pid=${line#?}
    case $line in
    +*) running="$running$pid " ;;
    -*) running="${running%% $pid *} ${running#* $pid }" ;;
    esac
done
xrun_find "$1" $running || exit
kill -s TERM $xrun_found
sleep 0.3 || sleep 1
xrun_kill "$1" $running $xrun_found
