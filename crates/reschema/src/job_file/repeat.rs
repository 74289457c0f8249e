//! Some errors suggest another command, such as `reschema cat`. This module gives the flags that the suggested
//! command needs to reach the same servers.

use crate::args::{KafkaArgs, KeyArgs};

/// The `--set` keys whose values are never secret. Other keys about servers are repeated with `...` as their value.
const SAFE_KEYS: [&str; 6] = [
    "key.format",
    "value.format",
    "source.bootstrap.servers",
    "source.security.protocol",
    "source.sasl.mechanism",
    "source.schema.registry.context",
];

/// The flags as text to append to a command: each begins with a space, and is quoted for a shell.
pub(super) fn flags_to_repeat(keys: &KeyArgs, kafka: &KafkaArgs) -> String {
    let mut flags: Vec<_> = keys.config.iter().map(|path| ("-c", path.display().to_string())).collect();
    flags.extend(kafka.bootstrap_server.clone().map(|servers| ("--bootstrap-server", servers)));
    // A URL may hold a login.
    let url = |url: &str| if url.contains(['@', '?']) { "...".to_owned() } else { url.to_owned() };
    flags.extend(kafka.registry.as_ref().map(|registry| ("--registry", url(registry))));
    for (key, value) in keys.set.iter().filter_map(|pair| pair.split_once('=')) {
        if SAFE_KEYS.contains(&key) || key.ends_with(".converter") {
            flags.push(("--set", format!("{key}={value}")));
        } else if key == "source.schema.registry.url" {
            flags.push(("--set", format!("{key}={}", url(value))));
        } else if ["source.sasl.", "source.ssl.", "source.schema.registry."]
            .iter()
            .any(|family| key.starts_with(family))
        {
            flags.push(("--set", format!("{key}=...")));
        }
    }
    flags.iter().map(|(flag, value)| format!(" {flag} {}", quoted(value))).collect()
}

/// POSIX quoting is one rule, which does not justify a dependency.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|character| character.is_alphanumeric() || "_-./:,=".contains(character)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_repeated_and_paths_are_quoted() {
        let set = ["value.format=json", "source.sasl.password=hunter2", "transforms.m.salt=hunter2", "tasks.max=2"];
        let keys = KeyArgs { config: vec!["my job's.yaml".into()], set: set.map(str::to_owned).into() };
        let kafka = KafkaArgs { registry: Some("https://me:hunter2@registry".to_owned()), ..KafkaArgs::default() };
        assert_eq!(
            flags_to_repeat(&keys, &kafka),
            r" -c 'my job'\''s.yaml' --registry ... --set value.format=json --set source.sasl.password=..."
        );
    }
}
