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
    pub text: String,
    pub path: Path,
    alias: String,
    pub key: String,
    /// Whether the step hides the field. It then also finds a field that has the name as an alias.
    pub redacts: bool,
}

impl FieldPath {
    /// For a step that needs one value in each record. `field.syntax.version=V2` makes `text` a [`Path`].
    pub fn new(text: String, option: &str, options: &mut Options) -> Result<Self, ConfigError> {
        Self::parse(text, Brackets::Literal, option, options)
    }

    /// For a step that changes fields where they are, and so can do that in every item of an array or a map.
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

    /// For a field that is masked or excluded, and must not slip through under a new name.
    pub fn redacting(self) -> Self {
        Self { redacts: true, ..self }
    }

    pub fn any_has_items(paths: &[Self]) -> bool {
        paths.iter().any(|wanted| wanted.path.has_items())
    }

    pub fn config_item(&self) -> ConfigItem {
        ConfigItem::new(self.key.clone(), format!("names `{}`, which no record has", self.text))
    }

    /// The field, nullable if a record on the way to it is. JSON that lacks it gives null.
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
                        format!("`{segment}` appears twice"),
                        "correct the producer",
                    )
                    .into());
                }
                (None, _) if editor.is_json() => {
                    let message = format!("some records have no `{}`, so `{}` takes it as null", self.text, self.alias);
                    editor.warnings.push(Finding::warning("unknown-field", message, format!("check {}", self.key)));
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
        let hint = suggestion(segment, fields.iter().map(|it| it.name.as_str()));
        let nested = if segment.ends_with("[]") {
            ": this step needs one value, so its path cannot enter an array"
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
