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
use super::{IamLogin, IamToken, PROFILE, REGION, ROLE_ARN, ROLE_EXTERNAL_ID, ROLE_SESSION_NAME, STS_REGION};

/// The longest lifetime of a token that MSK accepts.
const LIFETIME: Duration = Duration::from_secs(900);
const TIMEOUT: Duration = Duration::from_secs(10);

const NO_CREDENTIALS: &str = "there are no AWS credentials in the environment, the AWS profile, a web identity token, \
                              the container's role or the instance's role";

/// The latest token of each login. A job has many clients, and they share the token.
static TOKENS: Mutex<BTreeMap<String, CachedToken>> = Mutex::new(BTreeMap::new());

struct CachedToken {
    token: IamToken,
    renew_at: SystemTime,
}

type BoxedError = Box<dyn Error + Send + Sync>;

pub(crate) fn token(login: &IamLogin) -> Result<IamToken, String> {
    let mut tokens = TOKENS.lock().unwrap_or_else(PoisonError::into_inner);
    let now = SystemTime::now();
    if let Some(cached) = tokens.get(&login.0)
        && now < cached.renew_at
    {
        return Ok(cached.token.clone());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let token = runtime.map_err(BoxedError::from).and_then(|runtime| runtime.block_on(sign(login)));
    let token = token.map_err(|error| error.to_string())?;
    let renew_at = now + token.expires.duration_since(now).unwrap_or_default() / 2;
    tokens.insert(login.0.clone(), CachedToken { token: token.clone(), renew_at });
    Ok(token)
}

async fn sign(login: &IamLogin) -> Result<IamToken, BoxedError> {
    let client = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(TokioFileRead)
        .with_http_send(ReqwestHttpSend::new(client))
        .with_command_execute(TokioCommandExecute)
        .with_crypto(RustCryptoProvider::new());
    let region = login.get(REGION).ok_or("the AWS region is unknown; set sasl.aws.region")?;
    let credential = credential(login, region, &context).await?;

    let now = SystemTime::now();
    let left = credential.expires_in.map(|end| end.as_system_time().duration_since(now).unwrap_or_default());
    let lifetime = Duration::from_secs(left.unwrap_or(LIFETIME).min(LIFETIME).as_secs());
    if lifetime.is_zero() {
        return Err("the AWS credentials have expired".into());
    }
    let url = signed_url(&credential, region, Timestamp::now(), lifetime)?;
    let url = format!("{url}&User-Agent=reschema%2F{}", env!("CARGO_PKG_VERSION"));
    Ok(IamToken { text: URL_SAFE_NO_PAD.encode(url), expires: now + lifetime })
}

async fn credential(login: &IamLogin, region: &str, context: &Context) -> Result<Credential, BoxedError> {
    // If a profile is named, no other source of credentials may take its place.
    let (provider, missing) = match login.get(PROFILE) {
        Some(profile) => {
            let builder = DefaultCredentialProvider::builder().with_profile(profile);
            (
                builder.no_env().no_web_identity().no_ecs().no_imds().build(),
                format!("the AWS profile {profile} has no credentials"),
            )
        }
        None => (DefaultCredentialProvider::new(), NO_CREDENTIALS.to_owned()),
    };
    let Some(role) = login.get(ROLE_ARN) else {
        return Ok(provider.provide_credential(context).await?.ok_or(missing)?);
    };
    let region = login.get(STS_REGION).unwrap_or(region);
    let signer = Signer::new(context.clone(), provider, RequestSigner::new("sts", region));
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
