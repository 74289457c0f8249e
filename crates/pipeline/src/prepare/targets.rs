//! Target topics: planning them, creating and growing them, and remembering those that are ready.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reschema_kafka::{NewTopic, TopicConfig};
use reschema_wire::Problem;
use reschema_wire::internal::Access;

use super::create::create_topics;
use super::fitness::{TopicRoute, TopicSettings, sampled_sources};
use super::topic_config::{TargetTopic, inherit, is_compacted};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::placement::Partitioning;

pub(crate) struct TargetTopics<'a> {
    connected: &'a ConnectedJob<'a>,
    ready: BTreeMap<String, ReadyTarget>,
    has_grown: bool,
}

pub(crate) struct ReadyTarget {
    pub topic: Arc<TargetTopic>,
    pub sources: BTreeSet<String>,
    /// Its number of partitions in the cluster. `None` if it does not exist, as a read-only command does not create it.
    pub existing: Option<i32>,
    config: TopicConfig,
}

/// What making one target ready would involve.
#[derive(Clone)]
pub(crate) struct TargetPlan {
    pub name: String,
    pub sources: Vec<String>,
    /// Its number of partitions now, if it exists.
    pub existing: Option<i32>,
    /// Its number of partitions once it is ready.
    partitions: i32,
    config: TopicConfig,
    /// Why the target is unfit. Each problem names the source topic that it affects.
    pub problems: Vec<Problem>,
}

impl<'a> TargetTopics<'a> {
    pub(super) fn new(connected: &'a ConnectedJob<'a>) -> Self {
        Self { connected, ready: BTreeMap::new(), has_grown: false }
    }

    pub fn all(&self) -> impl Iterator<Item = &ReadyTarget> {
        self.ready.values()
    }

    pub fn of_source(&self, source: &str) -> impl Iterator<Item = &ReadyTarget> {
        self.all().filter(move |target| target.sources.contains(source))
    }

    /// The target, if it is ready for records of `source`.
    pub fn get(&self, source: &str, name: &str) -> Option<Arc<TargetTopic>> {
        self.ready.get(name).filter(|target| target.sources.contains(source)).map(|target| target.topic.clone())
    }

    /// Forgets a target that has been deleted.
    pub fn remove(&mut self, name: &str) -> Option<ReadyTarget> {
        self.ready.remove(name)
    }

    /// Forgets a source that has been deleted.
    pub fn remove_source(&mut self, source: &str) {
        self.ready.retain(|_, target| {
            let was_its_source = target.sources.remove(source);
            !was_its_source || !target.sources.is_empty()
        });
    }

    /// Whether a target has gained partitions since the last call.
    pub fn take_growth(&mut self) -> bool {
        std::mem::take(&mut self.has_grown)
    }

    /// Updates the targets' partition counts from a listing of the target cluster.
    pub fn follow_growth(&mut self, listed: &BTreeMap<String, i32>) {
        for (name, target) in &mut self.ready {
            if let Some(partitions) = listed.get(name).copied().filter(|count| *count > target.topic.partitions) {
                target.topic = Arc::new(TargetTopic::new(name, partitions, &target.config));
                target.existing = Some(partitions);
                self.has_grown = true;
            }
        }
    }

