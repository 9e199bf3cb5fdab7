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
# xrun keeps a shell for many commands, except in two cases. Without `head -c`, only the end of stdin can end a
# transfer. And without `setsid`, a command has a process group only if it gets a new session from a server that makes
# one, as OpenSSH does.
shells=kept
[ "$(echo ab | head -c 1 2>/dev/null)" = a ] || shells=single
if ! command -v setsid >/dev/null && kill -0 -$$ 2>/dev/null; then shells=single; fi
printf '\nxrun-ready %s %s %s %s\n' "$(uname -s)" "$(uname -m)" "$shells" "$folder"
while read -r _; do echo; done
