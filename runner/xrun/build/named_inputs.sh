# Takes the arguments of a link, and lists its inputs as --trace would, for a linker that does not know that option.
# Every member of an archive counts as linked.
show() {
    printf '%s\n' "$1"
    case $1 in *.a) ar t "$1" | while IFS= read -r member; do printf '(%s)%s\n' "$1" "$member"; done ;; esac
}
set -f
for word; do
    shift
    case $word in @*) set -- "$@" $(cat "${word#@}") ;; *) set -- "$@" "$word" ;; esac
done
folders= libraries= before=
for word; do
    case $before in -o | -L | -l) word=$before$word ;; esac
    before=$word
    case $word in
    -L?*) folders=$folders:${word#-L} ;;
    -l:*) libraries=$libraries:${word#-l:} ;;
    -l?*) libraries=$libraries:lib${word#-l}.so:lib${word#-l}.a ;;
    -*) ;;
    *.o | *.obj | *.a | *.so | *.so.[0-9]*) show "$word" ;;
    esac
done
IFS=:
for name in ${libraries#:}; do
    for folder in ${folders#:}; do
        [ ! -f "$folder/$name" ] || { show "$folder/$name" && break; }
    done
done
