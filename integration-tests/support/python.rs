//! Python's Avro reader and Kafka client, in an environment of the tests' own.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use reschema_testkit::path;

use super::Folder;
use super::java::succeed;

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let python = home.join("bin/python");
    let imports = Command::new(&python).args(["-c", "import fastavro, confluent_kafka.schema_registry.avro"]).output();
    if !imports.is_ok_and(|output| output.status.success()) {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&home));
        let packages = ["fastavro>=1.9,<2", "confluent-kafka[avro]>=2.16,<3"];
        succeed(Command::new(&python).args(["-m", "pip", "install", "-q"]).args(packages));
    }
    python
});

/// Runs a script of `python/` on `input`, and returns what it prints.
pub fn run_python(script: &str, input: &str) -> String {
    let folder = Folder::new();
    let input = File::open(folder.write("in", input).path("in")).unwrap();
    succeed(Command::new(&*PYTHON).arg(path("integration-tests/python").join(script)).stdin(input))
}
