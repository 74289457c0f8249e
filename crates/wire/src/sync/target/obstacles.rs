//! Finds what would keep a schema from being registered, other than compatibility. All of it is known before the first
//! write.

use reschema_schema_model::FlawKind;
use reschema_transform::Finding;

use super::compatibility::LiveVersion;
use super::{Action, PlannedVersion, SubjectPlan, SubjectSettings, TargetRegistry};
use crate::RegistryError;
use crate::overrides::{ENCRYPTION_BREAKS, ENCRYPTION_DIFFERS, HIDDEN_LOOP, INVALID_SCHEMA, TARGET_MODE};
use crate::registry::{Dialect, split_context};
use crate::sync::catalog::HistoryEntry;
use crate::sync::rewritten::{Purpose, RewrittenSchema};

impl TargetRegistry<'_> {
    /// The obstacles to registering a schema after `latest`.
    pub(super) fn obstacles(
        &self,
        settings: &SubjectSettings,
        rewritten: &RewrittenSchema,
        history: &[HistoryEntry],
        latest: Option<&LiveVersion>,
    ) -> Result<Vec<Finding>, RegistryError> {
        let mut findings = Vec::new();
        findings.extend(self.invalid_schema(settings, rewritten)?);
        findings.extend(self.own_source(settings, rewritten, history));
        if let Some(latest) = latest.filter(|latest| latest.text.is_encrypted() && rewritten.text.rule_set.is_none()) {
            let message = format!(
                "this schema would inherit the encryption rule of {}, but its records are not encrypted",
                latest.label
            );
            findings.push(self.options.refusal(ENCRYPTION_DIFFERS, message, "write to another topic with --to"));
        }
        Ok(findings)
    }

    /// Refuses encrypted records that consumers of the target could not decrypt. The registry stores data encryption
    /// keys by subject, and a rule finds its fields by their full names.
    pub(super) fn check_encryption(&self, plan: &mut SubjectPlan, planned: &mut PlannedVersion) {
        let rewritten = &planned.rewritten;
        let source = &self.source.registry;
        let target = &self.catalog.registry;
        if rewritten.is_given() && rewritten.text.is_encrypted() && !rewritten.source.text.is_encrypted() {
            let message = "the schema that Conform writes has an encryption rule, but the records are not encrypted";
            let finding = self.options.refusal(ENCRYPTION_DIFFERS, message, "conform to a schema without that rule");
            return plan.report(planned, finding);
        }
        // Only the rules of a record's own schema apply to it.
        if !rewritten.source.text.is_encrypted()
            || rewritten.purpose == Purpose::Reference
            || planned.action == Action::Skip
        {
            return;
        }
        let why = if !source.is_same_server(target) {
            "the data encryption keys are not copied to another registry".to_owned()
        } else if !source.is_same_subject(&rewritten.source_subject, target, &plan.settings.subject) {
            format!(
                "the data encryption keys belong to {}, and not to {}",
                rewritten.source_subject, plan.settings.subject
            )
        } else if rewritten.is_changed() {
            "the rule finds its fields by names that the transforms may change".to_owned()
        } else {
            return;
        };
        let message = format!(
            "a rule of the schema encrypts the records, and consumers of the target could not decrypt them: {why}"
        );
        let remedy = "leave the topic out of the job, or first give the target subject the same data encryption keys";
        plan.report(planned, self.options.refusal(ENCRYPTION_BREAKS, message, remedy));
    }

    /// Refuses the planned writes unless the subject is in READWRITE mode.
    pub(super) fn check_mode(&self, plan: &mut SubjectPlan) -> Result<(), RegistryError> {
        if !plan.has_writes() {
            return Ok(());
        }
        let Some(mode) =
            self.catalog.registry.effective_mode(&plan.settings.subject)?.filter(|mode| mode != "READWRITE")
        else {
            return Ok(());
        };
        let remedy = match mode.as_str() {
            "IMPORT" => "set preserve.ids=true to import with the source's ids, or put the target in READWRITE mode",
            _ => "put the target in READWRITE mode",
        };
        let finding = self.options.refusal(
            TARGET_MODE,
            format!("the target subject is in {mode} mode, and accepts no new schemas"),
            remedy,
        );
        let mut versions = std::mem::take(&mut plan.versions);
        for planned in versions.iter_mut().filter(|planned| planned.action.is_written()) {
            plan.report(planned, finding.clone());
        }
        plan.versions = versions;
        Ok(())
    }

    /// Refuses a schema that the target would reject as invalid. A source may hold old schemas that no registry would
    /// accept today.
    fn invalid_schema(
        &self,
        settings: &SubjectSettings,
        rewritten: &RewrittenSchema,
    ) -> Result<Option<Finding>, RegistryError> {
        // The chain has warned of every flaw, so most schemas need no second look.
        if !settings.validates || rewritten.outcome.warnings().is_empty() {
            return Ok(None);
        }
        let Some(schema) = &rewritten.schema else { return Ok(None) };
        let flaws = schema.flaws();
        let Some(flaw) = flaws.iter().find(|flaw| flaw.is_refused_by_registry()) else { return Ok(None) };
        let registry = &self.catalog.registry;
        let is_refused = match (registry.dialect()?, rewritten.inlined()) {
            (Dialect::Confluent, Some(text)) => registry.objection_to_schema(&text.unnumbered())?.is_some(),
            (Dialect::Apicurio2 | Dialect::Apicurio3, _) => {
                flaws.iter().any(|flaw| flaw.kind() == FlawKind::InvalidDefault)
            }
            _ => false,
        };
        let transform = if flaw.kind() == FlawKind::InvalidDefault { "RepairSchema" } else { "SanitizeNames" };
        let mut remedy = format!("add a {transform} transform, which repairs the schema");
        if registry.dialect()?.can_import() {
            remedy.push_str(", or copy the schema as it is with preserve.ids=true");
        }
        let message = format!("the target registry would refuse the schema: {flaw}");
        Ok(is_refused.then(|| self.options.refusal(INVALID_SCHEMA, message, &remedy)))
    }

    /// Detects that source and target are one registry behind two URLs. The sign is that the target subject already has
    /// the very version that is being changed.
    fn own_source(
        &self,
        settings: &SubjectSettings,
        rewritten: &RewrittenSchema,
        history: &[HistoryEntry],
    ) -> Option<Finding> {
        let is_original = |HistoryEntry { version, stored, .. }: &HistoryEntry| {
            (Some(version.id), Some(version.number)) == (rewritten.source_id, rewritten.number())
                && stored.identity() == rewritten.source.identity()
        };
        let is_suspect = rewritten.is_changed()
            && !self.source.registry.is_same_server(&self.catalog.registry)
            && split_context(&settings.subject).1 == split_context(&rewritten.source_subject).1
            && history.iter().any(is_original);
        let message = "the target subject already has this version unchanged, with the same id. If the source and \
                       target URLs lead to the same registry, the changed schema would become a new version of the \
                       source subject";
        is_suspect.then(|| self.options.refusal(HIDDEN_LOOP, message, "write to another topic with --to"))
    }
}
