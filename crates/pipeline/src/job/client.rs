//! Reads the `source.*` and `target.*` keys that say how to reach a cluster. People paste the settings of Java clients,
//! so those are translated.

use std::collections::BTreeMap;

use reschema_kafka::{Client, ClientSettings, canonical_name, check_property, is_property, msk};
use reschema_transform::ConfigError;
use reschema_transform::internal::closest;

use super::jaas;
use super::keys::JobKeys;
use super::tls::{Identity, Tls};

/// Chooses the Kafka client that moves the job's records, for both sides. Returns a warning if a property forces the
/// choice of librdkafka.
pub(super) fn choose_client(
    keys: &mut JobKeys<'_>,
    source: &mut ClientSettings,
    target: &mut ClientSettings,
) -> Result<Option<String>, ConfigError> {
    let chosen = keys.choice("kafka.client", &[("native", Client::Native), ("librdkafka", Client::Librdkafka)])?;
    let key = |side: &str, settings: &ClientSettings| Some(format!("{side}.{}", settings.needs_librdkafka_for()?));
    let (client, why) = match (chosen, key("source", source).or_else(|| key("target", target))) {
        (Some(Client::Native), Some(key)) => {
            let why = "the native client does not support this key with this value. Remove the key, or remove \
                       kafka.client=native";
            return Err(ConfigError::new(key, why));
        }
        (None, Some(key)) => {
            let why = format!(
                "records go through librdkafka, which is slower, because the native client does not support {key} \
                 with its present value. Remove that key, or set kafka.client=librdkafka to silence this warning"
            );
            (Client::Librdkafka, Some(why))
        }
        (chosen, _) => (chosen.unwrap_or_default(), None),
    };
    source.set_client(client);
    target.set_client(client);
    Ok(why)
}

/// Takes all keys under `side.` that are still unread as properties of the Kafka client. A target without bootstrap
/// servers of its own is the `source` cluster, and only then shares its credentials.
pub(super) fn client_settings(
    keys: &mut JobKeys<'_>,
    side: &str,
    source: Option<&ClientSettings>,
) -> Result<ClientSettings, ConfigError> {
    let prefix = format!("{side}.");
    let key = |property: &str| format!("{prefix}{property}");
    let mut translated = Vec::new();
    if let Some(servers) = keys.text(&key("bootstrap.servers"))? {
        translated.push(("bootstrap.servers", servers));
    }
    if let Some(bytes) = keys.number(&key("max.request.size"), 1000..=1_000_000_000)? {
        translated.push(("message.max.bytes", bytes.to_string()));
    }
    translated.extend(keys.parse(&key("sasl.jaas.config"), jaas::translate)?.unwrap_or_default());
    let uses_iam_handler = names_iam_handler(keys, &prefix)?;
    for property in msk::PROPERTIES {
        if let Some(value) = keys.text(&key(property))? {
            translated.push((property, value));
        }
    }
    let Tls { authorities, identity, verifies_hostname } = Tls::read(keys, &prefix)?;
    if let Some(pem) = authorities {
        translated.push(("ssl.ca.pem", pem));
    }
    if let Some(Identity { chain, key }) = identity {
        translated.push(("ssl.certificate.pem", chain));
        translated.push(("ssl.key.pem", key));
    }
    if let Some(verifies) = verifies_hostname {
        let algorithm = if verifies { "https" } else { "none" };
        translated.push(("ssl.endpoint.identification.algorithm", algorithm.to_owned()));
    }

    let mut properties: BTreeMap<_, _> = translated.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    if keys.is_connector() {
        let asked = keys.asked();
        keys.set_aside(|key| {
            let is_typo = closest(key, asked.iter().map(String::as_str)).is_some();
            let is_security = |name: &str| ["sasl.", "ssl.", "security."].iter().any(|family| name.starts_with(family));
            key.strip_prefix(&prefix).is_some_and(|name| !is_typo && !is_security(name) && !is_property(name))
        });
    }
    for (key, value) in keys.under(&prefix)? {
        let property = &key[prefix.len()..];
        check_property(property, &value).map_err(|error| keys.unknown(&key, &error.reason))?;
        let name = canonical_name(property);
        if properties.insert(name.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(ConfigError::new(
                &key,
                "another key gives this setting a different value, under an alias or under Java's name for it; keep \
                 one of the two",
            ));
        }
    }
    // Java offers the IAM login under two mechanisms, AWS_MSK_IAM and OAUTHBEARER. Only the handler tells the second
    // from real OAuth.
    if uses_iam_handler {
        let mechanism = properties.insert("sasl.mechanism".to_owned(), msk::MECHANISM.to_owned());
        if mechanism.is_some_and(|mechanism| mechanism != msk::MECHANISM && mechanism != "OAUTHBEARER") {
            return Err(ConfigError::new(
                key("sasl.mechanism"),
                "the mechanism must be AWS_MSK_IAM or OAUTHBEARER, as the job names an IAM callback handler",
            ));
        }
    }
    let settings = ClientSettings::new(properties, source);
    settings.check_security().map_err(|error| ConfigError::new(key(&error.property), error.reason))?;
    Ok(settings)
}

/// Takes Java's two keys for callback handlers, and returns whether either names a handler of MSK's IAM login.
fn names_iam_handler(keys: &mut JobKeys<'_>, prefix: &str) -> Result<bool, ConfigError> {
    let login_handlers = [("OAuthBearerLoginCallbackHandler", false), ("IAMOAuthBearerLoginCallbackHandler", true)];
    let for_login = keys.choice(&format!("{prefix}sasl.login.callback.handler.class"), &login_handlers)?;
    let for_client =
        keys.parse(&format!("{prefix}sasl.client.callback.handler.class"), |class| match class.rsplit('.').next() {
            Some("IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler") => Ok(true),
            _ => Err("only MSK's IAMClientCallbackHandler and IAMOAuthBearerLoginCallbackHandler are supported".into()),
        })?;
    Ok(for_login == Some(true) || for_client == Some(true))
}
