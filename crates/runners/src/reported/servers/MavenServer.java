import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TimeZone;
import java.util.concurrent.FutureTask;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.FileObject;
import javax.tools.ForwardingJavaFileManager;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.StandardLocation;
import javax.tools.ToolProvider;

/**
 * Holds what Maven has built of the base, compiles the files that a state changes, and runs tests in a new class loader.
 * It is given the log of `mvn -X` and Maven's arguments, and needs Java 11. `servers.rs` has the protocol.
 */
public class MavenServer {
    static final Path HELPERS = Path.of(System.getenv("SWITCHBACK_SERVER"));
    static final JavaCompiler JAVAC = ToolProvider.getSystemJavaCompiler();
    static final PrintStream SILENT = new PrintStream(OutputStream.nullOutputStream());
    static PrintStream channel;

    /** The main code, and then the tests. */
    static final List<Compilation> compilations = new ArrayList<>();
    static final List<File> libraries = new ArrayList<>();
    /** The files in Maven's output folders, by their paths there. */
    static final Map<String, byte[]> built = new HashMap<>();
    static final Map<String, Path> folders = new HashMap<>();
    /** For each source file, whether compiling it here gives what Maven got. */
    static final Map<String, Boolean> compilesAlike = new HashMap<>();
    /** The `-D` options, which Surefire hands on to the tests. */
    static final List<String> definitions = new ArrayList<>();
    static Map<String, byte[]> adapter;
    static String adapterName;
    static ClassLoader libraryLoader;
    static volatile Thread testing;
    static int runs;

