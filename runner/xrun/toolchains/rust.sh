# The wrapper that a project's build calls as cargo or as rustc. rust.py puts variables in front of this text.
export PATH="${0%/*}:$PATH" HOST_CC=cc HOST_CXX=c++
target= before= folder= manifest=
for word; do
    case $before in --target | --target-dir | --manifest-path) word=$before=$word ;; esac
    before=$word
    case $word in
    --target=*) target=${word#*=} ;;
    --target-dir=*) folder=${word#*=} ;;
    --manifest-path=*) manifest=$word ;;
    esac
done

if [ "${0##*/}" = rustc ]; then
    # cargo names no target for what the build itself runs, such as build.rs.
    if [ -z "$target" ] && [ -n "$CARGO_CRATE_NAME" ]; then exec "$xrun_rustc" "$@" -Clinker=cc; fi
    case " $* " in *" -"[vV]* | *" --version "* | *" --print"*) exec "$xrun_rustc" "$@" ;; esac
    [ -n "$target" ] || set -- "$@" --target "$xrun_target"
    [ "${target:-$xrun_target}" = "$xrun_target" ] || exec "$xrun_rustc" "$@"
    if libraries=$("$xrun_rustc" --print target-libdir --target "$xrun_target") && [ ! -d "$libraries" ]; then
        cure="Install Rust's standard library for it, from where $xrun_rustc came."
        case $libraries in */toolchains/*)
            toolchain=${libraries##*/toolchains/}
            cure="Run: rustup target add --toolchain ${toolchain%%/*} $xrun_target"
            ;;
        esac
        echo "xrun-cannot: Rust lacks the target $xrun_target. $cure" >&2
        exit 1
    fi
    exec "$xrun_rustc" "$@" -Clinker="$TARGET_CC" $xrun_options
fi

# With a target, cargo writes to target/TRIPLE/release. A build that named none looks in target/release.
"$xrun_cargo" "$@" || exit
case " $* " in *" build "* | *" rustc "* | *" b "*) [ -z "$target" ] || exit 0 ;; *) exit 0 ;; esac
[ -n "$folder" ] || folder=$("$xrun_cargo" metadata --no-deps --format-version=1 ${manifest:+"$manifest"} |
    sed -n 's/.*"target_directory":"\([^"]*\)".*/\1/p')
for file in "$folder/$xrun_target"/*/* "$folder/$xrun_target"/*/examples/*; do
    [ ! -f "$file" ] || ln -f "$file" "$folder/${file#"$folder/$xrun_target"/}" || exit
done
