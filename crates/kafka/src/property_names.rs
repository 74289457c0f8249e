//! The different names under which librdkafka accepts the same property.

/// Properties that librdkafka knows by two names, as pairs of an alias and the canonical name. If it were given both
/// names, librdkafka might use either value.
const ALIASES: &[(&str, &str)] = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("message.send.max.retries", "retries"),
    ("compression.codec", "compression.type"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("auto.commit.enable", "enable.auto.commit"),
];

/// The properties that librdkafka also accepts with the prefix `topic.`.
const TOPIC_PROPERTIES: [&str; 18] = [
    "acks",
    "auto.commit.enable",
    "auto.commit.interval.ms",
    "auto.offset.reset",
    "compression.codec",
    "compression.level",
    "compression.type",
    "consume.callback.max.messages",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "message.timeout.ms",
    "offset.store.method",
    "offset.store.path",
    "offset.store.sync.interval.ms",
    "partitioner",
    "queuing.strategy",
    "request.required.acks",
    "request.timeout.ms",
];

/// The one name by which [`ClientSettings`](crate::ClientSettings) knows a property.
pub fn canonical_name(property: &str) -> &str {
    let name = property.strip_prefix("topic.").filter(|rest| TOPIC_PROPERTIES.contains(rest)).unwrap_or(property);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, canonical)| canonical)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_property_has_one_name() {
        assert_eq!(canonical_name("metadata.broker.list"), "bootstrap.servers");
        assert_eq!(canonical_name("topic.request.required.acks"), "acks");
        assert_eq!(canonical_name("topic.metadata.refresh.interval.ms"), "topic.metadata.refresh.interval.ms");
    }
}
