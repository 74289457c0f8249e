//! Connect's config providers: `${env:NAME}`, `${file:PATH:KEY}` and `${directory:PATH:FILE}`.

use std::collections::BTreeMap;
use std::path::Path;

use reschema_files::text_file;
use reschema_schema_model::limits::Limits;

use super::formats;

const PACKAGE: &str = "org.apache.kafka.common.config.provider.";

#[derive(Clone, Copy)]
enum Provider {
    Env,
    File,
    Directory,
    /// The job has declared that the name is not a provider, so `${name:…}` stays as it is.
    None,
}

/// The built-in providers, each with its usual name and its Java class.
const PROVIDERS: [(&str, &str, Provider); 3] = [
    ("env", "EnvVarConfigProvider", Provider::Env),
    ("file", "FileConfigProvider", Provider::File),
    ("directory", "DirectoryConfigProvider", Provider::Directory),
];

/// The providers of a job, by their names.
pub(super) struct Secrets(BTreeMap<String, Provider>);

impl Secrets {
    /// Removes each key `config.providers.<name>.class` that names a built-in provider, and makes that provider
    /// available as `<name>`.
    pub fn take_from(keys: &mut BTreeMap<String, String>) -> Self {
        let mut providers: BTreeMap<_, _> = PROVIDERS.map(|(name, _, provider)| (name.to_owned(), provider)).into();
        keys.retain(|key, class| {
            let name = key.strip_prefix("config.providers.").and_then(|rest| rest.strip_suffix(".class"));
            let class = class.trim().trim_start_matches(PACKAGE);
            let known = PROVIDERS.iter().find(|(_, known, _)| *known == class).map(|(_, _, provider)| *provider);
            let Some((name, provider)) = name.zip(known.or((class == "none").then_some(Provider::None))) else {
                return true;
            };
            providers.insert(name.to_owned(), provider);
            false
        });
        Self(providers)
    }

    /// Replaces each reference with its secret. A secret is not searched for further references, and a `${…}`
    /// without a colon, such as `${topic}`, stays.
    pub fn resolve(&self, value: &str) -> Result<String, String> {
        let mut resolved = String::new();
        let mut rest = value;
        while let Some((before, inside)) = rest.split_once("${") {
            resolved.push_str(before);
            let is_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            let (name, after_name) = inside.split_at(inside.find(|c| !is_name(c)).unwrap_or(inside.len()));
            let reference = if name.is_empty() { None } else { after_name.strip_prefix(':') };
            let closed = reference.and_then(|reference| reference.split_once('}'));
            let (secret, after) = match (self.0.get(name), closed) {
                (Some(Provider::Env), Some((variable, after))) => (from_environment(variable)?, after),
                (Some(Provider::File), Some((place, after))) => (from_file(place)?, after),
                (Some(Provider::Directory), Some((place, after))) => (from_directory(place)?, after),
                (None, Some(_)) => return Err(unknown_provider(name)),
                (Some(Provider::Env | Provider::File | Provider::Directory), None) if reference.is_some() => {
                    return Err("a `${` is not closed; add the `}`".into());
                }
                _ => ("${".to_owned(), inside),
            };
            resolved.push_str(&secret);
            rest = after;
        }
        Ok(resolved + rest)
    }
}

fn unknown_provider(name: &str) -> String {
    format!(
        "there is no config provider `{name}`. Write ${{env:NAME}}, ${{file:PATH:KEY}} or ${{directory:PATH:FILE}}; or \
         set config.providers.{name}.class to FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider, or \
         to none if the text is meant literally"
    )
}

fn from_environment(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))
}

fn from_file(place: &str) -> Result<String, String> {
    let (path, key) = place.rsplit_once(':').ok_or("the reference names no key; write ${file:PATH:KEY}")?;
    let pairs = formats::properties(&read(Path::new(path))?).map_err(|_| format!("{path} is not a properties file"))?;
    let found = pairs.into_iter().rfind(|(name, _)| name == key);
    found.map(|(_, value)| value).ok_or_else(|| format!("{path} has no key {key}"))
}

/// Drops the final line break, which an editor or `echo` adds and which is not part of the secret.
fn from_directory(place: &str) -> Result<String, String> {
    let parts = place.rsplit_once(':').filter(|(_, file)| !file.contains('/'));
    let (folder, file) = parts.ok_or("write ${directory:PATH:FILE}, with the name of a file in that folder")?;
    Ok(read(&Path::new(folder).join(file))?.trim_end_matches(['\r', '\n']).to_owned())
}

fn read(path: &Path) -> Result<String, String> {
    text_file::read(path, &Limits::default()).map_err(|error| error.to_string())
}
