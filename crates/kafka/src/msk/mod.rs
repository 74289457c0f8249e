//! Amazon MSK's IAM login. It is OAUTHBEARER, with a URL that is signed with AWS credentials as the token.

#[cfg(feature = "msk-iam")]
pub(crate) mod admin;
#[cfg(feature = "msk-iam")]
mod signature;
#[cfg(feature = "msk-iam")]
mod token;

use std::time::SystemTime;

#[cfg(feature = "msk-iam")]
pub(crate) use self::token::token;
use crate::{Properties, PropertyError};

/// Java's name for the login, which is given as `sasl.mechanism`.
pub const MECHANISM: &str = "AWS_MSK_IAM";

/// The properties that reschema itself defines for this login. They are not passed to librdkafka under these names.
pub const PROPERTIES: [&str; 6] = [REGION, PROFILE, ROLE_ARN, ROLE_SESSION_NAME, ROLE_EXTERNAL_ID, STS_REGION];
pub const REGION: &str = "sasl.aws.region";
pub const PROFILE: &str = "sasl.aws.profile";
pub const ROLE_ARN: &str = "sasl.aws.role.arn";
pub const ROLE_SESSION_NAME: &str = "sasl.aws.role.session.name";
pub const ROLE_EXTERNAL_ID: &str = "sasl.aws.role.external.id";
pub const STS_REGION: &str = "sasl.aws.sts.region";

/// The settings of an IAM login: whose credentials sign the token, and for which region. They are kept as text, with
/// one `property=value` on each line, because they pass through librdkafka as `sasl.oauthbearer.config`, which it hands
/// back when it needs a token.
#[derive(Clone)]
pub(crate) struct IamLogin(pub String);

/// A signed token for OAUTHBEARER. The type does not implement `Debug`, because the token is a secret.
#[derive(Clone)]
pub(crate) struct IamToken {
    pub text: String,
    pub expires: SystemTime,
}

impl IamLogin {
    /// Returns `None` unless the mechanism is [`MECHANISM`].
    pub fn of(properties: &Properties) -> Option<Self> {
        if properties.get("sasl.mechanism")? != MECHANISM {
            return None;
        }
        let mut own: Properties = properties.clone();
        own.retain(|name, _| PROPERTIES.contains(&name.as_str()));
        if let Some(region) = region(properties) {
            own.insert(REGION.to_owned(), region);
        }
        Some(Self(own.iter().map(|(name, value)| format!("{name}={value}\n")).collect()))
    }

    pub fn get(&self, property: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(property)?.strip_prefix('='))
    }
}

/// The region is taken from `sasl.aws.region`, otherwise from a broker's host name, otherwise from the environment.
fn region(properties: &Properties) -> Option<String> {
    let in_servers = || {
        let (host, _) = properties.get("bootstrap.servers")?.split_once(".amazonaws.com")?;
        host.rsplit('.').next().map(str::to_owned)
    };
    let in_environment = || ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| std::env::var(name).ok());
    properties.get(REGION).cloned().or_else(in_servers).or_else(in_environment)
}

/// Refuses a login that cannot work, and `sasl.aws.*` properties that would have no effect.
pub(crate) fn check(properties: &Properties) -> Result<(), PropertyError> {
    let given = |names: &[&'static str]| names.iter().copied().find(|name| properties.contains_key(*name));
    let Some(login) = IamLogin::of(properties) else {
        let reason = format!("has no effect without sasl.mechanism={MECHANISM}");
        return given(&PROPERTIES).map_or(Ok(()), |name| Err(PropertyError::new(name, reason)));
    };
    if !cfg!(feature = "msk-iam") {
        return Err(PropertyError::new("sasl.mechanism", NOT_BUILT));
    }
    if !properties.get("security.protocol").is_some_and(|protocol| protocol.eq_ignore_ascii_case("SASL_SSL")) {
        return Err(PropertyError::new("security.protocol", "must be SASL_SSL for MSK's IAM login"));
    }
    if let Some(other) = properties.keys().find(|name| {
        ["sasl.oauthbearer.", "sasl.username", "sasl.password"].iter().any(|family| name.starts_with(family))
    }) {
        return Err(PropertyError::new(other, "has no effect with MSK's IAM login, which uses AWS credentials"));
    }
    if login.get(ROLE_ARN).is_none()
        && let Some(name) = given(&[ROLE_SESSION_NAME, ROLE_EXTERNAL_ID, STS_REGION])
    {
        return Err(PropertyError::new(name, format!("has no effect without {ROLE_ARN}")));
    }
    let is_region =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !login.get(REGION).is_some_and(is_region) {
        let reason = "must name the cluster's AWS region, such as eu-west-1. The key may be left out if the brokers' \
                      host names or AWS_REGION give the region";
        return Err(PropertyError::new(REGION, reason));
    }
    Ok(())
}

const NOT_BUILT: &str =
    "this build has no IAM login for MSK; use the release archive, or build with --features msk-iam";

#[cfg(not(feature = "msk-iam"))]
pub(crate) fn token(_: &IamLogin) -> Result<IamToken, String> {
    Err(NOT_BUILT.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_that_in_the_name_of_a_broker() {
        for (servers, expected) in [
            ("b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098,b-2.x:1", "eu-west-1"),
            ("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
            ("b-1.shop.abc.c2.kafka.cn-north-1.amazonaws.com.cn:9098", "cn-north-1"),
        ] {
            let properties = Properties::from([("bootstrap.servers".to_owned(), servers.to_owned())]);
            assert_eq!(region(&properties).as_deref(), Some(expected));
        }
    }
}
