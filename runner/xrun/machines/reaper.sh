# Ends xrun's children if xrun is killed outright. It reads "+GROUP" and "-GROUP" lines until its input closes.
groups=" "
while read -r line; do
    group=${line#?}
    case $line in
    +*) groups="$groups$group " ;;
    -*) groups="${groups%% $group *} ${groups#* $group }" ;;
    esac
done
[ "$groups" = " " ] && exit
for signal in TERM KILL; do
    for group in $groups; do kill -s "$signal" -- "-$group"; done
    [ "$signal" = TERM ] && { sleep 0.3 || sleep 1; }
done
