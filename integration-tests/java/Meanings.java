import java.io.File;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.IndexedRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.specific.SpecificData;
import org.apache.avro.specific.SpecificDatumReader;
import org.apache.avro.specific.SpecificRecordBase;
import org.apache.avro.util.ClassSecurityValidator;

/** What the leaves of a record mean, by their paths, in one spelling for all the types that can hold a value. */
final class Meanings {
    private static final Map<String, ClassLoader> LOADERS = new HashMap<>();

    private Meanings() {}

    /** Of a datum that a connector wrote. */
    static Map<String, String> ofDatum(Schema schema, byte[] datum) throws IOException {
        return read(new GenericDatumReader<>(schema), datum);
    }

    /** Of a datum as the generated class in a folder reads it. The class itself applies the logical types. */
    static Map<String, String> ofClass(String folder, String name, byte[] datum) throws IOException {
        URL url = new File(folder).toURI().toURL();
        ClassLoader loader = LOADERS.computeIfAbsent(folder, key -> new URLClassLoader(new URL[] {url}));
        Thread.currentThread().setContextClassLoader(loader);
        ClassSecurityValidator.setGlobal(type -> true);
        try {
            SpecificRecordBase empty = (SpecificRecordBase) loader.loadClass(name).getConstructor().newInstance();
            SpecificData data = empty.getSpecificData();
            DatumReader<Object> reader = new SpecificDatumReader<>(empty.getSchema(), empty.getSchema(), data);
            if (reader.read(null, DecoderFactory.get().binaryDecoder(datum, null)).getClass() != empty.getClass()) {
                throw new IOException("the datum was not read into " + name);
            }
            return read(reader, datum);
        } catch (ReflectiveOperationException missing) {
            throw new IOException(missing);
        }
    }

    private static Map<String, String> read(DatumReader<Object> reader, byte[] datum) throws IOException {
        BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(datum, null);
        IndexedRecord record = (IndexedRecord) reader.read(null, decoder);
        if (!decoder.isEnd()) {
            throw new IOException("bytes are left over");
        }
        Map<String, String> leaves = new TreeMap<>();
        add("", record.getSchema(), record, leaves);
        return leaves;
    }

    private static void add(String path, Schema type, Object value, Map<String, String> leaves) {
        if (value == null) {
            return;
        }
        Schema schema = type.isUnion() ? type.getTypes().stream().filter(it -> !it.isNullable()).findFirst().orElseThrow() : type;
        if (value instanceof List<?> items) {
            for (int at = 0; at < items.size(); at++) {
                add(path + "[" + at + "]", schema.getElementType(), items.get(at), leaves);
            }
        } else if (value instanceof IndexedRecord record && !schema.getName().equals("VariableScaleDecimal")) {
            schema.getFields().forEach(it -> add((path.isEmpty() ? "" : path + ".") + it.name(), it.schema(), record.get(it.pos()), leaves));
        } else {
            Object meant = meaning(schema, value);
            leaves.put(path, meant instanceof Number ? new BigDecimal(meant.toString()).stripTrailingZeros().toPlainString() : meant.toString());
        }
    }

    private static Object meaning(Schema schema, Object value) {
        String logical = String.valueOf(schema.getObjectProps().getOrDefault("logicalType", schema.getProp("connect.name")));
        if (value instanceof GenericData.Record decimal) {
            return new BigDecimal(new BigInteger(((ByteBuffer) decimal.get(1)).array()), (Integer) decimal.get(0));
        } else if (value instanceof ByteBuffer bytes) {
            byte[] content = new byte[bytes.remaining()];
            bytes.duplicate().get(content);
            return logical.equals("decimal")
                ? new BigDecimal(new BigInteger(content), ((Number) schema.getObjectProp("scale")).intValue())
                : HexFormat.of().formatHex(content);
        } else if (value instanceof Float number) {
            return number.doubleValue();
        } else if (value instanceof Integer || value instanceof Long) {
            long count = ((Number) value).longValue();
            return switch (logical.replace("io.debezium.time.", "")) {
                case "date", "Date" -> LocalDate.ofEpochDay(count);
                case "time-millis" -> LocalTime.ofNanoOfDay(count * 1_000_000);
                case "MicroTime" -> LocalTime.ofNanoOfDay(count * 1000);
                case "timestamp-millis", "Timestamp" -> Instant.ofEpochMilli(count);
                case "MicroTimestamp" -> Instant.EPOCH.plus(count / 1000, ChronoUnit.MILLIS).plus(count % 1000, ChronoUnit.MICROS);
                default -> value;
            };
        }
        return logical.endsWith("ZonedTimestamp") ? Instant.parse(value.toString()) : value;
    }
}