    /// Plans the targets, and writes nothing. `routes` gives each target's sources. With `may_grow`, the plans add
    /// partitions even if the job's keys do not ask for that.
    pub fn assess(&self, routes: BTreeMap<String, Vec<String>>, may_grow: bool) -> Result<Vec<TargetPlan>, Error> {
        let ConnectedJob { job, clusters, access, partitioning, .. } = self.connected;
        let rules = &job.target_rules;
        let source_partitions = clusters.source.topics()?;
        let existing = clusters.target.find_topics(routes.keys())?;
        let source_configs = clusters.source.topic_configs(routes.values().flatten())?;
        let mut target_configs = clusters.target.topic_configs(existing.keys())?;

        let looks_for_other_jobs = job.provenance && !rules.allow_shorter_retention && *access != Access::Lookup;
        let mut compacted = if looks_for_other_jobs { existing.clone() } else { BTreeMap::new() };
        compacted.retain(|name, _| is_compacted(&target_configs[name]) && !self.ready.contains_key(name));
        let sampled = sampled_sources(&clusters.target, &compacted, "another job writes to a compacted target")?;

        let keeps_partitions = *partitioning == Partitioning::Source;
        let grows = if *access == Access::Lookup { keeps_partitions } else { rules.add_partitions || may_grow };
        let mut plans = Vec::new();
        for (name, sources) in routes {
            let source = |name| TopicSettings {
                name,
                partitions: source_partitions.get(name).copied().unwrap_or(1),
                config: &source_configs[name],
            };
            let ready = self.ready.get(&name);
            let earlier_sources = ready.iter().flat_map(|target| &target.sources);
            let all_sources: BTreeSet<_> = sources.iter().chain(earlier_sources).collect();
            let merges_keys = rules.merges_keys || all_sources.len() > 1;

            // A dry run has not created the targets that it has made ready.
            let now = existing.get(&name).copied().or(ready.map(|target| target.topic.partitions));
            let config =
                target_configs.remove(&name).or(ready.map(|target| target.config.clone())).unwrap_or_else(|| {
                    let configs: Vec<_> = sources.iter().map(|source| &source_configs[source]).collect();
                    inherit(&configs, merges_keys && !rules.allow_shorter_retention)
                });
            let wanted = sources.iter().map(|name| source(name.as_str()).partitions).max().unwrap_or(1);
            let partitions = now.map_or(wanted, |now| if grows { now.max(wanted) } else { now });

            let other_source = sampled
                .get(&name)
                .into_iter()
                .flatten()
                .map(|origin| origin.topic.to_string())
                .find(|topic| !all_sources.contains(topic));
            let mut problems = Vec::new();
            for source_name in &sources {
                let route = TopicRoute {
                    source: source(source_name),
                    target: TopicSettings { name: &name, partitions, config: &config },
                    is_target_new: now.is_none(),
                    keeps_partitions,
                    merges_keys,
                    other_source: other_source.as_deref(),
                };
                problems
                    .extend(route.findings(rules).into_iter().map(|finding| Problem::new(source_name, None, finding)));
            }
            plans.push(TargetPlan {
                existing: existing.get(&name).copied(),
                name,
                sources,
                partitions,
                config,
                problems,
            });
        }
        Ok(plans)
    }

    /// Makes targets ready. With the access to write, that creates and grows them.
    pub fn provide(&mut self, plans: &[TargetPlan]) -> Result<(), Error> {
        let listed =
            if self.connected.access == Access::Write { self.create_and_grow(plans)? } else { BTreeMap::new() };
        for plan in plans {
            let listed = listed.get(&plan.name).copied();
            let partitions = listed.unwrap_or(plan.partitions);
            let earlier = self.ready.remove(&plan.name);
            self.has_grown |= earlier.as_ref().is_some_and(|target| target.topic.partitions != partitions);
            let mut sources = earlier.map(|target| target.sources).unwrap_or_default();
            sources.extend(plan.sources.iter().cloned());
            let topic = Arc::new(TargetTopic::new(&plan.name, partitions, &plan.config));
            let target =
                ReadyTarget { topic, sources, existing: listed.or(plan.existing), config: plan.config.clone() };
            self.ready.insert(plan.name.clone(), target);
        }
        Ok(())
    }

    /// Waits until the cluster lists the targets as planned, and returns that listing. It is empty if there was nothing
    /// to create or grow.
    fn create_and_grow(&self, plans: &[TargetPlan]) -> Result<BTreeMap<String, i32>, Error> {
        let cluster = &self.connected.clusters.target;
        let mut new = Vec::new();
        let mut growing = BTreeMap::new();
        for TargetPlan { name, existing, partitions, config, .. } in plans.iter().cloned() {
            match existing {
                // The target has been deleted. Creating it again would hide that its records are gone.
                None if self.ready.contains_key(&name) => {
                    return Err(cluster
                        .settings()
                        .error(format!("find {name}"), "the cluster no longer lists this topic")
                        .into());
                }
                None => {
                    let replication_factor = self.connected.job.target_rules.replication_factor;
                    new.push(NewTopic { name, partitions, replication_factor, config });
                }
                Some(now) if now < partitions => {
                    growing.insert(name, partitions);
                }
                Some(_) => {}
            }
        }
        if new.is_empty() && growing.is_empty() {
            return Ok(BTreeMap::new());
        }
        if !new.is_empty() {
            create_topics(cluster, &new)?;
        }
        if !growing.is_empty() {
            cluster.add_partitions(&growing)?;
        }
        Ok(cluster.await_topics(&plans.iter().map(|plan| (plan.name.clone(), plan.partitions)).collect())?)
    }
}
