//! One URL of a registry, and how to log in there.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::RegistryError;
use super::oauth::OAuth;

#[derive(Clone)]
pub(super) enum Credentials {
    Basic { user: String, password: String },
    Bearer(String),
    OAuth(Arc<OAuth>),
}

pub(super) struct Endpoint {
    /// The URL without credentials, context and trailing slash.
    pub base: String,
    /// The name after a final `/contexts/` in the URL, or empty.
    pub context: String,
    /// The host, port and path, for comparing endpoints. `localhost`, `127.0.0.1` and `[::1]` count as one host.
    pub identity: String,
    pub credentials: Option<Credentials>,
}

impl Endpoint {
    pub fn new(text: &str, credentials: Option<Credentials>) -> Result<Self, RegistryError> {
        // The error does not quote the text, as it may hold a password. An `@` in the path means that part of a
        // password was parsed as the path.
        let usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && url.fragment().is_none()
                && !url.path().contains('@')
        };
        let url = Url::parse(text).ok().filter(usable).ok_or_else(|| {
            RegistryError::Settings(
                "the registry's address is not a URL such as http://localhost:8081; it must begin with http:// or \
                 https://, and a password in it must be percent-encoded"
                    .into(),
            )
        })?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = (!url.username().is_empty()).then(|| Credentials::Basic {
            user: decode(url.username()),
            password: decode(url.password().unwrap_or_default()),
        });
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
