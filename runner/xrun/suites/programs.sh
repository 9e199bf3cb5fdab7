# Prints the first 20 bytes, in hex, and the path of each program under the current folder.
# Arguments are further tests for find.
find . -name CMakeFiles -prune -o -name meson-private -prune -o \
    -type f -perm -100 ! -name '*.so' ! -name '*.so.*' ! -name '*.xrun-real' "$@" -exec sh -c '
    for path; do
        echo $(od -An -tx1 -N20 "$path") "|"
        printf "%s\n" "$path"
    done' sh {} +
