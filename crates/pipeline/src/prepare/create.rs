//! Creates topics, allowing for clusters that accept different settings.

use reschema_kafka::{Admin, Error, ErrorKind, NewTopic};

/// A new topic gets the largest value for these, so that the broker accepts every timestamp.
const TIMESTAMP_BOUNDS: [&str; 2] = ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];

pub(super) fn create_topics(cluster: &Admin, topics: &[NewTopic]) -> Result<(), Error> {
    let mut unbounded = topics.to_vec();
    for topic in &mut unbounded {
        topic.config.extend(TIMESTAMP_BOUNDS.map(|key| (key.to_owned(), i64::MAX.to_string())));
    }
    match cluster.create_topics(&unbounded) {
        // Brokers before 3.6 do not know the bounds, and have none by default.
        Err(error) if error.kind == ErrorKind::Permanent => cluster.create_topics(topics),
        other => other,
    }
}
