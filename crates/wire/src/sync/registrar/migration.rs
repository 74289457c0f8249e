//! Subjects on their own, without records.

use std::collections::HashSet;

use reschema_transform::Part;

use super::assess::DryRunWrites;
use super::{Registrar, Survey};
use crate::RegistryError;
use crate::parallel::parallel_map;
use crate::sync::rewritten::Purpose;
use crate::sync::survey::{Surveyor, TopicSurvey};
use crate::sync::target::TargetRegistry;

/// A subject to migrate, and the topic and part that the chain takes it for. Without those it is only copied.
pub type Assignment = (String, Option<(String, Part)>);

impl Registrar {
    /// Writes nothing. The survey has a "topic" for each subject, and for each that they refer to.
    pub fn survey_subjects(
        &self,
        mut pending: Vec<Assignment>,
        progress: &(dyn Fn() + Sync),
    ) -> Result<Survey, RegistryError> {
        let catalogs = self.catalogs()?;
        let surveyor = Surveyor::new(&self.chain, catalogs);
        let mut surveys: Vec<TopicSurvey> = Vec::new();
        let mut copied = HashSet::new();
        while !pending.is_empty() {
            let round = parallel_map(&pending, |(subject, place)| {
                progress();
                match place {
                    Some((topic, part)) => surveyor.subject(subject, topic, *part),
                    None => surveyor.copy(subject, Purpose::Records),
                }
            })?;
            let is_copy = |it: &&TopicSurvey| {
                !it.schemas.is_empty()
                    && it.schemas.iter().all(|rewritten| !rewritten.is_changed() && rewritten.subject == it.topic)
            };
            copied.extend(round.iter().filter(is_copy).map(|it| it.topic.clone()));
            pending.clear();
            for subject in round.iter().flat_map(TopicSurvey::referred_subjects) {
                if copied.insert(subject.clone()) {
                    pending.push((subject.clone(), None));
                }
            }
            surveys.extend(round);
        }
        let mut survey = self.assess(catalogs, surveys, &DryRunWrites::default())?;
        let target = TargetRegistry::new(catalogs);
        let differences = parallel_map(&survey.subjects, |plan| target.compare_levels(plan))?;
        survey.attach(differences.into_iter().flatten().collect());
        Ok(survey)
    }
}
