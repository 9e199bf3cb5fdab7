# Ends all that xrun has started once its input closes, as it does even if xrun is killed outright.
# $1 is the machine's mark. Until then it reads "+PID" when a command starts, and "-PID" when it has ended.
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
