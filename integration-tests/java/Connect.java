import com.fasterxml.jackson.databind.JsonNode;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;

/** Kafka Connect's and Debezium's own transforms. */
final class Connect {
    static final JsonConverter JSON = new JsonConverter();
    private static final SimpleHeaderConverter HEADERS = new SimpleHeaderConverter();

    static {
        JSON.configure(Map.of("schemas.enable", "false"), false);
    }

    private Connect() {}

    static List<Transformation<SinkRecord>> chain(JsonNode config) {
        List<Transformation<SinkRecord>> chain = new ArrayList<>();
        for (String alias : config.get("transforms").asText().split(",")) {
            String prefix = "transforms." + alias + ".";
            Map<String, String> options = new HashMap<>();
            config.fieldNames().forEachRemaining(key -> {
                if (key.startsWith(prefix)) {
                    options.put(key.substring(prefix.length()), config.get(key).asText());
                }
            });
            String type = options.remove("type");
            try {
                Class<?> named = Class.forName(type.contains(".") ? type : "org.apache.kafka.connect.transforms." + type);
                @SuppressWarnings("unchecked") // A class that is loaded by name has no type arguments.
                Transformation<SinkRecord> step = (Transformation<SinkRecord>) named.getConstructor().newInstance();
                step.configure(options);
                chain.add(step);
            } catch (ReflectiveOperationException missing) {
                throw new IllegalArgumentException(missing);
            }
        }
        return chain;
    }

    static SinkRecord apply(List<Transformation<SinkRecord>> chain, SinkRecord input) {
        SinkRecord record = input;
        for (int at = 0; at < chain.size() && record != null; at++) {
            record = chain.get(at).apply(record);
        }
        return record;
    }

    /** What each of the values becomes: JSON, or Avro in hex if there is a schema. */
    static List<Object> answer(JsonNode ask, Schema schema) throws IOException {
        List<Transformation<SinkRecord>> chain = chain(ask.get("config"));
        AvroData avro = new AvroData(100);
        List<Object> answers = new ArrayList<>();
        for (JsonNode value : ask.get("values")) {
            SchemaAndValue data = SchemaAndValue.NULL;
            if (!value.isNull() && schema == null) {
                data = JSON.toConnectData("t", value.asText().getBytes(StandardCharsets.UTF_8));
            } else if (!value.isNull()) {
                var decoder = DecoderFactory.get().binaryDecoder(HexFormat.of().parseHex(value.asText()), null);
                data = avro.toConnectData(schema, new GenericDatumReader<Object>(schema).read(null, decoder));
            }
            try {
                answers.add(shown(apply(chain, new SinkRecord("db-t", 2, null, null, data.schema(), data.value(), 7,
                        ask.get("timestamp").asLong(), TimestampType.CREATE_TIME))));
            } catch (RuntimeException thrown) {
                answers.add(Map.of("error", thrown.toString()));
            }
        }
        return answers;
    }

    /** Each as its name and its text. */
    static List<List<String>> headers(SinkRecord record) {
        List<List<String>> headers = new ArrayList<>();
        for (Header header : record.headers()) {
            byte[] value = HEADERS.fromConnectHeader("t", header.key(), header.schema(), header.value());
            headers.add(Arrays.asList(header.key(), value == null ? null : new String(value, StandardCharsets.UTF_8)));
        }
        return headers;
    }

    private static Object shown(SinkRecord record) {
        if (record == null) {
            return null;
        }
        Map<String, Object> shown = new LinkedHashMap<>(Map.of("topic", record.topic(), "headers", headers(record)));
        shown.put("key", text(record.key()));
        shown.put("value", text(record.value()));
        return shown;
    }

    /** Of a row, only the names and what was added: this converter puts defaults in place of nulls. */
    private static String text(Object value) {
        if (value instanceof Struct row) {
            Map<String, Object> added = new LinkedHashMap<>();
            row.schema().fields().forEach(it -> added.put(it.name(), it.name().startsWith("_") ? row.get(it) : "column"));
            return text(added);
        }
        return value == null ? null : new String(JSON.fromConnectData("t", null, value), StandardCharsets.UTF_8);
    }
}
