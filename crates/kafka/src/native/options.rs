//! The client properties that the native client honours.
//!
//! Each is taken out of the job's properties where it is read. Whatever is left is not honoured, and the job then uses
//! librdkafka. So no property can be ignored by oversight.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use super::net::{Address, Login, NetOptions, OidcOptions, Pem, TlsOptions};
use crate::settings::{TOKEN_URL, is_fixed};
use crate::{ClientSettings, Compression, DEFAULT_CLIENT_ID, Properties, msk};

/// Properties of groups and transactions, which are librdkafka's work in any case.
const FOR_LIBRDKAFKA: [&str; 6] = [
    "coordinator.query.interval.ms",
    "group.instance.id",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "session.timeout.ms",
    "transaction.timeout.ms",
];

/// What the native client always does.
const ALWAYS: [(&str, &str); 6] = [
    ("acks", "-1"),
    ("acks", "all"),
    ("api.version.request", "true"),
    ("check.crcs", "true"),
    ("client.dns.lookup", "use_all_dns_ips"),
    ("socket.nagle.disable", "true"),
];

/// It has no `Debug`, as it holds secrets.
pub(crate) struct Options {
    pub bootstrap: Vec<Address>,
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
    /// No fetch begins while so much waits to be read. It is still compressed.
    pub queue_bytes: usize,
}

pub(crate) struct ProduceOptions {
    pub compression: Compression,
    pub linger: Duration,
    /// `None` leaves it to the target topics.
    pub batch_bytes: Option<usize>,
    pub batch_records: usize,
    pub request_bytes: usize,
    pub request_timeout_ms: i32,
    pub queue_bytes: usize,
    pub queue_records: usize,
}

/// The properties that have not been read yet.
struct Unread(Properties);

impl Options {
    pub fn read(settings: &ClientSettings) -> Self {
        let mut unread = Unread(settings.properties().clone());
        unread.0.retain(|name, value| {
            let pair = (name.as_str(), value.as_str());
            !FOR_LIBRDKAFKA.contains(&pair.0) && !ALWAYS.contains(&pair) && !is_fixed(name)
        });
        // One request in flight keeps any limit.
        unread.take::<u32>("max.in.flight.requests.per.connection");

        let metadata_interval = unread.time("topic.metadata.refresh.interval.ms").unwrap_or(Duration::from_secs(10));
        let retry_backoff = unread.time("retry.backoff.ms").unwrap_or(Duration::from_millis(100));
        Self {
            bootstrap: unread.parse("bootstrap.servers", Address::parse_list).unwrap_or_default(),
            net: unread.net(settings),
            metadata_interval: metadata_interval.min(unread.time("metadata.max.age.ms").unwrap_or(Duration::MAX)),
            retry_backoff: retry_backoff.min(unread.time("retry.backoff.max.ms").unwrap_or(Duration::MAX)),
            fetch: unread.fetch(),
            produce: unread.produce(settings),
            unsupported: unread.0.into_keys().next(),
        }
    }
}

impl Unread {
    fn net(&mut self, settings: &ClientSettings) -> NetOptions {
        let protocol = self.take::<String>("security.protocol").unwrap_or_default().to_ascii_uppercase();
        NetOptions {
            client_id: self.take("client.id").unwrap_or(DEFAULT_CLIENT_ID.to_owned()),
            tls: protocol.contains("SSL").then(|| self.tls()),
            login: if protocol.contains("SASL") { self.login(settings) } else { None },
            connect_timeout: self.time("socket.connection.setup.timeout.ms").unwrap_or(Duration::from_secs(10)),
            socket_timeout: self.time("socket.timeout.ms").unwrap_or(Duration::from_secs(30)),
            keeps_alive: self.take("socket.keepalive.enable").unwrap_or(false),
            // Load balancers drop an idle connection without a word, some after four minutes.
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

    fn login(&mut self, settings: &ClientSettings) -> Option<Login> {
        let login = match settings.get("sasl.mechanism")? {
            mechanism @ ("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512") => Login::Password {
                mechanism: mechanism.to_owned(),
                user: self.take("sasl.username")?,
                password: self.take("sasl.password")?,
            },
            "OAUTHBEARER" => Login::Oidc(self.oidc()?),
            _ => {
                self.0.retain(|name, _| !msk::PROPERTIES.contains(&name.as_str()));
                Login::Msk(settings.msk_login()?)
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
            // A backslash would begin an escape.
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
            batch_bytes: self.take("batch.size"),
            batch_records: self.take("batch.num.messages").unwrap_or(10_000),
            request_bytes: self.take("message.max.bytes").unwrap_or(32 << 20),
            request_timeout_ms: self.take("request.timeout.ms").unwrap_or(30_000),
            queue_bytes: self.kilobytes("queue.buffering.max.kbytes").unwrap_or(4 << 20),
            queue_records: self.take("queue.buffering.max.messages").filter(|limit| *limit > 0).unwrap_or(usize::MAX),
        }
    }

    /// The HTTP client takes no folder.
    fn issuer_authorities(&mut self) -> Option<Pem> {
        let is_folder = self.0.get("https.ca.location").is_some_and(|path| Path::new(path).is_dir());
        if is_folder { None } else { self.authorities("https.ca") }
    }

    /// `None` for the machine's own.
    fn authorities(&mut self, prefix: &str) -> Option<Pem> {
        self.choice(&format!("{prefix}.location"), &[("probe", ())]);
        self.pem(prefix)
    }

    fn pem(&mut self, prefix: &str) -> Option<Pem> {
        let text = self.take(&format!("{prefix}.pem")).map(Pem::Text);
        text.or_else(|| self.take(&format!("{prefix}.location")).map(Pem::Path))
    }

    /// librdkafka gives 0 a meaning of its own for each property, so that stays unread.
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

    /// A value that is not understood stays unread.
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
        Options::read(&ClientSettings::new(properties, None)).unsupported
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
