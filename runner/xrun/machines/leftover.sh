# Removes the work folder $1 of a lost connection. After a freeze the host may not know that it is lost,
# so programs may still be running there; they are known by their working folder.
for process in /proc/[0-9]*; do
    case $(readlink "$process/cwd" 2>/dev/null) in
    "$1" | "$1"/* | "$1 (deleted)") kill -s KILL "${process#/proc/}" 2>/dev/null ;;
    esac
done
chmod -R u+rwx "$1" 2>/dev/null
rm -rf "$1"
