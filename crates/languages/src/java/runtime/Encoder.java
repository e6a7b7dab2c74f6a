// Turns values into tokens. These are members of the recorder's class.

import java.lang.Boolean;
import java.lang.Byte;
import java.lang.Character;
import java.lang.Class;
import java.lang.Double;
import java.lang.Enum;
import java.lang.Float;
import java.lang.Long;
import java.lang.Number;
import java.lang.ReflectiveOperationException;
import java.lang.Short;
import java.lang.StringBuffer;
import java.lang.StringBuilder;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Optional;
import java.util.PriorityQueue;
import java.util.SortedMap;
import java.util.SortedSet;

class Recorder {
    private static final String PACKAGE = Recorder.class.getName().replaceAll("[^.]*$", "");
    private static final int MOST_TOKENS = 4000;
    private static final int DEEPEST = 40;

    /** Takes the function's number, and then its arguments. */
    static void record(Object... call) {
        long start = System.nanoTime();
        try {
            Encoder encoder = new Encoder(true);
            encoder.group("tuple", 0, "", Arrays.asList(call).subList(1, call.length));
            write("call " + call[0] + " " + String.join(" ", encoder.tokens));
        } catch (Throwable anything) {
            // Nothing that goes wrong here may reach the test.
            return;
        } finally {
            calls.get(call[0]).nanosecondsRecording += System.nanoTime() - start;
        }
    }

    private static String hex(byte[] bytes) {
        StringBuilder digits = new StringBuilder();
        for (byte each : bytes) {
            digits.append(Character.forDigit(each >> 4 & 15, 16)).append(Character.forDigit(each & 15, 16));
        }
        return digits.toString();
    }

    private static String hex(String text) {
        return hex(text.getBytes(StandardCharsets.UTF_8));
    }

    /** The binary name of a class, without its package if that is this one. */
    private static String nameOf(Class<?> type) {
        if (type.isArray()) {
            return nameOf(type.getComponentType()) + "[]";
        }
        String name = type.getName();
        boolean isInPackage = name.startsWith(PACKAGE) && name.indexOf('.', PACKAGE.length()) < 0;
        return isInPackage ? name.substring(PACKAGE.length()) : name;
    }

    private static boolean isBuiltIn(Class<?> type) {
        return type.getName().matches("(java|javax|jdk|sun|com\\.sun)\\..*");
    }

    private static boolean isRecord(Class<?> type) {
        return type.getSuperclass() != null && type.getSuperclass().getName().equals("java.lang.Record");
    }

