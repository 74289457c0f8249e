//! The fastest peer: a plain copy on Go's franz-go, which is in `franz/`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::succeed;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("franz-copy");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers/franz");
    assert!(Command::new("go").arg("version").output().is_ok(), "the plain copy needs Go 1.21 or later");
    succeed(Command::new("go").current_dir(source).args(["build", "-o"]).arg(&program));
    program
});

pub fn command(servers: &str, topics: &str, records: usize) -> Command {
    let mut command = Command::new(&*PROGRAM);
    command.args([servers, topics, &records.to_string()]);
    command
}
