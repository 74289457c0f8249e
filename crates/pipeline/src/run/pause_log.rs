//! Logs why topics are paused. One wrong key can pause hundreds of topics, so each cause gets one line, with a count.

use std::collections::HashMap;

use reschema_wire::Problem;

/// The most topics that one line names. The summary and `/healthz` list all of them.
const MAX_NAMED_TOPICS: usize = 5;

/// The topics that are paused for one cause.
struct PauseGroup<'p> {
    /// The first problem of the first topic, which stands for all the others.
    example: &'p Problem,
    topics: Vec<&'p str>,
}

/// Logs these topics, each of which is paused for its problems.
pub(super) fn log<'p>(paused: impl Iterator<Item = &'p (String, Vec<Problem>)>) {
    for group in group_by_cause(paused) {
        tracing::error!(topic = group.topics[0], code = group.example.finding.code(), "{}", group.message());
    }
}

/// Problems have one cause if their findings differ only in the name of the topic. The groups keep the input's order.
fn group_by_cause<'p>(paused: impl Iterator<Item = &'p (String, Vec<Problem>)>) -> Vec<PauseGroup<'p>> {
    let mut groups: Vec<PauseGroup<'p>> = Vec::new();
    let mut indexes = HashMap::new();
    for (topic, problems) in paused {
        for problem in problems {
            let cause = problem.finding.to_string().replace(topic.as_str(), "${topic}");
            let index = *indexes.entry(cause).or_insert(groups.len());
            match groups.get_mut(index) {
                None => groups.push(PauseGroup { example: problem, topics: vec![topic] }),
                // Another version of the same topic's schema has the same problem.
                Some(group) if group.topics.last() == Some(&topic.as_str()) => {}
                Some(group) => group.topics.push(topic),
            }
        }
    }
    groups
}

impl PauseGroup<'_> {
    fn message(&self) -> String {
        let first = self.topics[0];
        // A problem that is not about a subject would begin by repeating the topic's name.
        let reason = match self.example.version {
            Some(_) => self.example.to_string(),
            None => format!("{:#}", self.example.finding),
        };
        let count = self.topics.len();
        if count == 1 {
            return format!("{first} is paused: {reason}");
        }
        let mut names = self.topics[..count.min(MAX_NAMED_TOPICS)].join(", ");
        if count > MAX_NAMED_TOPICS {
            names += &format!(" and {} more", count - MAX_NAMED_TOPICS);
        }
        format!("{count} topics are paused for the same reason ({names}). For {first}: {reason}")
    }
}

#[cfg(test)]
mod tests {
    use reschema_transform::Finding;

    use super::*;

    #[test]
    fn topics_with_one_cause_get_one_line_and_no_other_cause_is_hidden() {
        let problem = |topic: &str, message: String| Problem::new(topic, None, Finding::error("code", message, "act"));
        let mut paused = Vec::new();
        for number in 1..=7 {
            let topic = format!("t{number}");
            let unfit = problem(&topic, format!("out.{topic} is unfit"));
            paused.push((topic, vec![unfit.clone(), unfit]));
        }
        paused[2].1.push(problem("t3", "a field is missing".to_owned()));

        let messages: Vec<_> = group_by_cause(paused.iter()).iter().map(PauseGroup::message).collect();
        let shared = "7 topics are paused for the same reason (t1, t2, t3, t4, t5 and 2 more). For t1: out.t1 is unfit \
                      [code]. Remedy: act";
        assert_eq!(messages, [shared, "t3 is paused: a field is missing [code]. Remedy: act"]);
    }
}
