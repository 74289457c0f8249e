import com.fasterxml.jackson.databind.JsonNode;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.IOException;
import java.util.ArrayList;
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
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.transforms.Transformation;

/** What a Connect worker does to a record: its converters read it, the transforms run, and the converters write it. */
final class Worker {
    private static final HexFormat HEX = HexFormat.of();

    private final List<Transformation<SinkRecord>> chain;
    private final Converter keys;
    private final Converter values;
    /** It reads values in place of their converter, as a source connector would hand them over. */
    private final Converter source;

    /** The outbox router is made for sources, and clears the partition, which a sink's record must have. */
    private static final class Consumed extends SinkRecord {
        Consumed(String topic, SchemaAndValue key, SchemaAndValue value, long timestamp) {
            super(topic, 2, key.schema(), key.value(), value.schema(), value.value(), 7, timestamp,
                    TimestampType.CREATE_TIME);
        }

        @Override
        public SinkRecord newRecord(String topic, Integer partition, org.apache.kafka.connect.data.Schema keySchema,
                Object key, org.apache.kafka.connect.data.Schema valueSchema, Object value, Long timestamp,
                Iterable<Header> headers) {
            return super.newRecord(topic, kafkaPartition(), keySchema, key, valueSchema, value, timestamp, headers);
        }
    }

    Worker(JsonNode config) {
        chain = config.get("transforms").asText().isEmpty() ? List.of() : Connect.chain(config);
        keys = converter(config, "key.converter");
        values = converter(config, "value.converter");
        source = config.has("connector.converter") ? converter(config, "connector.converter") : values;
    }

    private static Converter converter(JsonNode config, String key) {
        Map<String, String> options = new HashMap<>(Map.of("replace.null.with.default", "false"));
        config.fieldNames().forEachRemaining(name -> {
            if (name.startsWith(key + ".")) {
                options.put(name.substring(key.length() + 1), config.get(name).asText());
            }
        });
        try {
            String name = config.path(key).asText("org.apache.kafka.connect.converters.ByteArrayConverter");
            Converter converter = (Converter) Class.forName(name).getConstructor().newInstance();
            converter.configure(options, key.startsWith("key"));
            return converter;
        } catch (ReflectiveOperationException missing) {
            throw new IllegalArgumentException(missing);
        }
    }

    /** What each record becomes. Keys and values are in hex, and values are Avro if there is a schema. */
    static List<Object> answer(JsonNode ask, Schema schema) throws IOException {
        Worker worker = new Worker(ask.get("config"));
        List<Object> answers = new ArrayList<>();
        for (JsonNode record : ask.get("records")) {
            try {
                SchemaAndValue key = read(worker.keys, record.get(0), null);
                SchemaAndValue value = read(worker.source, record.get(1), schema);
                answers.add(worker.shown(Connect.apply(worker.chain,
                        new Consumed(ask.get("topic").asText(), key, value, ask.get("timestamp").asLong()))));
            } catch (RuntimeException thrown) {
                answers.add(Map.of("error", thrown.toString()));
            }
        }
        return answers;
    }

    /** A value alone, for the benchmark. */
    byte[] rewrite(byte[] value) {
        SchemaAndValue data = values.toConnectData("t", value);
        SinkRecord record = Connect.apply(chain, new SinkRecord("t", 0, null, null, data.schema(), data.value(), 0));
        return record == null ? null : values.fromConnectData("t", record.valueSchema(), record.value());
    }

    private static SchemaAndValue read(Converter converter, JsonNode hex, Schema schema) throws IOException {
        if (hex.isNull()) {
            return SchemaAndValue.NULL;
        }
        byte[] bytes = HEX.parseHex(hex.asText());
        if (schema == null) {
            return converter.toConnectData("t", bytes);
        }
        var decoder = DecoderFactory.get().binaryDecoder(bytes, null);
        return new AvroData(100).toConnectData(schema, new GenericDatumReader<Object>(schema).read(null, decoder));
    }

    private Object shown(SinkRecord record) {
        if (record == null) {
            return null;
        }
        Map<String, Object> shown = new LinkedHashMap<>(Map.of("topic", record.topic(), "headers", Connect.headers(record)));
        shown.put("timestamp", record.timestamp());
        shown.put("key", write(keys, record.keySchema(), record.key()));
        shown.put("value", write(values, record.valueSchema(), record.value()));
        return shown;
    }

    /** A null is shown as null, where JsonConverter would put it in an envelope if it has a schema. */
    private static String write(Converter converter, org.apache.kafka.connect.data.Schema schema, Object value) {
        return value == null ? null : HEX.formatHex(converter.fromConnectData("t", schema, value));
    }
}
