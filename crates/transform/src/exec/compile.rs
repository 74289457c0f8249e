//! From a typed expression to the program that writes it, as Avro or as JSON.

use std::collections::HashMap;

use reschema_schema_model::graph::{Graph, Json, Kind, Type, TypeId};

use super::program::{Compiled, ItemLoop, Op, Program};
use crate::Format;
use crate::convert::ConversionAction;
use crate::draft::expr::{Expr, FunctionId, Item, is_same_branch};
use crate::format::avro::varint::write_long;
use crate::format::layout::{Layout, ScanMode, Scope, Slot};

/// The expression has a case that its type lacks. Only a schema with a union inside a union, which
/// Avro forbids, leads here.
pub(crate) struct NoSuchBranch;

type CompileResult = Result<(), NoSuchBranch>;

/// Writes `expr` as the root of `graph`. `functions` are those that it may call.
pub(crate) fn compile(
    format: Format,
    graph: &Graph,
    expr: &Expr,
    functions: &[Expr],
    layout: &mut Layout,
) -> Result<Compiled, NoSuchBranch> {
    let mut compiler = Compiler {
        format,
        graph,
        bodies: functions,
        layout,
        scope: Scope::ROOT,
        functions: Vec::new(),
        indexes: HashMap::new(),
    };
    let main = compiler.program(WriteMode::As(&graph.root), expr)?;
    Ok(Compiled { main, functions: compiler.functions })
}

/// How a value is written.
#[derive(Clone, Copy)]
enum WriteMode<'a> {
    /// In full, as a value of this type.
    As(&'a Type),
    /// Without a union's index, as for a map's key or the input of a conversion.
    Bare,
    /// As one byte if it is not null, and as nothing if it is. This is the test of an `IfAny`.
    Presence,
}

struct Compiler<'a> {
    format: Format,
    graph: &'a Graph,
    bodies: &'a [Expr],
    layout: &'a mut Layout,
    /// The scope in whose frame the current program runs.
    scope: Scope,
    functions: Vec<Program>,
    /// Where each function that has been called is in `functions`.
    indexes: HashMap<FunctionId, usize>,
}

