//! TLS for callers.

use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslAcceptor, SslMethod};
use openssl::x509::X509;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;

use crate::Certificate;

/// Builds an acceptor for TLS 1.2 and 1.3.
pub(super) fn acceptor(certificate: &Certificate) -> Result<SslAcceptor, ErrorStack> {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    for (index, link) in X509::stack_from_pem(certificate.chain.as_bytes())?.into_iter().enumerate() {
        if index == 0 {
            acceptor.set_certificate(&link)?;
        } else {
            acceptor.add_extra_chain_cert(link)?;
        }
    }
    acceptor.set_private_key(PKey::private_key_from_pem(certificate.key.as_bytes())?.as_ref())?;
    acceptor.check_private_key()?;
    Ok(acceptor.build())
}

pub(super) async fn accept<S>(acceptor: &SslAcceptor, stream: S) -> Result<SslStream<S>, openssl::ssl::Error>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let mut stream = SslStream::new(Ssl::new(acceptor.context())?, stream)?;
    Pin::new(&mut stream).accept().await?;
    Ok(stream)
}
