//! The error that a command ends with, and its exit status.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use reschema_pipeline::Error;

#[derive(Debug)]
pub enum CommandError {
    /// The command ran, and found a problem in schemas or data. Exit status 1.
    FoundProblem(String),
    /// The command could not do its work. Exit status 2.
    CouldNotRun(String),
    /// The reader of the output has gone, as under `| head`. Exit status 0, and no message.
    ClosedPipe,
}

impl CommandError {
    pub fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::CouldNotRun(format!("could not {action} {}: {error}", path.display()))
    }

    /// Names the file on each line of a finding.
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::FoundProblem(message) => {
                let place =
                    |line: &str| if is_to_paste(line) { String::new() } else { format!("{}: ", input_name(path)) };
                Self::FoundProblem(message.lines().map(|line| format!("{}{line}\n", place(line))).collect())
            }
            other => other,
        }
    }

    fn into_message(self) -> String {
        match self {
            Self::FoundProblem(message) | Self::CouldNotRun(message) => message,
            Self::ClosedPipe => String::new(),
        }
    }

    pub fn report(self) -> ExitCode {
        let status = match self {
            Self::FoundProblem(_) => 1,
            Self::CouldNotRun(_) => 2,
            Self::ClosedPipe => 0,
        };
        for line in self.into_message().lines() {
            if is_to_paste(line) { tracing::info!("{line}") } else { tracing::error!("{line}") }
        }
        ExitCode::from(status)
    }
}

/// Whether this is one of the indented lines of configuration that fix a finding. They are shown without a label, so
/// that they can be copied.
fn is_to_paste(line: &str) -> bool {
    line.starts_with("  transforms.") || line.starts_with("  # transforms.")
}

fn input_name(path: &Path) -> String {
    if reschema_files::text_file::is_standard_stream(path) {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        match &error {
            Error::Io { source, .. } if source.kind() == ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ if error.is_about_data() => Self::FoundProblem(error.to_string()),
            _ => Self::CouldNotRun(error.to_string()),
        }
    }
}

impl From<reschema_files::Error> for CommandError {
    fn from(error: reschema_files::Error) -> Self {
        match error {
            reschema_files::Error::Reference { path, source } => Self::FoundProblem(source.to_string()).in_file(&path),
            other => Self::CouldNotRun(other.to_string()),
        }
    }
}

impl From<reschema_proxy::StartError> for CommandError {
    fn from(error: reschema_proxy::StartError) -> Self {
        Self::CouldNotRun(error.to_string())
    }
}

impl From<reschema_sandbox::Error> for CommandError {
    fn from(error: reschema_sandbox::Error) -> Self {
        Self::CouldNotRun(error.to_string())
    }
}

impl From<reschema_wire::RegistryError> for CommandError {
    fn from(error: reschema_wire::RegistryError) -> Self {
        Self::CouldNotRun(error.to_string())
    }
}
