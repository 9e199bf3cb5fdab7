# Serves one request after another: a line with its mark, and then a line of code. A blank line ends it.
# Each runs in a session of its own, and ends by killing its whole group.
exec 3>&2 2>/dev/null
# A shell cannot undo a signal that its server ignores, as one that was started in the background does.
default_signals='env --default-signal'
$default_signals true || default_signals=
while read -r mark && [ -n "$mark" ]; do
    setsid $default_signals sh -c 'exec 2>&3 3>&-; IFS= read -r xrun_line && eval "$xrun_line"'
    [ $? -eq 137 ] || exit
    # These close the output of a request that was killed before it could do so. Otherwise nobody looks for them.
    printf '%s137 killed\n' "$mark"
    printf '%s\n' "$mark" >&3
done
