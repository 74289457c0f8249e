//! Reads `errors.*` and `input.gaps`, which say what a job may skip.

use reschema_transform::ConfigError;

use super::keys::JobKeys;
use super::parse_topic_name;

pub(crate) const DEAD_LETTER_KEY: &str = "errors.deadletterqueue.topic.name";

pub(crate) struct ErrorPolicy {
    pub tolerates_bad_records: bool,
    /// Whether a bad record pauses its topic, where it would otherwise stop the job.
    pub pauses_topic: bool,
    pub dead_letters: Option<DeadLetters>,
    pub logs_records: bool,
    pub logs_contents: bool,
    pub skips_gaps: bool,
}

pub(crate) struct DeadLetters {
    pub topic: String,
    pub replication_factor: Option<i32>,
    /// Whether dead letters get Connect's `__connect.errors.*` headers.
    pub has_context: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Tolerance {
    None,
    All,
    Pause,
}

impl ErrorPolicy {
    pub(super) fn read(keys: &mut JobKeys<'_>, warnings: &mut Vec<String>) -> Result<Self, ConfigError> {
        // Connect's retry keys are accepted but change nothing, as an unreachable server is always retried.
        for key in ["errors.retry.timeout", "errors.retry.delay.max.ms"] {
            keys.number(key, -1..=i64::MAX)?;
        }
        let choices = [("none", Tolerance::None), ("all", Tolerance::All), ("pause", Tolerance::Pause)];
        let tolerance = keys.choice("errors.tolerance", &choices)?.unwrap_or(Tolerance::None);
        let tolerates_bad_records = tolerance == Tolerance::All;
        let topic = keys.text(DEAD_LETTER_KEY)?.filter(|topic| !topic.is_empty());
        topic.as_deref().map(parse_topic_name).transpose().map_err(|why| ConfigError::new(DEAD_LETTER_KEY, why))?;
        if topic.is_some() && !tolerates_bad_records {
            warnings.push(format!(
                "{DEAD_LETTER_KEY} has no effect without errors.tolerance=all, so bad records are not skipped and do \
                 not become dead letters"
            ));
        }
        let replication_factor = keys.number("errors.deadletterqueue.topic.replication.factor", -1..=32_767)?;
        let has_context = keys.flag("errors.deadletterqueue.context.headers.enable")?.unwrap_or(false);
        let dead_letters = match topic {
            Some(topic) if tolerates_bad_records => Some(DeadLetters { topic, replication_factor, has_context }),
            _ => None,
        };
        Ok(Self {
            // Without a dead-letter topic, the log is the only trace of a skipped record.
            logs_records: keys.flag("errors.log.enable")?.unwrap_or(false) || dead_letters.is_none(),
            logs_contents: keys.flag("errors.log.include.messages")?.unwrap_or(false),
            skips_gaps: keys.choice("input.gaps", &[("stop", false), ("skip", true)])?.unwrap_or(false),
            pauses_topic: tolerance == Tolerance::Pause,
            tolerates_bad_records,
            dead_letters,
        })
    }
}
