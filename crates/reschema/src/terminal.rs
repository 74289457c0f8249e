//! What reaches the user: results on standard output, logs and progress on standard error.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::sync::LazyLock;

use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use reschema_schema_model::graph::Json;

use crate::error::CommandError;

/// The process has one progress bar, so that the log can hide it while it writes. It shows only on a terminal.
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
            // The time until the first unit is done says nothing about the rate, so the estimate leaves it out.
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

/// Escapes control characters, so that text from schemas or records cannot drive the terminal or forge a line.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

/// The same for a line of JSON, which stays valid. It escapes the control characters that JSON allows in strings, and
/// the characters that break lines or reorder text.
pub fn printable_json(line: &str) -> String {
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

pub fn print(text: impl fmt::Display) -> Result<(), CommandError> {
    writeln!(std::io::stdout().lock(), "{text}").map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => CommandError::ClosedPipe,
        _ => CommandError::CouldNotRun(format!("could not write the output: {error}")),
    })
}

/// Lays out rows under a heading. A column of numbers is aligned to the right.
///
/// `console` measures and pads the cells, so a table library would replace only these few lines.
pub fn table<const N: usize>(indent: &str, heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    lay_out(indent, [heading.map(str::to_owned)].into_iter().chain(rows).map(Vec::from))
}

/// A table with a row for each topic, and a column for each named count. The names are JSON keys, and a heading has
/// `-` where its key has `_`.
pub fn counts_table<'a, const N: usize>(
    names: [&str; N],
    rows: impl Iterator<Item = (&'a str, [(&'static str, u64); N])>,
) -> String {
    let row = |first: &str, others: [String; N]| [first.to_owned()].into_iter().chain(others).collect();
    let heading = row("topic", names.map(|name| name.replace('_', "-")));
    let rows = rows.map(|(topic, counts)| row(topic, counts.map(|(_, count)| count.to_string())));
    lay_out("", [heading].into_iter().chain(rows))
}

/// The first row is the heading, and all rows have its length.
fn lay_out(indent: &str, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> = rows.map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut columns = Vec::new();
    for column in 0..rows[0].len() {
        let is_numeric = rows[1..].iter().all(|row| row[column] == "-" || row[column].parse::<u64>().is_ok());
        let width = rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        columns.push((width, if is_numeric { Alignment::Right } else { Alignment::Left }));
    }
    let line = |(index, row): (usize, &Vec<String>)| {
        let cells: Vec<_> =
            row.iter().zip(&columns).map(|(cell, &(width, alignment))| pad_str(cell, width, alignment, None)).collect();
        let line = format!("{indent}{}", cells.join("  ").trim_end());
        if index == 0 { style(line).dim().to_string() } else { line }
    };
    rows.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
}

/// A number with its noun, such as "1 topic" or "2 topics".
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
    number.map_or("-".to_owned(), |number| number.to_string())
}
