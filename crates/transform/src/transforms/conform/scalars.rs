//! Converts single values.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::graph::{Graph, Type};

use super::input::InputValue;
use super::mapper::{Mapper, OutputValue};
use super::mismatches::{list, name};
use super::rules::{ANY, SymbolRename};
use crate::convert::{Conversion, ConversionAction, Fit, Meaning, Otherwise, Symbols, describe};
use crate::draft::expr::Expr;
use crate::format::avro::varint::{write_bytes, write_long};
use crate::{Finding, Format};

/// A branch of the output that a value can go to.
pub(super) struct BranchChoice<'a> {
    pub branch: &'a Type,
    pub fit: Fit,
}

impl Mapper<'_, '_> {
    /// `preferred` is the branch that Java would take.
    pub fn scalar(
        &mut self,
        input: &InputValue,
        target: OutputValue<'_, '_>,
        preferred: Option<&Type>,
    ) -> Option<Expr> {
        let source = Meaning::of(self.graph, &input.ty)?;
        let format = self.editor.datum.format;
        let renames =
            self.rules.at(target.path).and_then(|rule| rule.symbols.as_ref()).map(|symbols| symbols.value.as_slice());
        let BranchChoice { branch, fit } = choose(self.graph, &source, format, target.ty, renames, preferred)?;
        if let Some(assumption) = fit.assumption {
            let [old, new] = [&input.ty, branch].map(|ty| describe(self.graph, ty));
            let message = format!("{} is {old}, and {} is {new}: {assumption}", name(&input.path), name(target.path));
            let remedy = "nothing needs to be done if that is right; otherwise give the field the input's logical \
                          type in the given schema";
            self.editor.warnings.push(Finding::warning("meaning-assumed", message, remedy));
        }
        if let Meaning::Enum(old) = &source {
            self.note_missing_symbols(old, branch, renames.unwrap_or_default(), target);
        }
        if fit.action == ConversionAction::Keep && input.ty.kind == branch.kind {
            return Some(input.expr.clone());
        }
        let mut subject = Conversion::subject(&input.path.to_string());
        if input.path != *target.path {
            subject = format!("{subject}, for {},", name(target.path));
        }
        let result = branch.kind.clone();
        let formats = [format, Format::Avro];
        let conversion = Conversion { subject, decoder: fit.decoder, action: fit.action, result, formats };
        Some(Expr::Convert(Arc::new(conversion), Box::new(input.expr.clone())))
    }

    fn note_missing_symbols(
        &mut self,
        old: &[String],
        branch: &Type,
        renames: &[SymbolRename],
        target: OutputValue<'_, '_>,
    ) {
        let Some(Meaning::Enum(new)) = Meaning::of(self.graph, branch) else { return };
        let new: foldhash::HashSet<_> = new.iter().collect();
        let is_mapped = |symbol: &String| renames.iter().any(|rename| rename.old == *symbol || rename.old == ANY);
        let missing: Vec<_> = old.iter().filter(|symbol| !new.contains(symbol) && !is_mapped(symbol)).collect();
        if missing.is_empty() {
            return;
        }
        let fate = match self.graph.attributes(branch).text("default") {
            Some(default) => format!("get the enum's default, `{default}`"),
            None => "are bad records".to_owned(),
        };
        let message =
            format!("the enum of {} lacks {}, so records with such a symbol {fate}", name(target.path), list(&missing));
        let remedy = format!(
            "map each missing symbol to a new one, as in {}={}:<new symbol>",
            self.rules.key(&format!("symbols.{}", target.path)),
            missing[0]
        );
        self.editor.warnings.push(Finding::warning("missing-symbol", message, remedy));
    }
}

/// Chooses the branch of `target` for a value. A branch that `renames` applies to comes first, then `preferred`, and
/// then the branch whose type is closest.
pub(super) fn choose<'a>(
    graph: &Graph,
    source: &Meaning,
    format: Format,
    target: &'a Type,
    renames: Option<&[SymbolRename]>,
    preferred: Option<&Type>,
) -> Option<BranchChoice<'a>> {
    let choices = target.branches().iter().filter_map(|branch| {
        let meaning = Meaning::of(graph, branch)?;
        let by_symbols = symbols(source, format, &meaning, graph.attributes(branch).text("default"), renames);
        let rank = (renames.is_some() && by_symbols.is_none(), Some(branch) != preferred, source.distance(&meaning));
        let fit = match by_symbols {
            Some(action) => Fit { decoder: source.decoder(), action, assumption: None },
            None => source.fit(format, &meaning)?,
        };
        Some((rank, BranchChoice { branch, fit }))
    });
    choices.min_by_key(|(rank, _)| *rank).map(|(_, choice)| choice)
}

/// The action for a target that is an enum, or is text that `renames` applies to. `default` is the enum's default.
fn symbols(
    source: &Meaning,
    format: Format,
    target: &Meaning,
    default: Option<&str>,
    renames: Option<&[SymbolRename]>,
) -> Option<ConversionAction> {
    let is_name = matches!(source, Meaning::Text | Meaning::Enum(_));
    if !(is_name || renames.is_some() && matches!(source, Meaning::Whole(_) | Meaning::Boolean)) {
        return None;
    }
    let mut encodings = HashMap::<Vec<u8>, Vec<u8>>::default();
    let mut otherwise = Otherwise::Fail;
    match target {
        Meaning::Enum(_) if format == Format::Avro && source == target && renames.is_none() => {
            return Some(ConversionAction::Keep);
        }
        Meaning::Enum(symbols) => {
            for (index, symbol) in symbols.iter().enumerate() {
                write_long(index as i64, encodings.entry(symbol.clone().into_bytes()).or_default());
            }
            // An enum's default is meant for the symbols of a later version. It is not used for text, where it would
            // hide misspellings.
            if let (Meaning::Enum(_), Some(default)) = (source, default) {
                otherwise = Otherwise::Write(encodings.get(default.as_bytes())?.clone());
            }
        }
        Meaning::Text if renames.is_some() => otherwise = Otherwise::KeepText,
        _ => return None,
    }
    let own = encodings.clone();
    for SymbolRename { old, new } in renames.unwrap_or_default() {
        let mut encoding = Vec::new();
        match own.get(new.as_bytes()) {
            Some(symbol) => encoding.clone_from(symbol),
            None if *target == Meaning::Text => write_bytes(new.as_bytes(), &mut encoding),
            None => return None,
        }
        if old == ANY {
            otherwise = Otherwise::Write(encoding);
        } else {
            encodings.insert(old.clone().into_bytes(), encoding);
        }
    }
    Some(ConversionAction::Symbols(Symbols { encodings, otherwise }))
}
