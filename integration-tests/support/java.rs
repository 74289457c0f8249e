//! Fetching the Java services, and asking Java's libraries.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use reschema_testkit::path;
use serde_json::Value;

use super::Folder;

const APICURIO_VERSIONS: [&str; 2] = ["2.3.1.Final", "3.3.3"];

pub static SERVICES: LazyLock<PathBuf> = LazyLock::new(|| fetch("pom.xml", "4.4.0", &APICURIO_VERSIONS));

/// Kafka 4.3 and 4.4 lose the marker that ends a transaction if its partition has no leader just then (KAFKA-20734),
/// which stalls readers for good. Tests that kill brokers under transactions take this one.
pub static OLDER_SERVICES: LazyLock<PathBuf> = LazyLock::new(|| fetch("pom.xml", "4.2.1", &APICURIO_VERSIONS));

pub static ZOOKEEPER_SERVICES: LazyLock<PathBuf> = LazyLock::new(|| fetch("zookeeper-pom.xml", "2.8.2", &[]));

/// The class path of `java/`, compiled with every warning as an error.
pub static PEER: LazyLock<String> = LazyLock::new(|| {
    let sources = fs::read_dir(path("integration-tests/java")).unwrap().map(|entry| entry.unwrap().path());
    let classes = SERVICES.join("peer");
    let mut javac = Command::new("javac");
    javac
        .args(["-Xlint:all,-path,-processing", "-Werror", "-proc:none", "-cp", &class_path(&SERVICES), "-d"])
        .arg(&classes);
    succeed(javac.args(sources.filter(|source| source.extension().is_some_and(|extension| extension == "java"))));
    format!("{}:{}", classes.display(), class_path(&SERVICES))
});

/// A `java` of version 21 or later, which Apicurio 3 needs.
pub static RECENT_JAVA: LazyLock<String> =
    LazyLock::new(|| succeed(Command::new(path("scripts/setup")).arg("java")).trim().to_owned());

/// Returns a folder that holds `lib/` and one for each Apicurio. It is filled again whenever the POM changes.
fn fetch(pom: &str, kafka: &str, apicurio_versions: &[&str]) -> PathBuf {
    let pom = path(&format!("integration-tests/java/{pom}"));
    let into = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("services-{kafka}"));
    let stamp = into.join("fetched-for.xml");
    if fs::read(&stamp).ok() != fs::read(&pom).ok() {
        fs::remove_dir_all(&into).ok();
        fs::create_dir_all(&into).unwrap();
        let properties = [format!("-Dkafka={kafka}"), format!("-Dinto={}", into.display())];
        // Two builds at once would trip over each other in Maven's local repository.
        let turn = File::create(into.with_file_name("maven.lock")).unwrap();
        turn.lock().unwrap();
        succeed(Command::new("mvn").args(["-q", "-B", "package", "-f"]).arg(&pom).args(properties));
        for version in apicurio_versions {
            let archive = format!("apicurio-registry-app-{version}-all.tar.gz");
            let folder = format!("apicurio-{version}");
            fs::create_dir(into.join(&folder)).unwrap();
            succeed(Command::new("tar").current_dir(&into).args(["xzf", &archive, "-C", &folder]));
            fs::remove_file(into.join(archive)).unwrap();
        }
        fs::copy(&pom, stamp).unwrap();
    }
    into
}

pub fn class_path(services: &Path) -> String {
    format!("{}/lib/*", services.display())
}

/// Returns standard output.
pub fn succeed(command: &mut Command) -> String {
    let name = command.get_program().display().to_string();
    let output =
        command.output().unwrap_or_else(|error| panic!("`{name}` is needed, and `scripts/test` installs it: {error}"));
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        output.status.success(),
        "`{name}` failed:\n{err}\n{}",
        out.lines().rev().take(30).collect::<Vec<_>>().join("\n")
    );
    out
}

/// The command that runs a class of `java/`.
pub fn java(class: &str) -> Command {
    let mut command = Command::new("java");
    command.args(["-cp", &PEER, class]);
    command
}

/// One answer for each question; `java/Peer.java` lists the questions.
pub fn ask_java(questions: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let lines: Vec<_> = questions.into_iter().map(|question| question.to_string()).collect();
    let folder = Folder::new();
    let input = File::open(folder.write("in", lines.join("\n")).path("in")).unwrap();
    let answers = succeed(java("Peer").stdin(input));
    assert_eq!(answers.lines().count(), lines.len());
    answers.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
