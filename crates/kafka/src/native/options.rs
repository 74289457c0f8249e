//! The client properties that the native client honours.
//!
//! Reading a property removes it from a copy of the job's properties. Any property that is left over is not honoured,
//! and the job then uses librdkafka. This way no property can be ignored by oversight.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use super::net::{BrokerAddress, NetOptions, OidcOptions, Pem, SaslLogin, TlsOptions};
use crate::batch::HEADER_BYTES;
use crate::settings::{TOKEN_URL, default_batch_bytes, is_fixed};
use crate::{ClientSettings, Compression, DEFAULT_CLIENT_ID, DEFAULT_MAX_BATCH_BYTES, Properties, msk};

/// Properties of groups and transactions, which librdkafka handles under either client.
const FOR_LIBRDKAFKA: [&str; 6] = [
    "coordinator.query.interval.ms",
    "group.instance.id",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "session.timeout.ms",
    "transaction.timeout.ms",
];

/// Properties with the values that describe what the native client always does.
const BUILT_IN: [(&str, &str); 6] = [
    ("acks", "-1"),
    ("acks", "all"),
    ("api.version.request", "true"),
    ("check.crcs", "true"),
    ("client.dns.lookup", "use_all_dns_ips"),
    ("socket.nagle.disable", "true"),
];

/// The native client's settings. The type does not implement `Debug`, because it holds secrets.
pub(crate) struct NativeOptions {
    pub bootstrap: Vec<BrokerAddress>,
    pub net: NetOptions,
    pub metadata_interval: Duration,
    pub retry_backoff: Duration,
    pub fetch: FetchOptions,
    pub produce: ProduceOptions,
    /// The first property that is not honoured with its value.
    pub unsupported: Option<String>,
}

pub(crate) struct FetchOptions {
    pub is_read_committed: bool,
    pub min_bytes: i32,
    pub max_bytes: i32,
    pub partition_max_bytes: i32,
    pub max_wait_ms: i32,
    /// No fetch begins while this many bytes, still compressed, are waiting to be read.
    pub queue_bytes: usize,
}

pub(crate) struct ProduceOptions {
    pub compression: Compression,
    pub linger: Duration,
    /// The property `batch.size`. Without it, the size of a batch follows from `topic_max_batch_bytes`.
    batch_size: Option<usize>,
    /// The target topics' limit on a batch. It is not a client property, so the producer sets it.
    pub topic_max_batch_bytes: i64,
    pub batch_records: usize,
    pub request_bytes: usize,
    pub request_timeout_ms: i32,
    pub queue_bytes: usize,
    pub queue_records: usize,
}

/// The properties that have not been read yet.
struct UnreadProperties(Properties);

impl NativeOptions {
    pub fn read(settings: &ClientSettings) -> Self {
        let mut unread = UnreadProperties(settings.properties().clone());
        unread.0.retain(|name, value| {
            let name = name.as_str();
            !FOR_LIBRDKAFKA.contains(&name) && !BUILT_IN.contains(&(name, value.as_str())) && !is_fixed(name)
        });
        // The client has only one request in flight, which is within any limit.
        unread.take::<u32>("max.in.flight.requests.per.connection");

        let metadata_interval = unread.time("topic.metadata.refresh.interval.ms").unwrap_or(Duration::from_secs(10));
        let retry_backoff = unread.time("retry.backoff.ms").unwrap_or(Duration::from_millis(100));
        Self {
            bootstrap: unread.parse("bootstrap.servers", BrokerAddress::parse_list).unwrap_or_default(),
            net: unread.net(settings),
            metadata_interval: metadata_interval.min(unread.time("metadata.max.age.ms").unwrap_or(Duration::MAX)),
            retry_backoff: retry_backoff.min(unread.time("retry.backoff.max.ms").unwrap_or(Duration::MAX)),
            fetch: unread.fetch(),
            produce: unread.produce(settings),
            unsupported: unread.0.into_keys().next(),
        }
    }
}

impl ProduceOptions {
    /// The most bytes that the records of one batch may take before compression.
    pub fn batch_bytes(&self) -> usize {
        let batch_size = self.batch_size.unwrap_or(default_batch_bytes(self.topic_max_batch_bytes));
        batch_size.min(self.request_bytes).saturating_sub(HEADER_BYTES)
    }
}

