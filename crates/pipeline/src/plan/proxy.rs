//! Finds out what a proxy would do with the versions that the registry has now, by the proxy's own rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reschema_proxy::{Audience, ProxiedSchema, Rules};
use reschema_schema_model::{Direction, Level, Schema};
use reschema_transform::internal::FindingKind;
use reschema_transform::{Finding, Part};
use reschema_wire::Registry;
use reschema_wire::internal::{Catalog, StoredSchema, SubjectProblem, parallel_map, unless_forbidden};

use super::{TopicPlan, advice};
use crate::{Error, Job};

/// The plan of a job that runs as a proxy.
pub struct ProxyPlan {
    pub audience: Audience,
    pub subjects: Vec<ProxiedSubject>,
    pub problems: Vec<SubjectProblem>,
    /// What is wrong with the job as a whole.
    pub findings: Vec<Finding>,
}

/// The advice that a proxy could do the job, so that no records need to be copied.
pub struct ProxyAdvice {
    /// The problems that a proxy for producers would meet. A proxy for consumers registers nothing, and so meets none
    /// of them.
    pub warnings: Vec<SubjectProblem>,
}

pub struct ProxiedSubject {
    pub subject: String,
    /// The Avro versions that are not deleted, oldest first.
    pub versions: Vec<ProxiedVersion>,
    /// The errors of the versions that the proxy would refuse. Those versions are not in `versions`.
    refusals: Vec<SubjectProblem>,
}

pub struct ProxiedVersion {
    pub number: i32,
    id: Option<i32>,
    pub schema: Schema,
    /// `None` if the proxy leaves the schema unchanged.
    pub rewritten: Option<ProxiedSchema>,
}

/// A version as the registry has it.
struct StoredVersion {
    number: i32,
    id: Option<i32>,
    stored: Arc<StoredSchema>,
}

/// Plans a job that runs as a proxy. Only the registry is read, and no broker is needed.
pub fn plan_proxy(job: &Job, progress: &(dyn Fn() + Sync)) -> Result<ProxyPlan, Error> {
    let settings = job.proxy_settings()?;
    let audience = settings.audience;
    let rules = &settings.rules;
    let [registry, _] = job.registries()?;
    let listed = registry.list_subjects(false)?;
    let mut findings = Vec::from_iter(listed.cut_warning());
    let mut names = Vec::new();
    let mut problems = Vec::new();
    for subject in [listed.own, listed.elsewhere].concat() {
        if rules.matches(&subject).map_err(|finding| Error::Schema(vec![finding]))? {
            names.push(subject);
        } else if let Some(finding) = rules.overlooked(&subject) {
            problems.push(SubjectProblem { subject, version: None, finding });
        }
    }
    let catalog = Catalog::new(registry.clone());
    let subjects = parallel_map(&names, |subject| {
        let live = catalog.history(subject)?.entries.into_iter().filter(|entry| !entry.is_deleted);
        let versions = live.map(|entry| StoredVersion {
            number: entry.version.number,
            id: Some(entry.version.id),
            stored: entry.stored,
        });
        progress();
        Ok::<_, Error>(ProxiedSubject::new(rules, subject, versions))
    })?;

    problems.extend(subjects.iter().flat_map(ProxiedSubject::problems));
    problems.extend(shared_names(&subjects));
    problems.extend(match audience {
        Audience::Producers => for_producers(&registry, &subjects)?,
        Audience::Consumers => for_consumers(&registry, rules, &subjects)?,
    });
    if subjects.iter().all(|subject| !subject.is_changed() && subject.refusals.is_empty()) {
        let message = "the job changes no schema that the registry has now";
        let remedy = "nothing needs to be done if the job's subjects will be registered later; otherwise check the \
                      job's topics and transforms";
        findings.push(Finding::warning("matches-nothing", message, remedy));
    }
    Ok(ProxyPlan { audience, subjects, problems, findings })
}