    /** The fields of an object, or null if they do not hold all of it, as with a lambda or a mock. */
    private static List<Field> fieldsOf(Class<?> type) {
        if (isBuiltIn(type) || type.isSynthetic() || type.getName().matches(".*\\$(\\$|Mock|Proxy).*")) {
            return null;
        }
        List<Field> fields = new ArrayList<>();
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                int modifiers = field.getModifiers();
                if (Modifier.isStatic(modifiers) || isBuiltIn(owner) && Modifier.isTransient(modifiers)) {
                    continue;
                } else if (isBuiltIn(owner)) {
                    return null;
                }
                field.setAccessible(true);
                fields.add(field);
            }
        }
        return fields;
    }

    private static String nameOf(Field field) {
        boolean isPrivate = (field.getModifiers() & (Modifier.PRIVATE | Modifier.PROTECTED)) != 0;
        // A constructor may have checked what a final field holds.
        return (isPrivate || Modifier.isFinal(field.getModifiers()) ? "-" : "") + field.getName();
    }

    /** Tokens that are ready, among values that are not. */
    private static final class Tokens {
        final String text;

        Tokens(String text) {
            this.text = text;
        }
    }

    private static final class Encoder {
        final List<String> tokens = new ArrayList<>();
        private final Map<Object, Integer> ids = new IdentityHashMap<>();
        private final boolean isForReplay;
        private int depth;

        Encoder(boolean isForReplay) {
            this.isForReplay = isForReplay;
        }

        void group(String kind, int id, String label, Collection<?> items) throws ReflectiveOperationException {
            if (++depth > DEEPEST) {
                throw new GiveUp();
            }
            tokens.add("[" + kind + ":" + id + ":" + hex(label));
            for (Object item : items) {
                add(item);
            }
            tokens.add("]");
            depth--;
        }

        void add(Object value) throws ReflectiveOperationException {
            String token = scalar(value);
            if (tokens.size() > MOST_TOKENS || token != null && token.length() > 200000) {
                throw new GiveUp();
            } else if (token != null) {
                tokens.add(token);
            } else if (ids.containsKey(value)) {
                tokens.add("^" + ids.get(value));
            } else {
                ids.put(value, ids.size() + 1);
                addParts(value, ids.size());
                // Two outcomes may share their parts differently and still be the same, so only a cycle is kept.
                if (!isForReplay || tokens.get(tokens.size() - 1).equals("?")) {
                    ids.remove(value);
                }
            }
        }

        /** Null if the value has parts. */
        private static String scalar(Object value) {
            if (value == null) {
                return "n";
            } else if (value instanceof Tokens) {
                return ((Tokens) value).text;
            } else if (value instanceof Boolean) {
                return (Boolean) value ? "t" : "f";
            } else if (value instanceof Integer || value instanceof Double) {
                return (value instanceof Integer ? "i" : "d") + value;
            } else if (value instanceof Long || value instanceof Short || value instanceof Byte
                    || value instanceof Float) {
                // A cast keeps the type of the number.
                String cast = hex(value.getClass().getSimpleName().toLowerCase(java.util.Locale.ROOT));
                return "[new:0:" + cast + (value instanceof Float ? " d" : " i") + value + " ]";
            } else if (value instanceof String || value instanceof Character) {
                return (value instanceof String ? "s" : "c") + hex(value.toString());
            } else if (value instanceof byte[]) {
                return "b" + hex((byte[]) value);
            }
            return atom(value);
        }

        private static String atom(Object value) {
            String name = value.getClass().getName();
            String code;
            if (value instanceof Enum || value instanceof Class) {
                code = value instanceof Class
                    ? nameOf((Class<?>) value) + ".class"
                    : nameOf(((Enum<?>) value).getDeclaringClass()) + "." + ((Enum<?>) value).name();
                return "x" + hex(code.replace('$', '.')) + ":" + hex(code);
            } else if (value.getClass() == BigDecimal.class || value.getClass() == BigInteger.class) {
                code = "new " + name + "(\"" + value + "\")";
            } else if (name.matches("java\\.time\\.(\\w*(Date|Time)|Instant|Duration|Period|Year|YearMonth)")) {
                code = name + ".parse(\"" + value + "\")";
            } else if (name.equals("java.util.UUID")) {
                code = name + ".fromString(\"" + value + "\")";
            } else {
                return null;
            }
            return "x" + hex(code) + ":" + hex(code);
        }

        private void addParts(Object value, int id) throws ReflectiveOperationException {
            Class<?> type = value.getClass();
            List<Object> items = new ArrayList<>();
            if (type.isArray()) {
                for (int index = 0; index < Array.getLength(value) && index <= MOST_TOKENS; index++) {
                    items.add(Array.get(value, index));
                }
                group("list", id, nameOf(type), items);
            } else if (value instanceof StringBuilder || value instanceof StringBuffer) {
                group("new", id, nameOf(type), Arrays.asList(value.toString()));
            } else if (value instanceof Optional) {
                ((Optional<?>) value).ifPresent(items::add);
                group("optional", id, "", items);
            } else if (!isBuiltIn(type)) {
                addObject(value, id);
            } else if (isForReplay && hasOwnOrder(value)) {
                tokens.add("?");
            } else if (value instanceof Collection) {
                String kind = value instanceof Set ? "set" : "list";
                group(kind, id, isForReplay ? nameOf(type) : "", (Collection<?>) value);
            } else if (value instanceof Map) {
                for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
                    items.add(entry.getKey());
                    items.add(entry.getValue());
                }
                group("map", id, isForReplay ? nameOf(type) : "", items);
            } else if (value instanceof Number && !isForReplay) {
                add(value.toString());
            } else {
                tokens.add("?");
            }
        }

        private static boolean hasOwnOrder(Object value) {
            return value instanceof SortedSet && ((SortedSet<?>) value).comparator() != null
                || value instanceof SortedMap && ((SortedMap<?, ?>) value).comparator() != null
                || value instanceof PriorityQueue && ((PriorityQueue<?>) value).comparator() != null;
        }

        private void addObject(Object value, int id) throws ReflectiveOperationException {
            Class<?> type = value.getClass();
            List<Field> fields = fieldsOf(type);
            if (fields == null) {
                tokens.add("?");
                return;
            }
            List<Object> items = new ArrayList<>();
            for (Field field : fields) {
                if (!isRecord(type)) {
                    items.add(nameOf(field));
                }
                items.add(field.get(value));
            }
            group(isRecord(type) ? "new" : "object", id, nameOf(type), items);
        }
    }
}
