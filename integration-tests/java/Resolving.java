import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Random;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/** Random datums of a writer's schema, as Java's resolving reader and its writer bring them to a reader's. */
final class Resolving {
    private static final GenericData DATA = new GenericData().setFastReaderEnabled(false);

    private Resolving() {}

    /** Each datum before and after, in hex. There are none if the pair is not compatible, or if one cannot be read. */
    static List<List<String>> examples(Schema writer, Schema reader) throws IOException {
        List<List<String>> examples = new ArrayList<>();
        Random random = new Random(1);
        try {
            var verdict = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType();
            for (int i = 0; i < 20 && verdict == SchemaCompatibility.SchemaCompatibilityType.COMPATIBLE; i++) {
                ByteArrayOutputStream datum = new ByteArrayOutputStream();
                write(writer, EncoderFactory.get().directBinaryEncoder(datum, null), random, 0);
                byte[] resolved = resolve(writer, reader, datum.toByteArray());
                examples.add(List.of(HexFormat.of().formatHex(datum.toByteArray()), HexFormat.of().formatHex(resolved)));
            }
        } catch (RuntimeException unreadable) {
            return List.of();
        }
        return examples;
    }

    private static byte[] resolve(Schema writer, Schema reader, byte[] datum) throws IOException {
        GenericDatumReader<Object> keepingOrder = new GenericDatumReader<>(writer, reader, DATA) {
            @Override
            protected Object newMap(Object old, int size) {
                return new LinkedHashMap<>();
            }
        };
        Object value = keepingOrder.read(null, DecoderFactory.get().binaryDecoder(Evolution.padded(datum), null));
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        new GenericDatumWriter<>(reader, DATA).write(value, EncoderFactory.get().directBinaryEncoder(out, null));
        return out.toByteArray();
    }

    /** Numbers are small enough for a float, as Java would round larger ones where reschema refuses them. */
    static void write(Schema schema, Encoder out, Random random, int depth) throws IOException {
        switch (schema.getType()) {
            case RECORD -> {
                for (Schema.Field field : schema.getFields()) {
                    write(field.schema(), out, random, depth + 1);
                }
            }
            case UNION -> {
                Integer nothing = schema.getIndexNamed("null");
                int index = depth > 5 && nothing != null ? nothing : random.nextInt(schema.getTypes().size());
                out.writeIndex(index);
                write(schema.getTypes().get(index), out, random, depth);
            }
            case ARRAY, MAP -> {
                boolean isMap = schema.getType() == Schema.Type.MAP;
                int count = depth > 5 ? 0 : random.nextInt(3);
                out.writeLong(count);
                for (int i = 0; i < count; i++) {
                    if (isMap) {
                        out.writeString("k" + i);
                    }
                    write(isMap ? schema.getValueType() : schema.getElementType(), out, random, depth);
                }
                if (count > 0) {
                    out.writeLong(0);
                }
            }
            case ENUM -> out.writeEnum(random.nextInt(schema.getEnumSymbols().size()));
            case FIXED -> {
                byte[] bytes = new byte[schema.getFixedSize()];
                Arrays.fill(bytes, (byte) random.nextInt());
                out.writeFixed(bytes);
            }
            case STRING, BYTES -> out.writeString("\u00e9" + random.nextInt(1000));
            case BOOLEAN -> out.writeBoolean(random.nextBoolean());
            case FLOAT -> out.writeFloat(random.nextFloat());
            case DOUBLE -> out.writeDouble(random.nextDouble());
            case NULL -> out.writeNull();
            default -> out.writeLong(random.nextInt(1 << 24) - (1 << 23));
        }
    }
}
