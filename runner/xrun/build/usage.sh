# Prints the current time, and the size and time of last use of each folder in the store $1. The store's subfolder $2
# holds a usage file for each folder; see eviction.py.
date +%s
cd "$1" && mkdir -p "$2" || exit
for name in *; do
    [ "$name" != "$2" ] && [ -e "$name" ] || continue
    note=$2/$name size=
    if [ -f "$note" ]; then read -r size <"$note"; else touch -r "./$name" "$note"; fi
    case $size in '' | *[!0-9]*)
        size=$(du -sk "./$name" 2>/dev/null | cut -f 1)
        echo "$size" >"$note.$$" && touch -r "$note" "$note.$$" && mv "$note.$$" "$note"
        ;;
    esac
    printf 'size %s %s\n' "$size" "$name"
done
cd "$2" && stat -c 'time %Y %n' -- * 2>/dev/null || :