/// Advises a proxy for a copy within one cluster that changes some schema but no record.
///
/// Only the versions that the plan has read are judged, so there is no advice if an error kept some from being read. A
/// `loop` error is no obstacle, as a proxy needs no target topic.
pub(super) fn advise(job: &Job, topics: &[TopicPlan]) -> Result<Option<ProxyAdvice>, Error> {
    let is_obstacle = |finding: &Finding| finding.is_error() && !finding.is(FindingKind::Loop);
    let has_obstacle = topics.iter().flat_map(|topic| &topic.problems).any(|problem| is_obstacle(&problem.finding));
    // If a topic's records are all dropped, or are routed by their content, it has no versions to show that a proxy
    // cannot do the job.
    if has_obstacle || topics.iter().any(|topic| topic.targets.is_empty()) {
        return Ok(None);
    }
    let Ok(rules) = job.proxy_rules() else { return Ok(None) };
    let mut histories = BTreeMap::<&str, BTreeMap<i32, StoredVersion>>::new();
    for rewritten in topics.iter().flat_map(|topic| &topic.versions).map(|version| &version.rewritten) {
        if let Some(source) = &rewritten.version
            && !rewritten.is_deleted
        {
            let version =
                StoredVersion { number: source.number, id: rewritten.source_id, stored: rewritten.source.clone() };
            histories.entry(&source.subject).or_default().insert(source.number, version);
        }
    }
    let mut subjects = Vec::new();
    for (name, versions) in histories {
        let subject = ProxiedSubject::new(&rules, name, versions.into_values());
        if !subject.refusals.is_empty() || rules.matches(name) != Ok(true) {
            return Ok(None);
        }
        subjects.push(subject);
    }
    if !subjects.iter().any(ProxiedSubject::is_changed) {
        return Ok(None);
    }
    let [registry, _] = job.registries()?;
    Ok(Some(ProxyAdvice { warnings: for_producers(&registry, &subjects)? }))
}

impl ProxiedSubject {
    fn new(rules: &Rules, subject: &str, versions: impl Iterator<Item = StoredVersion>) -> Self {
        let mut proxied = Self { subject: subject.to_owned(), versions: Vec::new(), refusals: Vec::new() };
        for version in versions.filter(|version| version.stored.text.is_avro()) {
            match ProxiedVersion::new(rules, subject, &version) {
                Ok(version) => proxied.versions.push(version),
                Err(findings) => {
                    let problems = findings.into_iter().map(|finding| problem(subject, version.number, finding));
                    proxied.refusals.extend(problems);
                }
            }
        }
        proxied
    }

    pub fn is_changed(&self) -> bool {
        self.versions.iter().any(|version| version.rewritten.is_some())
    }

    fn problems(&self) -> Vec<SubjectProblem> {
        let mut problems = self.refusals.clone();
        for version in &self.versions {
            let warnings = version.rewritten.iter().flat_map(|rewritten| &rewritten.warnings);
            problems.extend(warnings.map(|warning| problem(&self.subject, version.number, warning.clone())));
        }
        problems
    }
}

impl ProxiedVersion {
    fn new(rules: &Rules, subject: &str, version: &StoredVersion) -> Result<Self, Vec<Finding>> {
        let schema = version.stored.parsed.clone().map_err(|finding| vec![finding])?;
        let mut rewritten = rules.rewrite(subject, &schema)?;
        if let Some(rewritten) = &mut rewritten
            && let Some(finding) = rules.check_encryption(&version.stored.text, rewritten.subject != subject)
        {
            if finding.is_error() {
                return Err(vec![finding]);
            }
            rewritten.warnings.push(finding);
        }
        Ok(Self { number: version.number, id: version.id, schema, rewritten })
    }

    /// The schema as it leaves the proxy, whether rewritten or not.
    pub fn result(&self) -> &Schema {
        self.rewritten.as_ref().map_or(&self.schema, |rewritten| &rewritten.schema)
    }
}

fn shared_names(subjects: &[ProxiedSubject]) -> Vec<SubjectProblem> {
    let latest = subjects.iter().enumerate().filter_map(|(index, subject)| {
        Some(advice::LatestSchema { index, part: Part::Value, schema: subject.versions.last()?.result() })
    });
    let warnings = advice::shared_names(latest).into_iter();
    warnings
        .map(|(index, finding)| SubjectProblem { subject: subjects[index].subject.clone(), version: None, finding })
        .collect()
}

