//! TLS and logins, given as people paste them from Java. Every run's output is searched for its secrets.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::pkcs12::Pkcs12;
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::symm::Cipher;
use serde_json::json;

use crate::support::{Finished, Folder, Kafka, Stage, free_ports, numbered, serve, succeed, wait_until};

/// Every secret here has this in it.
pub const SECRET: &str = "hunter2";

/// How long the broker lets a login last.
const SESSION_MS: u64 = 4000;

/// Java's own stores: `server.p12` and `client.p12`, each self-signed, and a trust store for each.
pub static STORES: LazyLock<Folder> = LazyLock::new(|| {
    let folder = Folder::new();
    let keytool = |line: String| {
        succeed(Command::new("keytool").current_dir(folder.path("")).args(line.split(' ')).args(["-storepass", SECRET]))
    };
    for name in ["server", "client"] {
        keytool(format!(
            "-genkeypair -keyalg EC -alias {name} -dname CN={name} -ext san=ip:127.0.0.1 -keystore {name}.p12"
        ));
        keytool(format!("-exportcert -rfc -alias {name} -keystore {name}.p12 -file {name}.pem"));
        keytool(format!("-importcert -noprompt -file {name}.pem -keystore trust-{name}.p12"));
    }
    keytool("-importcert -noprompt -file server.pem -storetype JKS -keystore trust.jks".into());
    for (kind, file) in [("JKS", "client.jks"), ("JCEKS", "client.jceks")] {
        keytool(format!(
            "-importkeystore -srckeystore client.p12 -srcstorepass {SECRET} -srcalias client -deststoretype {kind} -destkeystore {file} -destkeypass {SECRET}-key"
        ));
    }
    folder
});

pub fn store(prefix: &str, kind: &str, file: &str) -> String {
    format!("{prefix}ssl.{kind}.location={}\n{prefix}ssl.{kind}.password={SECRET}\n", STORES.path(file).display())
}

fn opened(file: &str) -> openssl::pkcs12::ParsedPkcs12_2 {
    Pkcs12::from_der(&STORES.read(file)).unwrap().parse2(SECRET).unwrap()
}

#[track_caller]
fn run(command: &str, job: &str, status: i32, words: &[&str]) -> Finished {
    let finished = Folder::new().write("job", job).run(&format!("{command} -c job --verbose")).expect(status, words);
    let all = format!("{}{}", finished.out, finished.err);
    let encoded = ["me:", "id:"].map(|user| STANDARD.encode(format!("{user}{SECRET}")));
    assert!(
        !all.contains(SECRET) && !all.contains("PRIVATE KEY") && !encoded.iter().any(|secret| all.contains(secret)),
        "a secret is in:\n{all}"
    );
    finished
}

/// Gives an unsigned token, which a broker takes by default, to the client `id`.
fn issuer() -> String {
    let port = serve(None, |request| {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let [head, claims] = [json!({ "alg": "none" }), json!({ "sub": "me", "iat": now, "exp": now + 3600 })]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        match request.contains(&STANDARD.encode(format!("id:{SECRET}")))
            && request.contains("grant_type=client_credentials")
        {
            true => (
                "200 OK".into(),
                json!({ "access_token": format!("{head}.{claims}."), "expires_in": 3600 }).to_string(),
            ),
            false => ("401 No".into(), "{}".into()),
        }
    });
    format!("http://127.0.0.1:{port}/token")
}

