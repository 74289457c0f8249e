//! What a survey finds in the source for one topic, or for one subject of a migration.

use std::collections::{BTreeSet, HashMap};

use reschema_transform::internal::Usage;
use reschema_transform::{Chain, Finding, Input, Outcome, Part};

use crate::registry::split_context;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::{ScopedProblem, SubjectVersion, SurveyScope};
use crate::{Encoding, RewriterOptions};

pub(crate) struct Inventory {
    pub scope: SurveyScope,
    /// The topics that records go to.
    pub targets: BTreeSet<String>,
    /// The rewritten schemas, in the order in which they must be registered.
    pub schemas: Vec<RewrittenSchema>,
    /// The versions whose records are written as JSON. They are checked like the others, and not registered.
    pub as_json: Vec<RewrittenSchema>,
    pub problems: Vec<ScopedProblem>,
    /// The source subjects that were read.
    pub subjects: Vec<String>,
    /// The ids of their versions.
    pub ids: BTreeSet<i32>,
    /// What the chain has matched in them.
    pub usage: Usage,
}

impl Inventory {
    pub(super) fn new(scope: SurveyScope) -> Self {
        Self {
            scope,
            targets: BTreeSet::new(),
            schemas: Vec::new(),
            as_json: Vec::new(),
            problems: Vec::new(),
            subjects: Vec::new(),
            ids: BTreeSet::new(),
            usage: Usage::default(),
        }
    }

    /// An inventory of only the topics that the records go to, which needs no registry. `model` is as in
    /// [`Surveyor`](super::Surveyor).
    pub fn of_routes(topic: &str, chain: &Chain, options: &RewriterOptions, model: Option<&Outcome>) -> Self {
        let mut inventory = Self::new(SurveyScope::Topic(topic.to_owned()));
        for KeyCase { key, present } in keys_beside_values(chain, options) {
            // If the value's schema is not known, exploring the plan finds only the routes.
            let exploration =
                chain.plan(topic, key, without_record(options.encodings[Part::Value])).explore(present, model);
            inventory.usage.merge(&exploration.usage);
            match exploration.outcomes {
                Ok(outcomes) => {
                    for outcome in outcomes {
                        inventory.add_target(options, model, &outcome);
                    }
                }
                Err(findings) => {
                    for finding in findings {
                        inventory.report(None, finding);
                    }
                }
            }
        }
        inventory
    }

    /// Notes and returns the topic that an outcome goes to. Returns `None` if only a record can tell, or if the name is
    /// illegal.
    pub(super) fn add_target(
        &mut self,
        options: &RewriterOptions,
        model: Option<&Outcome>,
        outcome: &Outcome,
    ) -> Option<String> {
        if outcome.is_routed_by_data() && model.is_none_or(|model| model.topic() != outcome.topic()) {
            let message = "the target topics are named after the records' content, so each target topic is created, \
                           and its schemas are registered, when its first record arrives";
            let remedy = "nothing needs to be done; `plan --sample` and `plan --scan` try the transforms on real \
                          records";
            self.report(None, Finding::warning("routed-by-data", message, remedy));
            return None;
        }
        match options.target_of(outcome.topic()) {
            Ok(target) => {
                self.targets.insert(target.clone());
                Some(target)
            }
            Err(finding) => {
                self.report(None, finding);
                None
            }
        }
    }

    pub fn is_refused(&self) -> bool {
        self.problems.iter().any(|problem| problem.finding.is_error())
    }

    pub fn report(&mut self, version: Option<SubjectVersion>, finding: Finding) {
        let problem = ScopedProblem { scope: self.scope.clone(), version, finding };
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// The subjects of this context that its schemas refer to.
    pub fn referred_subjects(&self) -> impl Iterator<Item = &String> {
        let references = self.schemas.iter().flat_map(RewrittenSchema::source_references);
        references.map(|reference| &reference.subject).filter(|subject| split_context(subject).0.is_empty())
    }

    pub fn total_usage(inventories: &[Self]) -> Usage {
        let mut usage = Usage::default();
        for inventory in inventories {
            usage.merge(&inventory.usage);
        }
        usage
    }
}

/// One case of the key that a record may have beside its value.
pub(super) struct KeyCase {
    pub key: Input,
    /// Which of the key and the value are not null.
    pub present: &'static [Part],
}

/// The keys that a value's schema must be explored with. Usually the key has no effect on the value, and the case
/// without a key is enough.
pub(super) fn keys_beside_values(chain: &Chain, options: &RewriterOptions) -> Vec<KeyCase> {
    let mut keys = vec![KeyCase { key: Input::Bytes, present: &[Part::Value] }];
    let key = without_record(options.encodings[Part::Key]);
    if chain.tests(Part::Key) || !matches!(key, Input::Unknown) {
        keys.push(KeyCase { key, present: &Part::BOTH });
    }
    keys
}

/// What is known of a key or value without a record or a registry. Only a converter of single values has a type that is
/// known beforehand.
fn without_record(encoding: Encoding) -> Input {
    match encoding {
        Encoding::Converter(converter) if converter.is_single_value() => Input::Converter(converter),
        _ => Input::Unknown,
    }
}

/// Lists each problem under its scope, if that is among `inventories`.
pub(crate) fn distribute(problems: Vec<ScopedProblem>, inventories: &mut [Inventory]) {
    let mut by_scope: HashMap<_, _> =
        inventories.iter_mut().map(|inventory| (inventory.scope.clone(), inventory)).collect();
    for problem in problems {
        if let Some(inventory) = by_scope.get_mut(&problem.scope) {
            inventory.report(problem.version, problem.finding);
        }
    }
}
