//! What every client needs: its configuration, its log, and a way to give up on a call.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rdkafka::client::OAuthToken;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaConfRes;
use rdkafka::{ClientConfig, ClientContext};

use crate::msk;
use crate::settings::is_reserved;
use crate::{ClientSettings, Error, ErrorKind, Properties, PropertyError, canonical_name};

/// The timeout of one request.
pub(super) const TIMEOUT: Duration = Duration::from_secs(15);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Whether a user may set this property to this value.
pub fn check_property(property: &str, value: &str) -> Result<(), PropertyError> {
    if is_reserved(canonical_name(property), value) {
        return Err(PropertyError::new(
            property,
            "reschema sets this itself, so that no record is lost; remove the key",
        ));
    }
    let reason = match ClientConfig::new().set(property, value).create_native_config() {
        Ok(_) => return Ok(()),
        Err(KafkaError::ClientConfig(_, why, ..)) if value.is_empty() || !why.contains(value) => {
            format!("librdkafka says: {why}")
        }
        Err(_) => "librdkafka does not accept this property, or does not accept its value".to_owned(),
    };
    Err(PropertyError::new(property, reason))
}

/// Whether librdkafka has a property of this name.
pub fn is_property(name: &str) -> bool {
    let refusal = ClientConfig::new().set(name, "").create_native_config().err();
    !matches!(refusal, Some(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)))
}

pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    settings: &ClientSettings,
    properties: Properties,
    context: C,
) -> Result<T, Error> {
    // Get a token first, because librdkafka would report missing credentials only as a failure to connect.
    if let Some(login) = settings.msk_login() {
        msk::token(&login).map_err(|why| settings.error("log in with IAM", why))?;
    }
    let mut config: ClientConfig = properties.into_iter().collect();
    let is_verbose = tracing::enabled!(tracing::Level::DEBUG);
    config.set_log_level(if is_verbose { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Error });
    let created = config.create_with_context(context);
    created.map_err(|error| settings.error("set up a client", error).with_kind(ErrorKind::Permanent))
}

/// Creates a consumer that can make calls before its first poll.
pub(super) fn create_consumer<C: ConsumerContext>(
    settings: &ClientSettings,
    properties: Properties,
    context: C,
) -> Result<BaseConsumer<C>, Error> {
    let consumer = create(settings, properties, context)?;
    serve_login(settings, &consumer);
    Ok(consumer)
}

/// Polls a consumer so that it gets or renews its token for MSK, which it does only while it is polled. The consumer
/// must have no partitions assigned, because records would be discarded.
pub(super) fn serve_login<C: ConsumerContext>(settings: &ClientSettings, consumer: &BaseConsumer<C>) {
    if settings.msk_login().is_some() {
        while consumer.poll(Duration::from_millis(10)).is_some() {}
    }
}

/// The callback through which librdkafka asks for an OAUTHBEARER token. It serves only MSK, because librdkafka fetches
/// OIDC tokens itself.
pub(super) fn msk_token(config: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
    let config =
        config.filter(|config| config.contains(msk::REGION)).ok_or("sasl.oauthbearer.token.endpoint.url is not set")?;
    let token = msk::token(&msk::IamLogin(config.to_owned()))?;
    let lifetime_ms = token.expires.duration_since(UNIX_EPOCH)?.as_millis().try_into()?;
    Ok(OAuthToken { token: token.text, principal_name: "reschema".to_owned(), lifetime_ms })
}

/// Classifies a producer's error by whether a new producer could succeed.
pub(super) fn kind_of(code: Option<Code>) -> ErrorKind {
    use Code::*;
    match code {
        Some(
            MessageSizeTooLarge
            | MessageBatchTooLarge
            | InvalidRecord
            | InvalidMessage
            | InvalidTimestamp
            | PolicyViolation
            | UnsupportedCompressionType
            | UnsupportedFeature
            | InvalidTransactionTimeout,
        ) => ErrorKind::Permanent,
        Some(
            TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | ClusterAuthorizationFailed
            | TransactionalIdAuthorizationFailed,
        ) => ErrorKind::Denied,
        _ => ErrorKind::Transient,
    }
}

/// Makes the call on a new thread, and waits for its result. Returns `None` once `gives_up` is true, and leaves the
/// thread running.
pub(super) fn call_on_thread<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
    mut gives_up: impl FnMut() -> bool,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(call()).is_ok()).ok()?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout) if !gives_up() => {}
            result => return result.ok(),
        }
    }
}

/// Collects the errors that librdkafka reports in the background, outside any call.
#[derive(Default)]
pub(super) struct ErrorLog {
    /// Whether errors are logged as warnings, at most once in each [`LOG_INTERVAL`].
    warns: bool,
    last: Mutex<LastError>,
    /// librdkafka reports a denied group once, and then lets every call about the group time out.
    is_group_denied: AtomicBool,
}

#[derive(Default)]
struct LastError {
    reason: Option<String>,
    logged_at: Option<Instant>,
}

impl ErrorLog {
    pub fn with_warnings() -> Self {
        Self { warns: true, ..Self::default() }
    }

    pub fn last_reason(&self) -> Option<String> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).reason.clone()
    }

    pub fn is_group_denied(&self) -> bool {
        self.is_group_denied.load(Relaxed)
    }
}

impl ClientContext for ErrorLog {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        msk_token(config)
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown | Code::PartitionEOF) => return,
            Some(Code::GroupAuthorizationFailed) => self.is_group_denied.store(true, Relaxed),
            _ => {}
        }
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.reason = Some(reason.to_owned());
        if self.warns && last.logged_at.is_none_or(|time| time.elapsed() > LOG_INTERVAL) {
            last.logged_at = Some(Instant::now());
            tracing::warn!("Kafka: {reason}");
        }
    }
}

impl ConsumerContext for ErrorLog {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_never_returns_is_given_up() {
        let (_silent, wait) = mpsc::channel::<()>();
        assert_eq!(call_on_thread(move || wait.recv(), || true), None);
        assert_eq!(call_on_thread(|| 7, || false), Some(7));
    }

    #[test]
    fn a_reserved_property_is_refused_under_each_of_its_names() {
        for (property, value) in
            [("topic.auto.offset.reset", "latest"), ("topic.acks", "1"), ("delivery.timeout.ms", "9")]
        {
            assert!(check_property(property, value).unwrap_err().reason.contains("sets this itself"), "{property}");
        }
        assert!(check_property("topic.acks", "all").is_ok());
    }
}
