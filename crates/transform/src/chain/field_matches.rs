//! The predicate `FieldMatches`: a field's text is one of some values, or matches a pattern.

use std::sync::Arc;

use reschema_schema_model::graph::{Field, Kind};

use crate::config::matcher::Matcher;
use crate::config::path::{Brackets, Path, Segment};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::convert::Decoder;
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::expr::Expr;
use crate::draft::headers::Text;
use crate::draft::{Data, Draft, Question, Stop};
use crate::finding::{FindingKind, set_format_remedy};
use crate::format::json::JsonKind;
use crate::format::layout::Slot;
use crate::{Finding, Part};

pub(crate) struct FieldMatches {
    pub part: Part,
    pub item: ConfigItem,
    key: String,
    /// Empty if the whole key or value is tested.
    path: Path,
    matcher: Arc<Matcher>,
}

impl FieldMatches {
    pub fn new(part: Part, options: &mut Options) -> Result<Self, ConfigError> {
        let field = options.required("field")?;
        let key = options.key("field");
        let is_nested = options.choice("field.syntax.version", &[("V2", true), ("V1", false)])?;
        let path = match field.as_str() {
            "" => Path::default(),
            nested if is_nested => Path::parse(nested, Brackets::Items).map_err(|why| options.error("field", why))?,
            name => Path::default().field(name),
        };
        if path.has_items() {
            let reason =
                format!("`{field}` names the items of an array or a map, but a predicate tests a single value");
            return Err(options.error("field", reason));
        }
        let item = ConfigItem::new(key.clone(), format!("names `{field}`, which no record has")).for_needed_field();
        Ok(Self { part, item, key, path, matcher: Arc::new(Matcher::new(options)?) })
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn holds(&self, draft: &mut Draft<'_>) -> Result<bool, Stop> {
        let text = match &draft.data[self.part] {
            Data::Null => None,
            Data::Opaque => {
                let message = format!("{} cannot be tested: the {} is read as plain bytes", self.key, self.part);
                let remedy = set_format_remedy(self.part);
                return Err(Finding::of_kind(FindingKind::WrongFormat, message, remedy).about(self.part).into());
            }
            Data::Unknown(origin) => Some(self.text_of_unknown(*origin, draft)?),
            Data::Structured(datum) => {
                let origin = datum.origin;
                let text = draft.edit(self.part).map_or(Ok(None), |mut editor| self.text(&mut editor));
                text.map_err(|stop| stop.about(origin))?
            }
        };
        match text {
            Some(text) => Ok(draft.answers.index(Question::Matches(text, self.matcher.clone()))? == 1),
            None => Ok(false),
        }
    }

    /// The field's text. `None` if no record of this schema or shape has the field, or if it is an object or an array
    /// in JSON.
    fn text(&self, editor: &mut Editor<'_>) -> Result<Option<Text>, Stop> {
        let mut found = editor.root();
        for name in self.path.0.iter().filter_map(Segment::name) {
            let fields = editor.record(&found.field.ty).map(|(_, fields)| fields).unwrap_or_default();
            let by_alias = || fields.iter().position(|field| field.aliases.iter().any(|alias| alias == name));
            // If a JSON object has a key twice, parsers take the last.
            let Some(index) = fields.iter().rposition(|field| field.name == name).or_else(by_alias) else {
                if editor.is_avro() {
                    editor.usage.note_miss_in_schema(&self.item);
                }
                return Ok(None);
            };
            found = editor.output_field(&found.expr, &fields, index, Nulls::Keep);
        }
        editor.usage.note_match(&self.item);
        if editor.is_json() && Decoder::of(&editor.datum.graph, &found.field.ty).is_none() {
            return Ok(None);
        }
        editor.text(&found, &self.path.to_string()).map(Some)
    }

    /// The field's text in a key or value of unknown shape. If the input is not even known to be JSON, the plan is
    /// being explored without a record, and both answers are tried whatever the text is.
    fn text_of_unknown(&self, origin: Part, draft: &mut Draft<'_>) -> Result<Text, Stop> {
        let mut datum = draft.any_json(self.part);
        let Some(mut editor) = datum.as_mut().and_then(|datum| draft.edit_apart(datum)) else {
            return Ok(Text { origin, expr: Expr::Null });
        };
        editor.usage.note_match(&self.item);
        let mut slot = Slot::ROOT;
        for name in self.path.0.iter().filter_map(Segment::name) {
            let object = editor.layout.branches(slot)[JsonKind::Object as usize];
            slot = editor.layout.member(object, name);
        }
        let single_values = [JsonKind::Boolean, JsonKind::Whole, JsonKind::Real, JsonKind::Text].map(JsonKind::ty);
        let field = Field::new(String::new(), Kind::Union(single_values.into()).into());
        editor.text(&OutputField { field, expr: Expr::Slot(slot) }, &self.path.to_string())
    }
}
