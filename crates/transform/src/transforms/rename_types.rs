//! `RenameTypes`: renames each named type whose full name matches a regular expression.

use reschema_schema_model::Name;

use super::Built;
use super::naming::rename;
use super::schema_transform::SchemaTransform;
use crate::Part;
use crate::config::Options;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::usage::ConfigItem;
use crate::draft::Stop;
use crate::draft::editor::Editor;

struct RenameTypes {
    pattern: Pattern,
    replacement: Replacement,
    pattern_item: ConfigItem,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let pattern = options.pattern("regex")?;
    let replacement = options.replacement("replacement", &pattern)?;
    let pattern_item = ConfigItem::new(options.key("regex"), "does not match the full name of any type");
    RenameTypes { pattern, replacement, pattern_item }.on_schema(part)
}

impl SchemaTransform for RenameTypes {
    fn config_items(&self) -> &[ConfigItem] {
        std::slice::from_ref(&self.pattern_item)
    }

    fn rewrite(&self, editor: &mut Editor<'_>, _topic: &str) -> Result<(), Stop> {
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
