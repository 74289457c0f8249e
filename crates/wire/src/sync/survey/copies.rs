//! Subjects that do not pass through the chain: those that belong to no topic, and those that schemas refer to.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;

use reschema_transform::{Chain, Input, Part};

use super::Surveyor;
use super::inventory::Inventory;
use super::source_version::SourceVersion;
use crate::lock::lock;
use crate::registry::split_context;
use crate::sync::naming::Destination;
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::sync::scope::SurveyScope;
use crate::{Reference, RegistryError};

impl Surveyor<'_> {
    /// Surveys a subject that is copied unchanged, under its own name.
    pub fn copy(&self, subject: &str, purpose: Purpose) -> Result<Inventory, RegistryError> {
        let mut inventory = Inventory::new(SurveyScope::Subject(subject.to_owned()));
        let history = self.read(&mut inventory, subject)?;
        for mut source in SourceVersion::of_history(&history, subject, Part::Value) {
            source.purpose = purpose;
            let Some(stored) = source.stored else { continue };
            let outcomes = stored
                .input()
                .map_err(|finding| vec![finding])
                .and_then(|input| Chain::default().plan(subject, Input::Bytes, input).outcomes(&[Part::Value]));
            match outcomes {
                Ok(outcomes) => {
                    for outcome in outcomes {
                        source.report_all(&mut inventory, outcome.warnings().iter().cloned());
                        let destination = Destination { subject: subject.to_owned(), text: stored.text.clone() };
                        let rewritten =
                            source.rewritten(&inventory.scope, Part::Value, destination, &Arc::new(outcome));
                        inventory.schemas.extend(rewritten);
                    }
                }
                Err(findings) => source.report_all(&mut inventory, findings),
            }
        }
        Ok(inventory)
    }

    /// Adds the versions that a topic's schemas refer to, with the live versions before them. If ids are preserved, it
    /// adds those subjects whole. Otherwise a deleted version is left out here, and copied by the write that needs it.
    pub(super) fn add_references(&self, inventory: &mut Inventory) -> Result<(), RegistryError> {
        let is_whole = self.catalogs.options.preserves_ids;
        let references = |rewritten: &RewrittenSchema| {
            if is_whole || !rewritten.is_deleted { rewritten.source_references().to_vec() } else { Vec::new() }
        };
        let mut pending: Vec<_> = inventory.schemas.iter().flat_map(references).collect();
        let mut added = BTreeMap::new();
        while let Some(Reference { subject, version, .. }) = pending.pop() {
            if !split_context(&subject).0.is_empty() {
                continue;
            }
            let referred = self.referred(&subject)?;
            let is_wanted = |number: i32| is_whole || version == -1 || number <= version;
            for rewritten in referred
                .schemas
                .iter()
                .filter(|copy| copy.number().is_some_and(is_wanted) && (is_whole || !copy.is_deleted))
            {
                if let btree_map::Entry::Vacant(place) = added.entry(rewritten.version.clone()) {
                    pending.extend(references(rewritten));
                    place.insert(RewrittenSchema { scope: inventory.scope.clone(), ..rewritten.clone() });
                }
            }
            for problem in referred
                .problems
                .iter()
                .filter(|problem| problem.version.as_ref().is_some_and(|version| is_wanted(version.number)))
            {
                inventory.report(problem.version.clone(), problem.finding.clone());
            }
        }
        inventory.schemas.extend(added.into_values());
        Ok(())
    }

    /// Surveys a referenced subject. The result is cached, as many topics may refer to one subject.
    fn referred(&self, subject: &str) -> Result<Arc<Inventory>, RegistryError> {
        if let Some(known) = lock(&self.referred).get(subject) {
            return Ok(known.clone());
        }
        let inventory = Arc::new(self.copy(subject, Purpose::Reference)?);
        lock(&self.referred).insert(subject.to_owned(), inventory.clone());
        Ok(inventory)
    }
}
