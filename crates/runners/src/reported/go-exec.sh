#!/bin/sh
# Go runs this in place of a package's test binary, which is the first argument. It starts the binary once for each variant
# of a function or, if there are none, once for each test.
if [ -n "${SWITCHBACK_VARIANTS-}" ]; then
    variant=0
    while [ "$variant" -lt "$SWITCHBACK_VARIANTS" ]; do
        SWITCHBACK_VARIANT=$variant "$@" "-test.timeout=$SWITCHBACK_TIMEOUT"
        # The first line makes `go test -json` report a test that has panicked.
        printf '\n\026FAIL\nswitchback: the variant has ended\n'
        variant=$((variant + 1))
    done
    exit 0
fi
# What runs while the tests are listed runs again for each of them, so these footprints go to a folder that nobody reads.
names=$(TMPDIR=$(mktemp -d) "$1" -test.list=. 2>/dev/null | grep -E '^(Test|Example|Fuzz)[^ ]*$') || exec "$@"
folder=${PWD#"$SWITCHBACK_ROOT"}
folder=${folder#/}
status=0
for name in $names; do
    SWITCHBACK_TEST="${folder:-.}::$name" "$@" "-test.run=^$name\$" || status=1
done
exit $status
