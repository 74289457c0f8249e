//! `RenameTypes`: a regular expression over the full name of every named type.

use reschema_schema_model::Name;

use super::naming::rename;
use super::{Built, FormatMismatch, Transform};
use crate::config::Options;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::usage::Usage;
use crate::draft::{Draft, Stop};
use crate::{Format, Part};

struct RenameTypes {
    part: Part,
    pattern: Pattern,
    replacement: Replacement,
    matched: Usage,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let pattern = options.pattern("regex")?;
    let replacement = options.replacement("replacement", &pattern)?;
    Ok(Box::new(RenameTypes {
        part,
        pattern,
        replacement,
        matched: Usage::new(options.key("regex"), "matches no type's whole full name"),
    }))
}

impl Transform for RenameTypes {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn check(&self, format: Format) -> Result<(), FormatMismatch> {
        super::needs_schema(format)
    }

    fn usages(&self) -> &[Usage] {
        std::slice::from_ref(&self.matched)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(editor) = draft.edit(self.part) else { return Ok(()) };
        let graph = &mut editor.datum.graph;
        for (id, _) in graph.reachable() {
            if let Some(name) = self.pattern.replace_whole(graph[id].name.as_str(), &self.replacement)? {
                self.matched.note();
                rename(&mut graph[id], Name::new(&name, ""));
            }
        }
        Ok(())
    }
}
