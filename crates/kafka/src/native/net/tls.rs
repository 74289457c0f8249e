//! TLS for the native client. Under the same properties, it trusts the same certificates as librdkafka.

use std::error::Error;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;

use super::ConnectionError;

#[derive(Clone)]
pub(crate) struct TlsOptions {
    /// The CA certificates to trust, or `None` for those of the system.
    pub authorities: Option<Pem>,
    /// The client's certificate, followed by its chain.
    pub certificate: Option<Pem>,
    pub key: Option<Pem>,
    pub key_password: String,
    pub cipher_suites: Option<String>,
    pub verifies_certificate: bool,
    pub verifies_hostname: bool,
}

#[derive(Clone)]
pub(crate) enum Pem {
    Text(String),
    Path(PathBuf),
}

pub(super) struct BrokerTls {
    connector: SslConnector,
    verifies_hostname: bool,
}

impl BrokerTls {
    pub fn new(options: &TlsOptions) -> Result<Self, Box<dyn Error>> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        trust(&mut builder, options.authorities.as_ref())?;
        if let Some(pem) = &options.certificate {
            let mut chain = X509::stack_from_pem(&pem.read()?)?.into_iter();
            let own = chain.next().ok_or("the client's certificate is not PEM")?;
            builder.set_certificate(&own)?;
            for certificate in chain {
                builder.add_extra_chain_cert(certificate)?;
            }
        }
        if let Some(pem) = &options.key {
            // This would panic on a password with a NUL byte, but librdkafka's check of the properties has refused
            // that.
            let key = PKey::private_key_from_pem_passphrase(&pem.read()?, options.key_password.as_bytes())?;
            builder.set_private_key(&key)?;
        }
        if let Some(suites) = &options.cipher_suites {
            builder.set_cipher_list(suites)?;
        }
        if !options.verifies_certificate {
            builder.set_verify(SslVerifyMode::NONE);
        }
        Ok(Self { connector: builder.build(), verifies_hostname: options.verifies_hostname })
    }

    pub fn connect(&self, host: &str, socket: TcpStream) -> Result<SslStream<TcpStream>, ConnectionError> {
        let configuration = self.connector.configure().map_err(|error| ConnectionError::Tls(error.to_string()))?;
        // A host name may end in a dot, but the names in a certificate do not.
        let host = host.strip_suffix('.').unwrap_or(host);
        let stream = configuration.verify_hostname(self.verifies_hostname).connect(host, socket);
        stream.map_err(|error| ConnectionError::Tls(error.to_string()))
    }
}

impl Pem {
    pub(super) fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Text(text) => Ok(text.clone().into_bytes()),
            Self::Path(path) => std::fs::read(path).map_err(|error| format!("{}: {error}", path.display())),
        }
    }
}

fn trust(builder: &mut SslConnectorBuilder, authorities: Option<&Pem>) -> Result<(), Box<dyn Error>> {
    let mut store = X509StoreBuilder::new()?;
    if let Some(Pem::Text(text)) = authorities {
        for authority in X509::stack_from_pem(text.as_bytes())? {
            store.add_cert(authority)?;
        }
    }
    builder.set_cert_store(store.build());
    let mut load = |path: &Path| match path.is_dir() {
        true => builder.load_verify_locations(None, Some(path)),
        false => builder.load_verify_locations(Some(path), None),
    };
    match authorities {
        Some(Pem::Text(_)) => {}
        Some(Pem::Path(path)) => load(path)?,
        None => {
            let found = openssl_probe::probe();
            for path in found.cert_file.iter().chain(&found.cert_dir) {
                load(path)?;
            }
        }
    }
    Ok(())
}
