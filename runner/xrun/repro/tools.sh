# What a project's own build needs in order to cross-compile. reproduce.sh reads this, with $WORK set.
mkdir -p "$WORK/bin"
PATH=$WORK/bin:$PATH

quoted() {
    for word; do printf " '%s'" "$(printf %s "$word" | sed "s/'/'\\\\''/g")"; done
}

# compiler NAME COMMAND FLAGS... -- FLAGS...: a compiler that puts flags before and after the build's own.
compiler() {
    script=$WORK/bin/target-$1 line="exec $2"
    shift 2
    for flag; do
        if [ "$flag" = -- ]; then line="$line \"\$@\""; else line="$line$(quoted "$flag")"; fi
    done
    printf '#!/bin/sh\n%s\n' "$line" >"$script"
    chmod +x "$script"
}

# describe_target EMULATOR [PROCESSOR MESON_FAMILY BYTE_ORDER TOOL_PREFIX]
describe_target() {
    emulator=$1
    export CC=target-cc CXX=target-c++ CFLAGS='' CXXFLAGS='' LDFLAGS='' AR="${5:-}ar" RANLIB="${5:-}ranlib"
    export XRUN_EMULATOR="$WORK/bin/xrun-emulator"
    export XRUN_CMAKE_TOOLCHAIN_FILE="$WORK/toolchain.cmake" XRUN_MESON_CROSS_FILE="$WORK/cross.ini"
    cat >"$XRUN_EMULATOR" <<END
#!/bin/sh
program=\$1
shift
[ ! -f "\$program.real" ] || program=\$program.real
exec $emulator "\$program" "\$@"
END
    chmod +x "$XRUN_EMULATOR"
    {
        echo "set(CMAKE_C_COMPILER \"$WORK/bin/target-cc\")"
        echo "set(CMAKE_CXX_COMPILER \"$WORK/bin/target-c++\")"
        [ -z "${LIBRARIES:-}" ] || echo "set(CMAKE_PREFIX_PATH \"$LIBRARIES/usr\")"
        [ $# = 1 ] || printf '%s\n' 'set(CMAKE_SYSTEM_NAME Linux)' "set(CMAKE_SYSTEM_PROCESSOR $2)" \
            "set(CMAKE_CROSSCOMPILING_EMULATOR \"$XRUN_EMULATOR\")" "set(_CMAKE_TOOLCHAIN_PREFIX \"$5\")"
    } >"$XRUN_CMAKE_TOOLCHAIN_FILE"
    cat >"$XRUN_MESON_CROSS_FILE" <<END
[binaries]
c = 'target-cc'
cpp = 'target-c++'
ar = '$AR'
exe_wrapper = '$XRUN_EMULATOR'
[host_machine]
system = 'linux'
cpu_family = '${3:-$(uname -m)}'
cpu = '${2:-$(uname -m)}'
endian = '${4:-little}'
[built-in options]
buildtype = 'plain'
END
}

# Each program that was built gives way to a script that starts it under the emulator, whoever calls it.
emulate_programs() {
    [ -n "$emulator" ] || return 0
    find "$WORK" -name CMakeFiles -prune -o -type f -perm -100 ! -name '*.so' ! -name '*.so.*' -print |
        while IFS= read -r program; do
            [ "$(od -An -tx1 -N4 "$program" | tr -d ' ')" = 7f454c46 ] || continue
            mv "$program" "$program.real"
            printf '#!/bin/sh\nexec %s%s "$@"\n' "$emulator" "$(quoted "$program.real")" >"$program"
            chmod +x "$program"
        done
}
