//! Java's trust stores and key stores, as PEM. A file's content decides how it is read.

use openssl::base64::decode_block;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use reschema_transform::ConfigError;

use super::jks;
use super::keys::Keys;

/// It has no `Debug`, as it holds a key.
#[derive(Clone, Default)]
pub(super) struct Tls {
    pub authorities: Option<String>,
    /// A chain of certificates, and its key in PKCS#8.
    pub identity: Option<(String, String)>,
    pub verifies_hostname: Option<bool>,
}

#[derive(Default)]
pub(super) struct Store {
    pub certificates: Vec<X509>,
    pub key: Option<PKey<Private>>,
}

impl Tls {
    /// Takes the Java keys under `prefix`. `ssl.key.password` stays unless there is a key store, as librdkafka
    /// has a use for it too.
    pub fn read(keys: &mut Keys<'_>, prefix: &str) -> Result<Self, ConfigError> {
        let name = |rest: &str| format!("{prefix}ssl.{rest}");
        let verifies_hostname =
            keys.choice(&name("endpoint.identification.algorithm"), &[("https", true), ("none", false), ("", false)])?;
        let authorities =
            read_store(keys, &name("truststore"), &["certificates"], None)?.map(|(_, it)| pem_of(&it.certificates));
        Ok(Self { authorities, identity: read_identity(keys, prefix)?, verifies_hostname })
    }

    pub fn is_set(&self) -> bool {
        self.authorities.is_some() || self.identity.is_some() || self.verifies_hostname.is_some()
    }
}

/// The key store under `prefix`, as in [`Tls::identity`].
pub(super) fn read_identity(keys: &mut Keys<'_>, prefix: &str) -> Result<Option<(String, String)>, ConfigError> {
    let (store, password) = (format!("{prefix}ssl.keystore"), format!("{prefix}ssl.key.password"));
    let Some((source, store)) = read_store(keys, &store, &["certificate.chain", "key"], Some(&password))? else {
        return Ok(None);
    };
    let key = store.key.and_then(|key| String::from_utf8(key.private_key_to_pem_pkcs8().ok()?).ok());
    let key = key.ok_or_else(|| ConfigError::new(source, "it holds no private key"))?;
    Ok(Some((pem_of(&store.certificates), key)))
}

/// A store from its `location`, or from the keys in `inline`, with the key that gave it.
fn read_store(
    keys: &mut Keys<'_>,
    store: &str,
    inline: &[&str],
    key_password: Option<&str>,
) -> Result<Option<(String, Store)>, ConfigError> {
    let [location, password, kind] = ["location", "password", "type"].map(|it| format!("{store}.{it}"));
    keys.choice(&kind, &[("PEM", ()), ("PKCS12", ()), ("JKS", ())])?;
    let texts = inline.iter().map(|it| keys.text(&format!("{store}.{it}"))).collect::<Result<Vec<_>, _>>()?;
    let (text, secret) = (texts.into_iter().flatten().collect::<Vec<_>>().join("\n"), keys.text(&password)?);
    let (source, path, bytes) = match (keys.text(&location)?.filter(|it| !it.is_empty()), text.is_empty()) {
        (None, true) if secret.is_some() => {
            return Err(ConfigError::new(password, format!("is of no use without {location}")));
        }
        (None, true) => return Ok(None),
        (None, false) => (format!("{store}.{}", inline[0]), String::new(), text.into_bytes()),
        (Some(path), true) => {
            (location.clone(), path.clone(), keys.host.file(&path).map_err(|why| ConfigError::new(&location, why))?)
        }
        (Some(_), false) => return Err(ConfigError::new(location, "is given beside PEM text; keep one")),
    };
    let key_secret = key_password.map(|it| keys.text(it)).transpose()?.flatten();
    let store = match (bytes.first_chunk(), String::from_utf8_lossy(&bytes)) {
        (Some(&jks::MAGIC), _) if key_password.is_some() => {
            jks::key_store(&bytes, secret.as_deref(), key_secret.as_deref())
        }
        (Some(&jks::MAGIC), _) => jks::trust_store(&bytes, secret.as_deref()),
        (Some([0xce, 0xce, 0xce, 0xce]), _) => Err(format!(
            "JCEKS cannot be read. Convert it, and name the new file: \
             keytool -importkeystore -srckeystore {path} -destkeystore {path}.p12 -deststoretype PKCS12"
        )),
        (_, text) if text.contains("-----BEGIN") => {
            from_pem(&text, key_secret.or(secret).as_deref().unwrap_or_default())
        }
        _ => from_pkcs12(&bytes, secret.as_deref().unwrap_or_default()),
    };
    let store =
        store.and_then(|it| if it.certificates.is_empty() { Err("it holds no certificate".into()) } else { Ok(it) });
    store.map(|it| Some((source.clone(), it))).map_err(|why| ConfigError::new(source, why))
}

fn from_pkcs12(bytes: &[u8], password: &str) -> Result<Store, String> {
    let archive = Pkcs12::from_der(bytes).map_err(|_| "it is neither PEM nor PKCS#12, nor JKS")?;
    let why = "its password is wrong, or its cipher is obsolete; `keytool -importkeystore` writes it anew";
    let parsed = Some(password).filter(|it| !it.contains('\0')).and_then(|it| archive.parse2(it).ok()).ok_or(why)?;
    Ok(Store {
        certificates: parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect(),
        key: parsed.pkey,
    })
}

/// In a properties file PEM has lost its line breaks, which OpenSSL's own reader needs.
fn from_pem(text: &str, password: &str) -> Result<Store, String> {
    let mut store = Store::default();
    for block in text.split("-----BEGIN ").skip(1) {
        let (label, body) = block.split_once("-----").unwrap_or_default();
        let body: String = body.split("-----").next().unwrap_or_default().split_whitespace().collect();
        let der = decode_block(&body).map_err(|_| "its PEM is damaged, or encrypted in a form other than PKCS#8")?;
        match label {
            "CERTIFICATE" => store.certificates.push(X509::from_der(&der).map_err(|_| "a certificate is damaged")?),
            "ENCRYPTED PRIVATE KEY" => {
                let key = PKey::private_key_from_pkcs8_callback(&der, |buffer| {
                    let length = password.len().min(buffer.len());
                    buffer[..length].copy_from_slice(&password.as_bytes()[..length]);
                    Ok(length)
                });
                store.key = Some(key.map_err(|_| "its key does not open with ssl.key.password")?);
            }
            _ if label.ends_with("PRIVATE KEY") => {
                store.key = Some(PKey::private_key_from_der(&der).map_err(|_| "its key is damaged")?)
            }
            _ => {}
        }
    }
    Ok(store)
}

fn pem_of(certificates: &[X509]) -> String {
    certificates.iter().filter_map(|it| String::from_utf8(it.to_pem().ok()?).ok()).collect()
}
