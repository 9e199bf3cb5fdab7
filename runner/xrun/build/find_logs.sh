# A script may start a program with an empty environment, as `env -i` does. This gets back the variables that say where
# xrun's logs are, from the nearest process above that has them.
xrun_above=$PPID
while [ "$xrun_above" -gt 1 ] && [ -z "$XRUN_STARTED" ] && read -r xrun_fields <"/proc/$xrun_above/stat"; do
    for xrun_name in XRUN_STARTED XRUN_ENDINGS; do
        xrun_value=$(command -p tr '\0' '\n' <"/proc/$xrun_above/environ" | command -p sed -n "s/^$xrun_name=//p")
        [ -z "$xrun_value" ] || export "$xrun_name=$xrun_value"
    done
    xrun_fields=${xrun_fields##*) ? }
    xrun_above=${xrun_fields%% *}
done 2>/dev/null
