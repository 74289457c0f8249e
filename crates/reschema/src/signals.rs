//! Stopping cleanly on SIGINT and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::error::CommandError;

/// The message of a command that a signal has stopped before its work was done.
pub const STOPPED_EARLY: &str = "stopped before the end; run the same command again to continue";

/// How long a clean stop may take. It is below the 30 seconds that Kubernetes allows by default.
const STOP_DEADLINE: Duration = Duration::from_secs(25);

/// A flag that SIGINT and SIGTERM set. A second signal ends the process at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>, CommandError> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, flag.clone())
            .and_then(|_| signal_hook::flag::register(signal, flag.clone()))
            .map_err(|error| CommandError::CouldNotRun(format!("could not handle signals: {error}")))?;
    }
    Ok(flag)
}

/// Ends the process if it has not stopped in time: a client that waits for a lost server can take any time to close.
pub fn enforce_stop_deadline(stop: Arc<AtomicBool>, consequence: &'static str) {
    std::thread::spawn(move || {
        while !stop.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(200));
        }
        std::thread::sleep(STOP_DEADLINE);
        tracing::error!("could not stop cleanly within {STOP_DEADLINE:?}; {consequence}");
        std::process::exit(2);
    });
}
