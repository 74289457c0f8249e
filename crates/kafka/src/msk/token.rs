//! Finds AWS credentials as the SDKs do, and signs a token with them.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqsign_aws_v4::{AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, RequestSigner};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, OsEnv, ProvideCredential, Signer};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_http_send_reqwest::ReqwestHttpSend;

use super::signature::signed_url;
use super::{Login, PROFILE, REGION, ROLE_ARN, ROLE_EXTERNAL_ID, ROLE_SESSION_NAME, STS_REGION, Token};

/// The longest that MSK takes.
const LIFETIME: Duration = Duration::from_secs(900);
const TIMEOUT: Duration = Duration::from_secs(10);

const NO_CREDENTIALS: &str = "there are no AWS credentials in the environment, the profile, a web identity, the \
                              container or the instance";

/// By login: the last token, and when to make another. A job has many clients, and they share it.
static TOKENS: Mutex<BTreeMap<String, (Token, SystemTime)>> = Mutex::new(BTreeMap::new());

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) fn token(login: &Login) -> Result<Token, String> {
    let mut tokens = TOKENS.lock().unwrap_or_else(PoisonError::into_inner);
    let now = SystemTime::now();
    if let Some((token, _)) = tokens.get(&login.0).filter(|(_, renewal)| now < *renewal) {
        return Ok(token.clone());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let token = runtime.map_err(Failure::from).and_then(|runtime| runtime.block_on(sign(login)));
    let token = token.map_err(|error| error.to_string())?;
    let renewal = now + token.expires.duration_since(now).unwrap_or_default() / 2;
    tokens.insert(login.0.clone(), (token.clone(), renewal));
    Ok(token)
}

async fn sign(login: &Login) -> Result<Token, Failure> {
    let client = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(TokioFileRead)
        .with_http_send(ReqwestHttpSend::new(client))
        .with_command_execute(TokioCommandExecute)
        .with_crypto(RustCryptoProvider::new());
    let region = login.get(REGION).ok_or("the login has no region")?;
    let credential = credential(login, region, &context).await?;

    let now = SystemTime::now();
    let left = credential.expires_in.map(|end| end.as_system_time().duration_since(now).unwrap_or_default());
    let lifetime = Duration::from_secs(left.unwrap_or(LIFETIME).min(LIFETIME).as_secs());
    if lifetime.is_zero() {
        return Err("the AWS credentials have expired".into());
    }
    let url = signed_url(&credential, region, Timestamp::now(), lifetime)?;
    let url = format!("{url}&User-Agent=reschema%2F{}", env!("CARGO_PKG_VERSION"));
    Ok(Token { text: URL_SAFE_NO_PAD.encode(url), expires: now + lifetime })
}

async fn credential(login: &Login, region: &str, context: &Context) -> Result<Credential, Failure> {
    // A profile that is named must not be passed over for another identity.
    let (own, missing) = match login.get(PROFILE) {
        Some(profile) => {
            let builder = DefaultCredentialProvider::builder().with_profile(profile);
            (
                builder.no_env().no_web_identity().no_ecs().no_imds().build(),
                format!("the AWS profile {profile} has no credentials"),
            )
        }
        None => (DefaultCredentialProvider::new(), NO_CREDENTIALS.to_owned()),
    };
    let Some(role) = login.get(ROLE_ARN) else { return Ok(own.provide_credential(context).await?.ok_or(missing)?) };
    let region = login.get(STS_REGION).unwrap_or(region);
    let signer = Signer::new(context.clone(), own, RequestSigner::new("sts", region));
    let mut assumed = AssumeRoleCredentialProvider::new(role.to_owned(), signer)
        .with_region(region.to_owned())
        .with_regional_sts_endpoint()
        .with_role_session_name(login.get(ROLE_SESSION_NAME).unwrap_or("reschema").to_owned());
    if let Some(id) = login.get(ROLE_EXTERNAL_ID) {
        assumed = assumed.with_external_id(id.to_owned());
    }
    let credential = assumed.provide_credential(context).await;
    Ok(credential.map_err(|error| format!("the role {role} cannot be assumed: {error}"))?.ok_or(missing)?)
}