impl UnreadProperties {
    fn net(&mut self, settings: &ClientSettings) -> NetOptions {
        let protocol = self.take::<String>("security.protocol").unwrap_or_default().to_ascii_uppercase();
        NetOptions {
            client_id: self.take("client.id").unwrap_or(DEFAULT_CLIENT_ID.to_owned()),
            tls: protocol.contains("SSL").then(|| self.tls()),
            login: if protocol.contains("SASL") { self.login(settings) } else { None },
            connect_timeout: self.time("socket.connection.setup.timeout.ms").unwrap_or(Duration::from_secs(10)),
            socket_timeout: self.time("socket.timeout.ms").unwrap_or(Duration::from_secs(30)),
            keeps_alive: self.take("socket.keepalive.enable").unwrap_or(false),
            // Load balancers silently drop idle connections, some after four minutes.
            max_idle: self.time("connections.max.idle.ms").unwrap_or(Duration::from_secs(180)),
            reconnect_backoff: self.time("reconnect.backoff.ms").unwrap_or(Duration::from_millis(100)),
            max_reconnect_backoff: self.time("reconnect.backoff.max.ms").unwrap_or(Duration::from_secs(2)),
            max_reply_bytes: self.take("receive.message.max.bytes").unwrap_or(100_000_000),
        }
    }

    fn tls(&mut self) -> TlsOptions {
        TlsOptions {
            authorities: self.authorities("ssl.ca"),
            certificate: self.pem("ssl.certificate"),
            key: self.pem("ssl.key"),
            key_password: self.take("ssl.key.password").unwrap_or_default(),
            cipher_suites: self.take("ssl.cipher.suites"),
            verifies_certificate: self.take("enable.ssl.certificate.verification").unwrap_or(true),
            verifies_hostname: self
                .choice("ssl.endpoint.identification.algorithm", &[("https", true), ("none", false)])
                .unwrap_or(true),
        }
    }

    fn login(&mut self, settings: &ClientSettings) -> Option<SaslLogin> {
        let login = match settings.get("sasl.mechanism")? {
            mechanism @ ("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512") => SaslLogin::Password {
                mechanism: mechanism.to_owned(),
                user: self.take("sasl.username")?,
                password: self.take("sasl.password")?,
            },
            "OAUTHBEARER" => SaslLogin::Oidc(self.oidc()?),
            _ => {
                self.0.retain(|name, _| !msk::PROPERTIES.contains(&name.as_str()));
                SaslLogin::Msk(settings.msk_login()?)
            }
        };
        self.0.remove("sasl.mechanism");
        Some(login)
    }

    fn oidc(&mut self) -> Option<OidcOptions> {
        self.choice("sasl.oauthbearer.method", &[("oidc", ())]);
        self.choice("sasl.oauthbearer.grant.type", &[("client_credentials", ())]);
        Some(OidcOptions {
            url: self.take(TOKEN_URL)?,
            client_id: self.take("sasl.oauthbearer.client.id")?,
            secret: self.take("sasl.oauthbearer.client.secret")?,
            scope: self.take("sasl.oauthbearer.scope").unwrap_or_default(),
            // librdkafka treats a backslash as an escape, so a list that has one is left to librdkafka.
            extensions: self
                .parse("sasl.oauthbearer.extensions", |list| (!list.contains('\\')).then(|| list.to_owned()))
                .unwrap_or_default(),
            authorities: self.issuer_authorities(),
        })
    }

    fn fetch(&mut self) -> FetchOptions {
        let levels = [("read_committed", true), ("read_uncommitted", false)];
        FetchOptions {
            is_read_committed: self.choice("isolation.level", &levels).unwrap_or(true),
            min_bytes: self.take("fetch.min.bytes").unwrap_or(1),
            max_bytes: self.take("fetch.max.bytes").unwrap_or(1 << 20),
            partition_max_bytes: self.take("max.partition.fetch.bytes").unwrap_or(1 << 20),
            max_wait_ms: self.take("fetch.wait.max.ms").unwrap_or(100),
            queue_bytes: self.kilobytes("queued.max.messages.kbytes").unwrap_or(1 << 20),
        }
    }

