//! What stands in a schema's way, other than compatibility. All of it is known before the first write.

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
    /// For a schema that is to be registered after `latest`.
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
            let message =
                format!("it would inherit the encryption rule of {}, and its records are not encrypted", latest.label);
            findings.push(self.options.refusal(ENCRYPTION_DIFFERS, message, "write to another topic with --to"));
        }
        Ok(findings)
    }

    /// Data keys are stored in the registry, by subject, and a rule finds its fields by their full names.
    pub(super) fn check_encryption(&self, plan: &mut SubjectPlan, planned: &mut PlannedVersion) {
        let (rewritten, source, target) = (&planned.rewritten, &self.source.registry, &self.catalog.registry);
        if rewritten.is_given() && rewritten.text.is_encrypted() && !rewritten.source.text.is_encrypted() {
            let message = "the given schema has a rule of encryption, and the records are not encrypted";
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
            "its data keys are not copied to another registry".to_owned()
        } else if !source.is_same_subject(&rewritten.source_subject, target, &plan.settings.subject) {
            format!("its data keys belong to {}, and not to {}", rewritten.source_subject, plan.settings.subject)
        } else if rewritten.is_changed() {
            "the rule finds its fields by names that the chain may change".to_owned()
        } else {
            return;
        };
        let message = format!("a rule encrypts its records, and readers of the target could not decrypt them: {why}");
        let remedy = "leave the topic out, or first give the target subject the same data keys";
        plan.report(planned, self.options.refusal(ENCRYPTION_BREAKS, message, remedy));
    }

    /// A subject takes new schemas only in the mode READWRITE.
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
            format!("the target subject is in {mode} mode, and takes no new schema"),
            remedy,
        );
        let mut versions = std::mem::take(&mut plan.versions);
        for planned in versions.iter_mut().filter(|planned| planned.action.is_written()) {
            plan.report(planned, finding.clone());
        }
        plan.versions = versions;
        Ok(())
    }

    /// A source may hold a schema that no registry would take today.
    fn invalid_schema(
        &self,
        settings: &SubjectSettings,
        rewritten: &RewrittenSchema,
    ) -> Result<Option<Finding>, RegistryError> {
        // The chain has warned of every flaw, so most schemas need no second look.
        let may_be_refused = settings.validates && !rewritten.outcome.warnings().is_empty();
        let Some(schema) = rewritten.schema.as_ref().filter(|_| may_be_refused) else { return Ok(None) };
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
        let mut remedy = format!("add a {transform} step, which repairs it");
        if registry.dialect()?.can_import() {
            remedy.push_str(", or copy it as it is with preserve.ids=true");
        }
        let message = format!("the target registry would refuse the schema: {flaw}");
        Ok(is_refused.then(|| self.options.refusal(INVALID_SCHEMA, message, &remedy)))
    }

    /// One registry can have two URLs. It shows when the target subject has the very version that is being changed.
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
        let message = "the target subject has this very version unchanged, with the same id. If both URLs lead to one \
                       registry, the changed schema would become a version of the source";
        is_suspect.then(|| self.options.refusal(HIDDEN_LOOP, message, "write to another topic with --to"))
    }
}
