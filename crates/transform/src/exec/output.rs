//! Decides, after the last step, which format a key or value is written in, and compiles its writer.

use reschema_schema_model::graph::TypeId;
use reschema_schema_model::{Flaw, FlawKind, Schema};

use super::compile::compile;
use super::program::Compiled;
use crate::converter::{self, ConverterWriter, WriterInput, lost_logical_types};
use crate::draft::changes::Changes;
use crate::draft::editor::Editor;
use crate::draft::expr::Expr;
use crate::draft::{Data, Datum, Draft, Stop};
use crate::finding::{FindingKind, set_format_remedy};
use crate::format::layout::{Layout, Slot};
use crate::{Chain, Converter, Envelope, Finding, Format, Part};

#[derive(Clone, Debug)]
pub(super) struct OutputPart {
    pub origin: Part,
    pub format: Format,
    pub schema: Option<Schema>,
    pub changed: bool,
    /// The alias of the `Conform` step that gave this schema, if no later step has changed it.
    pub conformed_by: Option<String>,
    pub changes: Changes,
}

/// How the bytes of one part are made.
pub(crate) enum PartWriter {
    Null,
    /// Copies this part of the input unchanged.
    Copy(Part),
    Program(Part, Compiled),
    /// Runs the program, and has a converter write its output in another format.
    Converted(Part, Compiled, Box<dyn ConverterWriter>),
}

impl OutputPart {
    fn new(origin: Part, format: Format) -> Self {
        Self { origin, format, schema: None, changed: false, conformed_by: None, changes: Changes::default() }
    }
}

/// Describes and compiles the output of one part. The description is `None` if the part is null.
pub(super) fn finish(
    part: Part,
    draft: &mut Draft<'_>,
    chain: &Chain,
    findings: &mut Vec<Finding>,
) -> Result<(Option<OutputPart>, PartWriter), Stop> {
    let copy = |origin, format| Ok((Some(OutputPart::new(origin, format)), PartWriter::Copy(origin)));
    let wanted = chain.output_format(part);
    match draft.data[part] {
        Data::Null if draft.empty_envelopes[part] => match wanted {
            None | Some(Format::Converter(Converter::Json(Envelope::Always, _))) => return copy(part, Format::Bytes),
            Some(_) => {}
        },
        Data::Opaque => {
            if !wanted.is_none_or(Format::takes_plain_bytes) {
                let message = format!("the {part} is read as plain bytes, so it cannot be written in another format");
                let remedy = format!("{}, or remove target.{part}.format", set_format_remedy(part));
                findings.push(Finding::of_kind(FindingKind::WrongFormat, message, remedy).about(part));
            }
            return copy(part, Format::Bytes);
        }
        Data::Unknown(origin) if draft.is_json(origin) => {
            // The missing schema is certain only if `Conform` alone reads this JSON. Any other step may have changed it
            // in a way that cannot be known without a record.
            if chain.reads_any_json(origin) && wanted.is_some_and(|format| format != Format::Json) {
                findings.push(not_conformed(part).about(origin));
            }
            return copy(origin, Format::Json);
        }
        Data::Unknown(origin) => return copy(origin, Format::Bytes),
        Data::Null | Data::Structured(_) => {}
    }
    let Some(mut editor) = draft.edit(part) else { return Ok((None, PartWriter::Null)) };
    let format = format_of(part, editor.datum, chain);
    findings.extend(unopened_envelope(part, editor.datum, editor.layout, chain));
    if is_as_read(editor.datum, editor.layout, format) {
        return copy(editor.datum.origin, format);
    }
    if matches!(format, Format::Converter(_)) && !settle_root(&mut editor)? {
        return Ok((None, PartWriter::Null));
    }
    findings.extend(struct_as_text(part, format, editor.datum, chain));
    let (output, writer) = write(part, format, editor.datum, editor.layout, chain, findings);
    Ok((Some(output), writer))
}

fn format_of(part: Part, datum: &Datum, chain: &Chain) -> Format {
    let converter = if datum.is_made { chain.converter(part) } else { None };
    match chain.output_format(part).or(converter).unwrap_or(datum.read_as) {
        Format::Converter(Converter::Json(Envelope::AsRead | Envelope::Never, _)) if datum.read_as == Format::Json => {
            Format::Json
        }
        Format::Converter(Converter::Json(Envelope::AsRead, decimals)) => {
            Format::Converter(Converter::Json(Envelope::Always, decimals))
        }
        format => format,
    }
}

/// Whether the input's bytes can be copied as they were read. Avro never counts, as its schema is checked and
/// registered even if nothing has changed.
fn is_as_read(datum: &Datum, layout: &Layout, format: Format) -> bool {
    format != Format::Avro
        && format == layout.read_as
        && datum.expr == Expr::Slot(Slot::ROOT)
        && (datum.format == Format::Json || Schema::from_graph(datum.graph.clone()) == layout.schema)
}

/// A converter cannot write a union, so a union at the root is replaced by the branch that the current record takes.
/// Returns false if that branch is null.
fn settle_root(editor: &mut Editor<'_>) -> Result<bool, Stop> {
    let root = editor.root();
    if !root.field.ty.is_union() {
        return Ok(!root.field.ty.is_null());
    }
    let case = editor.resolve_branch(&root.expr)?;
    if let Some(branch) = case.branch(&root.field.ty, editor.layout) {
        editor.datum.graph.root = root.field.ty.branches()[branch].clone();
        editor.datum.is_optional |= root.field.ty.is_nullable();
    }
    editor.datum.expr = case;
    Ok(editor.datum.expr != Expr::Null)
}

