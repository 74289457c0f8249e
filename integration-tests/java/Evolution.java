import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeSet;
import org.apache.avro.Conversions;
import org.apache.avro.LogicalTypes;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/** What Java's checker and Java's decoder make of a writer and a reader. */
final class Evolution {
    private static final GenericData DATA = new GenericData();
    private static final GenericData TIMES = new GenericData();

    static {
        DATA.setFastReaderEnabled(false);
        List.of(new TimeConversions.DateConversion(), new TimeConversions.TimeMillisConversion(),
                new TimeConversions.TimeMicrosConversion(), new TimeConversions.TimestampMillisConversion(),
                new TimeConversions.TimestampMicrosConversion(), new TimeConversions.LocalTimestampMillisConversion())
            .forEach(TIMES::addLogicalTypeConversion);
    }

    private Evolution() {}

    /** The checker's reasons, the first failure on random records, and the examples that are not as claimed. */
    static Map<String, Object> judge(Schema writer, Schema reader, JsonNode examples) throws IOException {
        Map<String, Object> answer = new HashMap<>();
        TreeSet<String> kinds = new TreeSet<>();
        try {
            SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getResult().getIncompatibilities()
                .forEach(it -> kinds.add(it.getType().name()));
        } catch (RuntimeException ambiguous) {
            kinds.add("AMBIGUOUS_ALIAS");
        }
        answer.put("kinds", kinds);
        Random random = new Random(1);
        for (int i = 0; i < 30 && kinds.isEmpty(); i++) {
            ByteArrayOutputStream datum = new ByteArrayOutputStream();
            write(writer, EncoderFactory.get().directBinaryEncoder(datum, null), random, 0);
            if (read(writer, reader, datum.toByteArray()) instanceof Exception failure) {
                answer.put("failure", failure.toString());
            }
        }
        List<String> unconfirmed = new ArrayList<>();
        for (JsonNode example : examples) {
            byte[] datum = HexFormat.of().parseHex(example.get("hex").asText());
            Object value = read(writer, reader, datum);
            String path = example.get("path").asText();
            boolean isAsClaimed = value instanceof Exception
                ? example.get("fails").asBoolean()
                : !example.get("fails").asBoolean()
                    && holds(reader, value, path.isEmpty() ? List.of() : List.of(path.split("\\.")), example.get("read"));
            if (!isAsClaimed || read(writer, writer, datum) instanceof Exception) {
                unconfirmed.add(String.valueOf(value));
            }
        }
        answer.put("unconfirmed", unconfirmed);
        return answer;
    }

    /**
     * Java 1.12.2 judges a collection's count by the size of the reader's items, and so refuses sound datums whose items
     * are promoted to float or double unless more bytes follow.
     */
    static byte[] padded(byte[] datum) {
        return java.util.Arrays.copyOf(datum, 8 * datum.length + 64);
    }

    private static Object read(Schema writer, Schema reader, byte[] datum) {
        try {
            return new GenericDatumReader<Object>(writer, reader, DATA).read(null, DecoderFactory.get().binaryDecoder(padded(datum), null));
        } catch (IOException | RuntimeException failure) {
            return failure;
        }
    }

    private static boolean holds(Schema schema, Object value, List<String> path, JsonNode claim) {
        if (schema.isUnion()) {
            return holds(schema.getTypes().get(DATA.resolveUnion(schema, value)), value, path, claim);
        } else if (value instanceof List<?> items) {
            return items.stream().anyMatch(it -> holds(schema.getElementType(), it, path, claim));
        } else if (value instanceof Map<?, ?> map) {
            return map.values().stream().anyMatch(it -> holds(schema.getValueType(), it, path, claim));
        } else if (value instanceof GenericRecord record && !path.isEmpty()) {
            return holds(schema.getField(path.get(0)).schema(), record.get(path.get(0)), path.subList(1, path.size()), claim);
        } else if (value == null || claim.isNull()) {
            return value == null && claim.isNull();
        } else if (value instanceof ByteBuffer bytes) {
            return claim.asText().equals(schema.getLogicalType() instanceof LogicalTypes.Decimal decimal
                ? new BigDecimal(new BigInteger(bytes.array(), 0, bytes.limit()), decimal.getScale()).toPlainString()
                : "0x" + HexFormat.of().formatHex(bytes.array(), 0, bytes.limit()));
        } else if (claim.isNumber()) {
            return value instanceof Number number && number.doubleValue() == claim.asDouble();
        }
        var logical = schema.getLogicalType();
        Object meant = logical == null ? value : Conversions.convertToLogicalType(value, schema, logical, TIMES.getConversionFor(logical));
        return meant instanceof Instant ? meant.equals(Instant.parse(claim.asText()))
            : meant instanceof LocalDateTime ? meant.equals(LocalDateTime.parse(claim.asText()))
            : meant instanceof LocalDate ? meant.equals(LocalDate.parse(claim.asText()))
            : meant instanceof LocalTime ? meant.equals(LocalTime.parse(claim.asText()))
            : meant.toString().equals(claim.asText());
    }

    /** Deep down, unions take null and collections are empty, so that recursion ends. */
    private static void write(Schema schema, Encoder out, Random random, int depth) throws IOException {
        switch (schema.getType()) {
            case RECORD -> {
                for (Schema.Field field : schema.getFields()) {
                    write(field.schema(), out, random, depth + 1);
                }
            }
            case UNION -> {
                Integer nothing = schema.getIndexNamed("null");
                int index = depth > 6 && nothing != null ? nothing : random.nextInt(schema.getTypes().size());
                out.writeIndex(index);
                write(schema.getTypes().get(index), out, random, depth);
            }
            case ARRAY, MAP -> {
                if (depth <= 6) {
                    out.writeLong(1);
                    boolean isMap = schema.getType() == Schema.Type.MAP;
                    if (isMap) {
                        out.writeString("k");
                    }
                    write(isMap ? schema.getValueType() : schema.getElementType(), out, random, depth);
                }
                out.writeLong(0);
            }
            case ENUM -> out.writeEnum(random.nextInt(schema.getEnumSymbols().size()));
            case FIXED -> out.writeFixed(new byte[schema.getFixedSize()]);
            case STRING, BYTES -> out.writeString("a");
            case FLOAT -> out.writeFloat(1);
            case DOUBLE -> out.writeDouble(1);
            case NULL -> out.writeNull();
            default -> out.writeLong(0);
        }
    }

    /** Random datums of the writer in hex, and how many of them the reader fails on. */
    static Map<String, Object> failures(Schema writer, Schema reader) throws IOException {
        List<String> datums = new ArrayList<>();
        Random random = new Random(1);
        int failures = 0;
        for (int i = 0; i < 8; i++) {
            ByteArrayOutputStream datum = new ByteArrayOutputStream();
            Resolving.write(writer, EncoderFactory.get().directBinaryEncoder(datum, null), random, 0);
            datums.add(HexFormat.of().formatHex(datum.toByteArray()));
            failures += read(writer, reader, datum.toByteArray()) instanceof Exception ? 1 : 0;
        }
        return Map.of("datums", datums, "failures", failures);
    }
}
