# Prints the status, link target and folder listing of each path in the file $1, and then removes that file.
xargs -0 stat -L -c "$(printf 'status\t%%f\t%%Z\t%%s %%i %%y %%z\t%%n')" <"$1" 2>/dev/null
[ $? -lt 126 ] || { echo 'it needs xargs and stat' >&2; exit 1; }
xargs -0 sh -c 'for path; do
    if [ -L "$path" ]; then printf "link\t%s\t" "$path"; readlink "$path"; fi
    case $path in */.) if [ -d "$path" ]; then printf "listing\t%s\t" "$path"; ls -A "$path" | cksum; fi ;; esac
done' sh <"$1" && rm "$1"
