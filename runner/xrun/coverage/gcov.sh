# Runs gcov on the notes of every unit under the current folder, and leaves only what observations.py reads.
# The arguments are the compiler's command. gcov must be of the compiler's version, so it is looked for beside it.
gcov=
for word; do
    path=$(command -v "$word" 2>/dev/null) || continue
    for compiler in "$path" "$(realpath "$path")"; do
        name=${compiler##*/}
        case $name in *gcc*) found=${compiler%/*}/${name%gcc*}gcov${name##*gcc} ;; *) continue ;; esac
        [ -n "$gcov" ] || [ ! -x "$found" ] || gcov=$found
    done
done
[ -n "$gcov" ] || { echo "there is no gcov beside $1" >&2 && exit 1; }
for notes in */*.gcno; do
    [ -f "$notes" ] || continue
    (cd "${notes%/*}" && "$gcov" --json-format --demangled-names "./${notes##*/}" 2>&1 >/dev/null) |
        grep -v -e 'assuming not executed' -e 'no functions found' -e 'is newer than notes' >&2
    rm -f "$notes"
done
exit 0
