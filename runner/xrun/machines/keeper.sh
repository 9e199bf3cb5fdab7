# Makes a private folder, echoes lines as a sign of life, and removes the folder when its input ends. Then it prints "!".
# That happens however xrun goes away, so nothing is left even after a cut connection.
umask 077
case $xrun_parent in
"") xrun_parent=${TMPDIR:-/tmp} ;;
"~" | "~/"*) xrun_parent=$HOME${xrun_parent#"~"} ;;
/*) ;;
*) xrun_parent=$HOME/$xrun_parent ;;
esac
folder=
if said=$({ mkdir -p "$xrun_parent" && mkdir "$xrun_parent/$xrun_name"; } 2>&1); then
    folder=$(cd "$xrun_parent" && pwd -P)/$xrun_name
else
    printf '\nxrun-failed %s\n' "$said"
    exit 1
fi
trap 'exit' HUP INT TERM PIPE
trap 'trap "" HUP INT TERM PIPE; xrun_remove "$folder"; echo "!"' EXIT
tools=plain
if command -v setsid >/dev/null && head --version 2>/dev/null | grep -q GNU; then tools=gnu; fi
printf '\nxrun-ready %s %s %s %s\n' "$(uname -s)" "$(uname -m)" "$tools" "$folder"
while read -r _; do echo; done
