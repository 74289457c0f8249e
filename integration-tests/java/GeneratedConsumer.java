import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.avro.Schema;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.specific.SpecificData;
import org.apache.avro.specific.SpecificDatumReader;
import org.apache.avro.util.ClassSecurityValidator;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Consumes a topic into generated classes. Like Confluent's deserializer it finds each class by the full name of the
 * writer's schema, and like its converter it posts that schema back, in Java's spelling, to learn its version.
 */
final class GeneratedConsumer {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final HttpClient HTTP = HttpClient.newHttpClient();

    private final String registry;
    private final String subject;
    private final ClassLoader loader;
    private final Map<Integer, Schema> writers = new HashMap<>();
    private final TreeSet<Integer> versions = new TreeSet<>();

    private GeneratedConsumer(String registry, String subject, ClassLoader loader) {
        this.registry = registry;
        this.subject = subject;
        this.loader = loader;
    }

    /** How many records were read into each class, and the versions of their schemas. */
    static Map<String, Object> read(JsonNode ask) throws IOException {
        ClassSecurityValidator.setGlobal(type -> true);
        String topic = ask.get("topic").asText();
        URL[] folder = {Path.of(ask.get("folder").asText()).toUri().toURL()};
        Map<String, Object> settings = Map.of("bootstrap.servers", ask.get("kafka").asText(), "auto.offset.reset", "earliest");
        try (URLClassLoader loader = new URLClassLoader(folder);
                var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            Thread.currentThread().setContextClassLoader(loader);
            var reader = new GeneratedConsumer(ask.get("registry").asText(), topic + "-value", loader);
            consumer.assign(consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList());
            Map<String, Integer> classes = new TreeMap<>();
            for (int left = ask.get("records").asInt(); left > 0; ) {
                ConsumerRecords<byte[], byte[]> records = consumer.poll(Duration.ofSeconds(60));
                if (records.isEmpty()) {
                    throw new IOException(left + " records did not come");
                }
                for (ConsumerRecord<byte[], byte[]> record : records) {
                    classes.merge(reader.classOf(record.value()), 1, Integer::sum);
                    left--;
                }
            }
            return Map.of("classes", classes, "versions", reader.versions);
        } finally {
            Thread.currentThread().setContextClassLoader(GeneratedConsumer.class.getClassLoader());
        }
    }

    private String classOf(byte[] framed) throws IOException {
        Schema writer = writer(ByteBuffer.wrap(framed).getInt(1));
        Class<?> generated = new SpecificData(loader).getClass(writer);
        if (generated == null) {
            return "no class " + writer.getFullName();
        }
        SpecificData data = SpecificData.getForClass(generated);
        BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(framed, 5, framed.length - 5, null);
        Object value = new SpecificDatumReader<Object>(writer, data.getSchema(generated), data).read(null, decoder);
        return decoder.isEnd() ? value.getClass().getName() : "bytes are left over";
    }

    private Schema writer(int id) throws IOException {
        if (!writers.containsKey(id)) {
            JsonNode found = call(request("/schemas/ids/" + id + "?fetchMaxId=false&subject=" + subject));
            Schema writer = new Schema.Parser().parse(found.get("schema").asText());
            String body = JSON.writeValueAsString(Map.of("schema", writer.toString()));
            HttpRequest.Builder lookup = request("/subjects/" + subject + "?normalize=false&deleted=true")
                .header("Content-Type", "application/vnd.schemaregistry.v1+json")
                .POST(HttpRequest.BodyPublishers.ofString(body));
            versions.add(call(lookup).get("version").asInt());
            writers.put(id, writer);
        }
        return writers.get(id);
    }

    private HttpRequest.Builder request(String path) {
        return HttpRequest.newBuilder(URI.create(registry + path));
    }

    private static JsonNode call(HttpRequest.Builder request) throws IOException {
        try {
            HttpResponse<String> response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
            if (response.statusCode() != 200) {
                throw new IOException(response + ": " + response.body());
            }
            return JSON.readTree(response.body());
        } catch (InterruptedException interrupted) {
            throw new IOException(interrupted);
        }
    }
}
