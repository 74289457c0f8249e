//! The editor's operations that convert single values to another type, or to text.

use std::sync::Arc;

use reschema_schema_model::graph::{Attributes, Json, Kind, Primitive, Type};

use super::defaults;
use super::editor::{Editor, OutputField, nullable, without_null};
use super::expr::Expr;
use super::headers::Text;
use super::question::{Question, Stop};
use crate::config::matcher::Matcher;
use crate::convert::{CastTo, Conversion, ConversionAction, Decoder};
use crate::format::layout::Layout;
use crate::{Finding, Format};

/// Chooses the conversion for one branch of a field. The error is the rest of a sentence about that branch's type.
type ActionChooser<'a> = dyn Fn(&Attributes, &Decoder) -> Result<ConversionAction, String> + 'a;

/// The conversion for the values of one branch of a field.
struct BranchConversion {
    kind: Kind,
    conversion: Arc<Conversion>,
}

impl Editor<'_> {
    /// Converts every case of `output`, except null, to the type `result`. `action` chooses the conversion for a case's
    /// type, or says why there is none. The field's default is converted too.
    pub fn convert(
        &mut self,
        OutputField { mut field, expr }: OutputField,
        path: &str,
        result: &Type,
        action: &ActionChooser<'_>,
    ) -> Result<OutputField, Stop> {
        let conversions = self.conversions(&field.ty, path, result, self.datum.format, action)?;
        if conversions.is_empty() {
            return Ok(OutputField { field, expr });
        }
        let graph = &self.datum.graph;
        field.default = field.default.and_then(|json| match defaults::constant(graph, &field.ty, &json)? {
            Expr::Constant(kind, bytes) => {
                conversions.iter().find(|branch| branch.kind == kind)?.conversion.default(&bytes)
            }
            other => (other == Expr::Null).then_some(Json::Null),
        });
        field.attributes = field.attributes.members().iter().filter(|(key, _)| !describes_type(key)).cloned().collect();
        let is_null_first =
            field.default.as_ref().map_or(field.ty.branches()[0].is_null(), |default| *default == Json::Null);
        field.ty = match (field.ty.is_nullable(), is_null_first) {
            (false, _) => result.clone(),
            (true, true) => nullable(result),
            (true, false) => Kind::Union([result.clone(), Primitive::Null.into()].into()).into(),
        };
        Ok(OutputField { field, expr: converted(&expr, &conversions, self.layout) })
    }

    /// Like [`convert`](Self::convert), for a conversion that changes values and leaves the field as it is.
    pub fn change_values(
        &mut self,
        output: OutputField,
        path: &str,
        action: &ConversionAction,
    ) -> Result<OutputField, Stop> {
        let ty = without_null(&output.field.ty);
        let conversions = self.conversions(&ty, path, &ty, self.datum.format, &|_, _| Ok(action.clone()))?;
        Ok(OutputField { expr: converted(&output.expr, &conversions, self.layout), ..output })
    }

    /// Whether the field is not null in the current record, and the matcher accepts its text.
    pub fn matches(&mut self, output: &OutputField, path: &str, matcher: &Arc<Matcher>) -> Result<bool, Stop> {
        let text = self.text(output, path)?;
        Ok(self.answers.index(Question::Matches(text, matcher.clone()))? == 1)
    }

    /// The text that an action makes of a field.
    pub fn text_by(&mut self, output: &OutputField, path: &str, action: &ActionChooser<'_>) -> Result<Text, Stop> {
        let conversions = self.conversions(&output.field.ty, path, &CastTo::Text.ty(), Format::Avro, action)?;
        Ok(Text { origin: self.datum.origin, expr: converted(&output.expr, &conversions, self.layout) })
    }

    /// A field as Connect writes it into a header.
    pub fn text(&mut self, output: &OutputField, path: &str) -> Result<Text, Stop> {
        self.text_by(output, path, &|_, _| Ok(ConversionAction::Cast(CastTo::Text)))
    }

    fn conversions(
        &self,
        ty: &Type,
        path: &str,
        result: &Type,
        output: Format,
        action: &ActionChooser<'_>,
    ) -> Result<Vec<BranchConversion>, Finding> {
        let graph = &self.datum.graph;
        let conversion = |branch: &Type| {
            let decoder = Decoder::of(graph, branch).ok_or_else(|| "is not a single value".to_owned());
            let chosen = decoder.and_then(|decoder| Ok((action(graph.attributes(branch), &decoder)?, decoder)));
            let (action, decoder) = chosen.map_err(|why| self.wrong_type(path, branch, &why))?;
            let formats = [self.datum.format, output];
            let subject = Conversion::subject(path);
            let conversion = Arc::new(Conversion { subject, decoder, action, result: result.kind.clone(), formats });
            Ok(BranchConversion { kind: branch.kind.clone(), conversion })
        };
        ty.branches().iter().filter(|branch| !branch.is_null()).map(conversion).collect()
    }
}

fn converted(expr: &Expr, conversions: &[BranchConversion], layout: &mut Layout) -> Expr {
    expr.map_cases(layout, &mut |case, layout| {
        let branch = conversions.iter().find(|branch| branch.kind == case.kind(layout));
        branch.map_or(Expr::Null, |branch| Expr::Convert(branch.conversion.clone(), Box::new(case.clone())))
    })
}

/// Whether a field's attribute would be stale under another type.
fn describes_type(key: &str) -> bool {
    matches!(key, "logicalType" | "precision" | "scale") || key.starts_with("connect.") && key != "connect.doc"
}
