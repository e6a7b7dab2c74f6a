use crate::Instrumentation;

/// Python's instrumentation. The runner's plugin measures coverage itself, so no coverage code is inserted.
pub(super) const INSTRUMENTATION: Instrumentation = Instrumentation {
    prelude: ["", ""],
    record: "with open(__import__('os').environ.get('TMPDIR', '/tmp') + '/$notes', 'a') as sbFile: \
             print(__import__('os').getpid(), '$kind $site', $value, file=sbFile)",
    ran: "",
    tests: None,
    call: "try: sbSeen = ascii(repr($call))[1:-1]\n\
           except Exception as sbError: sbSeen = '!' + type(sbError).__name__\n\
           $record(call)",
    nearby_value: Some(
        "(lambda v: v + $k + 1 if type(v) in (int, float) and abs(v) > 2 \
         else v + v[-1:] * ($k + 1) if type(v) in (str, list, tuple) else v)($a)",
    ),
    switch: |_, _| None,
};
