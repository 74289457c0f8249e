import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Fills both partitions of each topic with what Java's producer can write: every codec, transactions that overlap and
 * abort, null and empty values, and headers that repeat. The arguments are the servers and the topics. A record of an
 * aborted transaction has the value {@code aborted}.
 */
public final class OddBatches {
  private static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");

  private final List<String> topics;
  private int count;

  private OddBatches(List<String> topics) {
    this.topics = topics;
  }

  public static void main(String[] args) {
    OddBatches batches = new OddBatches(List.of(args).subList(1, args.length));
    for (String codec : CODECS) {
      try (var plain = producer(args[0], codec, null);
          var first = producer(args[0], codec, "odd-first");
          var second = producer(args[0], codec, "odd-second")) {
        first.initTransactions();
        second.initTransactions();
        batches.send(plain, 300, false);
        first.beginTransaction();
        batches.send(first, 20, true);
        second.beginTransaction();
        batches.send(second, 20, false);
        batches.send(plain, 2, false);
        batches.send(first, 20, true);
        first.abortTransaction();
        first.beginTransaction();
        batches.send(first, 20, false);
        second.commitTransaction();
        first.commitTransaction();
        second.beginTransaction();
        batches.send(second, 20, true);
        second.abortTransaction();
      }
    }
  }

  private static KafkaProducer<byte[], byte[]> producer(String servers, String codec, String transactionalId) {
    Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", servers, "compression.type", codec));
    config.putAll(Map.of("batch.size", 500_000, "linger.ms", 1000));
    config.put("transactional.id", transactionalId);
    return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
  }

  private void send(KafkaProducer<byte[], byte[]> producer, int records, boolean isAborted) {
    for (int end = count + records; count < end; count++) {
      // Compaction keeps every third key, and takes nearly all of the others.
      byte[] key = bytes(count % 3 == 0 ? "only-" + count : "often-" + count % 7);
      byte[] value =
          switch (count % 50) {
            case 0 -> null;
            case 1 -> new byte[0];
            case 2 -> bytes(("large " + count).repeat(9000));
            default -> bytes("value " + count);
          };
      List<Header> headers =
          List.<Header>of(
                  new RecordHeader("twice", bytes("é" + count)),
                  new RecordHeader("null", null),
                  new RecordHeader("twice", new byte[0]),
                  new RecordHeader("", bytes("nameless")))
              .subList(0, count % 5);
      // Timestamps rise and fall, by more than 32 bits hold.
      long timestamp = 1_600_000_000_000L - count % 4 * 10_000_000_000L + count;
      for (String topic : topics) {
        producer.send(
            new ProducerRecord<>(topic, count / 2 % 2, timestamp, key, isAborted ? bytes("aborted") : value, headers));
      }
    }
    producer.flush();
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
