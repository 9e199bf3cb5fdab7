# Runs gcov on the notes of every unit under the current folder, and leaves only what observations.py reads.
# The arguments are the compiler's command. gcov must be of the compiler's version, so it is looked for beside the real
# compiler, which names itself even from behind a launcher such as ccache.
gcov=
path=$(command -v "$(LC_ALL=C "$@" -v 2>&1 | sed -n 's/^COLLECT_GCC=//p')")
for compiler in "$path" "$(realpath "$path")"; do
    name=${compiler##*/}
    case $name in *gcc*) found=${compiler%/*}/${name%gcc*}gcov${name##*gcc} ;; *) continue ;; esac
    [ -n "$gcov" ] || [ ! -x "$found" ] || gcov=$found
done
[ -n "$gcov" ] || { echo "there is no gcov beside ${path:-$1}" >&2 && exit 1; }
for notes in */*.gcno; do
    [ -f "$notes" ] || continue
    (cd "${notes%/*}" && "$gcov" --json-format --demangled-names "./${notes##*/}" 2>&1 >/dev/null) |
        grep -v -e 'assuming not executed' -e 'no functions found' -e 'is newer than notes' >&2
    rm -f "$notes"
done
exit 0
