import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** The peers of Conform: Java's resolving reader with its writer, and Connect's converters from JSON to Avro. */
final class ConformBench {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final AvroData avro = new AvroData(1000);
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final List<Pair> pairs = new ArrayList<>();
    private BinaryDecoder decoder;
    private BinaryEncoder encoder;

    /** All that can be made once for two schemas. */
    private final class Pair {
        final GenericDatumReader<Object> reader;
        final GenericDatumWriter<Object> writer;
        final org.apache.kafka.connect.data.Schema connectSchema;
        final JsonConverter json;

        Pair(Schema input, Schema output) {
            reader = new GenericDatumReader<>(input, output);
            writer = new GenericDatumWriter<>(output);
            connectSchema = avro.toConnectSchema(output);
            // Connect needs the schema in every message. It is spared reading that, which would take most of its time.
            json = new JsonConverter() {
                @Override
                public org.apache.kafka.connect.data.Schema asConnectSchema(JsonNode unread) {
                    return connectSchema;
                }
            };
            json.configure(Map.of("decimal.format", "NUMERIC"), false);
        }

        Object read(byte[] datum) throws IOException {
            decoder = DecoderFactory.get().binaryDecoder(datum, decoder);
            return reader.read(null, decoder);
        }

        byte[] write(Object value) throws IOException {
            buffer.reset();
            encoder = EncoderFactory.get().binaryEncoder(buffer, encoder);
            writer.write(value, encoder);
            encoder.flush();
            return buffer.toByteArray();
        }

        byte[] fromJson(byte[] envelope) throws IOException {
            SchemaAndValue data = json.toConnectData("t", envelope);
            return write(avro.fromConnectData(data.schema(), data.value()));
        }

        /** The datum as Connect writes it in JSON, without the envelope. */
        String toJson(byte[] datum) throws IOException {
            SchemaAndValue data = avro.toConnectData(reader.getExpected(), read(datum));
            String envelope = new String(json.fromConnectData("t", data.schema(), data.value()), StandardCharsets.UTF_8);
            String start = ",\"payload\":";
            return envelope.substring(envelope.indexOf(start) + start.length(), envelope.length() - 1);
        }
    }

    /** Takes a file with the task. Prints the CPU nanoseconds for each record, and each record's input and output. */
    public static void main(String[] args) throws IOException {
        System.out.println(JSON.writeValueAsString(new ConformBench().run(JSON.readTree(new File(args[0])))));
    }

    private Object run(JsonNode task) throws IOException {
        for (JsonNode pair : task.get("pairs")) {
            pairs.add(new Pair(new Schema.Parser().parse(pair.get(0).asText()), new Schema.Parser().parse(pair.get(1).asText())));
        }
        boolean isJson = task.get("json").asBoolean();
        List<Bench.Work> works = new ArrayList<>();
        List<String> inputs = new ArrayList<>();
        for (JsonNode value : task.get("values")) {
            Pair pair = pairs.get(value.get(0).asInt());
            byte[] datum = HexFormat.of().parseHex(value.get(1).asText());
            String document = isJson ? pair.toJson(datum) : "";
            byte[] envelope = ("{\"schema\":0,\"payload\":" + document + "}").getBytes(StandardCharsets.UTF_8);
            inputs.add(HexFormat.of().formatHex(isJson ? document.getBytes(StandardCharsets.UTF_8) : datum));
            works.add(isJson ? at -> pair.fromJson(envelope) : at -> pair.write(pair.read(datum)));
        }
        List<String> outputs = new ArrayList<>();
        for (Bench.Work work : works) {
            outputs.add(HexFormat.of().formatHex((byte[]) work.on(0)));
        }
        long nanos = Bench.nanos(works.size(), at -> works.get(at).on(at));
        return Map.of("nanos", nanos, "inputs", inputs, "outputs", outputs);
    }
}