    fn produce(&mut self, settings: &ClientSettings) -> ProduceOptions {
        self.parse("compression.type", Compression::from_name);
        let milliseconds = |text: &str| Duration::try_from_secs_f64(text.parse::<f64>().ok()? / 1000.0).ok();
        ProduceOptions {
            compression: settings.compression(),
            linger: self.parse("linger.ms", milliseconds).unwrap_or(Duration::from_millis(2)),
            batch_size: self.take("batch.size"),
            topic_max_batch_bytes: DEFAULT_MAX_BATCH_BYTES,
            batch_records: self.take("batch.num.messages").unwrap_or(10_000),
            request_bytes: self.take("message.max.bytes").unwrap_or(32 << 20),
            request_timeout_ms: self.take("request.timeout.ms").unwrap_or(30_000),
            queue_bytes: self.kilobytes("queue.buffering.max.kbytes").unwrap_or(4 << 20),
            queue_records: self.take("queue.buffering.max.messages").filter(|limit| *limit > 0).unwrap_or(usize::MAX),
        }
    }

    /// The CA certificates for the OAuth issuer. A folder stays unread, because the HTTP client cannot load one.
    fn issuer_authorities(&mut self) -> Option<Pem> {
        let is_folder = self.0.get("https.ca.location").is_some_and(|path| Path::new(path).is_dir());
        if is_folder { None } else { self.authorities("https.ca") }
    }

    /// The CA certificates under `prefix`, or `None` for those of the system.
    fn authorities(&mut self, prefix: &str) -> Option<Pem> {
        self.choice(&format!("{prefix}.location"), &[("probe", ())]);
        self.pem(prefix)
    }

    fn pem(&mut self, prefix: &str) -> Option<Pem> {
        let text = self.take(&format!("{prefix}.pem")).map(Pem::Text);
        text.or_else(|| self.take(&format!("{prefix}.location")).map(Pem::Path))
    }

    /// Reads a time in milliseconds. The value 0 stays unread, because its meaning in librdkafka differs for each
    /// property.
    fn time(&mut self, name: &str) -> Option<Duration> {
        self.parse(name, |text| text.parse().ok().filter(|number| *number > 0).map(Duration::from_millis))
    }

    fn kilobytes(&mut self, name: &str) -> Option<usize> {
        self.take::<usize>(name).map(|kilobytes| kilobytes.saturating_mul(1024))
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.parse(name, |text| choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|choice| choice.1))
    }

    fn take<T: FromStr>(&mut self, name: &str) -> Option<T> {
        self.parse(name, |text| text.parse().ok())
    }

    /// Parses a property, and marks it as read. A value that `parse` does not understand stays unread.
    fn parse<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = parse(self.0.get(name)?)?;
        self.0.remove(name);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unsupported(lines: &str) -> Option<String> {
        let pairs = lines.split(' ').filter_map(|line| line.split_once('='));
        let properties = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        NativeOptions::read(&ClientSettings::new(properties, None)).unsupported
    }

    #[test]
    fn the_usual_settings_of_hosted_clusters_are_honoured() {
        let login = "security.protocol=SASL_SSL sasl.mechanism=PLAIN sasl.username=key sasl.password=secret";
        for rest in [
            "bootstrap.servers=SASL_SSL://a:9092,[::1]:9092,b client.dns.lookup=use_all_dns_ips acks=all",
            "session.timeout.ms=45000 socket.keepalive.enable=true metadata.max.age.ms=180000 request.timeout.ms=60000",
            "ssl.ca.location=probe linger.ms=0.5 compression.type=zstd isolation.level=read_uncommitted",
        ] {
            assert_eq!(unsupported(&format!("{login} {rest}")), None, "{rest}");
        }
    }

    #[test]
    fn a_property_or_a_value_that_is_not_honoured_is_named() {
        for line in [
            "client.rack=a",
            "check.crcs=false",
            "compression.level=9",
            "debug=fetch",
            "fetch.max.bytes=0x1000",
            "topic.metadata.refresh.interval.ms=-1",
            "ssl.crl.location=revoked security.protocol=SSL",
            "ssl.ca.location=b ssl.ca.pem=a security.protocol=SSL",
            "sasl.mechanism=OAUTHBEARER security.protocol=SASL_SSL",
        ] {
            assert_eq!(unsupported(line).as_deref(), line.split('=').next());
        }
    }
}
