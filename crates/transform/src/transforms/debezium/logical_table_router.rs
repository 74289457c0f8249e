//! `ByLogicalTableRouter`: sends the change events of several tables to one topic, names their schemas after that
//! topic, and adds the old topic to each key so that keys stay unique.

use std::sync::Arc;

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Field, Primitive, Type};

use super::ChangeEvent;
use crate::Part;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::draft::editor::{Editor, Nulls, OutputField, distinct};
use crate::draft::expr::Expr;
use crate::draft::{Draft, Stop};
use crate::transforms::Transform;
use crate::transforms::catalog::Stages;
use crate::transforms::naming::{NameAdjustment, rename};

struct TableRouter {
    alias: String,
    topic: RegexRewrite,
    topic_item: ConfigItem,
    /// The field that keeps keys unique, if there is to be one.
    key_field: Option<String>,
    /// Turns the old topic's name into the value of `key_field`. Without it, the value is the old name itself.
    key_value: Option<RegexRewrite>,
    adjustment: Option<NameAdjustment>,
}

struct RegexRewrite {
    pattern: Pattern,
    replacement: Replacement,
}

/// The router's work on the key, on the value, or (if `part` is `None`) on the topic. The topic comes last, as the
/// other two stages need its old name.
struct RouterStage {
    router: Arc<TableRouter>,
    part: Option<Part>,
}

pub(in crate::transforms) fn build(options: &mut Options) -> Result<Stages, ConfigError> {
    build_with(options, "__dbz__physicalTableIdentifier")
}

/// Builds `ToLogicalTopicRouter`, the router's newer name.
pub(in crate::transforms) fn build_renamed(options: &mut Options) -> Result<Stages, ConfigError> {
    build_with(options, "__dbz__sourceIdentifier")
}

fn build_with(options: &mut Options, default_key_field: &str) -> Result<Stages, ConfigError> {
    options.ignore(&["logical.table.cache.size", "logical.destination.cache.size"]);
    let topic = RegexRewrite::new(options, "topic.regex", "topic.replacement")?;
    let is_unique = options.choice("key.enforce.uniqueness", &[("true", true), ("false", false)])?;
    let key_field = options.text("key.field.name").unwrap_or(default_key_field.to_owned());
    options.text("key.field.replacement");
    let key_value = match options.text("key.field.regex") {
        Some(regex) if !regex.is_empty() => {
            Some(RegexRewrite::new(options, "key.field.regex", "key.field.replacement")?)
        }
        _ => None,
    };
    let adjustments =
        [("none", None), ("avro", Some(NameAdjustment::Underscore)), ("avro_unicode", Some(NameAdjustment::Unicode))];
    let router = Arc::new(TableRouter {
        alias: options.alias().to_owned(),
        topic,
        topic_item: ConfigItem::new(options.key("topic.regex"), "matches no topic's whole name"),
        key_field: is_unique.then_some(key_field),
        key_value,
        adjustment: options.choice("schema.name.adjustment.mode", &adjustments)?,
    });
    let stage = |part| Box::new(RouterStage { router: router.clone(), part }) as Box<dyn Transform>;
    Ok([Some(Part::Key), Some(Part::Value), None].map(stage).into())
}

impl RegexRewrite {
    fn new(options: &mut Options, regex: &'static str, replacement: &'static str) -> Result<Self, ConfigError> {
        let pattern = options.pattern(regex)?;
        Ok(Self { replacement: options.replacement(replacement, &pattern)?, pattern })
    }

    fn of(&self, topic: &str) -> Result<Option<String>, Stop> {
        Ok(self.pattern.route(topic, &self.replacement)?)
    }
}

impl Transform for RouterStage {
    fn reads(&self) -> Option<Part> {
        self.part
    }

    fn makes(&self, part: Part) -> bool {
        part == Part::Key && self.part == Some(part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn applies_to(&self, topic: &str) -> bool {
        !matches!(self.router.topic.of(topic), Ok(None))
    }

    fn config_items(&self) -> &[ConfigItem] {
        std::slice::from_ref(&self.router.topic_item)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let router = &self.router;
        let old_topic = draft.topic.clone();
        let Some(topic) = router.topic.of(&old_topic)?.filter(|topic| !topic.is_empty()) else { return Ok(()) };
        draft.usage.note_match(&router.topic_item);
        match self.part.and_then(|part| draft.edit(part)) {
            Some(mut editor) if self.part == Some(Part::Key) => router.rewrite_key(&mut editor, &old_topic, &topic)?,
            Some(mut editor) => router.rename_event(&mut editor, &topic)?,
            None => draft.topic = topic,
        }
        Ok(())
    }
}

impl TableRouter {
    fn rewrite_key(&self, editor: &mut Editor<'_>, old_topic: &str, topic: &str) -> Result<(), Stop> {
        let root = editor.root_record(&self.alias)?;
        self.rename(editor, &root.field.ty, topic, "Key");
        let Some(name) = &self.key_field else { return Ok(()) };
        let rewritten = self.key_value.as_ref().map(|rewrite| rewrite.of(old_topic)).transpose()?.flatten();
        let added = OutputField {
            field: Field::new(name.clone(), Primitive::String.into()),
            expr: Expr::text(editor.datum.format, rewritten.as_deref().unwrap_or(old_topic)),
        };
        editor.rewrite_root(&mut |editor, id, key| {
            distinct([editor.output_fields(id, key, Nulls::Keep), vec![added.clone()]].concat(), &self.alias)
        })
    }

    fn rename_event(&self, editor: &mut Editor<'_>, topic: &str) -> Result<(), Stop> {
        if let Some(event) = ChangeEvent::of(editor, &self.alias)? {
            for (output, suffix) in [(event.envelope, "Envelope"), (event.before, "Value"), (event.after, "Value")] {
                self.rename(editor, &output.field.ty, topic, suffix);
            }
        }
        Ok(())
    }

    fn rename(&self, editor: &mut Editor<'_>, ty: &Type, topic: &str, suffix: &str) {
        let Some((id, _)) = editor.record(ty) else { return };
        let adjust = |part: &str| match self.adjustment {
            None => part.to_owned(),
            Some(NameAdjustment::Underscore) => NameAdjustment::Underscore.legal(part),
            Some(NameAdjustment::Unicode) => NameAdjustment::Unicode.legal(&part.replace('_', "_u005f")),
        };
        let namespace: Vec<_> = topic.split('.').map(adjust).collect();
        rename(&mut editor.datum.graph[id], Name::new(suffix, &namespace.join(".")));
    }
}
