//! MSK's IAM login, against a real broker that checks AWS's signatures. Credentials come from the tests' own files and
//! servers, and the lookup of an instance's is turned off.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;

use crate::security::{SECRET, store};
use crate::support::{Finished, Folder, Kafka, Running, Stage, free_ports, numbered, serve, wait_until};

const IAM_MODULE: &str = "software.amazon.msk.auth.iam.IAMLoginModule required";
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "AKIAENV"), ("AWS_SECRET_ACCESS_KEY", "hunter2-AKIAENV")];

struct Msk {
    kafka: Kafka,
    port: u16,
}

static MSK: LazyLock<Msk> = LazyLock::new(|| {
    let [port] = free_ports();
    let prefix = "listener.name.sasl_ssl.oauthbearer";
    let settings = format!(
        "{}sasl.enabled.mechanisms=OAUTHBEARER\n{prefix}.sasl.server.callback.handler.class=MskIam\n\
         {prefix}.connections.max.reauth.ms=3600000\n{prefix}.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.\
         OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";\n",
        store("", "keystore", "server.p12"),
    );
    Msk { kafka: Kafka::with_listener(1, &settings, &format!("SASL_SSL://127.0.0.1:{port}"), &[]), port }
});

fn stage(topic: &str, partitions: i32) -> Stage {
    let stage = Stage::on(&MSK.kafka.address, "http://127.0.0.1:1");
    stage.create(topic, partitions, &[("retention.ms", "-1")]);
    stage.produce(&numbered(topic, partitions, 0..3));
    stage
}

fn java_login(options: &str) -> String {
    format!(
        "source.sasl.mechanism=AWS_MSK_IAM\nsource.sasl.jaas.config={IAM_MODULE} {options};\n\
         source.sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler"
    )
}

fn start(folder: &Folder, command: &str, topic: &str, login: &str, variables: &[(&str, &str)]) -> Running {
    let job = format!(
        "name={topic}\ntopics={topic}\ntarget.topic=out.{topic}\nvalue.format=json\nkey.format=bytes\n\
         source.bootstrap.servers=127.0.0.1:{}\nsource.security.protocol=SASL_SSL\n{}{login}",
        MSK.port,
        store("source.", "truststore", "trust.jks"),
    );
    let home = folder.write("job", job).path("").display().to_string();
    let usual = [("HOME", home.as_str()), ("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_REGION", "eu-west-1")];
    folder.start_with_environment(&format!("{command} -c job --verbose"), &[&usual, variables].concat())
}

#[track_caller]
fn expect(running: Running, status: i32, words: &[&str]) -> Finished {
    let finished = running.finish().expect(status, words);
    // Every token begins so.
    assert!(![SECRET, "aHR0cHM6Ly9rYWZrYS"].iter().any(|secret| finished.err.contains(secret)), "{}", finished.err);
    finished
}

#[test]
fn both_of_javas_forms_log_in_and_topics_are_described_created_and_grown() {
    let stage = stage("iam", 2);
    let login = java_login("awsDebugCreds=true") + "\ndelivery=exactly-once\ntarget.topic.add.partitions=true";
    expect(start(&stage.folder, "run --until-end", "iam", &login, &KEYS), 0, &[]);
    assert_eq!((stage.read("out.iam").len(), stage.setting("out.iam", "retention.ms")), (3, "-1".to_owned()));

    stage.grow("iam", 3);
    stage.produce(&numbered("iam", 3, 5..6));
    let handler = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
    let login = format!(
        "source.sasl.mechanism=OAUTHBEARER\nsource.sasl.login.callback.handler.class={handler}\n\
         source.sasl.client.callback.handler.class={handler}\ntarget.topic.add.partitions=true\nsource.sasl.jaas.config=\
         org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required awsProfileName=\"shop\";"
    );
    stage
        .folder
        .write(".aws/credentials", "[shop]\naws_access_key_id=AKIAFILE\naws_secret_access_key=hunter2-AKIAFILE\n");
    let wrong = [KEYS[0], ("AWS_SECRET_ACCESS_KEY", "not-hunter2")];
    expect(start(&stage.folder, "run --until-end", "iam", &login, &wrong), 0, &[]);
    assert_eq!((stage.partitions("out.iam"), stage.read("out.iam").len()), (3, 4));
    expect(start(&stage.folder, "verify", "iam", &login, &[]), 0, &[]);
}

#[test]
fn a_role_is_assumed() {
    let port = serve(None, |request| {
        let is_ours =
            ["Credential=AKIAENV/", "role%2Fcopier", "ExternalId=x1"].iter().all(|part| request.contains(part));
        let credentials = "<AccessKeyId>ASIAROLE00000000</AccessKeyId><SecretAccessKey>hunter2-ASIAROLE00000000</SecretAccessKey>\
                           <SessionToken>a+b/c=</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>";
        let answer = format!(
            "<AssumeRoleResponse><AssumeRoleResult><Credentials>{credentials}</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        );
        if is_ours { ("200 OK".into(), answer) } else { ("403 No".into(), String::new()) }
    });
    let stage = stage("role", 1);
    let endpoint = format!("http://127.0.0.1:{port}");
    let variables = [&KEYS[..], &[("AWS_ENDPOINT_URL_STS", &endpoint)]].concat();
    let login =
        |role: &str| java_login(&format!("awsRoleArn=\"arn:aws:iam::123456789012:role/{role}\" awsRoleExternalId=x1"));
    expect(start(&stage.folder, "plan", "role", &login("copier"), &variables), 0, &[]);
    expect(start(&stage.folder, "plan", "role", &login("other"), &variables), 2, &["role/other cannot be assumed"]);
}

#[test]
fn a_run_outlives_its_tokens() {
    static ISSUED: AtomicUsize = AtomicUsize::new(0);
    let port = serve(None, |_| {
        ISSUED.fetch_add(1, Relaxed);
        let end = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap() + Duration::from_secs(8);
        let credentials = json!({ "AccessKeyId": "ASIATASK", "SecretAccessKey": "hunter2-ASIATASK", "Token": "t", "Expiration": end.to_string() });
        ("200 OK".into(), credentials.to_string())
    });
    let stage = stage("long", 1);
    let url = format!("http://127.0.0.1:{port}/credentials");
    let running = start(&stage.folder, "run", "long", &java_login(""), &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url)]);
    wait_until("the first token has expired", || ISSUED.load(Relaxed) >= 4);
    stage.produce(&numbered("long", 1, 3..5));
    wait_until("all is copied", || stage.committed("long", "long") == Some(5));
    running.send("TERM");
    expect(running, 0, &[]);
    assert_eq!(stage.read("out.long").len(), 5);
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let folder = Folder::new();
    let login = java_login("");
    let run = |login: &str, variables: &[(&str, &str)], why: &str| {
        expect(start(&folder, "plan", "t", login, variables), 2, &[why])
    };
    run(&login, &[], "there are no AWS credentials");
    run(&login, &[KEYS[0], ("AWS_SECRET_ACCESS_KEY", "not-hunter2")], "invalid_token");
    run(&java_login("awsProfileName=none"), &KEYS, "the AWS profile none has no credentials");
    run(&java_login("awsRoleSecretAccessKey=hunter2"), &KEYS, "Keys for AWS go in the environment");
    run(&format!("{login}\nsource.sasl.aws.region=eu/1"), &KEYS, "source.sasl.aws.region: must name");
    run(
        "source.sasl.mechanism=PLAIN\nsource.sasl.aws.profile=p",
        &KEYS,
        "has no effect without sasl.mechanism=AWS_MSK_IAM",
    );
}
