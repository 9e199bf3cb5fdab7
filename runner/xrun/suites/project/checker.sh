#!/bin/sh
# Stands in front of tools such as `diff` while a test's script runs, and records each time that they fail. The script
# might hide it. The records are those of supervise.sh.
set -f
IFS=:
for xrun_folder in $PATH; do
    xrun_real=${xrun_folder:-.}/${0##*/}
    [ -x "$xrun_real" ] && [ ! -d "$xrun_real" ] && [ ! "$xrun_real" -ef "$0" ] && break
    xrun_real=
done
unset IFS
if [ -z "$xrun_real" ]; then
    echo "sh: ${0##*/}: not found" >&2
    exit 127
fi
"$xrun_real" "$@"
xrun_status=$?
case "$xrun_status ${0##*/} $1" in
# The second is how a script asks whether a file, which may not be there yet, needs to be written.
"0 "* | "2 cmp -s") ;;
*)
    [ -z "$XRUN_ENDINGS" ] || printf 'began\t%s\t%s\t%s\0failed\t%s\t%s\t%s\0' $$ "${0##*/}" "$*" $$ $xrun_status \
        "$(tr '\0' '\n' </proc/$PPID/cmdline)" >>"$XRUN_ENDINGS-of-checkers"
    ;;
esac
exit $xrun_status