/// Finds the problems of a proxy for producers, on the assumption that they write with each subject's latest version.
fn for_producers(registry: &Registry, subjects: &[ProxiedSubject]) -> Result<Vec<SubjectProblem>, Error> {
    let found = parallel_map(subjects, |subject| {
        let mut problems = Vec::new();
        let Some(latest) = subject.versions.last() else { return Ok(problems) };
        let Some(rewritten) = &latest.rewritten else { return Ok(problems) };
        if rewritten.part == Part::Key {
            problems.push(problem(&subject.subject, latest.number, Rules::moved_keys()));
        }
        if let Some(finding) = conflict(registry, subject, rewritten)? {
            problems.push(problem(&subject.subject, latest.number, finding));
        }
        Ok::<_, Error>(problems)
    })?;
    Ok(found.concat())
}

/// Warns if the registry would refuse the rewritten schema as the subject's next version.
fn conflict(
    registry: &Registry,
    subject: &ProxiedSubject,
    rewritten: &ProxiedSchema,
) -> Result<Option<Finding>, Error> {
    let history: Vec<_> = subject.versions.iter().map(|version| version.schema.clone()).collect();
    let is_new_version = rewritten.subject == subject.subject && !history.contains(&rewritten.schema);
    // The registry is asked for the compatibility level only if some level would refuse the schema.
    if !is_new_version || Level::FullTransitive.conflicts(&rewritten.schema, &history).is_empty() {
        return Ok(None);
    }
    let level = match unless_forbidden(registry.follow_alias(&subject.subject))? {
        Some((_, Some(own))) => own.level,
        _ => unless_forbidden(registry.global_level())?.unwrap_or_default(),
    };
    let conflicts = level.conflicts(&rewritten.schema, &history);
    let Some(conflict) = conflicts.first() else { return Ok(None) };
    let verb = if conflict.direction == Direction::Backward { "cannot read" } else { "cannot be read by" };
    let message = format!(
        "the subject's compatibility level is {level}, so the registry would refuse the rewritten schema, which \
         {verb} version {}: {}",
        subject.versions[conflict.index].number, conflict.incompatibility
    );
    let remedy = "change only namespaces, which a registry does not compare; or use the proxy for the consumers \
                  instead; or set the subject's level to NONE for this one version";
    Ok(Some(Finding::warning("proxy-incompatible", message, remedy)))
}

/// Finds the problems of a proxy for consumers: ids that it cannot serve unless the consumer also sends a subject.
fn for_consumers(
    registry: &Registry,
    rules: &Rules,
    subjects: &[ProxiedSubject],
) -> Result<Vec<SubjectProblem>, Error> {
    let found = parallel_map(subjects, |subject| {
        let mut problems = Vec::new();
        for version in subject.versions.iter().filter(|version| version.rewritten.is_some()) {
            let Some(id) = version.id else { continue };
            let holders = BTreeSet::from_iter(registry.subjects_of(id, &subject.subject)?);
            let differs = |other: &&String| match rules.rewrite(other, &version.schema) {
                Ok(Some(rewritten)) => rewritten.schema != *version.result(),
                _ => true,
            };
            if let Some(other) = holders.iter().filter(|other| **other != subject.subject).find(differs) {
                let message = format!(
                    "this version shares its schema id with the subject {other}, which the job treats differently, so \
                     a client that asks for the schema without a subject, or by its GUID, gets an error"
                );
                let remedy = "nothing needs to be done if all clients send the subject; otherwise make the job treat \
                              both subjects alike";
                problems.push(problem(
                    &subject.subject,
                    version.number,
                    Finding::warning("ambiguous-id", message, remedy),
                ));
            }
        }
        Ok::<_, Error>(problems)
    })?;
    Ok(found.concat())
}

fn problem(subject: &str, version: i32, finding: Finding) -> SubjectProblem {
    SubjectProblem { subject: subject.to_owned(), version: Some(version), finding }
}
