import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses a new topic that would take records of over 8 MiB, as hosted clusters do. */
public final class SizePolicy implements CreateTopicPolicy {
  private static final int MAX_BYTES = 8 << 20;

  @Override
  public void validate(RequestMetadata request) {
    if (Integer.parseInt(request.configs().getOrDefault("max.message.bytes", "0")) > MAX_BYTES) {
      throw new PolicyViolationException("max.message.bytes must not exceed " + MAX_BYTES);
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
