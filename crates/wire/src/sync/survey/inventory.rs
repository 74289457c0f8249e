//! What a survey finds in the source for one topic, or for one subject of a migration.

use std::collections::{BTreeSet, HashMap};

use reschema_transform::internal::Usage;
use reschema_transform::{Chain, Finding, Input, Outcome, Part};

use crate::registry::split_context;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::{Scope, ScopedProblem, SubjectVersion};
use crate::{Encoding, RewriterOptions};

pub(crate) struct Inventory {
    pub scope: Scope,
    /// The topics that records go to.
    pub targets: BTreeSet<String>,
    /// In the order in which they must be registered.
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
    pub(super) fn new(scope: Scope) -> Self {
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

    /// Only where the topic's records go, which takes no registry.
    pub fn of_routes(topic: &str, chain: &Chain, options: &RewriterOptions, model: Option<&Outcome>) -> Self {
        let mut inventory = Self::new(Scope::Topic(topic.to_owned()));
        for (key, present) in keys_beside_values(chain, options) {
            // A value whose shape is not known leaves only the routes.
            let exploration =
                chain.plan(topic, key, without_record(options.encodings[Part::Value])).explore(present, model);
            inventory.usage.merge(&exploration.usage);
            match exploration.outcomes {
                Ok(outcomes) => {
                    for outcome in outcomes {
                        inventory.add_target(options, model, &outcome);
                    }
                }
                Err(findings) => findings.into_iter().for_each(|finding| inventory.report(None, finding)),
            }
        }
        inventory
    }

    /// Notes the topic that an outcome goes to. `None` if only a record can tell, or if the name is illegal.
    pub(super) fn add_target(
        &mut self,
        options: &RewriterOptions,
        model: Option<&Outcome>,
        outcome: &Outcome,
    ) -> Option<String> {
        if outcome.is_routed_by_data() && model.is_none_or(|model| model.topic() != outcome.topic()) {
            let message = "its targets are named after its records, so each is created, and its schemas registered, when the first comes";
            let remedy = "none; --sample and --scan try the chain on records";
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

/// The keys to try a value with, and the parts that are then present. As a rule the key has no bearing on a value.
pub(super) fn keys_beside_values(chain: &Chain, options: &RewriterOptions) -> Vec<(Input, &'static [Part])> {
    let mut keys = vec![(Input::Bytes, &[Part::Value][..])];
    let key = without_record(options.encodings[Part::Key]);
    if chain.tests(Part::Key) || !matches!(key, Input::Unknown) {
        keys.push((key, &Part::BOTH));
    }
    keys
}

/// What is known of a part without a record or a registry. Only a single value has its type beforehand.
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
