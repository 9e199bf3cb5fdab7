# Runs a single request, in a new session unless this shell already leads a process group. OpenSSH makes a session for
# each command. Dropbear leaves the command in the process group of the connection itself, where a program that calls
# `kill 0` would cut the connection.
if ! kill -0 -$$ 2>/dev/null && command -v setsid >/dev/null; then
    exec setsid sh -c 'IFS= read -r xrun_line && eval "$xrun_line"'
fi
IFS= read -r xrun_line && eval "$xrun_line"
