//! Java's `sasl.jaas.config`, as librdkafka's properties. No error repeats any of the text.

use std::iter::Peekable;
use std::str::Chars;

use reschema_kafka::msk;

const FORM: &str = "write it as `<login module> required name=\"value\" …;`";
const MODULES: &str = "of the login modules, only PlainLoginModule, ScramLoginModule, OAuthBearerLoginModule and \
                       IAMLoginModule are supported";

#[derive(Clone, Copy, PartialEq)]
enum Login {
    Password,
    OAuth,
    Iam,
}

/// The options of MSK's IAM login. Those without a property do not change who logs in.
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
        Some("PlainLoginModule" | "ScramLoginModule") => Login::Password,
        Some("OAuthBearerLoginModule") => Login::OAuth,
        Some("IAMLoginModule") => Login::Iam,
        _ => return Err(MODULES.into()),
    };
    if !matches!(token(chars)?.to_lowercase().as_str(), "required" | "requisite" | "sufficient" | "optional") {
        return Err(FORM.into());
    }
    let (mut properties, mut extensions) = (Vec::new(), Vec::new());
    while !takes(chars, ';') && chars.peek().is_some() {
        let name = token(chars)?;
        let value = if takes(chars, '=') { token(chars)? } else { return Err(FORM.into()) };
        if let Some((_, property)) = IAM_OPTIONS.iter().find(|(option, _)| *option == name && login != Login::Password)
        {
            properties.extend(property.map(|property| (property, value)));
            continue;
        }
        match (name.as_str(), login) {
            ("username", Login::Password) => properties.push(("sasl.username", value)),
            ("password", Login::Password) => properties.push(("sasl.password", value)),
            ("clientId", Login::OAuth) => properties.push(("sasl.oauthbearer.client.id", value)),
            ("clientSecret", Login::OAuth) => properties.push(("sasl.oauthbearer.client.secret", value)),
            ("scope", Login::OAuth) => properties.push(("sasl.oauthbearer.scope", value)),
            (_, Login::OAuth) if name.starts_with("extension_") => {
                extensions.push(format!("{}={value}", &name["extension_".len()..]))
            }
            (_, Login::OAuth) => {
                return Err("it has an option other than clientId, clientSecret, scope and extension_…".into());
            }
            (_, Login::Password) => return Err("it has an option other than username and password".into()),
            (_, Login::Iam) => {
                let known = IAM_OPTIONS.map(|(option, _)| option).join(", ");
                return Err(format!(
                    "it has an option other than {known}. Keys for AWS go in the environment or in a profile"
                ));
            }
        }
    }
    if chars.any(|it| !it.is_whitespace()) {
        return Err("it must hold one login module only".into());
    }
    properties.extend((!extensions.is_empty()).then(|| ("sasl.oauthbearer.extensions", extensions.join(","))));
    Ok(properties)
}

fn skip_space(chars: &mut Peekable<Chars<'_>>) {
    while chars.next_if(|it| it.is_whitespace()).is_some() {}
}

fn takes(chars: &mut Peekable<Chars<'_>>, sign: char) -> bool {
    skip_space(chars);
    chars.next_if_eq(&sign).is_some()
}

/// A word, or text in either kind of quotes.
fn token(chars: &mut Peekable<Chars<'_>>) -> Result<String, String> {
    skip_space(chars);
    let Some(quote) = chars.next_if(|it| matches!(it, '"' | '\'')) else {
        let word: String =
            std::iter::from_fn(|| chars.next_if(|it| !it.is_whitespace() && !"=;".contains(*it))).collect();
        return if word.is_empty() { Err(FORM.into()) } else { Ok(word) };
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
