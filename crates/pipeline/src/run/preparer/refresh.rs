//! Every few seconds the preparer lists both clusters, and acts on the topics that have been created, grown or deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::{PreparerThread, target_deleted};
use crate::prepare::Prerequisite;
use crate::run::shared::PausedBy;
use crate::{Error, Gap};

/// The topics that the last listing lacked. A broker that has just started may list too few, so a topic counts as
/// deleted only when two listings in a row lack it.
#[derive(Default)]
pub(super) struct Absences(BTreeSet<String>);

impl Absences {
    fn deleted<'t>(&mut self, expected: impl Iterator<Item = &'t str>, listed: &BTreeMap<String, i32>) -> Vec<String> {
        let absent = expected.filter(|topic| !listed.contains_key(*topic)).map(str::to_owned).collect();
        let earlier = std::mem::replace(&mut self.0, absent);
        earlier.intersection(&self.0).cloned().collect()
    }
}

impl PreparerThread<'_> {
    pub(super) fn refresh(&mut self) -> Result<(), Error> {
        let connected = self.preparer.connected;
        let sources = connected.topics()?;
        let targets = connected.clusters.target.topics()?;
        self.drop_deleted_sources(&sources)?;
        self.pause_for_deleted_targets(&targets);
        self.stop_if_own_topic_deleted(&targets)?;
        self.preparer.targets.follow_growth(&targets);
        for (source, partitions) in sources {
            if self.sources.get(&source).is_some_and(|earlier| *earlier < partitions)
                && let Err(error) = self.grow_targets(&source, partitions)
            {
                // It is tried again next time, and holds up no other topic.
                self.warn("add partitions to a target", error);
                continue;
            }
            if self.sources.insert(source.clone(), partitions).is_some_and(|earlier| earlier < partitions) {
                self.shared.change_topology(|topology| {
                    topology.subscription.entry(source).and_modify(|count| *count = partitions);
                });
            }
        }
        if self.until_end { Ok(()) } else { self.admit_waiting_sources() }
    }

    fn drop_deleted_sources(&mut self, listed: &BTreeMap<String, i32>) -> Result<(), Error> {
        for topic in self.absent_sources.deleted(self.sources.keys().map(String::as_str), listed) {
            if self.shared.subscription().contains_key(&topic) {
                let gap =
                    Gap { topic: topic.clone(), what: "the topic was deleted while the job was reading it".into() };
                if !self.preparer.connected.job.errors.skips_gaps {
                    return Err(Error::Gap(gap));
                }
                self.shared.skip_gap(&gap);
            }
            self.shared.forget(&topic);
            self.preparer.targets.remove_source(&topic);
            self.sources.remove(&topic);
            self.retries.remove(&topic);
        }
        Ok(())
    }

    /// Pauses the sources of targets that have been deleted. The job does not create such a target again, as that would
    /// hide the loss of its records.
    fn pause_for_deleted_targets(&mut self, listed: &BTreeMap<String, i32>) {
        for name in self.deleted_targets.keys().filter(|name| listed.contains_key(*name)) {
            tracing::warn!(
                "the target {name} exists again, but lacks the records that were copied before it was deleted; \
                 `reschema verify` shows what is missing"
            );
        }
        self.deleted_targets.retain(|name, _| !listed.contains_key(name));
        let expected = self.preparer.targets.all().map(|target| &*target.topic.name);
        for name in self.absent_targets.deleted(expected, listed) {
            let sources = self.preparer.targets.remove(&name).map(|target| target.sources).unwrap_or_default();
            self.shared.change_topology(|topology| {
                topology.subscription.retain(|source, _| !sources.contains(source));
                topology.target_changes += 1;
                topology.target_deletions += 1;
            });
            let refused = sources.iter().map(|source| (source.clone(), target_deleted(source, &name)));
            self.shared.pause_all(PausedBy::Preparer, refused.collect());
            self.deleted_targets.insert(name, sources);
        }
    }

    /// Stops the whole job if its dead-letter topic or its positions topic has been deleted. Any source may need them,
    /// and records sent there would wait for ever.
    fn stop_if_own_topic_deleted(&mut self, listed: &BTreeMap<String, i32>) -> Result<(), Error> {
        let connected = self.preparer.connected;
        let job = connected.job;
        let positions = connected.keeps_positions_in_target().then(|| job.positions_topic()).transpose()?;
        let expected = job.errors.dead_letters.iter().map(|letters| letters.topic.as_str()).chain(positions.as_deref());
        if let Some(name) = self.absent_own_topics.deleted(expected, listed).first() {
            let action = if Some(name) == positions.as_ref() { "write positions" } else { "write dead letters" };
            let reason = format!("{name} was deleted. Start the job again, and it will create the topic");
            self.shared.fail(job.target.error(action, reason).into());
            self.shared.change_topology(|topology| topology.target_deletions += 1);
        }
        Ok(())
    }

    /// Grows the targets of a source that has gained partitions. This cannot wait for a record to need them, as under
    /// `partitioning=key` none ever would.
    fn grow_targets(&mut self, source: &str, partitions: i32) -> Result<(), Error> {
        let targets: Vec<_> = self.preparer.targets.of_source(source).map(|target| target.topic.clone()).collect();
        for target in targets.iter().filter(|target| target.partitions < partitions) {
            let prerequisite = Prerequisite::Target {
                source: source.into(),
                target: target.name.to_string(),
                min_partitions: partitions,
            };
            match self.preparer.prepare(&prerequisite)? {
                Ok(_) => {
                    tracing::info!(
                        topic = source,
                        "the target {} now has {partitions} partitions, as its source {source} has",
                        target.name
                    )
                }
                Err(problems) => {
                    for problem in problems {
                        tracing::warn!(topic = source, "{problem}");
                    }
                }
            }
        }
        Ok(())
    }

    /// Admits the sources that are new, and retries those that were refused a while ago.
    fn admit_waiting_sources(&mut self) -> Result<(), Error> {
        let subscription = self.shared.subscription();
        let is_waiting = |topic: &&String| {
            !subscription.contains_key(*topic)
                && !self.absent_sources.0.contains(*topic)
                && self.retries.get(*topic).is_none_or(|time| *time <= Instant::now())
                && !self.deleted_targets.values().any(|sources| sources.contains(*topic))
        };
        let waiting: Vec<_> = self.sources.keys().filter(is_waiting).cloned().collect();
        if !waiting.is_empty() {
            for topic in self.admit(self.preparer.preflight(&waiting, &|| {})?)? {
                tracing::info!(topic, "now reading {topic}");
            }
        }
        Ok(())
    }
}
