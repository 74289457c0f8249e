//! The properties of Kafka's clients, in three layers: reschema's defaults, the user's properties over those, and the
//! fixed properties that the delivery guarantees rest on.

use std::collections::BTreeMap;

use crate::native::NativeOptions;
use crate::{Compression, Error, ErrorKind, msk};

/// Client properties, by librdkafka's names.
pub type Properties = BTreeMap<String, String>;

type PropertyList = &'static [(&'static str, &'static str)];

/// The `client.id` of every client, unless the job sets one.
pub const DEFAULT_CLIENT_ID: &str = "reschema";

pub(crate) const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

const CONSUMER_DEFAULTS: PropertyList = &[
    // The prefetch limits are loose, and a fetch may decompress to many times its size, so all are kept small.
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "10000"),
    ("fetch.max.bytes", "524288"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    ("check.crcs", "true"),
    // After a crash, the restarted job waits this long for the group to evict the old member.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("topic.metadata.refresh.interval.ms", "10000"),
];

const CONSUMER_FIXED: PropertyList = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // Any other value would hide that retention has deleted unread records.
    ("auto.offset.reset", "error"),
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("allow.auto.create.topics", "false"),
];

const PRODUCER_DEFAULTS: PropertyList = &[
    ("compression.type", "lz4"),
    ("message.max.bytes", "33554432"),
    ("queue.buffering.max.kbytes", "32768"),
    ("queue.buffering.max.messages", "10000"),
];

const PRODUCER_FIXED: PropertyList = &[
    ("enable.idempotence", "true"),
    // Without this, later batches could be written after a batch that failed.
    ("enable.gapless.guarantee", "true"),
    // A record that expired in the queue would leave a gap.
    ("message.timeout.ms", "0"),
    ("delivery.report.only.error", "false"),
    ("allow.auto.create.topics", "false"),
];

/// Properties that users may not set to any value, because reschema decides them in other ways.
const RESERVED: [&str; 6] =
    ["group.id", "group.protocol", "transactional.id", "partitioner", "enable.partition.eof", "retries"];

/// The client properties for one cluster. The type does not implement `Debug`, because it holds secrets.
#[derive(Clone, PartialEq)]
pub struct ClientSettings {
    properties: Properties,
    client: Client,
}

/// The client that moves the records.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Client {
    #[default]
    Native,
    Librdkafka,
}

/// A property that cannot be used as it is. The reason never repeats its value.
#[derive(Debug, thiserror::Error)]
#[error("{property}: {reason}")]
pub struct PropertyError {
    pub property: String,
    pub reason: String,
}

/// Whether a user's value would override a setting that the delivery guarantees rest on.
pub(crate) fn is_reserved(property: &str, value: &str) -> bool {
    let replaces_ours =
        CONSUMER_FIXED.iter().chain(PRODUCER_FIXED).any(|(name, ours)| *name == property && *ours != value);
    let weakens_acks = property == "acks" && !matches!(value, "all" | "-1");
    replaces_ours || weakens_acks || RESERVED.contains(&property)
}

/// Whether the property has a fixed value, which both clients obey.
pub(crate) fn is_fixed(property: &str) -> bool {
    CONSUMER_FIXED.iter().chain(PRODUCER_FIXED).any(|(name, _)| *name == property)
}

/// The default size of a batch before compression, for topics whose `max.message.bytes` is `max_batch_bytes`. It leaves
/// a margin in case the broker recompresses the batch.
pub(crate) fn default_batch_bytes(max_batch_bytes: i64) -> usize {
    (max_batch_bytes / 10 * 9).clamp(1, 1_000_000) as usize
}

/// librdkafka refuses a `fetch.max.bytes` below `message.max.bytes`. A consumer sends no records, so its
/// `message.max.bytes` can be lowered to match.
fn allow_small_fetches(properties: &mut Properties) {
    if let Some(fetch_bytes) = properties.get("fetch.max.bytes").cloned() {
        properties.insert("message.max.bytes".to_owned(), fetch_bytes);
    }
}