    public static void main(String[] arguments) throws Exception {
        channel = new PrintStream(new FileOutputStream(HELPERS.resolve("channel").toFile()), true, "UTF-8");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        readBuild(Files.readAllLines(Path.of(arguments[0]), StandardCharsets.ISO_8859_1));
        compileAdapter();
        for (String word : arguments) {
            if (word.startsWith("-D")) {
                String[] parts = (word.contains("=") ? word : word + "=true").substring(2).split("=", 2);
                System.setProperty(parts[0], parts[1]);
                definitions.add("-D" + parts[0] + "=" + parts[1]);
            }
        }
        System.setProperty("basedir", System.getProperty("user.dir"));
        System.setIn(InputStream.nullInputStream());
        System.setOut(SILENT);
        System.setErr(SILENT);
        channel.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            if (line.equals("run")) {
                new Thread(MavenServer::answer).start();
            } else {
                stop();
            }
        }
        Runtime.getRuntime().halt(0);
    }

    /** From Java 20 on, only the end of the JVM stops a thread. */
    static void stop() {
        try {
            ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly);
            if (testing != null) {
                Thread.class.getMethod("stop").invoke(testing);
            }
        } catch (ReflectiveOperationException error) {
            Runtime.getRuntime().halt(1);
        }
    }

    static void readBuild(List<String> log) throws IOException {
        for (int at = 1; at < log.size(); at++) {
            if (log.get(at - 1).endsWith("Command line options:")) {
                String line = log.get(at);
                compilations.add(new Compilation(List.of(line.substring(line.indexOf(" -") + 1).split(" +"))));
            }
        }
        for (Compilation compilation : compilations) {
            try (Stream<Path> paths = Files.walk(compilation.output)) {
                for (Path path : (Iterable<Path>) paths.filter(Files::isRegularFile)::iterator) {
                    String name = compilation.output.relativize(path).toString();
                    built.put(name, Files.readAllBytes(path));
                    folders.put(name, compilation.output);
                }
            }
        }
        libraries.addAll(compilations.get(compilations.size() - 1).jars);
    }

    /** Surefire adds the engine and the launcher of JUnit 5 itself. They are beside the rest in the repository. */
    static void compileAdapter() throws IOException {
        String[][] siblings = {
            {"junit-jupiter-api", "junit-jupiter-engine"},
            {"junit-platform-commons", "junit-platform-engine"},
            {"junit-platform-commons", "junit-platform-launcher"},
        };
        for (String[] pair : siblings) {
            for (File jar : List.copyOf(libraries)) {
                File sibling = new File(jar.getPath().replace(pair[0], pair[1]));
                if (!libraries.contains(sibling) && sibling.exists()) {
                    libraries.add(sibling);
                }
            }
        }
        adapterName = libraries.toString().contains("junit-platform-launcher") ? "JUnit5Tests" : "JUnit4Tests";
        List<Path> sources = List.of(HELPERS.resolve("ChosenTests.java"), HELPERS.resolve(adapterName + ".java"));
        adapter = new Compilation(List.of("-classpath", classPath(Stream.of()))).compile(sources, new DiagnosticCollector<>());
        List<URL> urls = new ArrayList<>();
        for (File jar : libraries) {
            urls.add(jar.toURI().toURL());
        }
        libraryLoader = new Loader(Map.copyOf(adapter), new URLClassLoader(urls.toArray(new URL[0]), ClassLoader.getPlatformClassLoader()));
    }

    static String classPath(Stream<Object> first) {
        return Stream.concat(first, libraries.stream()).map(Object::toString).collect(Collectors.joining(":"));
    }

    static void answer() {
        try {
            List<String[]> orders = new ArrayList<>();
            Files.readAllLines(HELPERS.resolve("orders")).forEach(line -> orders.add(line.split("\t")));
            channel.println(run(orders) ? "done" : "unfit");
        } catch (Throwable error) {
            Runtime.getRuntime().halt(1);
        }
    }

    static boolean run(List<String[]> orders) throws Exception {
        Path root = Path.of(orders.get(0)[1]);
        Path base = Path.of(orders.get(1)[1]);
        Map<String, byte[]> files = new HashMap<>(built);
        for (String[] row : orders) {
            if (!row[0].equals("changed")) {
                continue;
            }
            Path source = root.resolve(row[1]);
            Compilation compilation = compilations.stream().filter(own -> own.holds(source)).findFirst().orElse(null);
            if (compilation == null || !compilesAlike.computeIfAbsent(row[1], path -> compilation.isAlike(base.resolve(path)))) {
                return false;
            }
            DiagnosticCollector<JavaFileObject> errors = new DiagnosticCollector<>();
            Map<String, byte[]> classes = compilation.compile(List.of(source), errors);
            if (classes == null) {
                channel.println("error " + describe(errors));
                return true;
            }
            files.putAll(classes);
        }
        boolean isIsolated = orders.stream().anyMatch(row -> row[0].equals("isolate"));
        Loader loader = new Loader(files, libraryLoader);
        String report = isIsolated ? null : runHere(orders, loader);
        // A JVM cannot change its working folder, so here a relative path leads into an earlier view.
        if (isIsolated || loader.usesFiles && report.contains("<failure")) {
            report = runApart(files);
        }
        channel.println(report);
        return true;
    }

    static String describe(DiagnosticCollector<JavaFileObject> errors) {
        Diagnostic<? extends JavaFileObject> first = errors.getDiagnostics().stream()
                .filter(error -> error.getKind() == Diagnostic.Kind.ERROR).findFirst().orElseThrow();
        String place = first.getSource() == null ? "" : first.getSource().getName() + ":" + first.getLineNumber();
        return place + ": error: " + first.getMessage(Locale.ROOT).replace('\n', ' ');
    }

    @SuppressWarnings("unchecked")
    static String runHere(List<String[]> orders, Loader loader) throws Exception {
        Properties properties = (Properties) System.getProperties().clone();
        Locale locale = Locale.getDefault();
        TimeZone zone = TimeZone.getDefault();
        Object tests = libraryLoader.loadClass(adapterName).getConstructor().newInstance();
        FutureTask<String> task = new FutureTask<>(() -> ((Function<List<String[]>, String>) tests).apply(orders));
        testing = new Thread(null, task, "main", 1 << 20);
        testing.setContextClassLoader(loader);
        channel.println("begin " + (runs++ == 0 ? 3000 : 100));
        testing.start();
        testing.join();
        System.setProperties(properties);
        Locale.setDefault(locale);
        TimeZone.setDefault(zone);
        System.setOut(SILENT);
        System.setErr(SILENT);
        return task.get();
    }

    static String runApart(Map<String, byte[]> files) throws Exception {
        channel.println("loading");
        Path own = Files.createTempDirectory("switchback");
        Set<Object> classPath = new LinkedHashSet<>(List.of(own));
        for (Map.Entry<String, byte[]> file : adapter.entrySet()) {
            write(own.resolve(file.getKey()), file.getValue());
        }
        for (Compilation compilation : compilations) {
            classPath.add(compilation.output);
        }
        for (Map.Entry<String, byte[]> file : files.entrySet()) {
            write(folders.getOrDefault(file.getKey(), own).resolve(file.getKey()), file.getValue());
        }
        Path report = own.resolve("report.xml");
        String java = System.getProperty("java.home") + "/bin/java";
        String folder = System.getProperty("basedir");
        List<String> command = new ArrayList<>(List.of(java, "-ea", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dbasedir=" + folder));
        command.addAll(definitions);
        command.addAll(List.of("-cp", classPath(classPath.stream()), "ChosenTests", adapterName, HELPERS + "/orders", report.toString()));
        channel.println("begin 1500");
        new ProcessBuilder(command).directory(new File(folder)).redirectInput(new File("/dev/null"))
                .redirectErrorStream(true).redirectOutput(ProcessBuilder.Redirect.DISCARD).start().waitFor();
        return Files.exists(report) ? Files.readString(report) : "";
    }

    static Path write(Path path, byte[] content) throws IOException {
        Files.createDirectories(path.getParent());
        return Files.write(path, content);
    }

    /** Loads classes from memory. A resource is written to where Maven would have put it. */
    static class Loader extends ClassLoader {
        final Map<String, byte[]> files;
        volatile boolean usesFiles;

        Loader(Map<String, byte[]> files, ClassLoader parent) {
            super(parent);
            this.files = files;
            setDefaultAssertionStatus(true);
        }

        @Override
        protected Class<?> findClass(String name) throws ClassNotFoundException {
            byte[] code = files.get(name.replace('.', '/') + ".class");
            if (code == null) {
                throw new ClassNotFoundException(name);
            }
            String text = new String(code, StandardCharsets.ISO_8859_1);
            usesFiles |= text.contains("java/io/File") || text.contains("java/nio/file") || text.contains("java/lang/Process");
            return defineClass(name, code, 0, code.length);
        }

        @Override
        protected URL findResource(String name) {
            boolean isKnown = files.containsKey(name) && folders.containsKey(name);
            // Code that asks for a folder means to list it.
            usesFiles |= !isKnown && files.keySet().stream().anyMatch(path -> path.startsWith(name));
            try {
                return isKnown ? write(folders.get(name).resolve(name), files.get(name)).toUri().toURL() : null;
            } catch (IOException error) {
                usesFiles = true;
                return null;
            }
        }

        @Override
        protected Enumeration<URL> findResources(String name) {
            return Collections.enumeration(Stream.ofNullable(findResource(name)).collect(Collectors.toList()));
        }
    }

    /** One of Maven's calls of the compiler, to be made again with the built classes in memory. */
    static class Compilation extends ForwardingJavaFileManager<StandardJavaFileManager> {
        final List<String> options = new ArrayList<>(List.of("-proc:none", "-implicit:none"));
        final List<File> jars = new ArrayList<>();
        List<String> sourceFolders = List.of();
        Path output;
        Map<String, byte[]> compiled;

        Compilation(List<String> words) throws IOException {
            super(JAVAC.getStandardFileManager(null, null, null));
            for (int at = 0; at < words.size(); at++) {
                switch (words.get(at)) {
                    case "-d":
                        output = Path.of(words.get(++at));
                        break;
                    case "-classpath":
                        Stream.of(words.get(++at).split(":")).map(File::new).filter(File::isFile).forEach(jars::add);
                        break;
                    case "-sourcepath":
                        sourceFolders = List.of(words.get(++at).split(":"));
                        break;
                    case "-s":
                        at++;
                        break;
                    default:
                        // Old versions of the plug-in list the source files too.
                        if (!words.get(at).endsWith(".java")) {
                            options.add(words.get(at));
                        }
                }
            }
            fileManager.setLocation(StandardLocation.CLASS_PATH, jars);
        }

        boolean holds(Path source) {
            return sourceFolders.stream().anyMatch(source::startsWith);
        }

        /** If not, an annotation processor or another plug-in has had a hand in it. */
        boolean isAlike(Path source) {
            Map<String, byte[]> classes = compile(List.of(source), new DiagnosticCollector<>());
            return classes != null && classes.entrySet().stream().allMatch(own -> Arrays.equals(own.getValue(), built.get(own.getKey())));
        }

        /** The class files, or null if the sources do not compile. */
        Map<String, byte[]> compile(List<Path> sources, DiagnosticCollector<JavaFileObject> errors) {
            compiled = new HashMap<>();
            Iterable<? extends JavaFileObject> units = fileManager.getJavaFileObjects(sources.toArray(new Path[0]));
            return JAVAC.getTask(null, this, errors, options, null, units).call() ? compiled : null;
        }

        @Override
        public Iterable<JavaFileObject> list(Location location, String name, Set<JavaFileObject.Kind> kinds, boolean recurse)
                throws IOException {
            List<JavaFileObject> found = new ArrayList<>();
            String folder = name.isEmpty() ? "" : name.replace('.', '/') + "/";
            for (String path : location == StandardLocation.CLASS_PATH ? built.keySet() : Set.<String>of()) {
                if (path.startsWith(folder) && path.endsWith(".class") && path.indexOf('/', folder.length()) < 0) {
                    found.add(new ClassFile(path));
                }
            }
            super.list(location, name, kinds, recurse).forEach(found::add);
            return found;
        }

        @Override
        public String inferBinaryName(Location location, JavaFileObject file) {
            if (file instanceof ClassFile) {
                return ((ClassFile) file).path.replaceAll("\\.class$", "").replace('/', '.');
            }
            return super.inferBinaryName(location, file);
        }

        @Override
        public JavaFileObject getJavaFileForOutput(Location location, String name, JavaFileObject.Kind kind, FileObject sibling) {
            return new ClassFile(name.replace('.', '/') + ".class");
        }

        class ClassFile extends SimpleJavaFileObject {
            final String path;

            ClassFile(String path) {
                super(URI.create("memory:/class"), Kind.CLASS);
                this.path = path;
            }

            @Override
            public InputStream openInputStream() {
                return new ByteArrayInputStream(built.get(path));
            }

            @Override
            public OutputStream openOutputStream() {
                return new ByteArrayOutputStream() {
                    @Override
                    public void close() {
                        compiled.put(path, toByteArray());
                    }
                };
            }
        }
    }
}
