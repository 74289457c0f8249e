//! A field that an option names, in Connect's two syntaxes.

use std::collections::HashSet;

use reschema_schema_model::graph::{Field, Json, Primitive};

use crate::Finding;
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options, suggestion};
use crate::draft::Stop;
use crate::draft::editor::{Editor, Nulls, OutputField, distinct, nullable};
use crate::draft::expr::Expr;
use crate::draft::redaction::{RedactedField, Redaction};

pub(super) struct FieldPath {
    pub text: String,
    pub segments: Vec<String>,
    alias: String,
    key: String,
    /// Whether the step hides the field. It then also finds a field that has the name as an alias.
    redacts: bool,
}

/// One field on the way down from the root of a schema.
pub(super) struct PathSegment {
    name: String,
    /// Without those that are the name of a field beside it, as such a name wins.
    aliases: Vec<String>,
}

impl FieldPath {
    /// Under `field.syntax.version=V2`, dots part the segments and backticks quote them.
    pub fn new(text: String, option: &str, options: &mut Options) -> Result<Self, ConfigError> {
        let nested = options.choice("field.syntax.version", &[("V1", false), ("V2", true)])?;
        let segments = if nested { split(&text) } else { Some(vec![text.clone()]) };
        let segments =
            segments.ok_or_else(|| options.error(option, format!("`{text}` has a backtick that is not closed")))?;
        Ok(Self { text, segments, alias: options.alias().to_owned(), key: options.key(option), redacts: false })
    }

    /// For a field that is masked or excluded, and must not slip through under a new name.
    pub fn redacting(self) -> Self {
        Self { redacts: true, ..self }
    }

    /// Whether it names this field.
    pub fn is_at(&self, path: &[PathSegment]) -> bool {
        self.segments.len() == path.len() && self.overlaps(path)
    }

    /// Whether it names this field, one inside it or one around it.
    pub fn overlaps(&self, path: &[PathSegment]) -> bool {
        self.matches(path, self.redacts)
    }

    fn matches(&self, path: &[PathSegment], by_alias: bool) -> bool {
        self.segments
            .iter()
            .zip(path)
            .all(|(wanted, segment)| *wanted == segment.name || by_alias && segment.aliases.contains(wanted))
    }

    pub fn config_item(&self) -> ConfigItem {
        ConfigItem::new(self.key.clone(), format!("names `{}`, which no record has", self.text))
    }

    /// The field, nullable if a record on the way to it is. JSON that lacks it gives null.
    pub fn find(&self, editor: &mut Editor<'_>, nulls: Nulls) -> Result<OutputField, Stop> {
        let mut found = editor.root();
        let mut optional = false;
        for (depth, segment) in self.segments.iter().enumerate() {
            let ty = &found.field.ty;
            if editor.is_json() && ty.is_null() {
                break;
            }
            let (_, fields) = editor.record(ty).ok_or_else(|| editor.not_a_record(&self.alias, ty))?;
            optional |= depth > 0 && ty.is_nullable();
            let mut matching = (0..fields.len()).filter(|at| fields[*at].name == *segment);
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
                    OutputField { field: Field::new(segment.clone(), Primitive::Null.into()), expr: Expr::Null }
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
        let nested =
            if segment.contains('.') { ", or set field.syntax.version=V2 to reach a nested field" } else { "" };
        Finding::error(
            "unknown-field",
            format!("there is no field `{}`{hint}", self.text),
            format!("correct {}{nested}", self.key),
        )
    }
}

/// Says what becomes of the field at a path: itself, something else, or nothing.
type Visit<'a> = dyn FnMut(&mut Editor<'_>, &[PathSegment], OutputField) -> Result<Option<OutputField>, Stop> + 'a;

/// Visits the root's fields, and those of every record on the way to one of `paths`, the inner ones first.
pub(super) fn rewrite_along(
    editor: &mut Editor<'_>,
    alias: &str,
    paths: &[FieldPath],
    nulls: Nulls,
    visit: &mut Visit<'_>,
) -> Result<(), Stop> {
    let mut walk =
        FieldWalk { alias, paths, nulls, path: Vec::new(), found: vec![None; paths.len()], passed: Vec::new() };
    let root = walk.descend(editor, editor.root_record(alias)?, visit)?;
    editor.set_root(root);
    if !editor.is_json() {
        walk.report(editor);
    }
    Ok(())
}

