# Lists the tests of the build folder $2, with the scratch folder $1. Prints CTest's JSON, and then the facts from
# listing.cmake, the build folder's real path and the lines of CTest's other files that xrun needs.
set -e
export XRUN_LISTING="$1" XRUN_BUILD="$2"
trap 'rm -rf "$XRUN_LISTING"' EXIT
cd "$XRUN_BUILD"
cmake -P "$XRUN_LISTING/CTestTestfile.cmake"
printf '\nxrun-section\n'
cat "$XRUN_LISTING/facts"
printf '\nxrun-section\n%s\nxrun-section\n' "$(pwd -P)"
grep -s '^TimeOut:' CTestConfiguration.ini DartConfiguration.tcl || :
printf '\nxrun-section\n'
find . -name CTestTestfile.cmake -exec awk 'guarded; { guarded = /^if\(.*CTEST_CONFIGURATION_TYPE/ }' {} +
printf '\nxrun-section\n'
# The scripts that may add tests once something is built, each on one line.
find . -name CTestTestfile.cmake -exec sed -n 's/^include("\(.*\)")$/\1/p' {} + |
    while read -r included; do cat "$included" 2>/dev/null | tr '\r\n' '  ' && echo; done
