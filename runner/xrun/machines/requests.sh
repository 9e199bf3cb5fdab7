# Lets one remote shell serve many requests. Each request is a line with its mark, followed by a line of code. A blank
# line in place of the mark ends the loop. Each request runs in a session of its own if there is `setsid`. It finishes
# by killing its whole process group, or at least itself, so 137 (SIGKILL) is its normal exit status.
exec 3>&2 2>/dev/null
# A server that was started in the background ignores some signals, and its children inherit that. A shell cannot
# restore such a signal, so `env` does it, if it is recent enough to have the option.
default_signals='env --default-signal'
$default_signals true || default_signals=
setsid=$(command -v setsid)
while read -r mark && [ -n "$mark" ]; do
    ${setsid:+setsid} $default_signals sh -c 'exec 2>&3 3>&-; IFS= read -r xrun_line && eval "$xrun_line"'
    [ $? -eq 137 ] || exit
    # Print the closing marks, in case the request was killed before it could print them itself. If it did print them,
    # xrun ignores these.
    printf '%s137 killed\n' "$mark"
    printf '%s\n' "$mark" >&3
done
