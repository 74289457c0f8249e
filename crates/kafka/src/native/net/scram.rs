//! The client's side of SCRAM (RFC 5802). It is written by hand because the SASL crates normalise a password
//! (SASLprep), as the RFC requires, while Kafka uses the password's bytes as they are. Some passwords would not work
//! with those crates.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::ConnectionError;

/// The GS2 header, which asks for no channel binding and no separate authorisation identity.
const HEADER: &str = "n,,";
/// The iteration counts that are accepted. Fewer would make the password easy to guess from the proof, and more would
/// stall the client.
const ITERATIONS: RangeInclusive<usize> = 4096..=1_000_000;

pub(super) struct Scram {
    digest: MessageDigest,
    user: String,
    nonce: String,
}

/// The client's final message, which answers the broker's challenge.
pub(super) struct ClientFinal {
    pub message: String,
    /// The signature with which the broker must reply, to prove that it knows the password.
    expected: String,
}

impl Scram {
    pub fn new(digest: MessageDigest, user: &str) -> Result<Self, ConnectionError> {
        let mut random = [0; 24];
        openssl::rand::rand_bytes(&mut random)?;
        Ok(Self { digest, user: user.replace('=', "=3D").replace(',', "=2C"), nonce: STANDARD.encode(random) })
    }

    pub fn first_message(&self) -> String {
        format!("{HEADER}{}", self.first_message_bare())
    }

    pub fn answer(&self, challenge: &str, password: &str) -> Result<ClientFinal, ConnectionError> {
        let field = |name: &str| challenge.split(',').find_map(|field| field.strip_prefix(name));
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce));
        let salt = field("s=").and_then(|salt| STANDARD.decode(salt).ok());
        let iterations = field("i=").and_then(|count| count.parse().ok()).filter(|count| ITERATIONS.contains(count));
        let (Some(nonce), Some(salt), Some(iterations)) = (nonce, salt, iterations) else {
            return Err(ConnectionError::Login("the broker's SCRAM challenge is not valid".to_owned()));
        };

        let mut salted = vec![0; self.digest.size()];
        openssl::pkcs5::pbkdf2_hmac(password.as_bytes(), &salt, iterations, self.digest, &mut salted)?;
        let without_proof = format!("c={},r={nonce}", STANDARD.encode(HEADER));
        let transcript = format!("{},{challenge},{without_proof}", self.first_message_bare());
        let client_key = self.hmac(&salted, "Client Key")?;
        let signature = self.hmac(&hash(self.digest, &client_key)?, &transcript)?;
        let proof: Vec<u8> = client_key.iter().zip(signature).map(|(key, signature)| key ^ signature).collect();
        let server_signature = self.hmac(&self.hmac(&salted, "Server Key")?, &transcript)?;
        Ok(ClientFinal {
            message: format!("{without_proof},p={}", STANDARD.encode(proof)),
            expected: format!("v={}", STANDARD.encode(server_signature)),
        })
    }

    /// The first message without its header. The RFC calls it `client-first-message-bare`.
    fn first_message_bare(&self) -> String {
        format!("n={},r={}", self.user, self.nonce)
    }

    fn hmac(&self, key: &[u8], text: &str) -> Result<Vec<u8>, ErrorStack> {
        let key = PKey::hmac(key)?;
        Signer::new(self.digest, &key)?.sign_oneshot_to_vec(text.as_bytes())
    }
}

impl ClientFinal {
    pub fn check(&self, reply: &[u8]) -> Result<(), ConnectionError> {
        if reply.split(|byte| *byte == b',').next() != Some(self.expected.as_bytes()) {
            let reason = "the broker's SCRAM signature does not prove that the broker knows the password";
            return Err(ConnectionError::Login(reason.to_owned()));
        }
        Ok(())
    }
}

impl From<ErrorStack> for ConnectionError {
    fn from(error: ErrorStack) -> Self {
        Self::Login(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures are those of RFC 7677's example.
    #[test]
    fn the_proofs_are_the_standards_and_a_false_broker_is_noticed() {
        let scram =
            Scram { digest: MessageDigest::sha256(), user: "user".into(), nonce: "rOprNGfwEbeRWgbNEkqO".into() };
        let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let answer = scram.answer(challenge, "pencil").unwrap();
        assert!(answer.message.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert!(answer.check(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=").is_ok());
        assert!(answer.check(b"v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=").is_err());
        for (right, wrong) in [("r=rO", "r=xO"), ("i=4096", "i=1"), ("i=4096", "i=4000000000")] {
            assert!(scram.answer(&challenge.replace(right, wrong), "pencil").is_err(), "{wrong}");
        }
    }
}
