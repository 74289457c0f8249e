import java.net.URI;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Makes a broker check tokens as MSK's IAM login does: each is a URL with AWS's signature, version 4. The secret of an
 * access key is "hunter2-" and that key, and a key that begins with ASIA needs its session token.
 */
public final class MskIam implements AuthenticateCallbackHandler {
    private static final String REGION = "eu-west-1";
    private static final HexFormat HEX = HexFormat.of();

    private record Token(String value, long lifetimeMs, String principalName, Long startTimeMs, Set<String> scope)
            implements OAuthBearerToken {}

    /** Kafka makes it by its name. */
    public MskIam() {}

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}

    @Override
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback validation) {
                try {
                    validation.token(check(validation.tokenValue()));
                } catch (GeneralSecurityException | RuntimeException refused) {
                    validation.error("invalid_token", null, null);
                }
            }
        }
    }

    static OAuthBearerToken check(String token) throws GeneralSecurityException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(token), StandardCharsets.UTF_8));
        Map<String, String> query = new TreeMap<>();
        for (String pair : url.getRawQuery().split("&")) {
            query.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
        }
        query.remove("User-Agent");
        String signature = query.remove("X-Amz-Signature");
        String key = URLDecoder.decode(query.get("X-Amz-Credential"), StandardCharsets.UTF_8).split("/")[0];
        String time = query.get("X-Amz-Date");
        String scope = time.substring(0, 8) + "/" + REGION + "/kafka-cluster/aws4_request";
        String sorted = query.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
        String request = "GET\n/\n" + sorted + "\nhost:kafka." + REGION + ".amazonaws.com\n\nhost\n" + sha256("");
        byte[] signed = ("AWS4hunter2-" + key).getBytes(StandardCharsets.UTF_8);
        for (String part : scope.split("/")) {
            signed = hmac(signed, part);
        }
        signed = hmac(signed, "AWS4-HMAC-SHA256\n" + time + "\n" + scope + "\n" + sha256(request));

        long start = LocalDateTime.parse(time, DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmss'Z'"))
                .toInstant(ZoneOffset.UTC).toEpochMilli();
        // The time in the URL is cut to whole seconds.
        long end = start + 1000 * (Long.parseLong(query.get("X-Amz-Expires")) + 1);
        if (!HEX.formatHex(signed).equals(signature)
                || !"kafka-cluster%3AConnect".equals(query.get("Action"))
                || key.startsWith("ASIA") != query.containsKey("X-Amz-Security-Token")
                || end < System.currentTimeMillis()) {
            throw new GeneralSecurityException("the token is refused");
        }
        return new Token(token, end, key, start, Set.of());
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HEX.formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(StandardCharsets.UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(StandardCharsets.UTF_8));
    }
}
