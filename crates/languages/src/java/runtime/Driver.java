// Calls the probed functions on request. These are members of the recorder's class.

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.FileReader;
import java.io.PrintStream;
import java.lang.LinkageError;
import java.lang.VirtualMachineError;
import java.lang.reflect.Executable;
import java.lang.reflect.InvocationTargetException;
import java.util.Iterator;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.BaseStream;
import java.util.stream.Collectors;

class Recorder {
    // Each is a function's number, its class, its name and the simple names of its parameters' types.
    private static final String[] TARGETS = {"$targets"};
    // The exceptions that the virtual machine throws on behalf of the code that it runs.
    private static final String FAULTS =
        "(NullPointer|ArrayIndexOutOfBounds|Arithmetic|ClassCast|NegativeArraySize|ArrayStore)Exception";
    private static final Map<String, Executable> targets = new HashMap<>();
    private static int samples;

    /** Answers requests until switchback closes the pipe. */
    static void serve() throws Exception {
        String folder = System.getenv("SWITCHBACK_DRIVER");
        try (BufferedReader requests = new BufferedReader(new FileReader(folder + "/requests"));
                PrintStream replies = new PrintStream(new FileOutputStream(folder + "/replies"), true)) {
            sites = ConcurrentHashMap.newKeySet();
            findTargets();
            System.setErr(new PrintStream(new FileOutputStream("/dev/null")));
            replies.println("ready");
            ExecutorService worker = Executors.newSingleThreadExecutor();
            for (String line = requests.readLine(); line != null; line = requests.readLine()) {
                List<String> request = Arrays.asList(line.split(" "));
                try {
                    replies.println(worker.submit(() -> answer(request)).get(2, TimeUnit.SECONDS));
                } catch (TimeoutException error) {
                    worker.shutdownNow();
                    worker = Executors.newSingleThreadExecutor();
                    replies.println("stuck");
                } catch (Exception error) {
                    replies.println("unfit");
                }
            }
        }
    }

    private static void findTargets() {
        for (String target : TARGETS) {
            String[] words = target.split(" ", 4);
            try {
                Class<?> owner = classNamed(words[1]);
                Executable[] members =
                    words[2].equals("new") ? owner.getDeclaredConstructors() : owner.getDeclaredMethods();
                for (Executable member : members) {
                    boolean isNamed = member instanceof Constructor || member.getName().equals(words[2]);
                    if (isNamed && !member.isSynthetic() && signatureOf(member).equals(words[3])) {
                        member.setAccessible(true);
                        targets.put(words[0], member);
                    }
                }
            } catch (ClassNotFoundException | LinkageError error) {
                // Its requests are answered as unfit.
                continue;
            }
        }
    }

    private static String signatureOf(Executable member) {
        return Arrays.stream(member.getGenericParameterTypes())
            .map(Recorder::simpleName)
            .collect(Collectors.joining(","));
    }

    private static String simpleName(Type type) {
        if (type instanceof GenericArrayType) {
            return simpleName(((GenericArrayType) type).getGenericComponentType()) + "[]";
        }
        return type instanceof TypeVariable ? type.getTypeName() : erased(type).getSimpleName();
    }

    private static boolean hasReceiver(Executable target) {
        return target instanceof Method && !Modifier.isStatic(target.getModifiers());
    }

    private static String answer(List<String> request) throws Exception {
        Executable target = targets.get(request.get(0));
        if (request.get(1).equals("sample")) {
            List<Type> types = new ArrayList<>(Arrays.asList(target.getGenericParameterTypes()));
            if (hasReceiver(target)) {
                types.add(0, target.getDeclaringClass());
            }
            return new Sampler(samples++).group("tuple", "", types.toArray(new Type[0]), 0);
        }
        steps = 0;
        Decoder decoder = new Decoder(request.subList(2, request.size()));
        List<Object> arguments = decoder.items();
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        System.setOut(new PrintStream(printed, true));
        sites = ConcurrentHashMap.newKeySet();
        String status = "returned";
        Object result;
        try {
            result = call(target, arguments);
        } catch (InvocationTargetException wrapper) {
            Throwable error = wrapper.getCause();
            if (error instanceof VirtualMachineError) {
                return "stuck";
            }
            status = isDeliberate(error) ? "rejected" : "failed";
            result = error.getClass().getSimpleName();
            if (error instanceof LinkageError || decoder.hasGaps && steps <= MOST_STEPS) {
                return "unfit";
            }
        }
        return steps > MOST_STEPS ? "stuck" : reply(status, result, arguments, printed.toString());
    }

    private static String reply(String status, Object result, List<Object> arguments, String printed) throws Exception {
        String ran = sites.stream().map(Object::toString).collect(Collectors.joining(","));
        Encoder encoder = new Encoder(false);
        encoder.add(result);
        // A result that cannot be seen would pass for the same on both sides.
        if (encoder.tokens.get(0).equals("?")) {
            return "unfit";
        }
        encoder.group("tuple", 0, "", arguments);
        encoder.add(printed);
        return status + " " + ran + " [tuple:0: " + String.join(" ", encoder.tokens) + " ]";
    }

    private static Object call(Executable target, List<Object> arguments) throws Exception {
        if (target instanceof Constructor) {
            return ((Constructor<?>) target).newInstance(arguments.toArray());
        }
        Method method = (Method) target;
        int first = hasReceiver(target) ? 1 : 0;
        Object receiver = hasReceiver(target) ? arguments.get(0) : null;
        Object result = method.invoke(receiver, arguments.subList(first, arguments.size()).toArray());
        if (result instanceof BaseStream) {
            List<Object> items = new ArrayList<>();
            Iterator<?> rest = ((BaseStream<?, ?>) result).iterator();
            while (items.size() < 200 && rest.hasNext()) {
                items.add(rest.next());
            }
            return items;
        }
        return method.getReturnType() == void.class ? new Tokens("_") : result;
    }

    /** Whether the project's own code threw the error, or had it thrown by a check of its arguments. */
    private static boolean isDeliberate(Throwable error) {
        StackTraceElement[] frames = error.getStackTrace();
        if (frames.length == 0 || frames[0].getMethodName().equals("requireNonNull")) {
            return frames.length > 0;
        }
        return !isFramework(frames[0].getClassName()) && !error.getClass().getSimpleName().matches(FAULTS);
    }
}
