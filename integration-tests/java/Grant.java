import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/**
 * Grants rights on the broker that the argument names, and ends when they are in force. Each line of standard
 * input is one right, such as {@code alice DescribeConfigs on topic orders}. The name of a transactional id is
 * taken as a prefix.
 */
public final class Grant {
  private Grant() {}

  public static void main(String[] args) throws ExecutionException, InterruptedException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    List<AclBinding> rights = in.lines().map(Grant::parse).toList();
    try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
      admin.createAcls(rights).all().get();
      while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(rights)) {
        Thread.sleep(20);
      }
    }
  }

  private static AclBinding parse(String line) {
    String[] words = line.split(" ");
    String name = words[words.length - 1];
    ResourcePattern resource =
        switch (words[3]) {
          case "topic" -> new ResourcePattern(ResourceType.TOPIC, name, PatternType.LITERAL);
          case "group" -> new ResourcePattern(ResourceType.GROUP, name, PatternType.LITERAL);
          case "transactional" -> new ResourcePattern(ResourceType.TRANSACTIONAL_ID, name, PatternType.PREFIXED);
          default -> throw new IllegalArgumentException(line);
        };
    AclOperation operation = AclOperation.fromString(words[1].replace("Configs", "_Configs"));
    AccessControlEntry entry = new AccessControlEntry("User:" + words[0], "*", operation, AclPermissionType.ALLOW);
    return new AclBinding(resource, entry);
  }
}
