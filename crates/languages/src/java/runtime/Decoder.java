// Turns tokens into values, and makes samples of types. These are members of the recorder's class.

import java.lang.CharSequence;
import java.lang.ClassNotFoundException;
import java.lang.Exception;
import java.lang.reflect.Constructor;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.lang.reflect.WildcardType;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;

class Recorder {
    private static final Class<?>[] PRIMITIVES = {
        boolean.class, char.class, byte.class, short.class, int.class, long.class, float.class, double.class
    };

    private static byte[] unhex(String digits) {
        byte[] bytes = new byte[digits.length() / 2];
        for (int index = 0; index < bytes.length; index++) {
            bytes[index] = (byte) Integer.parseInt(digits.substring(2 * index, 2 * index + 2), 16);
        }
        return bytes;
    }

    private static String textOf(String digits) {
        return new String(unhex(digits), StandardCharsets.UTF_8);
    }

    /** The inverse of `nameOf`. */
    private static Class<?> classNamed(String name) throws ClassNotFoundException {
        if (name.endsWith("[]")) {
            return Array.newInstance(classNamed(name.substring(0, name.length() - 2)), 0).getClass();
        }
        for (Class<?> primitive : PRIMITIVES) {
            if (primitive.getName().equals(name)) {
                return primitive;
            }
        }
        return Class.forName(name.contains(".") ? name : PACKAGE + name);
    }

    /** Throws if the tokens cannot be built. Reflection later refuses a value that has the wrong type. */
    private static final class Decoder {
        // Whether a field that could not be copied was left null.
        boolean hasGaps;
        private final LinkedList<String> tokens;
        private final Map<String, Object> made = new HashMap<>();

        Decoder(List<String> tokens) {
            this.tokens = new LinkedList<>(tokens);
        }

        /** Whether the open group goes on. If not, it is closed. */
        private boolean hasItem() {
            if (tokens.getFirst().equals("]")) {
                tokens.removeFirst();
                return false;
            }
            return true;
        }

        List<Object> items() throws Exception {
            List<Object> items = new ArrayList<>();
            while (hasItem()) {
                items.add(value());
            }
            return items;
        }

        private Object value() throws Exception {
            String token = tokens.removeFirst();
            String rest = token.substring(1);
            switch (token.charAt(0)) {
                case 'n': return null;
                case 't': return true;
                case 'f': return false;
                case 'i': return Integer.valueOf(rest);
                case 'd': return Double.valueOf(rest.replace("inf", "Infinity"));
                // Code that compares strings by identity sees a test's literals as interned.
                case 's': return textOf(rest).intern();
                case 'c': return textOf(rest).charAt(0);
                case 'b': return unhex(rest);
                case 'x': return atom(textOf(rest.split(":")[1]));
                case '^': return Optional.ofNullable(made.get(rest)).get();
                case '[': return group(rest.split(":", -1));
                default: throw new GiveUp();
            }
        }

        private static Object atom(String code) throws Exception {
            String[] parts = code.split("\\(\"|\"\\)");
            if (code.startsWith("new ")) {
                return classNamed(parts[0].substring(4)).getConstructor(String.class).newInstance(parts[1]);
            }
            int dot = parts[0].lastIndexOf('.');
            Class<?> owner = classNamed(code.substring(0, dot));
            if (code.endsWith(".class")) {
                return owner;
            } else if (owner.isEnum()) {
                return Enum.valueOf((Class) owner, code.substring(dot + 1));
            } else if (owner == UUID.class) {
                return UUID.fromString(parts[1]);
            }
            return owner.getMethod("parse", CharSequence.class).invoke(null, parts[1]);
        }

        /** Takes the group's kind, id and label. */
        private Object group(String[] heading) throws Exception {
            String id = heading[1];
            String label = textOf(heading[2]);
            switch (heading[0]) {
                case "object": return object(id, classNamed(label));
                case "new": return remember(id, construct(classNamed(label)));
                case "optional": return remember(id, items().stream().findFirst());
                case "map": return entries((Map<Object, Object>) remember(id, empty(label, new LinkedHashMap<>())));
                case "set": return members(remember(id, empty(label, new LinkedHashSet<>())));
                default: return list(id, label);
            }
        }

        private Object remember(String id, Object value) {
            made.put(id, value);
            return value;
        }

        private static Object empty(String className, Object otherwise) {
            try {
                return classNamed(className).getConstructor().newInstance();
            } catch (ReflectiveOperationException error) {
                return otherwise;
            }
        }

        private Object list(String id, String label) throws Exception {
            if (label.endsWith("[]")) {
                return remember(id, array(classNamed(label)));
            }
            return members(remember(id, empty(label, new ArrayList<>())));
        }

        private Object members(Object collection) throws Exception {
            ((Collection<Object>) collection).addAll(items());
            return collection;
        }

        private Object entries(Map<Object, Object> map) throws Exception {
            while (hasItem()) {
                map.put(value(), value());
            }
            return map;
        }

        private Object array(Class<?> type) throws Exception {
            List<Object> items = items();
            Object array = Array.newInstance(type.getComponentType(), items.size());
            for (int index = 0; index < items.size(); index++) {
                Array.set(array, index, items.get(index));
            }
            return array;
        }

        private Object construct(Class<?> type) throws Exception {
            if (type.isPrimitive()) {
                String digits = tokens.removeFirst().substring(1).replace("inf", "Infinity");
                tokens.removeFirst();
                return boxed(type).getMethod("valueOf", String.class).invoke(null, digits);
            }
            Object[] arguments = items().toArray();
            for (Constructor<?> constructor : constructorsOf(type)) {
                if (fits(constructor.getParameterTypes(), arguments)) {
                    return constructor.newInstance(arguments);
                }
            }
            throw new GiveUp();
        }

