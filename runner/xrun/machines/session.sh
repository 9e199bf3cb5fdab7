# Gives the next request a session of its own, if it has none yet. OpenSSH makes one for each command, but Dropbear
# leaves a command in the group of the connection itself, where a program's `kill 0` would cut the connection.
if ! kill -0 -$$ 2>/dev/null && command -v setsid >/dev/null; then
    exec setsid sh -c 'IFS= read -r xrun_line && eval "$xrun_line"'
fi
IFS= read -r xrun_line && eval "$xrun_line"