impl PropertyError {
    pub(crate) fn new(property: &str, reason: impl Into<String>) -> Self {
        Self { property: property.to_owned(), reason: reason.into() }
    }
}

impl ClientSettings {
    /// The properties must have their [canonical names](crate::canonical_name). If they name no bootstrap servers, they
    /// are laid over the properties of `fallback`.
    pub fn new(properties: Properties, fallback: Option<&Self>) -> Self {
        let own = Self { properties, client: Client::default() };
        match fallback {
            Some(fallback) if own.servers().is_none() => {
                Self::new(fallback.properties.clone().into_iter().chain(own.properties).collect(), None)
            }
            _ => own,
        }
    }

    /// The settings of a job that names only its servers.
    pub fn for_servers(servers: &str) -> Self {
        Self::new(Properties::from([("bootstrap.servers".to_owned(), servers.to_owned())]), None)
    }

    /// A copy of the settings for consumers that must never see a record of an open or aborted transaction.
    pub fn reading_committed(&self) -> Self {
        let mut properties = self.properties.clone();
        properties.insert("isolation.level".to_owned(), "read_committed".to_owned());
        Self { properties, client: self.client }
    }

    /// Chooses the client. If the target's client is native, the source's must be native too, because the native
    /// producer cannot write headers that librdkafka has read.
    pub fn set_client(&mut self, client: Client) {
        self.client = client;
    }

    /// The first property, if any, that only librdkafka honours.
    pub fn needs_librdkafka_for(&self) -> Option<String> {
        NativeOptions::read(self).unsupported
    }

    pub(crate) fn is_native(&self) -> bool {
        self.client == Client::Native
    }

    pub(crate) fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Refuses security settings that would have no effect, and secrets in places that the client logs.
    pub fn check_security(&self) -> Result<(), PropertyError> {
        let protocol = self.get("security.protocol").unwrap_or("PLAINTEXT").to_ascii_uppercase();
        for (family, needed, alternative) in [("sasl.", "SASL", "SASL_PLAINTEXT"), ("ssl.", "SSL", "SSL")] {
            if !protocol.contains(needed) && self.properties.keys().any(|name| name.starts_with(family)) {
                let reason = format!(
                    "is {protocol}, so the {family}* keys would have no effect. Set it to SASL_SSL or {alternative}"
                );
                return Err(PropertyError::new("security.protocol", reason));
            }
        }
        if protocol.contains("SASL") && self.get("sasl.mechanism").is_none_or(|mechanism| mechanism == "GSSAPI") {
            let reason = "must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM";
            return Err(PropertyError::new("sasl.mechanism", reason));
        }
        for property in ["bootstrap.servers", TOKEN_URL] {
            if self.get(property).is_some_and(|value| value.contains('@')) {
                let reason = "must not hold a user or a password; those go in sasl.* keys";
                return Err(PropertyError::new(property, reason));
            }
        }
        msk::check(&self.properties)
    }

    pub(crate) fn msk_login(&self) -> Option<msk::IamLogin> {
        msk::IamLogin::of(&self.properties)
    }

    pub fn get(&self, property: &str) -> Option<&str> {
        self.properties.get(property).map(String::as_str)
    }

    pub fn servers(&self) -> Option<&str> {
        self.get("bootstrap.servers").filter(|servers| !servers.is_empty())
    }

    /// The largest [record size](crate::record_size) that the producer takes.
    pub fn max_record_bytes(&self) -> usize {
        let number = |property| self.for_producer(property).and_then(|text| text.parse().ok()).unwrap_or(usize::MAX);
        number("message.max.bytes").min(number("queue.buffering.max.kbytes").saturating_mul(1024))
    }

    /// The codec with which the producer compresses.
    pub fn compression(&self) -> Compression {
        self.for_producer("compression.type").and_then(Compression::from_name).unwrap_or(Compression::None)
    }

