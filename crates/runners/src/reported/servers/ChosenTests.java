import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Runs the tests that the orders name, with the thread's class loader, and gives one line of JUnit XML. */
public abstract class ChosenTests implements Function<List<String[]>, String> {
    private final StringBuilder xml = new StringBuilder();
    private List<String> names;
    private Class<?> running;

    protected abstract void run(Class<?> testClass);

    @Override
    public String apply(List<String[]> orders) {
        Map<String, List<String>> byClass = new LinkedHashMap<>();
        for (String[] row : orders) {
            if (row[0].equals("test")) {
                byClass.computeIfAbsent(row[1], name -> new ArrayList<>()).add(row[2]);
            }
        }
        for (Map.Entry<String, List<String>> entry : byClass.entrySet()) {
            names = entry.getValue();
            try {
                running = Class.forName(entry.getKey(), false, Thread.currentThread().getContextClassLoader());
                run(running);
            } catch (ClassNotFoundException | LinkageError error) {
                // Its tests are then missing from the report, and get a cold run.
            }
        }
        return "<testsuite>" + xml + "</testsuite>";
    }

    protected boolean isChosen(String method) {
        return names.stream().anyMatch(name -> methodOf(name).equals(methodOf(method)));
    }

    /** Adds a result under the name by which it was asked for. Surefire's versions spell parameters differently. */
    protected void add(String name, long nanoseconds, Throwable failure, boolean isSkipped) {
        String asked = names.stream().filter(own -> plain(own).equals(plain(name))).findFirst().orElse(name);
        xml.append("<testcase classname='" + escaped(running.getName()) + "' name='" + escaped(asked) + "' time='" + nanoseconds / 1e9 + "'>");
        if (isSkipped) {
            xml.append("<skipped/>");
        } else if (failure != null) {
            StringWriter trace = new StringWriter();
            failure.printStackTrace(new PrintWriter(trace));
            String message = failure.getMessage() == null ? "" : failure.getMessage();
            xml.append("<failure message='" + escaped(message) + "'>" + escaped(trace.toString()) + "</failure>");
        }
        xml.append("</testcase>");
    }

    private static String methodOf(String name) {
        return name.split("[\\[({]", 2)[0];
    }

    private static String plain(String name) {
        return name.replace('{', '(').replace('}', ')').replace("()", "");
    }

    private static String escaped(String text) {
        StringBuilder escaped = new StringBuilder();
        text.codePoints().limit(8000).forEach(letter -> {
            boolean isPlain = letter >= ' ' && letter < 127 && "<>&'".indexOf(letter) < 0;
            escaped.append(isPlain ? Character.toString(letter) : "&#" + letter + ";");
        });
        return escaped.toString();
    }

    /** In a JVM of its own: the class that runs the tests, the file of orders, and the file for the report. */
    public static void main(String[] arguments) throws Exception {
        List<String[]> orders = new ArrayList<>();
        Files.readAllLines(Path.of(arguments[1])).forEach(line -> orders.add(line.split("\t")));
        ChosenTests tests = (ChosenTests) Class.forName(arguments[0]).getConstructor().newInstance();
        Files.writeString(Path.of(arguments[2]), tests.apply(orders));
        Runtime.getRuntime().halt(0);
    }
}
