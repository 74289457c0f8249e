//! One mistake can give the same message for hundreds of topics or files. Text reports show such a message once, and
//! then name the other places.

use std::collections::HashMap;
use std::hash::Hash;

use crate::terminal::{count, printable};

/// Up to this many messages with the same cause are all shown, as folding them would save little.
const MAX_UNFOLDED: usize = 3;

/// An item that is shown in full, and the items that say the same about other places.
pub struct Repeated<T> {
    pub first: T,
    others: Vec<T>,
}

impl<T> Repeated<T> {
    /// The line that counts the others as `noun`s, and names up to `limit` of them. `None` if there are no others.
    pub fn others_line(&self, noun: &str, limit: usize, name: impl Fn(&T) -> String) -> Option<String> {
        if self.others.is_empty() {
            return None;
        }
        let names: Vec<_> = self.others.iter().map(name).collect();
        Some(format!("… and the same for {}: {}", count(names.len(), &format!("more {noun}")), list(&names, limit)))
    }
}

/// Folds the items that have the same `cause` into the first of them, if there are many. The order is kept.
pub fn fold_repeats<T, K: Eq + Hash>(items: impl Iterator<Item = T>, cause: impl Fn(&T) -> K) -> Vec<Repeated<T>> {
    let items: Vec<_> = items.collect();
    let mut counts = HashMap::<_, usize>::new();
    for item in &items {
        *counts.entry(cause(item)).or_default() += 1;
    }
    let mut folded = Vec::<Repeated<T>>::new();
    let mut first_indexes = HashMap::<K, usize>::new();
    for item in items {
        let cause = cause(&item);
        if let Some(index) = first_indexes.get(&cause) {
            folded[*index].others.push(item);
            continue;
        }
        if counts[&cause] > MAX_UNFOLDED {
            first_indexes.insert(cause, folded.len());
        }
        folded.push(Repeated { first: item, others: Vec::new() });
    }
    folded
}

/// The message with a placeholder for `name`, so that messages which differ only in their own topic or subject are
/// equal.
pub fn without_name(message: &str, name: Option<&str>) -> String {
    name.map_or_else(|| message.to_owned(), |name| message.replace(name, "\0"))
}

/// A `line` for each pair of a topic and a reason, with repeated reasons folded.
pub fn topic_lines<'a>(
    reasons: impl Iterator<Item = (&'a str, &'a str)>,
    limit: usize,
    line: impl Fn(&str, &str) -> String,
) -> Vec<String> {
    let mut lines = Vec::new();
    for repeated in fold_repeats(reasons, |(topic, reason)| without_name(reason, Some(topic))) {
        let (topic, reason) = repeated.first;
        lines.push(line(topic, reason));
        lines.extend(repeated.others_line("topic", limit, |(topic, _)| (*topic).to_owned()));
    }
    lines
}

/// What is wrong with one record of a topic.
pub struct RecordMessage<'a> {
    pub partition: i32,
    pub offset: i64,
    pub field: Option<&'a str>,
    pub message: &'a str,
}

/// A printable line for each of a topic's records, with repeated messages folded.
pub fn record_lines<'a>(topic: &str, records: impl Iterator<Item = RecordMessage<'a>>, limit: usize) -> Vec<String> {
    let place = |record: &RecordMessage<'_>| format!("partition {} at offset {}", record.partition, record.offset);
    let mut lines = Vec::new();
    for repeated in fold_repeats(records, |record| (record.field, record.message)) {
        let RecordMessage { partition, offset, field, message } = repeated.first;
        let field = field.map_or(String::new(), |field| format!(", {field}"));
        lines.push(printable(&format!("{topic}, partition {partition}, offset {offset}{field}: {message}")));
        lines.extend(repeated.others_line("record", limit, place));
    }
    lines
}

/// Names up to `limit` items and counts the rest, as in "a, b and 3 more".
pub fn list(names: &[String], limit: usize) -> String {
    match names.split_at_checked(limit) {
        Some((shown, others @ [_, ..])) => format!("{} and {} more", shown.join(", "), others.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_folded_only_if_their_field_and_message_are_the_same() {
        let record = |offset, field| RecordMessage { partition: 0, offset, field, message: "it differs" };
        let records = (1..=4).map(|offset| record(offset, Some("key"))).chain([record(5, None)]);
        assert_eq!(
            record_lines("t", records, 1),
            [
                "t, partition 0, offset 1, key: it differs",
                "… and the same for 3 more records: partition 0 at offset 2 and 2 more",
                "t, partition 0, offset 5: it differs"
            ]
        );
    }

    #[test]
    fn only_a_reason_that_many_topics_share_is_folded() {
        let reasons = [
            ("t1", "t1 loops"),
            ("t2", "no room"),
            ("t3", "t3 loops"),
            ("t4", "t4 loops"),
            ("t5", "no room"),
            ("t6", "t6 loops"),
        ];
        assert_eq!(
            topic_lines(reasons.into_iter(), 2, |topic, reason| format!("{topic}: {reason}")),
            ["t1: t1 loops", "… and the same for 3 more topics: t3, t4 and 1 more", "t2: no room", "t5: no room"]
        );
    }
}