#[test]
fn a_broker_is_reached_over_mutual_tls_with_scram_plain_and_oauth_and_logins_are_renewed() {
    let ([port], package) = (free_ports(), "org.apache.kafka.common.security");
    let settings = format!(
        "{}{}listener.name.sasl_ssl.ssl.client.auth=required\nsasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512,PLAIN,OAUTHBEARER\n\
         connections.max.reauth.ms={SESSION_MS}\n\
         listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={package}.scram.ScramLoginModule required;\n\
         listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={package}.scram.ScramLoginModule required;\n\
         listener.name.sasl_ssl.plain.sasl.jaas.config={package}.plain.PlainLoginModule required user_me=\"{SECRET}\";\n\
         listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={package}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";\n",
        store("", "keystore", "server.p12"),
        store("", "truststore", "trust-client.p12")
    );
    let users = ["256", "512"].map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=me,password={SECRET}]"));
    let kafka = Kafka::with_listener(1, &settings, &format!("SASL_SSL://127.0.0.1:{port}"), &[&users[0], &users[1]]);
    let stage = Stage::on(&kafka.address, "http://127.0.0.1:1");
    stage.create("safe", 1, &[]);
    stage.produce(&numbered("safe", 1, 0..3));

    let job = |name: &str, login: &str, tls: &str| {
        format!(
            "name={name}\ntopics=safe\ntarget.topic={name}\nvalue.format=json\nkey.format=bytes\n\
                 source.bootstrap.servers=127.0.0.1:{port}\nsource.security.protocol=SASL_SSL\n{login}\n{tls}"
        )
    };
    let login = |mechanism: &str, rest: &str| {
        format!("source.sasl.mechanism={mechanism}\nsource.sasl.jaas.config={package}.{rest};")
    };
    let scram = |password: &str| {
        login(
            "SCRAM-SHA-512",
            &format!("scram.ScramLoginModule required \\\n  username=\"me\" password=\"{password}\""),
        )
    };
    let plain = login("PLAIN", &format!("plain.PlainLoginModule required username='me' password='{SECRET}'"));
    let oauth = login(
        "OAUTHBEARER",
        &format!("oauthbearer.OAuthBearerLoginModule required clientId='id' clientSecret='{SECRET}'"),
    ) + &format!("\nsource.sasl.oauthbearer.token.endpoint.url={}", issuer());
    let trust = store("source.", "truststore", "trust-server.p12");
    let identity = store("source.", "keystore", "client.p12");
    let one_line = |pem: Vec<u8>| String::from_utf8(pem).unwrap().replace(['\r', '\n'], " ");
    let key = opened("client.p12")
        .pkey
        .unwrap()
        .private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), SECRET.as_bytes())
        .unwrap();
    let pem = format!(
        "source.ssl.truststore.type=PEM\nsource.ssl.truststore.certificates={}\nsource.ssl.keystore.certificate.chain={}\n\
         source.ssl.keystore.key={}\nsource.ssl.key.password={SECRET}\nsource.ssl.endpoint.identification.algorithm=",
        one_line(STORES.read("server.pem")),
        one_line(STORES.read("client.pem")),
        one_line(key)
    );
    let stores = format!("{trust}{identity}");
    let jks = store("source.", "truststore", "trust.jks")
        + &store("source.", "keystore", "client.jks")
        + &format!("source.ssl.key.password={SECRET}-key");
    for (name, login, tls) in
        [("jks", &plain, &jks), ("scram", &scram(SECRET), &stores), ("plain", &plain, &pem), ("oauth", &oauth, &stores)]
    {
        run("run --until-end", &job(name, login, tls), 0, &[]);
        assert_eq!(stage.read(name).len(), 3);
    }

    // A service outlives several sessions of each kind. The broker closes a connection that is used for too long.
    let logins = [plain.clone(), scram(SECRET), scram(SECRET).replace("512", "256"), oauth.clone()];
    let folder = Folder::new();
    let services = Vec::from_iter(logins.iter().enumerate().map(|(number, login)| {
        let name = format!("renewed-{number}");
        folder
            .write(&name, job(&name, login, &stores))
            .start(&format!("run -c {name} --set kafka.client=native --verbose"))
    }));
    for count in 4..7 {
        stage.produce(&numbered("safe", 1, count - 1..count));
        let is_copied = |number| stage.end(&format!("renewed-{number}")) == i64::from(count);
        wait_until("every service has copied the record", || (0..logins.len()).all(is_copied));
        std::thread::sleep(Duration::from_millis(SESSION_MS));
    }
    for service in services {
        let log = service.signal("TERM").expect(0, &[]).err;
        assert!(!log.contains("the broker has closed the connection") && !log.contains(SECRET), "{log}");
    }

    let stranger = store("source.", "truststore", "trust-client.p12") + &identity;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            run("run", &job("x", &scram("not-hunter2"), &stores), 2, &["could not connect", "Authentication failed"])
        });
        scope.spawn(|| {
            run("run", &job("x", &scram(SECRET), &stranger), 2, &["could not connect", "certificate verify failed"])
        });
        scope.spawn(|| run("run", &job("x", &scram(SECRET), &trust), 2, &["could not connect"]));
    });
}

