#!/bin/sh
# Cargo runs this in place of each test binary, and of rustdoc. While SWITCHBACK_RECORD names the channel, it reports
# how it was called and runs nothing, so that switchback can run the tests itself, as often as it needs to.
kind=plain
case $0 in
*rustdoc)
    case " $* " in *" --test "*) kind=doc ;; *) unset SWITCHBACK_RECORD ;; esac
    set -- "$SWITCHBACK_RUSTDOC" "$@"
    ;;
esac
# rustdoc runs each example through this script too. Its program has a function that is named after the example's place.
case ${SWITCHBACK_TEST-} in
'(examples)'*)
    place=$(LC_ALL=C grep -aoE '_doctest_main_[A-Za-z0-9_]+_rs_[0-9]+_' "$1" | sort -u | tr -d '\n')
    SWITCHBACK_TEST=$SWITCHBACK_TEST${place#_doctest_main_}
    ;;
esac
[ -n "${SWITCHBACK_RECORD-}" ] || exec "$@"
# Only a binary with the standard harness knows this variable.
if [ $kind = plain ] && grep -qF RUST_TEST_NOCAPTURE "$1"; then kind=libtest; fi
{
    { printf '%s\0' "$kind" "$PWD" "$#" "$@" && env -0; } | base64 | tr -d '\n'
    echo
} >"$SWITCHBACK_RECORD"