        private static boolean fits(Class<?>[] types, Object[] arguments) {
            boolean fits = types.length == arguments.length;
            for (int index = 0; fits && index < types.length; index++) {
                Object argument = arguments[index];
                fits = argument == null ? !types[index].isPrimitive() : boxed(types[index]).isInstance(argument);
            }
            return fits;
        }

        /** Ignores the fields that this version of the class lacks, but needs all that it has. */
        private Object object(String id, Class<?> type) throws Exception {
            Field allocator = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            allocator.setAccessible(true);
            Method allocate = allocator.getType().getMethod("allocateInstance", Class.class);
            Object object = remember(id, allocate.invoke(allocator.get(null), type));
            List<Field> missing = fieldsOf(type);
            while (hasItem()) {
                Object name = value();
                boolean isGap = tokens.getFirst().equals("?");
                hasGaps |= isGap;
                Object item = isGap ? tokens.removeFirst() : value();
                Field field = missing.stream().filter(each -> nameOf(each).equals(name)).findFirst().orElse(null);
                if (missing.remove(field) && !isGap) {
                    field.set(object, item);
                }
            }
            if (!missing.isEmpty()) {
                throw new GiveUp();
            }
            return object;
        }
    }

    private static Class<?> boxed(Class<?> type) {
        return type.isPrimitive() ? Array.get(Array.newInstance(type, 1), 0).getClass() : type;
    }

    /** The constructors that other classes may call, in an order that every process agrees on. */
    private static List<Constructor<?>> constructorsOf(Class<?> type) {
        List<Constructor<?>> constructors = new ArrayList<>();
        for (Constructor<?> constructor : isBuiltIn(type) ? type.getConstructors() : type.getDeclaredConstructors()) {
            if (!constructor.isSynthetic() && (isRecord(type) || !Modifier.isPrivate(constructor.getModifiers()))) {
                constructor.setAccessible(true);
                constructors.add(constructor);
            }
        }
        constructors.sort(Comparator.comparing(Object::toString));
        return constructors;
    }

    private static Class<?> erased(Type type) {
        if (type instanceof ParameterizedType) {
            return erased(((ParameterizedType) type).getRawType());
        } else if (type instanceof GenericArrayType) {
            return Array.newInstance(erased(((GenericArrayType) type).getGenericComponentType()), 0).getClass();
        } else if (type instanceof WildcardType) {
            return erased(((WildcardType) type).getUpperBounds()[0]);
        }
        return type instanceof TypeVariable ? erased(((TypeVariable<?>) type).getBounds()[0]) : (Class<?>) type;
    }

    /** Makes the tokens of values that any caller could make. Each `turn` picks other constants and constructors. */
    private static final class Sampler {
        private static final Object[] SCALARS = {
            "a", 1, 1.0, 1L, false, 'a', 1.0f, (short) 1, (byte) 1, new byte[] {'a'}, BigDecimal.ONE, BigInteger.ONE,
            java.time.LocalDate.of(2020, 1, 15), java.time.Duration.ofSeconds(1)
        };
        private static final Class<?>[] CONTAINERS = {
            ArrayList.class, LinkedList.class, LinkedHashSet.class, TreeSet.class, LinkedHashMap.class, TreeMap.class
        };
        private final int turn;

        Sampler(int turn) {
            this.turn = turn;
        }

        String group(String kind, String label, Type[] types, int depth) {
            StringBuilder tokens = new StringBuilder("[" + kind + ":0:" + hex(label) + " ");
            for (Type type : types) {
                tokens.append(depth > 4 ? "?" : sample(type, depth + 1)).append(' ');
            }
            return tokens + "]";
        }

        private String sample(Type type, int depth) {
            Class<?> raw = erased(type);
            for (Object scalar : SCALARS) {
                if (boxed(raw).isInstance(scalar)) {
                    return Encoder.scalar(scalar);
                }
            }
            if (raw.isEnum() && raw.getEnumConstants().length > 0) {
                return Encoder.scalar(raw.getEnumConstants()[turn % raw.getEnumConstants().length]);
            } else if (raw.isArray()) {
                Type item = type instanceof GenericArrayType
                    ? ((GenericArrayType) type).getGenericComponentType()
                    : raw.getComponentType();
                return group("list", nameOf(raw), new Type[] {item}, depth);
            } else if (raw == StringBuilder.class) {
                return group("new", nameOf(raw), new Type[] {String.class}, depth);
            }
            return isBuiltIn(raw) ? container(type, depth) : constructed(raw, depth);
        }

        private String container(Type type, int depth) {
            if (!(type instanceof ParameterizedType)) {
                return "?";
            }
            Type[] items = ((ParameterizedType) type).getActualTypeArguments();
            for (Class<?> container : CONTAINERS) {
                if (erased(type).isAssignableFrom(container)) {
                    String kind = items.length == 2 ? "map" : Set.class.isAssignableFrom(container) ? "set" : "list";
                    return group(kind, nameOf(container), items, depth);
                }
            }
            return erased(type) == Optional.class ? group("optional", "", items, depth) : "?";
        }

        private String constructed(Class<?> type, int depth) {
            List<String> calls = new ArrayList<>();
            for (Constructor<?> constructor : constructorsOf(type)) {
                String call = group("new", nameOf(type), constructor.getGenericParameterTypes(), depth + 1);
                if (!call.contains("?") && !Modifier.isAbstract(type.getModifiers())) {
                    calls.add(call);
                }
            }
            return calls.isEmpty() ? "?" : calls.get(turn % calls.size());
        }
    }
}
