//! How a command ends when it does not end well.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use reschema_pipeline::Error;

#[derive(Debug)]
pub enum Failure {
    /// The command ran, and found a problem in schemas or data. Exit status 1.
    Found(String),
    /// The command could not do its work. Exit status 2.
    Unable(String),
    /// Nobody reads the output any more.
    ClosedPipe,
}

impl Failure {
    pub fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::Unable(format!("could not {action} {}: {error}", path.display()))
    }

    /// Names the file on each line of a finding.
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Found(message) => {
                let place =
                    |line: &str| if is_to_paste(line) { String::new() } else { format!("{}: ", path.display()) };
                Self::Found(message.lines().map(|line| format!("{}{line}\n", place(line))).collect())
            }
            other => other,
        }
    }

    fn into_message(self) -> String {
        match self {
            Self::Found(message) | Self::Unable(message) => message,
            Self::ClosedPipe => String::new(),
        }
    }

    pub fn report(self) -> ExitCode {
        let status = match self {
            Self::Found(_) => 1,
            Self::Unable(_) => 2,
            Self::ClosedPipe => 0,
        };
        for line in self.into_message().lines() {
            if is_to_paste(line) { tracing::info!("{line}") } else { tracing::error!("{line}") }
        }
        ExitCode::from(status)
    }
}

/// A finding indents the lines of configuration that mend it. They are shown without a label, so that they can be copied.
fn is_to_paste(line: &str) -> bool {
    line.starts_with("  transforms.") || line.starts_with("  # transforms.")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Io { source, .. } if source.kind() == ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ if error.is_about_data() => Self::Found(error.to_string()),
            _ => Self::Unable(error.to_string()),
        }
    }
}

impl From<reschema_files::Error> for Failure {
    fn from(error: reschema_files::Error) -> Self {
        match error {
            reschema_files::Error::Reference { path, source } => Self::Found(source.to_string()).in_file(&path),
            other => Self::Unable(other.to_string()),
        }
    }
}

impl From<reschema_proxy::StartError> for Failure {
    fn from(error: reschema_proxy::StartError) -> Self {
        Self::Unable(error.to_string())
    }
}

impl From<reschema_sandbox::Error> for Failure {
    fn from(error: reschema_sandbox::Error) -> Self {
        Self::Unable(error.to_string())
    }
}

impl From<reschema_wire::RegistryError> for Failure {
    fn from(error: reschema_wire::RegistryError) -> Self {
        Self::Unable(error.to_string())
    }
}