#[test]
fn a_registry_is_reached_over_mutual_tls_with_oauth_and_no_redirect_is_followed() {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    let server = opened("server.p12");
    tls.set_certificate(&server.cert.unwrap()).and_then(|()| tls.set_private_key(&server.pkey.unwrap())).unwrap();
    tls.set_ca_file(STORES.path("client.pem")).unwrap();
    tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let port = serve(Some(tls.build()), |request| {
        match request.contains("Bearer ey") && request.contains("target-sr-cluster: lsrc-1") {
            true => ("200 OK".into(), "[]".into()),
            false => ("401 No".into(), json!({ "message": request }).to_string()),
        }
    });
    let prefix = "source.schema.registry.";
    let trust = store(prefix, "truststore", "trust-server.p12");
    let identity = store(prefix, "keystore", "client.p12");
    let issuer = issuer();
    let job = |secret: &str, tls: &str| {
        format!(
            "{prefix}url=https://127.0.0.1:{port}\n{prefix}max.retries=0\n{prefix}bearer.auth.credentials.source=OAUTHBEARER\n\
                 {prefix}bearer.auth.issuer.endpoint.url={issuer}\n{prefix}bearer.auth.client.id=id\n{prefix}bearer.auth.client.secret={secret}\n\
                 {prefix}bearer.auth.logical.cluster=lsrc-1\n{tls}"
        )
    };
    run("migrate", &job(SECRET, &format!("{trust}{identity}")), 2, &["the registry has no subject"]);
    run("migrate", &job("not-hunter2", &format!("{trust}{identity}")), 2, &["the OAuth issuer", "401"]);
    run("migrate", &job(SECRET, &identity), 2, &["certificate verify failed"]);
    run("migrate", &job(SECRET, &trust), 2, &["is unavailable"]);
    run(
        "migrate",
        &format!("{prefix}url=https://me:{SECRET}@127.0.0.1:{port}\n{trust}{identity}"),
        2,
        &["credentials are missing or wrong"],
    );

    let redirect =
        serve(None, move |_| (format!("307 Go\r\nlocation: https://127.0.0.1:{port}/subjects"), String::new()));
    run(
        "migrate",
        &format!("{prefix}url=http://127.0.0.1:{redirect}\n{prefix}bearer.auth.token={SECRET}"),
        2,
        &["redirects are not followed"],
    );
}

#[test]
fn no_security_key_is_dropped_and_no_refusal_shows_a_secret() {
    let jks = store("source.", "keystore", "client.jks");
    let jceks = store("source.", "keystore", "client.jceks");
    let wrong = store("source.", "keystore", "client.p12").replace(SECRET, "not-hunter2");
    for (job, why) in [
        (jceks.as_str(), "keytool -importkeystore"),
        (&jks, "the private key cannot be decrypted; check ssl.key.password"),
        (&jks.replace(SECRET, "not-hunter2"), "the store's password is wrong"),
        (&store("source.", "keystore", "trust.jks"), "the store holds no private key"),
        (&wrong, "the store's password is wrong"),
        ("source.sasl.jaas.config=PlainLoginModule required username=me password=hunter2;", "would have no effect"),
        ("source.sasl.jaas.config=PlainLoginModule password=hunter2;", "source.sasl.jaas.config"),
        (
            "source.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required keyTab=hunter2;",
            "only PlainLoginModule",
        ),
        ("source.sasl.client.callback.handler.class=hunter2", "sasl.client.callback.handler.class"),
        ("source.security.protocol=hunter2", "security.protocol"),
        ("source.ssl.keystore.key=hunter2", "not in PEM, PKCS#12 or JKS format"),
        ("source.bootstrap.servers=me:hunter2@127.0.0.1:1", "must not hold a user"),
        ("sasl.password=hunter2", "source.sasl.password"),
        ("source.schema.registry.url=http://me:hunter2/@127.0.0.1:1", "percent-encoded"),
        ("source.schema.registry.basic.auth.user.info=hunter2", "must be user:password"),
        ("source.schema.registry.ssl.key.password=hunter2", "not supported"),
    ] {
        run("run", job, 2, &[why]);
    }
}

#[test]
fn a_damaged_jks_store_is_an_error() {
    let whole = STORES.read("client.jks");
    let folder = Folder::new();
    let cut = (4..whole.len()).step_by(97).map(|length| whole[..length].to_vec());
    let overwritten = (8..120).step_by(8).map(|at| [&whole[..at], &[0xff; 4], &whole[at + 4..]].concat());
    for damaged in cut.chain(overwritten) {
        let flags = format!("--set source.ssl.keystore.location=store --set source.ssl.keystore.password={SECRET}");
        folder.write("store", damaged).run(&format!("run {flags}")).expect(2, &["source.ssl.keystore.location: the "]);
    }
}
