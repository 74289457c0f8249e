//! Builds a whole record that shows one hazard. Every other field holds the smallest value that can be read.
//! The record is offered only if the decoder would do exactly what the hazard claims.

use std::ops::Range;

use reschema_schema_model::graph::{Body, Graph, Json, Kind, Primitive, Resolver, Type, TypeId};
use reschema_transform::internal::readable;

use super::hazard::{LocatedHazard, PathStep, Probe, ReadResult, symbol_reader};
use super::values::{long, sample_value};

/// A type that is used twice at each of 40 levels has no record small enough to build, so the builder gives up.
const MAX_VALUES: u32 = 10_000;
const MAX_DEPTH: u32 = 64;
const MAX_FIXED_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Example {
    /// The whole record, in the writer's encoding.
    pub datum: Vec<u8>,
    /// The value at the place of the finding.
    pub written: Json,
    /// What the reader gets there, or why it fails.
    pub read: Result<Json, String>,
}

pub(super) fn build(resolver: &Resolver<'_>, located: &LocatedHazard) -> Option<Example> {
    let probe = located.hazard.probe.as_ref()?;
    let writer = resolver.writer;
    let reader = resolver.reader;
    let mut builder = ExampleBuilder { resolver, probe, datum: Vec::new(), site: None, fails: false, values: 0 };
    builder.value(&writer.root, Some(&reader.root), Some(&located.route), 0)?;
    let ExampleBuilder { datum, site, fails, .. } = builder;
    let (ty, range) = site?;
    let show = |graph: &Graph, ty: &Type| readable::value(graph, ty, &datum[range.clone()]);
    let read = match (&probe.read, fails) {
        (ReadResult::Fails(why), true) => Err(why.clone()),
        (ReadResult::As(ty), false) => Ok(show(reader, ty)),
        (ReadResult::Value(value), false) => Ok(value.clone()),
        _ => return None,
    };
    let written = show(writer, ty);
    (read.as_ref() != Ok(&written)).then_some(Example { datum, written, read })
}

struct ExampleBuilder<'r, 'a> {
    resolver: &'r Resolver<'a>,
    probe: &'r Probe,
    datum: Vec<u8>,
    /// The type of the value that shows the hazard, and where its bytes are in `datum`.
    site: Option<(&'a Type, Range<usize>)>,
    /// Whether the decoder would fail on what has been built so far.
    fails: bool,
    /// How many values have been built.
    values: u32,
}

impl<'a> ExampleBuilder<'_, 'a> {
    /// `reader` is `None` for what the decoder skips. `route` is the rest of the path to the hazard, or `None`
    /// if this value is not on that path.
    fn value(
        &mut self,
        writer: &'a Type,
        reader: Option<&'a Type>,
        route: Option<&[PathStep]>,
        depth: u32,
    ) -> Option<()> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return None;
        }
        let paired = reader.map(|reader| self.resolver.branches(writer, reader));
        let (mut choices, route): (Vec<_>, _) = match route {
            Some([PathStep::Branch(index), rest @ ..]) => (vec![*index], Some(rest)),
            _ => ((0..writer.branches().len()).collect(), route),
        };
        // Null is tried first away from the hazard, as it is the smallest value, and last on the path to it, as it
        // shows nothing. Records come after other types, as they may be recursive.
        let branch = |at: &usize| &writer.branches()[*at];
        choices.sort_by_key(|at| {
            (branch(at).is_null() == route.is_some(), self.resolver.writer.record(branch(at)).is_some())
        });
        let start = self.datum.len();
        let failed = self.fails;
        for (attempt, index) in choices.iter().chain(choices.first()).enumerate() {
            self.datum.truncate(start);
            if writer.is_union() {
                self.datum.extend(long(*index as i64));
            }
            let w = branch(index);
            let payload = self.datum.len();
            let r = paired
                .as_ref()
                .and_then(|branches| branches[*index])
                .filter(|r| self.resolver.mismatch(w, r).is_none());
            self.fails = reader.is_some() && r.is_none();
            let is_built = self.single(w, r, route, depth + 1).is_some();
            // If no choice can be read, the first is taken after all.
            let is_last_resort = choices.len() == 1 || attempt == choices.len();
            if is_built && (!self.fails || is_last_resort) {
                self.fails |= failed;
                self.site = if route.is_some_and(<[_]>::is_empty) {
                    Some((w, payload..self.datum.len()))
                } else {
                    self.site.take()
                };
                return Some(());
            } else if is_last_resort {
                break;
            }
        }
        None
    }

    fn single(&mut self, w: &'a Type, r: Option<&'a Type>, route: Option<&[PathStep]>, depth: u32) -> Option<()> {
        let Resolver { writer, reader, .. } = *self.resolver;
        let is_site = route.is_some_and(<[_]>::is_empty);
        let chosen = if is_site { self.probe.written.clone().or_else(|| sample_value(writer, w)) } else { None };
        let r_id = r.and_then(|ty| if let Kind::Named(id) = ty.kind { Some(id) } else { None });
        let least = match (&w.kind, route) {
            (Kind::Array(item) | Kind::Map(item), Some([PathStep::Item, rest @ ..])) => {
                self.datum.extend(if matches!(w.kind, Kind::Map(_)) { &[2, 2, b'k'][..] } else { &[2] });
                self.value(item, r.and_then(|ty| ty.children().first()), Some(rest), depth)?;
                vec![0]
            }
            (Kind::Named(id), _) => match &writer[*id].body {
                Body::Record { .. } => return self.record(*id, r_id, route, depth),
                Body::Fixed { size } if *size > MAX_FIXED_BYTES => return None,
                Body::Fixed { size } => vec![0; *size],
                Body::Enum { symbols } => {
                    let readable =
                        r_id.map_or(Some(0), |r| symbols.iter().map(String::as_str).position(symbol_reader(reader, r)));
                    // Only a symbol that the reader lacks is ever chosen.
                    self.fails |= readable.is_none() || chosen.is_some();
                    symbols.first().map(|_| long(readable.unwrap_or(0) as i64))?
                }
            },
            (Kind::Primitive(Primitive::Null), _) => Vec::new(),
            (Kind::Primitive(Primitive::Float), _) => vec![0; 4],
            (Kind::Primitive(Primitive::Double), _) => vec![0; 8],
            // One zero byte, as empty bytes would not be a valid decimal.
            (Kind::Primitive(Primitive::Bytes), _) => vec![2, 0],
            _ => vec![0],
        };
        self.datum.extend(chosen.unwrap_or(least));
        Some(())
    }

    fn record(&mut self, w: TypeId, r: Option<TypeId>, route: Option<&[PathStep]>, depth: u32) -> Option<()> {
        let (pairs, added) = r.map(|r| self.resolver.fields(w, r)).unwrap_or_default();
        self.fails |= added.iter().any(|field| self.resolver.unfillable(field).is_some());
        for (index, field) in self.resolver.writer.fields(w).iter().enumerate() {
            let rest = match route {
                Some([PathStep::Field(on_route), rest @ ..]) if *on_route == index => Some(rest),
                _ => None,
            };
            self.value(&field.ty, pairs.get(index).copied().flatten().map(|read| &read.ty), rest, depth)?;
        }
        Some(())
    }
}
