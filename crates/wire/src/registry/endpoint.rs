//! One URL of a registry, and how to log in there.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::RegistryError;
use super::oauth::OAuth;

#[derive(Clone)]
pub(super) enum Credentials {
    Basic(String, String),
    Bearer(String),
    OAuth(Arc<OAuth>),
}

pub(super) struct Endpoint {
    /// The URL without credentials, context and final slash.
    pub base: String,
    /// The name after a final `/contexts/`, or nothing.
    pub context: String,
    /// The same for every spelling of this machine's own address.
    pub identity: String,
    pub credentials: Option<Credentials>,
}

impl Endpoint {
    pub fn new(text: &str, credentials: Option<Credentials>) -> Result<Self, RegistryError> {
        // The text is not repeated, as it may hold a password. A stray `@` means that one was
        // taken for a path.
        let usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && url.fragment().is_none()
                && !url.path().contains('@')
        };
        let url = Url::parse(text).ok().filter(usable).ok_or_else(|| {
            RegistryError::Settings(
                "not a URL such as http://localhost:8081; a password in it must be percent-encoded".into(),
            )
        })?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = (!url.username().is_empty())
            .then(|| Credentials::Basic(decode(url.username()), decode(url.password().unwrap_or_default())));
        let whole_path = url.path().trim_end_matches('/');
        let (path, context) = match whole_path.rsplit_once("/contexts/") {
            Some((path, context)) if !context.contains('/') => (path, context),
            _ => (whole_path, ""),
        };
        let host = url.host_str().map(|host| if matches!(host, "127.0.0.1" | "[::1]") { "localhost" } else { host });
        Ok(Self {
            base: format!("{}{path}", url.origin().ascii_serialization()),
            context: decode(context),
            identity: format!("{host:?} {:?} {path}", url.port_or_known_default()),
            credentials: credentials.or(in_url),
        })
    }
}
