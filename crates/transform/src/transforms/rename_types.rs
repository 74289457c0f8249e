//! `RenameTypes`: a regular expression over the full name of every named type.

use reschema_schema_model::Name;

use super::naming::rename;
use super::{Built, FormatMismatch, Transform};
use crate::config::Options;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::usage::ConfigItem;
use crate::draft::{Draft, Stop};
use crate::{Format, Part};

struct RenameTypes {
    part: Part,
    pattern: Pattern,
    replacement: Replacement,
    pattern_item: ConfigItem,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let pattern = options.pattern("regex")?;
    let replacement = options.replacement("replacement", &pattern)?;
    Ok(Box::new(RenameTypes {
        part,
        pattern,
        replacement,
        pattern_item: ConfigItem::new(options.key("regex"), "matches no type's whole full name"),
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

    fn config_items(&self) -> &[ConfigItem] {
        std::slice::from_ref(&self.pattern_item)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(editor) = draft.edit(self.part) else { return Ok(()) };
        let graph = &mut editor.datum.graph;
        for (id, _) in graph.reachable() {
            if let Some(name) = self.pattern.replace_whole(graph[id].name.as_str(), &self.replacement)? {
                editor.usage.note_match(&self.pattern_item);
                rename(&mut graph[id], Name::new(&name, ""));
            }
        }
        Ok(())
    }
}
