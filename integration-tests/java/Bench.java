import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.sun.management.OperatingSystemMXBean;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericContainer;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.transforms.Transformation;

/**
 * Connect's stack on values: decode, AvroData, the transforms, AvroData, encode. Readers and writers are kept, keys
 * and headers are only copied, and there is no worker, all of which flatters Connect.
 */
final class Bench {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final OperatingSystemMXBean SYSTEM = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();

    private final List<Transformation<SinkRecord>> chain;
    private final AvroData avro = new AvroData(1000);
    private final Map<Integer, GenericDatumReader<Object>> readers = new HashMap<>();
    private final Map<Schema, GenericDatumWriter<Object>> writers = new IdentityHashMap<>();
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    /** It does all the work if the values are JSON with their schemas. */
    private final Worker envelopes;
    private BinaryDecoder decoder;
    private BinaryEncoder encoder;
    private Schema lastSchema;

    private Bench(JsonNode task) {
        chain = Connect.chain(task.get("config"));
        ObjectNode config = task.get("config").deepCopy();
        envelopes = task.has("envelopes") ? new Worker(config.put("value.converter", JsonConverter.class.getName())) : null;
        task.get("schemas").forEach(it -> readers.put(
                it.get("id").asInt(), new GenericDatumReader<>(new Schema.Parser().parse(it.get("schema").asText()))));
    }

    /** Takes a file with the task, and prints the CPU nanoseconds for each record, once warm. */
    public static void main(String[] args) throws IOException {
        JsonNode task = JSON.readTree(new File(args[0]));
        Bench bench = new Bench(task);
        System.out.println(JSON.writeValueAsString(task.has("servers") ? bench.overKafka(task) : bench.inProcess(task)));
    }

    private byte[] rewrite(byte[] value) throws IOException {
        if (envelopes != null) {
            return envelopes.rewrite(value);
        }
        SchemaAndValue data = SchemaAndValue.NULL;
        if (value != null && readers.isEmpty()) {
            data = Connect.JSON.toConnectData("t", value);
        } else if (value != null) {
            GenericDatumReader<Object> reader = readers.get(ByteBuffer.wrap(value).getInt(1));
            decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, decoder);
            data = avro.toConnectData(reader.getSchema(), reader.read(null, decoder));
        }
        SinkRecord record = Connect.apply(chain, new SinkRecord("t", 0, null, null, data.schema(), data.value(), 0));
        if (record == null || record.value() == null) {
            return null;
        } else if (readers.isEmpty()) {
            return Connect.JSON.fromConnectData("t", null, record.value());
        }
        GenericContainer datum = (GenericContainer) avro.fromConnectData(record.valueSchema(), record.value());
        lastSchema = datum.getSchema();
        buffer.reset();
        buffer.write(value, 0, 5);
        encoder = EncoderFactory.get().binaryEncoder(buffer, encoder);
        writers.computeIfAbsent(lastSchema, GenericDatumWriter::new).write(datum, encoder);
        encoder.flush();
        return buffer.toByteArray();
    }

    private Object inProcess(JsonNode task) throws IOException {
        List<byte[]> values = new ArrayList<>();
        List<Object> outputs = new ArrayList<>();
        for (JsonNode hex : task.get("values")) {
            values.add(HexFormat.of().parseHex(hex.asText()));
            byte[] output = rewrite(values.get(values.size() - 1));
            outputs.add(output == null ? null : Map.of("hex", HexFormat.of().formatHex(output), "schema", String.valueOf(lastSchema)));
        }
        return Map.of("nanos", nanos(values.size(), at -> rewrite(values.get(at))), "outputs", outputs);
    }

    /** Work on one of several records. */
    interface Work {
        Object on(int index) throws IOException;
    }

    /** The CPU nanoseconds for each record in the best pass of a second. */
    static long nanos(int records, Work work) throws IOException {
        return best(10, () -> {
            Cost start = Cost.now();
            long count = 0;
            for (long end = System.nanoTime() + 1_000_000_000L; System.nanoTime() < end; count += records) {
                for (int at = 0; at < records; at++) {
                    work.on(at);
                }
            }
            return start.elapsedForEach(count);
        }).cpu();
    }

    /** In nanoseconds. */
    private record Cost(long cpu, long wall) {
        static Cost now() {
            return new Cost(SYSTEM.getProcessCpuTime(), System.nanoTime());
        }

        Cost elapsedForEach(long records) {
            Cost end = now();
            return new Cost((end.cpu - cpu) / records, (end.wall - wall) / records);
        }
    }

    private interface Pass {
        Cost run() throws IOException;
    }

    /** The JVM is warm when so many passes in a row have not beaten the best by two percent. */
    private static Cost best(int patience, Pass pass) throws IOException {
        Cost best = pass.run();
        for (int idle = 0; idle < patience; ) {
            Cost cost = pass.run();
            idle = cost.cpu() < best.cpu() * 0.98 ? 0 : idle + 1;
            best = cost.cpu() < best.cpu() ? cost : best;
        }
        return best;
    }

    private Object overKafka(JsonNode task) throws IOException {
        Cost best = best(2, () -> copy(task));
        return Map.of("nanos", best.cpu(), "wall", best.wall());
    }

    /** One pass over all records. The time runs from the first that comes. */
    private Cost copy(JsonNode task) throws IOException {
        String servers = task.get("servers").asText();
        long total = task.get("records").asLong();
        Map<String, Object> reading = Map.of("bootstrap.servers", servers, "group.id", UUID.randomUUID().toString(),
                "auto.offset.reset", "earliest", "max.poll.records", 5000);
        Map<String, Object> writing = Map.of("bootstrap.servers", servers, "compression.type", "lz4", "linger.ms", 20,
                "batch.size", 500_000);
        Cost start = Cost.now();
        try (var consumer = new KafkaConsumer<>(reading, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                var producer = new KafkaProducer<>(writing, new ByteArraySerializer(), new ByteArraySerializer())) {
            consumer.subscribe(List.of(task.get("topics").asText().split(",")));
            for (long count = 0; count < total; ) {
                for (ConsumerRecord<byte[], byte[]> it : consumer.poll(Duration.ofMillis(100))) {
                    start = count++ == 0 ? Cost.now() : start;
                    producer.send(new ProducerRecord<>("out." + it.topic(), it.partition(), it.timestamp(), it.key(),
                            rewrite(it.value()), it.headers()));
                }
            }
            producer.flush();
            return start.elapsedForEach(total);
        }
    }
}