fn write(
    part: Part,
    format: Format,
    datum: &Datum,
    layout: &mut Layout,
    chain: &Chain,
    findings: &mut Vec<Finding>,
) -> (OutputPart, PartWriter) {
    let Datum { origin, ref graph, ref expr, ref functions, is_optional, .. } = *datum;
    let mut output = OutputPart::new(origin, format);
    let mut report = |finding: Finding| findings.push(finding.about(origin));
    let program = compile(datum.format, graph, expr, functions, layout).unwrap_or_else(|_| {
        let remedy = "correct the schema where it is produced";
        report(Finding::error("malformed-schema", "a value fits no branch of its union", remedy));
        Compiled::default()
    });
    let is_typed = datum.format == Format::Avro;
    if is_typed {
        output.changes = Changes::of(part, datum, layout);
    }
    if is_typed && format == Format::Avro {
        let schema = Schema::from_graph(graph.clone());
        let flaws = schema.flaws();
        // If two definitions share a name, only the first is compared, so equal schemas can hide a change. The number
        // of flaws reveals it.
        output.changed =
            layout.read_as != Format::Avro || schema != layout.schema || flaws.len() != layout.schema.flaws().len();
        for flaw in &flaws {
            let finding = Finding::from_flaw(flaw, part, output.changed);
            let clash =
                if flaw.kind() == FlawKind::ConflictingDefinitions { old_names(flaw, datum, layout) } else { None };
            report(clash.map_or(finding.clone(), |names| finding.with_detail(&names)));
        }
        let conformed = datum.conformed.as_ref().filter(|conformed| conformed.schema == schema);
        output.conformed_by = conformed.map(|conformed| conformed.alias.clone());
        output.schema = Some(schema);
    }
    if is_typed && matches!(format, Format::Converter(Converter::Json(Envelope::Always, _))) {
        for name in lost_logical_types(graph) {
            let message =
                format!("Connect has no type for `{name}`, so the {part}'s envelope names only its base type");
            report(Finding::warning("logical-type-lost", message, format!("set target.{part}.format to avro or json")));
        }
    }
    let input = if is_typed { WriterInput::Typed { graph, is_optional } } else { WriterInput::Schemaless };
    match (converter::writer(format, &input, &chain.limits), format) {
        (Ok(Some(writer)), _) => return (output, PartWriter::Converted(origin, program, writer)),
        (Ok(None), _) => {}
        (Err(why), Format::Converter(converter)) => {
            let message = format!("{converter} cannot write the {part}: {why}");
            let remedy = format!("change the {part} with a transform, or name another format in target.{part}.format");
            report(Finding::of_kind(FindingKind::WrongFormat, message, remedy));
        }
        (Err(_), _) => report(not_conformed(part)),
    }
    (output, PartWriter::Program(origin, program))
}

/// Names the two input types that have been given the same name. `None` if their names were equal in the input too.
fn old_names(clash: &Flaw, datum: &Datum, layout: &Layout) -> Option<String> {
    let graph = &datum.graph;
    let types = datum.graph.reachable();
    let old_name = |id: TypeId| Some(&layout.graph().definitions.get(datum.original(id).0)?.name);
    types.iter().filter(|(_, path)| path == clash.path()).find_map(|(second, _)| {
        let (first, _) = types.iter().find(|(id, _)| graph[*id].name == graph[*second].name)?;
        let first = old_name(*first)?;
        let second = old_name(*second)?;
        (first != second).then(|| format!("`{first}` and `{second}` both get that name"))
    })
}

/// Warns of a record that is written as text such as `Struct{line=hello}`, if nobody has asked for that. The
/// `StringConverter` of a sink's configuration only ever reads.
fn struct_as_text(part: Part, format: Format, datum: &Datum, chain: &Chain) -> Option<Finding> {
    let is_chosen = datum.is_made || chain.output_format(part).is_some();
    if format != Format::Converter(Converter::String) || is_chosen || datum.graph.record(&datum.graph.root).is_none() {
        return None;
    }
    let message = format!("the {part} has gained fields, and is written as text in the form Struct{{name=value}}");
    let remedy = format!("set target.{part}.format to json or avro, or to string if that is meant");
    Some(Finding::warning("struct-as-text", message, remedy))
}

fn not_conformed(part: Part) -> Finding {
    let message = format!("the {part} is JSON and cannot be written as Avro, as no transform gives it a schema");
    let remedy = format!("apply a Conform{} transform to it, or set target.{part}.format=json", part.suffix());
    Finding::of_kind(FindingKind::WrongFormat, message, remedy)
}

/// Warns of an envelope that is read as plain JSON, as steps that are meant for its payload find none of its fields.
fn unopened_envelope(part: Part, datum: &Datum, layout: &Layout, chain: &Chain) -> Option<Finding> {
    let (_, fields) = layout.graph().record(&layout.graph().root)?;
    let has = |name: &str| fields.iter().any(|field| field.name == name);
    let is_envelope = layout.read_as == Format::Json && fields.len() == 2 && has("schema") && has("payload");
    if !is_envelope || datum.origin != part || !chain.reads(part) {
        return None;
    }
    let message = format!(
        "some {part}s look like JsonConverter's envelope but are read as plain JSON, so the transforms see only the \
         fields `schema` and `payload`"
    );
    let remedy = format!("set {part}.format=json-envelope, so that the transforms see the fields of the payload");
    Some(Finding::warning("envelope-not-opened", message, remedy).about(part))
}
