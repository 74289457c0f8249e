//! Measuring processes, and summing up runs.

use std::fmt;
use std::io::{Read, Seek};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wait4::Wait4;

pub const RUNS: usize = 5;

pub struct Cost {
    /// The CPU time in seconds, like `wall`.
    pub cpu: f64,
    pub wall: f64,
    pub megabytes: f64,
    pub out: String,
}

/// The same figure from several runs. It prints as the median, then the least and the most.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn at(&self, share: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.at(0.5)
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = (2 - self.median().log10().floor() as i32).clamp(0, 3) as usize;
        if let [only] = self.0[..] {
            return write!(out, "{only:.digits$}");
        }
        write!(out, "{:.digits$} ({:.digits$}–{:.digits$})", self.median(), self.at(0.0), self.at(1.0))
    }
}

pub fn reschema(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reschema"));
    command.args(line.split_whitespace());
    command
}

/// Reads a process's peak memory from `/proc`, because the figure that `wait4` gives starts at the parent's peak.
/// Returns `None` if the process has ended.
pub fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}

pub fn cost(command: &mut Command) -> Cost {
    let mut log = tempfile::tempfile().unwrap();
    let start = Instant::now();
    let is_over = AtomicBool::new(false);
    #[allow(clippy::zombie_processes, reason = "`wait4` waits for it")]
    let mut child = command.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap()).spawn().unwrap();
    let process = child.id();
    std::thread::scope(|scope| {
        let samples = std::iter::repeat_with(|| peak_megabytes(process))
            .inspect(|_| std::thread::sleep(Duration::from_millis(20)));
        let watcher = scope.spawn(|| samples.take_while(|_| !is_over.load(Relaxed)).flatten().last().unwrap_or(0.0));
        let used = child.wait4().unwrap();
        let wall = start.elapsed().as_secs_f64();
        let mut out = String::new();
        is_over.store(true, Relaxed);
        log.rewind().and_then(|()| log.read_to_string(&mut out)).unwrap();
        assert!(used.status.success(), "{command:?}\n{out}");
        Cost {
            cpu: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
            wall,
            megabytes: watcher.join().unwrap(),
            out,
        }
    })
}

/// Nanoseconds for each of the `count` things that one `pass` does. It runs on one thread and never waits, so
/// that is CPU time.
pub fn nanos(count: usize, mut pass: impl FnMut()) -> Spread {
    Spread::of((0..RUNS).map(|_| {
        let start = Instant::now();
        let passes =
            std::iter::repeat_with(&mut pass).take_while(|()| start.elapsed() < Duration::from_millis(500)).count() + 1;
        start.elapsed().as_nanos() as f64 / (passes * count) as f64
    }))
}

pub fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
