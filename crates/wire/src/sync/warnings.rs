//! The warnings that a job has given, so that each is given once for each topic.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use reschema_transform::Finding;

use crate::Problem;
use crate::lock::lock;

pub(super) struct Warnings {
    by_topic: Mutex<HashMap<String, HashSet<Finding>>>,
    /// Whether warnings go to the log. A command that only reads puts them in its report instead.
    are_logged: bool,
}

impl Warnings {
    pub fn new(are_logged: bool) -> Self {
        Self { by_topic: Mutex::default(), are_logged }
    }

    pub fn raise(&self, problem: &Problem) {
        let is_new = lock(&self.by_topic).entry(problem.topic.clone()).or_default().insert(problem.finding.clone());
        if is_new && self.are_logged {
            tracing::warn!(topic = problem.topic, code = problem.finding.code(), "{problem}");
        }
    }

    pub fn of_topic(&self, topic: &str) -> Vec<Finding> {
        let mut warnings = Vec::from_iter(lock(&self.by_topic).get(topic).cloned().unwrap_or_default());
        warnings.sort_by_key(Finding::to_string);
        warnings
    }
}
