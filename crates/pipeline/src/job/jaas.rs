//! Translates Java's `sasl.jaas.config` to librdkafka's properties. No error repeats any of the text, as it holds
//! secrets. The tokenizer is our own, because this syntax is Java's alone and takes only a few lines to read.

use std::iter::Peekable;
use std::str::Chars;

use reschema_kafka::msk;

const MALFORMED: &str = "the value cannot be parsed; write it as `<login module> required name=\"value\" …;`";
const UNSUPPORTED_MODULE: &str = "the login module is unknown to reschema; only PlainLoginModule, ScramLoginModule, \
                                  OAuthBearerLoginModule and IAMLoginModule are supported";

#[derive(Clone, Copy, PartialEq)]
enum LoginModule {
    Password,
    OAuth,
    Iam,
}

/// The options of MSK's IAM login, each with its property. Those without one are ignored, as they do not change who
/// logs in.
const IAM_OPTIONS: [(&str, Option<&str>); 8] = [
    ("awsProfileName", Some(msk::PROFILE)),
    ("awsRoleArn", Some(msk::ROLE_ARN)),
    ("awsRoleSessionName", Some(msk::ROLE_SESSION_NAME)),
    ("awsRoleExternalId", Some(msk::ROLE_EXTERNAL_ID)),
    ("awsStsRegion", Some(msk::STS_REGION)),
    ("awsDebugCreds", None),
    ("awsMaxRetries", None),
    ("awsMaxBackOffTimeMs", None),
];

pub(super) fn translate(text: &str) -> Result<Vec<(&'static str, String)>, String> {
    let chars = &mut text.chars().peekable();
    let module = token(chars)?;
    let login = match module.rsplit('.').next() {
        Some("PlainLoginModule" | "ScramLoginModule") => LoginModule::Password,
        Some("OAuthBearerLoginModule") => LoginModule::OAuth,
        Some("IAMLoginModule") => LoginModule::Iam,
        _ => return Err(UNSUPPORTED_MODULE.into()),
    };
    if !matches!(token(chars)?.to_lowercase().as_str(), "required" | "requisite" | "sufficient" | "optional") {
        return Err(MALFORMED.into());
    }
    let mut properties = Vec::new();
    let mut extensions = Vec::new();
    while !take_sign(chars, ';') && chars.peek().is_some() {
        let name = token(chars)?;
        let value = if take_sign(chars, '=') { token(chars)? } else { return Err(MALFORMED.into()) };
        if let Some((_, property)) =
            IAM_OPTIONS.iter().find(|(option, _)| *option == name && login != LoginModule::Password)
        {
            if let Some(property) = property {
                properties.push((*property, value));
            }
            continue;
        }
        match (name.as_str(), login) {
            ("username", LoginModule::Password) => properties.push(("sasl.username", value)),
            ("password", LoginModule::Password) => properties.push(("sasl.password", value)),
            ("clientId", LoginModule::OAuth) => properties.push(("sasl.oauthbearer.client.id", value)),
            ("clientSecret", LoginModule::OAuth) => properties.push(("sasl.oauthbearer.client.secret", value)),
            ("scope", LoginModule::OAuth) => properties.push(("sasl.oauthbearer.scope", value)),
            (_, LoginModule::OAuth) if name.starts_with("extension_") => {
                extensions.push(format!("{}={value}", &name["extension_".len()..]))
            }
            (_, LoginModule::OAuth) => {
                let known = "clientId, clientSecret, scope and extension_…";
                return Err(format!("the login module has an unsupported option; use only {known}"));
            }
            (_, LoginModule::Password) => {
                return Err("the login module has an unsupported option; use only username and password".into());
            }
            (_, LoginModule::Iam) => {
                let known = IAM_OPTIONS.map(|(option, _)| option).join(", ");
                return Err(format!(
                    "the login module has an unsupported option; use only {known}. Keys for AWS go in the environment \
                     or in a profile"
                ));
            }
        }
    }
    if chars.any(|character| !character.is_whitespace()) {
        return Err("the value must hold only one login module".into());
    }
    if !extensions.is_empty() {
        properties.push(("sasl.oauthbearer.extensions", extensions.join(",")));
    }
    Ok(properties)
}

fn skip_space(chars: &mut Peekable<Chars<'_>>) {
    while chars.next_if(|next| next.is_whitespace()).is_some() {}
}

fn take_sign(chars: &mut Peekable<Chars<'_>>, sign: char) -> bool {
    skip_space(chars);
    chars.next_if_eq(&sign).is_some()
}

/// Reads a word, or text in single or double quotes.
fn token(chars: &mut Peekable<Chars<'_>>) -> Result<String, String> {
    skip_space(chars);
    let Some(quote) = chars.next_if(|next| matches!(next, '"' | '\'')) else {
        let word: String =
            std::iter::from_fn(|| chars.next_if(|next| !next.is_whitespace() && !"=;".contains(*next))).collect();
        return if word.is_empty() { Err(MALFORMED.into()) } else { Ok(word) };
    };
    let mut text = String::new();
    loop {
        match chars.next().ok_or("a quote is not closed")? {
            '\\' => text.extend(chars.next()),
            end if end == quote => return Ok(text),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn quotes_escapes_and_extensions_are_read_and_nothing_is_dropped() {
        let scram = translate(
            r#"org.apache.kafka.common.security.scram.ScramLoginModule required username='a b' password = "x\";=y" ;"#,
        );
        assert_eq!(scram.unwrap(), [("sasl.username", "a b".to_owned()), ("sasl.password", "x\";=y".to_owned())]);
        let oauth = translate("OAuthBearerLoginModule required clientId=me extension_a='1' extension_b='2';").unwrap();
        assert_eq!(oauth[1], ("sasl.oauthbearer.extensions", "a=1,b=2".to_owned()));
        for text in [
            "Krb5LoginModule required;",
            "PlainLoginModule required tokenauth=hunter2;",
            "PlainLoginModule required password=\"hunter2",
            "",
        ] {
            assert!(!translate(text).unwrap_err().contains("hunter2"));
        }
    }
}
