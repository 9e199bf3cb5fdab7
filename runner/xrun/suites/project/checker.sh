#!/bin/sh
# Stands in front of `diff` and `cmp` while a test's script runs, and records each difference that they find. The script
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
if [ $xrun_status -eq 1 ] && [ -n "$XRUN_ENDINGS" ]; then
    printf 'began\t%s\t%s\t%s\0failed\t%s\t1\t%s\0' $$ "${0##*/}" "$*" $$ "$(tr '\0' '\n' </proc/$PPID/cmdline)" \
        >>"$XRUN_ENDINGS-of-checkers"
fi
exit $xrun_status
