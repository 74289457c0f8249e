//! Reads Java's trust stores and key stores, and converts them to PEM. A file's content decides how it is read, not its
//! declared type.

use openssl::base64::decode_block;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use reschema_transform::ConfigError;

use super::jks;
use super::keys::JobKeys;

/// A client's TLS settings, in PEM. The type does not implement `Debug`, as it holds a private key.
#[derive(Clone, Default)]
pub(super) struct Tls {
    pub authorities: Option<String>,
    pub identity: Option<Identity>,
    pub verifies_hostname: Option<bool>,
}

/// A certificate chain and its private key in PKCS#8, both in PEM.
#[derive(Clone)]
pub(super) struct Identity {
    pub chain: String,
    pub key: String,
}

/// The content of a key store or a trust store.
#[derive(Default)]
pub(super) struct KeyStore {
    pub certificates: Vec<X509>,
    pub key: Option<PKey<Private>>,
}

struct ConfiguredStore {
    /// The job's key that gave the store, which errors name.
    job_key: String,
    store: KeyStore,
}

impl Tls {
    /// Takes Java's `ssl.*` keys under `prefix`. `ssl.key.password` is taken only if there is a key store, as
    /// librdkafka has a property of that name too.
    pub fn read(keys: &mut JobKeys<'_>, prefix: &str) -> Result<Self, ConfigError> {
        let name = |rest: &str| format!("{prefix}ssl.{rest}");
        let verifies_hostname =
            keys.choice(&name("endpoint.identification.algorithm"), &[("https", true), ("none", false), ("", false)])?;
        let authorities = read_store(keys, &name("truststore"), &["certificates"], None)?
            .map(|configured| pem_of(&configured.store.certificates));
        Ok(Self { authorities, identity: read_identity(keys, prefix)?, verifies_hostname })
    }

    pub fn is_set(&self) -> bool {
        self.authorities.is_some() || self.identity.is_some() || self.verifies_hostname.is_some()
    }
}

/// Reads the key store that the keys under `prefix` name, if there is one.
pub(super) fn read_identity(keys: &mut JobKeys<'_>, prefix: &str) -> Result<Option<Identity>, ConfigError> {
    let store = format!("{prefix}ssl.keystore");
    let password = format!("{prefix}ssl.key.password");
    let Some(ConfiguredStore { job_key, store }) =
        read_store(keys, &store, &["certificate.chain", "key"], Some(&password))?
    else {
        return Ok(None);
    };
    let key = store.key.and_then(|key| String::from_utf8(key.private_key_to_pem_pkcs8().ok()?).ok());
    let key = key.ok_or_else(|| ConfigError::new(job_key, "the store holds no private key"))?;
    Ok(Some(Identity { chain: pem_of(&store.certificates), key }))
}

