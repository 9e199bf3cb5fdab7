# Runs in the first session on an SSH host, for as long as xrun is connected. It needs processes.sh and leftover.sh.
# It creates the private work folder $xrun_parent/$xrun_name, and then answers each heartbeat line with an empty line.
# When stdin closes, it removes the folder and prints "!" to confirm that. Stdin closes however xrun goes away, so
# nothing is left behind even if the connection is cut.
umask 077
case $xrun_parent in
"") xrun_parent=${TMPDIR:-/tmp} ;;
"~" | "~/"*) xrun_parent=$HOME${xrun_parent#"~"} ;;
/*) ;;
*) xrun_parent=$HOME/$xrun_parent ;;
esac
folder=
if error=$({ mkdir -p "$xrun_parent" && mkdir "$xrun_parent/$xrun_name"; } 2>&1); then
    folder=$(cd "$xrun_parent" && pwd -P)/$xrun_name
else
    printf '\nxrun-failed %s\n' "$error"
    exit 1
fi
trap 'exit' HUP INT TERM PIPE
trap 'trap "" HUP INT TERM PIPE; xrun_remove "$folder"; echo "!"' EXIT
# xrun reuses shells only if the host has `setsid`, and GNU's `head`, whose -c reads no more input than it is asked to.
tools=plain
if command -v setsid >/dev/null && head --version 2>/dev/null | grep -q GNU; then tools=gnu; fi
printf '\nxrun-ready %s %s %s %s\n' "$(uname -s)" "$(uname -m)" "$tools" "$folder"
while read -r _; do echo; done