struct FieldWalk<'a> {
    alias: &'a str,
    paths: &'a [FieldPath],
    nulls: Nulls,
    /// The way to the field at hand.
    path: Vec<PathSegment>,
    /// One for each of `paths`.
    found: Vec<Option<Match>>,
    /// See [`Redaction::passed`].
    passed: Vec<HashSet<String>>,
}

/// A field that a path names.
#[derive(Clone)]
struct Match {
    /// Its name, and then its aliases.
    names: Vec<String>,
    is_by_alias: bool,
}

impl FieldWalk<'_> {
    fn descend(
        &mut self,
        editor: &mut Editor<'_>,
        parent: OutputField,
        visit: &mut Visit<'_>,
    ) -> Result<OutputField, Stop> {
        editor.rewrite_records(parent, &mut |editor, id, record| {
            let outputs = editor.output_fields(id, record, self.nulls);
            let names: HashSet<_> = outputs.iter().map(|it| it.field.name.clone()).collect();
            let mut kept = Vec::new();
            for mut output in outputs {
                let aliases = output.field.aliases.iter().filter(|it| !names.contains(*it)).cloned().collect();
                self.enter(PathSegment { name: output.field.name.clone(), aliases });
                if self.paths.iter().any(|it| it.segments.len() > self.path.len() && it.overlaps(&self.path)) {
                    output = self.descend(editor, output, visit)?;
                }
                kept.extend(visit(editor, &self.path, output)?);
                self.path.pop();
            }
            distinct(kept, self.alias)
        })
    }

    fn enter(&mut self, segment: PathSegment) {
        let names: Vec<_> = [&segment.name].into_iter().chain(&segment.aliases).cloned().collect();
        if self.passed.len() == self.path.len() {
            self.passed.push(HashSet::new());
        }
        self.passed[self.path.len()].extend(names.iter().cloned());
        self.path.push(segment);
        for (wanted, found) in self.paths.iter().zip(&mut self.found) {
            if wanted.segments.len() == self.path.len() && wanted.matches(&self.path, true) {
                *found = Some(Match { names: names.clone(), is_by_alias: !wanted.matches(&self.path, false) });
            }
        }
    }

    fn report(self, editor: &mut Editor<'_>) {
        let mut redaction = Redaction { fields: Vec::new(), passed: self.passed };
        for (FieldPath { text, segments, key, redacts, .. }, found) in self.paths.iter().zip(self.found) {
            if *redacts {
                let names = found.map(|it| it.names).unwrap_or_default();
                redaction.fields.push(RedactedField {
                    option: key.clone(),
                    path: text.clone(),
                    depth: segments.len() - 1,
                    names,
                });
            } else if let Some(Match { names, is_by_alias: true }) = found
                && !self
                    .paths
                    .iter()
                    .any(|it| it.key == *key && it.text != *text && it.segments.last() == names.first())
            {
                let message = format!(
                    "{key} names `{text}`, which is only an alias here, so it does not apply to `{}`",
                    names[0]
                );
                editor.warnings.push(Finding::warning(
                    "renamed-field",
                    message,
                    format!("name that field in {key} too"),
                ));
            }
        }
        if !redaction.fields.is_empty() {
            editor.datum.redactions.push(redaction);
        }
    }
}

fn split(text: &str) -> Option<Vec<String>> {
    let mut segments = Vec::new();
    let mut rest = Some(text);
    while let Some(text) = rest {
        let (segment, after) = match text.strip_prefix('`') {
            Some(quoted) => {
                let closes = |at: &usize| {
                    !quoted[..*at].ends_with('\\') && matches!(quoted.as_bytes().get(at + 1), None | Some(b'.'))
                };
                let end = quoted.match_indices('`').map(|(at, _)| at).find(closes)?;
                (quoted[..end].replace("\\`.", "`.").replace(".\\`", ".`"), quoted.get(end + 2..))
            }
            None => text
                .split_once('.')
                .map_or((text.to_owned(), None), |(segment, after)| (segment.to_owned(), Some(after))),
        };
        segments.push(segment);
        rest = after;
    }
    Some(segments)
}
