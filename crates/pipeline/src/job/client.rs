//! `source.*` and `target.*`: how to reach a cluster. People paste Java's settings, so those are translated.

use std::collections::BTreeMap;

use reschema_kafka::{Client, ClientSettings, canonical_name, check_property, is_property, msk};
use reschema_transform::ConfigError;
use reschema_transform::internal::closest;

use super::jaas;
use super::keys::Keys;
use super::tls::Tls;

/// Gives both sides the client that moves the job's records. Returns why that is librdkafka, if a property decides it.
pub(super) fn choose_client(
    keys: &mut Keys<'_>,
    source: &mut ClientSettings,
    target: &mut ClientSettings,
) -> Result<Option<String>, ConfigError> {
    let chosen = keys.choice("kafka.client", &[("native", Client::Native), ("librdkafka", Client::Librdkafka)])?;
    let key = |side: &str, settings: &ClientSettings| Some(format!("{side}.{}", settings.needs_librdkafka_for()?));
    let (client, why) = match (chosen, key("source", source).or_else(|| key("target", target))) {
        (Some(Client::Native), Some(key)) => {
            let why = "is not honoured by the native client with this value. Remove it, or remove kafka.client=native";
            return Err(ConfigError::new(key, why));
        }
        (None, Some(key)) => {
            let why = format!(
                "records go through librdkafka, which is slower, because the native client does not honour {key} as it \
                 is set. Remove that key, or set kafka.client=librdkafka to silence this"
            );
            (Client::Librdkafka, Some(why))
        }
        (chosen, _) => (chosen.unwrap_or_default(), None),
    };
    source.set_client(client);
    target.set_client(client);
    Ok(why)
}

/// All that is left under `side.` is for the Kafka client. Without servers of its own the target is the
/// `source`, and only then shares its credentials.
pub(super) fn client_settings(
    keys: &mut Keys<'_>,
    side: &str,
    source: Option<&ClientSettings>,
) -> Result<ClientSettings, ConfigError> {
    let prefix = format!("{side}.");
    let key = |property: &str| format!("{prefix}{property}");
    let mut translated = Vec::new();
    translated.extend(keys.text(&key("bootstrap.servers"))?.map(|it| ("bootstrap.servers", it)));
    translated.extend(
        keys.number(&key("max.request.size"), 1000..=1_000_000_000)?.map(|it| ("message.max.bytes", it.to_string())),
    );
    translated.extend(keys.parse(&key("sasl.jaas.config"), jaas::translate)?.into_iter().flatten());
    let iam_handler = ("IAMOAuthBearerLoginCallbackHandler", true);
    let handlers = [
        keys.choice(
            &key("sasl.login.callback.handler.class"),
            &[("OAuthBearerLoginCallbackHandler", false), iam_handler],
        )?,
        keys.parse(&key("sasl.client.callback.handler.class"), |class| match class.rsplit('.').next() {
            Some("IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler") => Ok(true),
            _ => Err("of the client handlers, only those of MSK's IAM login are supported".into()),
        })?,
    ];
    for property in msk::PROPERTIES {
        translated.extend(keys.text(&key(property))?.map(|value| (property, value)));
    }
    let Tls { authorities, identity, verifies_hostname } = Tls::read(keys, &prefix)?;
    translated.extend(authorities.map(|it| ("ssl.ca.pem", it)));
    translated
        .extend(identity.into_iter().flat_map(|(chain, key)| [("ssl.certificate.pem", chain), ("ssl.key.pem", key)]));
    translated.extend(
        verifies_hostname
            .map(|it| ("ssl.endpoint.identification.algorithm", if it { "https" } else { "none" }.to_owned())),
    );

    let mut properties: BTreeMap<_, _> = translated.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    if keys.is_connector() {
        let asked = keys.asked();
        keys.set_aside(|key| {
            let is_slip = closest(key, asked.iter().map(String::as_str)).is_some();
            let is_security = |name: &str| ["sasl.", "ssl.", "security."].iter().any(|family| name.starts_with(family));
            key.strip_prefix(&prefix).is_some_and(|name| !is_slip && !is_security(name) && !is_property(name))
        });
    }
    for (key, value) in keys.under(&prefix)? {
        let property = &key[prefix.len()..];
        check_property(property, &value).map_err(|error| keys.unknown(&key, &error.reason))?;
        let name = canonical_name(property);
        if properties.insert(name.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(ConfigError::new(&key, "is also given under another name, or in Java's form; keep one"));
        }
    }
    // Java has the IAM login under two mechanisms, and tells the second from OAuth by its handler.
    if handlers.contains(&Some(true)) {
        let mechanism = properties.insert("sasl.mechanism".to_owned(), msk::MECHANISM.to_owned());
        if mechanism.is_some_and(|mechanism| mechanism != msk::MECHANISM && mechanism != "OAUTHBEARER") {
            return Err(ConfigError::new(
                key("sasl.mechanism"),
                "must be AWS_MSK_IAM or OAUTHBEARER with an IAM handler",
            ));
        }
    }
    let settings = ClientSettings::new(properties, source);
    settings.check_security().map_err(|error| ConfigError::new(key(&error.property), error.reason))?;
    Ok(settings)
}
