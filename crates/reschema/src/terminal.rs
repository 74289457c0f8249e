//! What reaches the user: results on standard output, logs and progress on standard error.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use reschema_schema_model::graph::Json;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::Failure;

/// Within the 30 seconds that Kubernetes allows by default.
const STOP_DEADLINE: Duration = Duration::from_secs(25);

/// There is one bar, so that logs can step around it. It shows only on a terminal.
static BAR: LazyLock<ProgressBar> = LazyLock::new(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()));

/// Writes a line of the log, around the progress bar.
pub fn log(line: &str) {
    BAR.suspend(|| writeln!(std::io::stderr(), "{line}").ok());
}

/// Counts `unit`s until it is dropped. It is a spinner, and becomes a bar when the total is known.
pub struct Progress {
    unit: &'static str,
}

impl Progress {
    pub fn start(unit: &'static str) -> Self {
        BAR.reset();
        BAR.unset_length();
        set_template(&format!("{{spinner}} {{human_pos}} {unit} in {{elapsed}}"));
        BAR.set_draw_target(ProgressDrawTarget::stderr());
        Self { unit }
    }

    pub fn advance(&self, steps: u64) {
        BAR.inc(steps);
    }

    pub fn show(&self, done: u64, total: Option<u64>) {
        if total.is_some() && BAR.length().is_none() {
            set_template(&format!("{{wide_bar}} {{human_pos}}/{{human_len}} {}, {{eta}} left", self.unit));
        }
        if done == 0 {
            // The wait for the first one says nothing of the rate.
            BAR.reset_eta();
        }
        BAR.update(|state| {
            if let Some(total) = total {
                state.set_len(total);
            }
            state.set_pos(done);
        });
    }
}

fn set_template(template: &str) {
    BAR.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
}

impl Drop for Progress {
    fn drop(&mut self) {
        BAR.finish_and_clear();
    }
}

/// A flag that SIGINT and SIGTERM set. A second signal ends the process at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>, Failure> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, flag.clone())
            .and_then(|_| signal_hook::flag::register(signal, flag.clone()))
            .map_err(|error| Failure::Unable(format!("could not handle signals: {error}")))?;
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

/// Users' text with control characters spelled out, so that it cannot drive the terminal or forge a line.
pub fn plain(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

/// One line of JSON, with the control characters escaped that JSON itself lets pass, and those that reorder text.
pub fn plain_json(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for character in line.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped += &format!("\\u{:04X}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn print(text: impl fmt::Display) -> Result<(), Failure> {
    writeln!(std::io::stdout().lock(), "{text}").map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::Unable(format!("could not write the output: {error}")),
    })
}

/// Rows under a heading, in columns. A column of numbers is set to the right.
pub fn table<const N: usize>(indent: &str, heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> =
        [heading.map(str::to_owned)].into_iter().chain(rows).map(|row| row.map(|cell| plain(&cell))).collect();
    let columns: [_; N] = std::array::from_fn(|column| {
        let is_numeric = rows[1..].iter().all(|row| row[column] == "-" || row[column].parse::<u64>().is_ok());
        let width = rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        (width, if is_numeric { Alignment::Right } else { Alignment::Left })
    });
    let line = |(index, row): (usize, &[String; N])| {
        let cells: Vec<_> =
            row.iter().zip(columns).map(|(cell, (width, alignment))| pad_str(cell, width, alignment, None)).collect();
        let line = format!("{indent}{}", cells.join("  ").trim_end());
        if index == 0 { style(line).dim().to_string() } else { line }
    };
    rows.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
}

/// "1 topic", "2 topics".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A record's value, for a JSON report. What is too deep or too large for `serde_json` stays text.
pub fn as_value(json: &Json) -> serde_json::Value {
    serde_json::from_str(&json.to_string()).unwrap_or_else(|_| json.to_string().into())
}

/// A cell for a number that may not be known.
pub fn or_dash(number: Option<impl ToString>) -> String {
    number.map_or("-".to_owned(), |it| it.to_string())
}
