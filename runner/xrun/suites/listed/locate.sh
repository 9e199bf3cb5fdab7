# locate.sh FOLDER CONFIGURATION PROGRAM [REQUIRED_FILE...]
# Makes the checks that CTest makes before a test, and looks for the program where CTest does. Prints a word for the
# outcome, and the path that it is about. $magic is how the file of a program starts.
answer() {
    printf '%s %s' "$1" "$2"
    exit 0
}

try() {
    [ -f "$1" ] || return 0
    case $1 in /*) path=$1 ;; *) path=$PWD/${1#./} ;; esac
    [ -x "$path" ] || answer not-executable "$path"
    case $(head -c ${#magic} "$path") in "$magic") answer binary "$path" ;; esac
    answer script "$path"
}

cd -- "$1" 2>/dev/null || answer no-folder "$1"
configuration=$2 program=$3
shift 3
for required; do
    [ -e "$required" ] || answer no-file "$required"
done
for each in "$program" "${program#/}"; do
    name=${each##*/}
    try "$each"
    [ -n "$configuration" ] || continue
    try "${each%"$name"}$configuration/$name"
    try "$configuration/$each"
done 2>/dev/null
if [ "$program" = "$name" ]; then
    set -f
    IFS=:
    for folder in $PATH; do
        [ ! -x "$folder/$name" ] || try "$folder/$name"
    done 2>/dev/null
fi
answer no-program "$program"
