//! A field that an option names, in Connect's two syntaxes.

use reschema_schema_model::graph::{Field, Json, Primitive};

use crate::Finding;
use crate::config::path::{Brackets, Path, Segment};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options, suggestion};
use crate::draft::Stop;
use crate::draft::editor::{Editor, Nulls, OutputField, nullable};
use crate::draft::expr::Expr;

pub(super) struct FieldPath {
    /// The path as the user wrote it.
    pub text: String,
    pub path: Path,
    alias: String,
    /// The job key that names the field.
    pub key: String,
    /// Whether the transform masks or excludes the field. If so, the path also matches a field by its aliases.
    pub redacts: bool,
}

impl FieldPath {
    /// Parses the path for a transform that needs one value from each record. `text` is one name, unless
    /// `field.syntax.version=V2` makes it a [`Path`].
    pub fn new(text: String, option: &str, options: &mut Options) -> Result<Self, ConfigError> {
        Self::parse(text, Brackets::Literal, option, options)
    }

    /// Parses the path for a transform that changes fields in place, so that `[]` can reach every item of an array or a
    /// map.
    pub fn with_items(text: String, option: &str, options: &mut Options) -> Result<Self, ConfigError> {
        Self::parse(text, Brackets::Items, option, options)
    }

    fn parse(text: String, brackets: Brackets, option: &str, options: &mut Options) -> Result<Self, ConfigError> {
        let path = if options.choice("field.syntax.version", &[("V1", false), ("V2", true)])? {
            Path::parse(&text, brackets).map_err(|why| options.error(option, why))?
        } else {
            Path::default().field(&text)
        };
        Ok(Self { text, path, alias: options.alias().to_owned(), key: options.key(option), redacts: false })
    }

    /// Marks the field as masked or excluded, so that it cannot slip through under a new name.
    pub fn redacting(self) -> Self {
        Self { redacts: true, ..self }
    }

    pub fn config_item(&self) -> ConfigItem {
        ConfigItem::new(self.key.clone(), format!("names `{}`, which no record has", self.text))
    }

    /// Finds the field, and makes it nullable if a record on the way to it is. In JSON, a missing field is null.
    pub fn find(&self, editor: &mut Editor<'_>, nulls: Nulls) -> Result<OutputField, Stop> {
        let mut found = editor.root();
        let mut optional = false;
        for (depth, segment) in self.path.0.iter().filter_map(Segment::name).enumerate() {
            let ty = &found.field.ty;
            if editor.is_json() && ty.is_null() {
                break;
            }
            let (_, fields) = editor.record(ty).ok_or_else(|| editor.not_a_record(&self.alias, ty))?;
            optional |= depth > 0 && ty.is_nullable();
            let mut matching = (0..fields.len()).filter(|at| fields[*at].name == segment);
            found = match (matching.next(), matching.next()) {
                (Some(index), None) => editor.output_field(&found.expr, &fields, index, nulls),
                (Some(_), Some(_)) => {
                    return Err(Finding::error(
                        "ambiguous-field",
                        format!("the field `{segment}` appears twice"),
                        "change the producer so that it writes the field only once",
                    )
                    .into());
                }
                (None, _) if editor.is_json() => {
                    let message =
                        format!("some records have no `{}`, so `{}` treats it as null", self.text, self.alias);
                    let remedy = format!("check the field name in {}", self.key);
                    editor.warnings.push(Finding::warning("unknown-field", message, remedy));
                    OutputField { field: Field::new(segment.to_owned(), Primitive::Null.into()), expr: Expr::Null }
                }
                (None, _) => return Err(self.unknown(segment, &fields).into()),
            };
        }
        if optional && !found.field.ty.is_nullable() {
            found.field.ty = nullable(&found.field.ty);
            found.field.default = Some(Json::Null);
        }
        Ok(found)
    }

    fn unknown(&self, segment: &str, fields: &[Field]) -> Finding {
        let hint = suggestion(segment, fields.iter().map(|field| field.name.as_str()));
        let nested = if segment.ends_with("[]") {
            ": this transform needs one value, so its path cannot enter an array"
        } else if segment.contains('.') {
            ", or set field.syntax.version=V2 to reach a nested field"
        } else {
            ""
        };
        Finding::error(
            "unknown-field",
            format!("there is no field `{}`{hint}", self.text),
            format!("correct {}{nested}", self.key),
        )
    }
}