/// Reads a store from the file in `<store>.location`, or from the PEM text in the keys `<store>.<inline>`.
/// `key_password` names the key with the private key's password, and is `None` for a trust store.
fn read_store(
    keys: &mut JobKeys<'_>,
    store: &str,
    inline: &[&str],
    key_password: Option<&str>,
) -> Result<Option<ConfiguredStore>, ConfigError> {
    let [location, password, kind] = ["location", "password", "type"].map(|suffix| format!("{store}.{suffix}"));
    keys.choice(&kind, &[("PEM", ()), ("PKCS12", ()), ("JKS", ())])?;
    let mut texts = Vec::new();
    for suffix in inline {
        texts.extend(keys.text(&format!("{store}.{suffix}"))?);
    }
    let text = texts.join("\n");
    let secret = keys.text(&password)?;
    let path = keys.text(&location)?.filter(|path| !path.is_empty());
    let (job_key, bytes) = match (&path, text.is_empty()) {
        (None, true) if secret.is_some() => {
            let why = format!("this key is of no use without {location}; set that too, or remove this key");
            return Err(ConfigError::new(password, why));
        }
        (None, true) => return Ok(None),
        (None, false) => (format!("{store}.{}", inline[0]), text.into_bytes()),
        (Some(path), true) => (location.clone(), keys.host.file(path).map_err(|why| ConfigError::new(&location, why))?),
        (Some(_), false) => {
            return Err(ConfigError::new(
                location,
                "the store is given both as a file and as PEM text; keep one of the two",
            ));
        }
    };
    let path = path.unwrap_or_default();
    let key_secret = key_password.map(|key| keys.text(key)).transpose()?.flatten();
    let store = match (bytes.first_chunk(), String::from_utf8_lossy(&bytes)) {
        (Some(&jks::MAGIC), _) if key_password.is_some() => {
            jks::key_store(&bytes, secret.as_deref(), key_secret.as_deref())
        }
        (Some(&jks::MAGIC), _) => jks::trust_store(&bytes, secret.as_deref()),
        (Some([0xce, 0xce, 0xce, 0xce]), _) => Err(format!(
            "reschema cannot read a JCEKS store. Convert it with this command, and name the new file in this key: \
             keytool -importkeystore -srckeystore {path} -destkeystore {path}.p12 -deststoretype PKCS12"
        )),
        (_, text) if text.contains("-----BEGIN") => {
            from_pem(&text, key_secret.or(secret).as_deref().unwrap_or_default())
        }
        _ => from_pkcs12(&bytes, secret.as_deref().unwrap_or_default()),
    };
    match store {
        Ok(store) if store.certificates.is_empty() => Err(ConfigError::new(job_key, "the store holds no certificate")),
        Ok(store) => Ok(Some(ConfiguredStore { job_key, store })),
        Err(why) => Err(ConfigError::new(job_key, why)),
    }
}

fn from_pkcs12(bytes: &[u8], password: &str) -> Result<KeyStore, String> {
    let archive = Pkcs12::from_der(bytes).map_err(|_| "the store is not in PEM, PKCS#12 or JKS format")?;
    let why = "the store's password is wrong, or the store uses an obsolete cipher; if the password is right, write \
               the store again with `keytool -importkeystore`";
    // `parse2` panics on a password with a NUL in it.
    if password.contains('\0') {
        return Err(why.into());
    }
    let parsed = archive.parse2(password).map_err(|_| why)?;
    Ok(KeyStore {
        certificates: parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect(),
        key: parsed.pkey,
    })
}

/// Splits PEM into its blocks by hand, as PEM in a properties file has lost the line breaks that OpenSSL's own reader
/// needs.
fn from_pem(text: &str, password: &str) -> Result<KeyStore, String> {
    let mut store = KeyStore::default();
    for block in text.split("-----BEGIN ").skip(1) {
        let (label, body) = block.split_once("-----").unwrap_or_default();
        let body: String = body.split("-----").next().unwrap_or_default().split_whitespace().collect();
        let der =
            decode_block(&body).map_err(|_| "the PEM text is damaged, or is encrypted in a form other than PKCS#8")?;
        match label {
            "CERTIFICATE" => {
                store.certificates.push(X509::from_der(&der).map_err(|_| "a certificate in the store is damaged")?)
            }
            "ENCRYPTED PRIVATE KEY" => {
                let key = PKey::private_key_from_pkcs8_callback(&der, |buffer| {
                    let length = password.len().min(buffer.len());
                    buffer[..length].copy_from_slice(&password.as_bytes()[..length]);
                    Ok(length)
                });
                store.key = Some(key.map_err(|_| "the private key cannot be decrypted; check ssl.key.password")?);
            }
            _ if label.ends_with("PRIVATE KEY") => {
                store.key = Some(PKey::private_key_from_der(&der).map_err(|_| "the private key is damaged")?)
            }
            _ => {}
        }
    }
    Ok(store)
}

fn pem_of(certificates: &[X509]) -> String {
    certificates.iter().filter_map(|certificate| String::from_utf8(certificate.to_pem().ok()?).ok()).collect()
}
