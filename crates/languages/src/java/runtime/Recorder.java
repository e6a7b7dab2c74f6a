// Records what probed code does during tests. It is appended to the project's file, so it keeps to Java 8, and each
// class that it names is imported. Those names are then written in full, since the project may have its own `List`.

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.Error;
import java.lang.Integer;
import java.lang.Object;
import java.lang.StackTraceElement;
import java.lang.String;
import java.lang.SuppressWarnings;
import java.lang.System;
import java.lang.Throwable;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

@SuppressWarnings({"unchecked", "rawtypes", "deprecation", "removal", "serial"})
final class Recorder {
    private static final String RECORDS = System.getenv().getOrDefault("TMPDIR", "/tmp") + "/$notes";
    private static final int MOST_STEPS = 200000;
    private static final long NANOSECONDS_TO_RECORD = 200_000_000;
    // To find the running test is slow, so a site that runs more often than this is put down to every test.
    private static final int MOST_LOOKS = 200;
    private static final String[] FRAMEWORKS = {
        "java.", "jdk.", "sun.", "com.sun.", "junit.", "org.junit.", "org.testng.", "org.apache.maven.",
        "org.codehaus.plexus.", "org.gradle.", "worker.org.gradle."
    };

    private static final int[] looks = new int[1 << 16];
    private static final Set<String> written = ConcurrentHashMap.newKeySet();
    private static final Map<Object, Calls> calls = new ConcurrentHashMap<>();
    // The sites that the driver's current call has run. Null during tests.
    private static volatile Set<Integer> sites;
    private static int steps;

    /** Ends a call that takes too many steps, or the copying of a value that cannot be copied. */
    private static final class GiveUp extends Error {}

    private static final class Calls {
        int count;
        long nanosecondsRecording;
    }

    private Recorder() {}

    static boolean hit(int site) {
        Set<Integer> current = sites;
        if (current != null) {
            current.add(site);
            if (++steps > MOST_STEPS) {
                throw new GiveUp();
            }
        } else if (site >= looks.length || looks[site] <= MOST_LOOKS) {
            boolean isLast = site >= looks.length || ++looks[site] > MOST_LOOKS;
            String line = "ran " + site + " " + (isLast ? "" : runningTest());
            if (written.add(line)) {
                write(line);
            }
        }
        return true;
    }

    /** The outermost class on the stack that is not a framework's. */
    private static String runningTest() {
        String test = "";
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            // What a class does once, as it is loaded, serves every later test too.
            if (frame.getMethodName().equals("<clinit>")) {
                return "";
            } else if (!isFramework(frame.getClassName())) {
                test = frame.getClassName();
            }
        }
        return test;
    }

    private static boolean isFramework(String className) {
        for (String prefix : FRAMEWORKS) {
            if (className.startsWith(prefix)) {
                return true;
            }
        }
        return false;
    }

    private static void write(String line) {
        // Nothing tells processes apart here, so any number will do for the process.
        try (OutputStream file = new FileOutputStream(RECORDS, true)) {
            file.write(("0 " + line + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException error) {
            return;
        }
    }

    /** Whether to record this call: each of the first ones, and then ever fewer. */
    static boolean wants(int number) {
        Calls known = calls.computeIfAbsent(number, first -> new Calls());
        int count = ++known.count;
        boolean hasTime = count < 20 || known.nanosecondsRecording < NANOSECONDS_TO_RECORD;
        return sites == null && hasTime && (count < 200 || count % (count / 50) == 0);
    }

    // $members
}