impl Compiler<'_> {
    fn program(&mut self, mode: WriteMode<'_>, expr: &Expr) -> Result<Program, NoSuchBranch> {
        let mut program = Program::default();
        self.value(mode, expr, &mut program)?;
        Ok(program)
    }

    fn value(&mut self, mode: WriteMode<'_>, expr: &Expr, out: &mut Program) -> CompileResult {
        if let Some(scope) = slot_of(expr).map(|slot| self.layout[slot].scope).filter(|scope| *scope != self.scope) {
            let inner = self.in_scope(scope, |compiler| compiler.program(mode, expr))?;
            out.then(Op::InScope(scope, inner));
            return Ok(());
        }
        if let (Expr::Slot(slot), WriteMode::As(ty)) = (expr, mode)
            && (self.format == Format::Json || has_same_branches(&self.layout[*slot].ty, ty))
        {
            out.copy(self.layout[*slot].start, self.layout[*slot].end);
            return Ok(());
        }
        match expr.open(self.layout).as_ref().unwrap_or(expr) {
            Expr::Switch(slot, cases) => {
                let arms = out.switch(self.layout.taken(*slot), cases.len());
                cases.iter().zip(arms).try_for_each(|(case, arm)| self.value(mode, case, arm))?;
            }
            Expr::IfAny(tests, arms) => {
                let mut test = Program::default();
                tests.iter().try_for_each(|expr| self.value(WriteMode::Presence, expr, &mut test))?;
                let arms = [self.program(mode, &arms[0])?, self.program(mode, &arms[1])?];
                out.then(Op::IfAny(test, Box::new(arms)));
            }
            Expr::Fail(reason, key) => {
                out.then(Op::Fail(reason.clone(), key.map(|key| [self.layout[key].start, self.layout[key].end])));
            }
            case => match mode {
                WriteMode::Presence => out.literal(if *case == Expr::Null { &[] } else { &[1] }),
                WriteMode::As(ty) if self.format == Format::Avro => {
                    let index = case.branch(ty, self.layout).ok_or(NoSuchBranch)?;
                    if ty.is_union() {
                        out.literal(&long(index));
                    }
                    self.case(WriteMode::As(&ty.branches()[index]), case, out)?;
                }
                _ => self.case(mode, case, out)?,
            },
        }
        Ok(())
    }

    /// Writes one case. Its union's index, if it needs one, has been written.
    fn case(&mut self, mode: WriteMode<'_>, case: &Expr, out: &mut Program) -> CompileResult {
        match case {
            Expr::Null => self.punctuate("null", out),
            Expr::Slot(slot) => out.copy(self.layout[*slot].start, self.layout[*slot].end),
            Expr::Constant(_, bytes) => out.literal(bytes),
            Expr::Meta(meta, format) => out.then(Op::Meta(*meta, *format)),
            Expr::Header(name) => out.then(Op::Header(name.clone())),
            Expr::Convert(conversion, inner) => match &conversion.action {
                ConversionAction::Keep => self.value(WriteMode::Bare, inner, out)?,
                ConversionAction::Mask(bytes) => out.literal(bytes),
                _ => out.convert(conversion.clone(), self.program(WriteMode::Bare, inner)?),
            },
            Expr::Record(_, values) if matches!(mode, WriteMode::Bare) => {
                values.iter().try_for_each(|value| self.value(WriteMode::Bare, value, out))?
            }
            Expr::Record(id, values) => self.record(*id, values, out)?,
            Expr::Collection(kind, items) => self.collection(item_type(kind), items, out)?,
            Expr::Each(kind, slot, item) => self.each(item_type(kind), *slot, item, out)?,
            Expr::Call(id, function, slot) => self.call(*id, *function, *slot, out)?,
            Expr::Switch(..) | Expr::IfAny(..) | Expr::Fail(..) => return Err(NoSuchBranch),
        }
        Ok(())
    }

    fn record(&mut self, id: TypeId, values: &[Expr], out: &mut Program) -> CompileResult {
        self.punctuate("{", out);
        for (index, (field, value)) in self.graph.fields(id).iter().zip(values).enumerate() {
            if self.format == Format::Json {
                let comma = if index == 0 { "" } else { "," };
                out.literal(format!("{comma}{}:", Json::String(field.name.clone())).as_bytes());
            }
            self.value(WriteMode::As(&field.ty), value, out)?;
        }
        self.punctuate("}", out);
        Ok(())
    }

    /// Writes a fixed list of items. In JSON that is always an array, as JSON objects are treated as records.
    fn collection(&mut self, ty: &Type, items: &[Item], out: &mut Program) -> CompileResult {
        let is_avro = self.format == Format::Avro;
        self.punctuate("[", out);
        if is_avro && !items.is_empty() {
            out.literal(&long(items.len()));
        }
        for (index, item) in items.iter().enumerate() {
            self.punctuate(if index == 0 { "" } else { "," }, out);
            self.item(ty, item, out)?;
        }
        out.literal(if is_avro { &[0] } else { b"]" });
        Ok(())
    }

    fn each(&mut self, ty: &Type, slot: Slot, item: &Item, out: &mut Program) -> CompileResult {
        let items = self.layout.items(slot);
        let scope = self.layout[items.item].scope;
        let mut body = Program::default();
        self.in_scope(scope, |compiler| compiler.item(ty, item, &mut body))?;
        out.then(Op::Loop(Box::new(ItemLoop {
            first: items.first,
            count: items.count,
            scope,
            format: self.format,
            body,
        })));
        Ok(())
    }

    fn item(&mut self, ty: &Type, item: &Item, out: &mut Program) -> CompileResult {
        if let Some(key) = &item.key {
            self.value(WriteMode::Bare, key, out)?;
        }
        self.value(WriteMode::As(ty), &item.value, out)
    }

    fn call(&mut self, id: TypeId, function: FunctionId, argument: Slot, out: &mut Program) -> CompileResult {
        debug_assert!(self.layout.scan_mode != ScanMode::JsonShape, "a JSON shape is never recursive");
        let call = self.layout.call(argument);
        let scope = self.layout[call.parameter].scope;
        if !self.indexes.contains_key(&function) {
            let index = self.functions.len();
            self.functions.push(Program::default());
            self.indexes.insert(function, index);
            let ty = Type::from(Kind::Named(id));
            let body = &self.bodies[function.0];
            self.functions[index] = self.in_scope(scope, |compiler| compiler.program(WriteMode::As(&ty), body))?;
        }
        out.then(Op::Call { frame: call.frame, scope, function: self.indexes[&function] });
        Ok(())
    }

    fn in_scope<R>(&mut self, scope: Scope, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = work(self);
        self.scope = outer;
        result
    }

    /// Writes `text` if the output is JSON. Avro has no punctuation.
    fn punctuate(&self, text: &str, out: &mut Program) {
        if self.format == Format::Json {
            out.literal(text.as_bytes());
        }
    }
}

/// The slot whose marks an expression reads itself.
fn slot_of(expr: &Expr) -> Option<Slot> {
    match expr {
        Expr::Slot(slot) | Expr::Switch(slot, _) | Expr::Each(_, slot, _) | Expr::Call(_, _, slot) => Some(*slot),
        Expr::Fail(_, key) => *key,
        _ => None,
    }
}

/// `kind` must be an array or a map.
fn item_type(kind: &Kind) -> &Type {
    match kind {
        Kind::Array(item) | Kind::Map(item) => item,
        _ => unreachable!("only an array or a map has items"),
    }
}

fn long(value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_long(value as i64, &mut bytes);
    bytes
}

/// Whether a value has the same union index in both types, or none in both, so that it can be copied whole. Nothing
/// else can differ: a slot is only ever written as the type that it was read as.
fn has_same_branches(input: &Type, output: &Type) -> bool {
    input.is_union() == output.is_union()
        && input.branches().len() == output.branches().len()
        && input.branches().iter().zip(output.branches()).all(|(a, b)| is_same_branch(&a.kind, &b.kind))
}
