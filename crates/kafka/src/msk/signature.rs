//! Builds the URL that MSK accepts as proof of identity, presigned with AWS Signature Version 4.
//!
//! `reqsign` cannot sign it: that crate marks the body of a presigned request as unsigned, as S3 requires, while MSK
//! requires the hash of an empty body.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::{Credential, EMPTY_STRING_SHA256};
use reqsign_core::hash::{hex_hmac_sha256, hex_sha256, hmac_sha256};
use reqsign_core::time::Timestamp;
use reqsign_crypto_rustcrypto::RustCryptoProvider;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn signed_url(
    credential: &Credential,
    region: &str,
    now: Timestamp,
    lifetime: Duration,
) -> reqsign_core::Result<String> {
    let host = format!("kafka.{region}.amazonaws.com");
    let time = now.format_iso8601();
    let scope = format!("{}/{region}/kafka-cluster/aws4_request", now.format_date());

    // The parameters must be signed in the order of their names.
    let parameters = [
        ("Action", Some("kafka-cluster:Connect".to_owned())),
        ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
        ("X-Amz-Credential", Some(format!("{}/{scope}", credential.access_key_id))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some(lifetime.as_secs().to_string())),
        ("X-Amz-Security-Token", credential.session_token.clone()),
        ("X-Amz-SignedHeaders", Some("host".to_owned())),
    ];
    let pair =
        |(name, value): (&str, Option<String>)| Some(format!("{name}={}", utf8_percent_encode(&value?, RESERVED)));
    let query = parameters.into_iter().filter_map(pair).collect::<Vec<_>>().join("&");

    let crypto = RustCryptoProvider::new();
    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{EMPTY_STRING_SHA256}");
    let statement = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex_sha256(&crypto, request.as_bytes())?);
    let mut key = format!("AWS4{}", credential.secret_access_key).into_bytes();
    for part in scope.split('/') {
        key = hmac_sha256(&crypto, &key, part.as_bytes())?.to_vec();
    }
    let signature = hex_hmac_sha256(&crypto, &key, statement.as_bytes())?;
    Ok(format!("https://{host}/?{query}&X-Amz-Signature={signature}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures are those that AWS's own signer for Python, `aws-msk-iam-sasl-signer-python`, gives.
    #[test]
    fn the_signature_is_that_of_awss_signer() {
        for (key, session_token, signature) in [
            ("AKIAEXAMPLE", None, "587b9b04f0b2425ddbca00a490a61eedc157a78c993300bce24270e558d36a6c"),
            ("ASIAEXAMPLE", Some("a+b/c=_-.~"), "cac4607fdfa590c3c0fca1807212fc49b13556662766c86d002bcd948bd720ad"),
        ] {
            let credential = Credential {
                access_key_id: key.into(),
                secret_access_key: "se/cret+".into(),
                session_token: session_token.map(Into::into),
                expires_in: None,
            };
            let now = "2025-01-02T03:04:05Z".parse().unwrap();
            let url = signed_url(&credential, "eu-west-1", now, Duration::from_secs(900)).unwrap();
            assert!(
                url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=") && url.ends_with(signature),
                "{url}"
            );
        }
    }
}
