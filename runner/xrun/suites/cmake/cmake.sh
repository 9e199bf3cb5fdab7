#!/bin/sh
# Stands in for `cmake` in a test's command, on a host that may not have it.
if command -v cmake >/dev/null; then exec cmake "$@"; fi
if [ "$1" = -E ]; then
    tool=$2
    shift 2
    case $tool:$1 in
    compare_files:-*) ;;
    compare_files:*) exec cmp -s "$@" ;;
    make_directory:*) exec mkdir -p "$@" ;;
    remove_directory:*) exec rm -rf "$@" ;;
    remove:*) exec rm -f "$@" ;;
    copy:* | copy_if_different:*) exec cp "$@" ;;
    rename:*) exec mv "$@" ;;
    env:--*) ;;
    env:* | rm:* | touch:* | echo:* | cat:* | true:* | false:* | sleep:*) exec "$tool" "$@" ;;
    chdir:*) cd "$1" && shift && exec "$@" ;;
    esac
fi
echo "xrun-cannot: this test runs CMake itself, which the host lacks. Install it there, or leave the test out with \`tests\`." >&2
exit 125
