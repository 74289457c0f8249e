//! Reads JKS, Java's older key store format. The crate `jks` is not used because it allocates whatever length a file
//! claims.

use openssl::pkey::{PKey, Private};
use openssl::sha::sha1;
use openssl::x509::X509;

use super::tls::KeyStore;

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

const DIGEST_BYTES: usize = 20;
/// The format hashes these words between the password and the content.
const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";
/// The object identifier of Sun's protection for keys, 1.3.6.1.4.1.42.2.17.1.1.
const KEY_PROTECTION: &[u8] = &[0x06, 0x0a, 0x2b, 0x06, 0x01, 0x04, 0x01, 0x2a, 0x02, 0x11, 0x01, 0x01];

const DAMAGED: &str = "the JKS store is damaged or truncated";

#[derive(Default)]
struct JksEntries<'a> {
    trusted: Vec<&'a [u8]>,
    keys: Vec<KeyEntry<'a>>,
}

struct KeyEntry<'a> {
    protected: &'a [u8],
    /// The key's own certificate comes first.
    chain: Vec<&'a [u8]>,
}

/// Reads the certificates that a trust store trusts. As in Java, they include each private key's own certificate.
pub(super) fn trust_store(bytes: &[u8], password: Option<&str>) -> Result<KeyStore, String> {
    let JksEntries { mut trusted, keys } = open(bytes, password)?;
    trusted.extend(keys.iter().filter_map(|key| key.chain.first()));
    Ok(KeyStore { certificates: certificates(&trusted)?, key: None })
}

/// Reads a key store's only private key, with its certificate chain.
pub(super) fn key_store(bytes: &[u8], password: Option<&str>, key_password: Option<&str>) -> Result<KeyStore, String> {
    match open(bytes, password)?.keys.as_slice() {
        [] => Err("the store holds no private key".into()),
        [KeyEntry { protected, chain }] => {
            let key = unprotect(protected, key_password.or(password).unwrap_or_default())?;
            Ok(KeyStore { certificates: certificates(chain)?, key: Some(key) })
        }
        several => Err(format!(
            "the store holds {} private keys, but must hold exactly one; copy the right key into a new store with \
             `keytool -importkeystore -srcalias`",
            several.len()
        )),
    }
}

/// Reads a store's entries. As in Java, their integrity is checked only if there is a password.
fn open<'a>(bytes: &'a [u8], password: Option<&str>) -> Result<JksEntries<'a>, String> {
    let (content, digest) = bytes.split_last_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
    let entries = ByteReader(content).entries().ok_or(DAMAGED)?;
    match password.filter(|password| !password.is_empty()) {
        Some(password) if sha1(&[&utf16(password), DIGEST_SALT, content].concat()) != *digest => {
            Err("the store's password is wrong, or the file was altered".into())
        }
        _ => Ok(entries),
    }
}

fn certificates(encoded: &[&[u8]]) -> Result<Vec<X509>, String> {
    encoded.iter().map(|der| X509::from_der(der).map_err(|_| "a certificate in the store is damaged".into())).collect()
}

/// Decrypts a private key. JKS XORs the key with a chain of digests that starts from a salt, and appends a digest of
/// the key.
fn unprotect(protected: &[u8], password: &str) -> Result<PKey<Private>, String> {
    let parts = || {
        let mut info = ByteReader(ByteReader(protected).der(0x30)?);
        info.der(0x30).filter(|algorithm| algorithm.starts_with(KEY_PROTECTION))?;
        let (salt, rest) = info.der(0x04)?.split_first_chunk::<DIGEST_BYTES>()?;
        Some((*salt, rest.split_last_chunk::<DIGEST_BYTES>()?))
    };
    let (mut pad, (encrypted, digest)) = parts().ok_or(DAMAGED)?;
    let password = utf16(password);
    let mut key = Vec::new();
    for block in encrypted.chunks(DIGEST_BYTES) {
        pad = sha1(&[&password[..], &pad].concat());
        key.extend(block.iter().zip(pad).map(|(byte, pad)| byte ^ pad));
    }
    if sha1(&[&password[..], &key].concat()) != *digest {
        let why = "the private key cannot be decrypted; check ssl.key.password, which defaults to the store's password";
        return Err(why.into());
    }
    PKey::private_key_from_pkcs8(&key).map_err(|_| "the private key is damaged".into())
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// Reads big-endian numbers and byte strings from the front of a slice. Each method returns `None` if the input is too
/// short or malformed.
struct ByteReader<'a>(&'a [u8]);

impl<'a> ByteReader<'a> {
    fn entries(&mut self) -> Option<JksEntries<'a>> {
        self.take(MAGIC.len())?;
        let version = self.number(4)?;
        let certificate = |cursor: &mut Self| {
            if version > 1 {
                let _kind = cursor.sized(2)?;
            }
            cursor.sized(4)
        };
        let mut entries = JksEntries::default();
        for _ in 0..self.number(4)? {
            let tag = self.number(4)?;
            let _alias = self.sized(2)?;
            let _date = self.take(8)?;
            match tag {
                1 => {
                    let protected = self.sized(4)?;
                    let chain = (0..self.number(4)?).map(|_| certificate(self)).collect::<Option<_>>()?;
                    entries.keys.push(KeyEntry { protected, chain });
                }
                2 => entries.trusted.push(certificate(self)?),
                _ => return None,
            }
        }
        self.0.is_empty().then_some(entries)
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    /// Reads bytes that follow their length, which takes `width` bytes.
    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length)
    }

    /// Reads the content of the next DER value, which must have this tag.
    fn der(&mut self, tag: usize) -> Option<&'a [u8]> {
        self.number(1).filter(|found| *found == tag)?;
        match self.number(1)? {
            length @ ..=0x7f => self.take(length),
            long @ 0x81..=0x84 => self.sized(long - 0x80),
            _ => None,
        }
    }
}