    /// librdkafka's properties for a consumer. `member` is its index among the consumers of this process, each of which
    /// needs its own `group.instance.id`.
    pub fn consumer(&self, group: &str, member: usize) -> Properties {
        let mut properties = self.merge_layers(CONSUMER_DEFAULTS, CONSUMER_FIXED);
        properties.insert("group.id".to_owned(), group.to_owned());
        allow_small_fetches(&mut properties);
        if let Some(instance) = properties.get_mut("group.instance.id")
            && member > 0
        {
            *instance = format!("{instance}-task-{member}");
        }
        properties
    }

    /// librdkafka's properties for a producer. A broker limits the size of a batch, not of a record, so batches stay
    /// under `max_batch_bytes`.
    pub fn producer(&self, max_batch_bytes: i64, transactional_id: Option<&str>) -> Properties {
        let mut properties = self.merge_layers(PRODUCER_DEFAULTS, PRODUCER_FIXED);
        if let Some(id) = transactional_id {
            // A transaction is atomic, so it cannot leave a gap.
            properties.remove("enable.gapless.guarantee");
            properties.remove("message.timeout.ms");
            properties.insert("transactional.id".to_owned(), id.to_owned());
            // While a dead producer's transaction is open, readers and its successor wait.
            properties.entry("transaction.timeout.ms".to_owned()).or_insert("20000".to_owned());
        }
        properties.entry("batch.size".to_owned()).or_insert(default_batch_bytes(max_batch_bytes).to_string());
        properties
    }

    pub(crate) fn admin(&self) -> Properties {
        let mut properties = self.merge_layers(&[], &[("allow.auto.create.topics", "false")]);
        allow_small_fetches(&mut properties);
        properties
    }

    /// A [transient](ErrorKind::Transient) error about this cluster.
    pub fn error(&self, action: impl Into<String>, reason: impl ToString) -> Error {
        Error {
            kind: ErrorKind::Transient,
            servers: self.servers().unwrap_or_default().to_owned(),
            action: action.into(),
            reason: reason.to_string(),
        }
    }

    /// The error for a missing ACL, such as the `operation` `Read` on the `resource` `topic orders`.
    pub(crate) fn denied(&self, action: impl Into<String>, operation: &str, resource: &str) -> Error {
        let reason = format!("the Kafka user needs the permission {operation} on {resource}");
        self.error(action, reason).with_kind(ErrorKind::Denied)
    }

    fn for_producer(&self, property: &str) -> Option<&str> {
        let default = PRODUCER_DEFAULTS.iter().find(|(name, _)| *name == property);
        self.get(property).or(default.map(|(_, value)| *value))
    }

    /// Merges three layers: the user's properties override `defaults`, and `fixed` overrides both.
    fn merge_layers(&self, defaults: PropertyList, fixed: PropertyList) -> Properties {
        // A new client waits for half of the first backoff before it opens its second connection.
        let mut pairs = vec![
            ("client.id", DEFAULT_CLIENT_ID),
            ("reconnect.backoff.ms", "20"),
            ("reconnect.backoff.max.ms", "2000"),
        ];
        // The built-in OpenSSL does not know where the system keeps its CA certificates.
        if self.get("ssl.ca.pem").is_none() {
            pairs.push(("ssl.ca.location", "probe"));
        }
        if self.get(TOKEN_URL).is_some() {
            pairs.push(("sasl.oauthbearer.method", "oidc"));
            if self.get("https.ca.pem").is_none() {
                pairs.push(("https.ca.location", "probe"));
            }
        }
        pairs.extend(defaults);
        pairs.extend(self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        pairs.extend(fixed);
        let login = self.msk_login();
        if let Some(login) = &login {
            pairs.retain(|(name, _)| !msk::PROPERTIES.contains(name));
            pairs.extend([("sasl.mechanism", "OAUTHBEARER"), ("sasl.oauthbearer.config", &login.0)]);
        }
        pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_consumers_of_one_process_are_different_static_members() {
        let settings =
            ClientSettings::new(Properties::from([("group.instance.id".to_owned(), "pod-0".to_owned())]), None);
        let ids = [0, 1].map(|member| settings.consumer("g", member)["group.instance.id"].clone());
        assert_eq!(ids, ["pod-0", "pod-0-task-1"]);
    }
}
