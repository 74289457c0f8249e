//! Running the binary.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A scratch folder, which is also where the binary runs.
pub struct Folder(TempDir);

pub struct Running {
    child: Child,
    logs: Folder,
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Runs the binary with the words of `line`.
pub fn reschema(line: &str) -> Finished {
    Folder::new().run(line)
}

/// A job with these steps, each a type and its options.
pub fn job_file(steps: &[&str]) -> String {
    reschema_testkit::chain(steps).into_iter().collect::<serde_json::Value>().to_string()
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    pub fn start(&self, line: &str) -> Running {
        self.spawn(Command::new(env!("CARGO_BIN_EXE_reschema")).args(line.split_whitespace()))
    }

    /// The binary gets just these variables, so that none of the machine's reaches it.
    pub fn start_with_environment(&self, line: &str, variables: &[(&str, &str)]) -> Running {
        let mut command = Command::new(env!("CARGO_BIN_EXE_reschema"));
        self.spawn(command.args(line.split_whitespace()).env_clear().envs(variables.iter().copied()))
    }

    /// Runs a script, in which `$0` is the binary.
    pub fn shell(&self, script: &str) -> Finished {
        self.start_shell(script).finish()
    }

    pub fn start_shell(&self, script: &str) -> Running {
        self.spawn(Command::new("bash").args(["-o", "pipefail", "-c", script, env!("CARGO_BIN_EXE_reschema")]))
    }

    fn spawn(&self, command: &mut Command) -> Running {
        let logs = Self::new();
        let [out, err] = ["out", "err"].map(|name| fs::File::create(logs.path(name)).unwrap());
        command.current_dir(&self.0).env("TEST_SECRET", "me:hunter2");
        Running { child: command.stdin(Stdio::null()).stdout(out).stderr(err).spawn().unwrap(), logs }
    }
}

impl Running {
    pub fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.logs.read(name)).into_owned()
    }

    pub fn signal(self, signal: &str) -> Finished {
        self.send(signal);
        self.finish()
    }

    pub fn send(&self, signal: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.child.id())]).status().unwrap().success()
        );
    }

    /// How many threads it has just now.
    #[cfg(target_os = "linux")]
    pub fn threads(&self) -> usize {
        fs::read_dir(format!("/proc/{}/task", self.child.id())).map_or(0, Iterator::count)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn finish(mut self) -> Finished {
        wait_until("the command ends", || self.child.try_wait().unwrap().is_some());
        Finished { status: self.child.wait().unwrap().code(), out: self.log("out"), err: self.log("err") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            eprintln!("still running: {}", self.log("err"));
            self.child.kill().and_then(|()| self.child.wait()).ok();
        }
    }
}

impl Finished {
    /// Checks the exit status, and that each of `words` was printed on either stream.
    #[track_caller]
    pub fn expect(self, status: i32, words: &[&str]) -> Self {
        let all = format!("{}\n{}", self.out, self.err);
        assert_eq!(self.status, Some(status), "{all}");
        for word in words {
            assert!(all.contains(word), "no `{word}` in:\n{all}");
        }
        assert!(!all.contains("panicked"), "{all}");
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// The deadline only ends a hang: nothing here is a test of speed.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
