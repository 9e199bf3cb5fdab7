#!/bin/sh
# Stands in for `cmake` in a test's command, on a host that may not have it.
if command -v cmake >/dev/null; then exec cmake "$@"; fi

# Like CMake, makes the folder that a single copy goes into.
copy() {
    [ $# != 2 ] || mkdir -p "$(dirname "$2")" || exit
    exec cp "$@"
}

if [ "$1" = -E ]; then
    tool=$2
    shift 2
    case $tool:$1 in
    echo:*) exec printf '%s\n' "$*" ;;
    remove:-f | rm:*) exec rm "$@" ;;
    *:-*) ;; # CMake's options are not those of the system's tools
    compare_files:*)
        cmp -s "$@" || exit 1
        exit 0
        ;;
    make_directory:*) exec mkdir -p "$@" ;;
    remove_directory:*) exec rm -rf "$@" ;;
    remove:*) exec rm -f "$@" ;;
    copy:* | copy_if_different:*) copy "$@" ;;
    copy_directory:*) [ $# != 2 ] || { mkdir -p "$2" && exec cp -R "$1/." "$2"; } ;;
    create_symlink:*) exec ln -sfn "$@" ;;
    rename:*) exec mv "$@" ;;
    env:* | touch:* | cat:* | true:* | false:* | sleep:*) exec "$tool" "$@" ;;
    chdir:*)
        cd "$1" || exit 1
        shift
        exec "$@"
        ;;
    esac
fi
echo "xrun-cannot: this test runs CMake itself, which the host lacks. Install it there, unless that is a guest, or leave the test out with \`tests\`." >&2
exit 125
