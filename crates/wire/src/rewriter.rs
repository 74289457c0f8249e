//! The path of one record: run its plan, and frame the result.

use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Kind, Primitive};
use reschema_transform::internal::read_long;
use reschema_transform::{Chain, Finding, Header, Outcome, Part, Record};

use crate::formats::IdGuard;
use crate::frame::{header_name, id_header};
use crate::naming::{Passage, WriterSchema};
use crate::plans::{Plans, Prepared};
use crate::protobuf::IndexMap;
use crate::registrar::Registrar;
use crate::survey::Sighting;
use crate::target::Ids;
use crate::{Error, Frame, Problem, Registry, RewriterOptions, SchemaId};

/// Rewrites framed records. Before a topic's first record it registers the rewritten history of the
/// topic's subjects, in order. For more threads, [`fork`](Self::fork) it.
pub struct Rewriter {
    registrar: Arc<Registrar>,
    plans: Plans,
    buffers: [Buffer; 2],
    /// The values of added headers, each with whether it is there and not null.
    header_values: Vec<(Vec<u8>, bool)>,
}

pub(crate) struct Route {
    topic: String,
    framings: [Option<Framing>; 2],
}

struct Framing {
    ids: Ids,
    origin: Part,
    is_plain_bytes: bool,
    /// For Protobuf whose messages the target registry has in another order.
    indexes: Option<IndexMap>,
}

#[derive(Default)]
struct Buffer {
    payload: Vec<u8>,
    is_null: bool,
    is_framed: bool,
    /// The new id header; empty if the id is a prefix.
    header: Vec<u8>,
    header_id_length: usize,
    replaces_header: bool,
}

/// A key and a value, each with its schema if it is Avro.
type Datums = [Option<(Vec<u8>, Option<Schema>)>; 2];

/// A record before and after the chain.
pub struct Inspection {
    /// The input.
    pub before: Datums,
    /// `None` if the chain drops it.
    pub after: Option<Datums>,
}

/// A rewritten record.
pub struct Output<'a> {
    outcome: &'a Outcome,
    topic: &'a str,
    buffers: &'a [Buffer; 2],
    headers: &'a [Header<'a>],
    dropped: &'a [String],
    added: &'a [String],
    header_values: &'a [(Vec<u8>, bool)],
}

impl<'a> Output<'a> {
    /// The target topic.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// The key, framed if it is Avro.
    pub fn key(&self) -> Option<&'a [u8]> {
        self.part(Part::Key)
    }

    /// The value, framed if it is Avro.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.part(Part::Value)
    }

    /// What the chain has made of the record's schemas.
    #[doc(hidden)]
    pub fn outcome(&self) -> &'a Outcome {
        self.outcome
    }

    /// Whether the part names a schema of the target registry.
    #[doc(hidden)]
    pub fn is_framed(&self, part: Part) -> bool {
        self.buffers[part].is_framed
    }

    /// Whether [`headers`](Self::headers) are just those of the input.
    pub fn keeps_headers(&self) -> bool {
        self.dropped.is_empty() && self.added.is_empty() && !self.buffers.iter().any(|it| it.replaces_header)
    }

    /// The headers after the chain, with those that name a schema brought up to date.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let Self { buffers, dropped, .. } = *self;
        let replaced = move || Part::BOTH.into_iter().filter(|part| buffers[*part].replaces_header);
        let added = self
            .added
            .iter()
            .zip(self.header_values)
            .map(|(name, (value, is_there))| (name.as_str(), is_there.then_some(&value[..])));
        let kept = self
            .headers
            .iter()
            .copied()
            .filter(move |(name, _)| dropped.iter().all(|it| it != name))
            .chain(added)
            .filter(move |(name, _)| replaced().all(|part| *name != header_name(part)));
        let new = replaced().map(|part| (header_name(part), buffers[part].header.as_slice()));
        kept.chain(new.filter(|(_, id)| !id.is_empty()).map(|(name, id)| (name, Some(id))))
    }

    fn part(&self, part: Part) -> Option<&'a [u8]> {
        let buffer = &self.buffers[part];
        (!buffer.is_null).then_some(&buffer.payload)
    }
}

impl Rewriter {
    /// Makes no call yet. `source` and `target` may be the same registry.
    pub fn new(chain: Chain, source: Registry, target: Registry, options: RewriterOptions) -> Self {
        Self::sharing(Registrar::new(chain, source, target, options, false).into())
    }

    /// A rewriter that never writes to a registry. A schema that the target lacks gets the id -1.
    #[doc(hidden)]
    pub fn read_only(chain: Chain, source: Registry, target: Registry, options: RewriterOptions) -> Self {
        Self::sharing(Registrar::new(chain, source, target, options, true).into())
    }

    /// Another rewriter, which shares what this one has read and registered.
    pub fn fork(&self) -> Self {
        Self::sharing(self.registrar.clone())
    }

    #[doc(hidden)]
    pub fn registrar(&self) -> &Registrar {
        &self.registrar
    }

    /// Rewrites one record of `topic`; `None` if the chain drops it. An id keeps its form: prefix or
    /// header, and number or GUID where the target has GUIDs.
    pub fn rewrite<'a>(&'a mut self, topic: &str, record: Record<'a>) -> Result<Option<Output<'a>>, Error> {
        let registrar = &*self.registrar;
        let Prepared { frames, compiled, datums, guards } = self.plans.prepare(registrar, topic, record)?;
        let fault = |error| blame(topic, &compiled.schemas, error);
        let Some(rewritten) = compiled.plan.apply(datums).map_err(fault)? else {
            return Ok(None);
        };

        let (outcome, dropped, added) = (rewritten.outcome(), rewritten.dropped_headers(), rewritten.added_headers());
        guard_copied_parts(registrar, topic, guards, &frames, outcome, &record)?;
        if compiled.routes.len() <= outcome.index() {
            compiled.routes.resize_with(outcome.index() + 1, || None);
        }
        let route = match &mut compiled.routes[outcome.index()] {
            Some(route) => route,
            unknown => unknown.insert(Route::new(registrar, topic, &compiled.schemas, outcome)?),
        };
        for (part, buffer) in Part::BOTH.into_iter().zip(&mut self.buffers) {
            let framing = route.framings[part].as_ref();
            buffer.begin(framing.and_then(|it| Some((it.ids, frames[it.origin]?))));
            let start = buffer.payload.len();
            buffer.is_null = !rewritten.write(part, &mut buffer.payload).map_err(fault)?;
            if let Some((_, end)) =
                framing.filter(|it| it.is_plain_bytes).and_then(|_| read_long(&buffer.payload, start))
            {
                buffer.payload.drain(start..end);
            }
            if let Some(indexes) = framing.and_then(|it| it.indexes.as_ref())
                && !buffer.move_message(indexes, start)
            {
                return Err(Error::Record {
                    part,
                    reason: "names a message that its Protobuf schema lacks".to_owned(),
                });
            }
            let is_avro = frames[part].is_some() || framing.is_some();
            // No step may leave a record without its id, or with a wrong one.
            let is_edited = dropped.iter().chain(added).any(|it| it == header_name(part));
            buffer.replaces_header =
                is_avro && (is_edited || id_header(part, record.headers()).unwrap_or_default() != buffer.header);
        }
        self.header_values.resize_with(self.header_values.len().max(added.len()), Default::default);
        for (index, (value, is_there)) in self.header_values[..added.len()].iter_mut().enumerate() {
            value.clear();
            *is_there = rewritten.write_header(index, value).map_err(fault)?;
        }
        Ok(Some(Output {
            outcome,
            topic: &route.topic,
            buffers: &self.buffers,
            headers: record.headers(),
            dropped,
            added,
            header_values: &self.header_values,
        }))
    }

    /// Like [`rewrite`](Self::rewrite), but it registers nothing and gives bare datums.
    #[doc(hidden)]
    pub fn inspect(&mut self, topic: &str, record: Record<'_>) -> Result<Inspection, Error> {
        let Prepared { frames, compiled, datums, guards } = self.plans.prepare(&self.registrar, topic, record)?;
        let schema = |part: Part| compiled.schemas[part].as_ref().and_then(|it| it.avro_schema());
        let before = Part::BOTH.map(|part| datums.part(part).map(|bytes| (bytes.to_vec(), schema(part))));
        let fault = |error| blame(topic, &compiled.schemas, error);
        let Some(rewritten) = compiled.plan.apply(datums).map_err(fault)? else {
            return Ok(Inspection { before, after: None });
        };
        guard_copied_parts(&self.registrar, topic, guards, &frames, rewritten.outcome(), &record)?;
        (0..rewritten.added_headers().len())
            .try_for_each(|it| rewritten.write_header(it, &mut Vec::new()).map(drop))
            .map_err(fault)?;
        let [key, value] = Part::BOTH.map(|part| {
            let mut bytes = Vec::new();
            rewritten
                .write(part, &mut bytes)
                .map(|it| it.then(|| (bytes, rewritten.outcome().schema(part).cloned())))
                .map_err(fault)
        });
        let after = Some([key?, value?]);
        Ok(Inspection { before, after })
    }

    fn sharing(registrar: Arc<Registrar>) -> Self {
        Self { registrar, plans: Plans::default(), buffers: Default::default(), header_values: Vec::new() }
    }
}

impl Route {
    fn new(
        registrar: &Registrar,
        source_topic: &str,
        schemas: &[Option<WriterSchema>; 2],
        outcome: &Outcome,
    ) -> Result<Self, Error> {
        let refuse = |finding| refusal(source_topic, vec![finding]);
        let topic =
            registrar.options.target_of(outcome.topic()).map_err(|finding| match outcome.is_routed_by_data() {
                true => {
                    Error::Record { part: Part::Value, reason: "is routed to a name that no topic may have".to_owned() }
                }
                false => refuse(finding),
            })?;
        outcome.warnings().iter().for_each(|it| registrar.warn(&Problem::new(source_topic, None, it.clone())));
        let mut framings = [None, None];
        for part in Part::BOTH {
            let Some(origin) = outcome.origin(part) else { continue };
            let Some(source) = &schemas[origin] else { continue };
            let passage = Passage { source_topic, target_topic: &topic, part, outcome };
            let source_subject = source.subjects.first().map(String::as_str);
            let destination = registrar.destination(&passage, &source.stored, source_subject)?.map_err(refuse)?;
            let ids = registrar.ids(source_topic, &destination, source.id, &Sighting { schemas, outcome })?;
            let indexes = registrar.moved_messages(&source.stored, &destination.subject, ids)?;
            let is_plain_bytes = outcome.schema(part).is_some_and(is_plain_bytes);
            framings[part] = Some(Framing { ids, origin, is_plain_bytes, indexes });
        }

        let leaks = registrar.chain.leaks();
        if leaks.is_empty() { Ok(Self { topic, framings }) } else { Err(refusal(source_topic, leaks)) }
    }
}

impl Buffer {
    /// Writes the new id in the form of the old.
    fn begin(&mut self, framing: Option<(Ids, Frame<'_>)>) {
        self.payload.clear();
        self.header.clear();
        self.is_framed = framing.is_some();
        let Some((ids, old)) = framing else { return };
        let guid = ids.guid.filter(|_| matches!(old.id, SchemaId::Guid(_)));
        guid.map_or(SchemaId::Id(ids.id), SchemaId::Guid).write(if old.in_header {
            &mut self.header
        } else {
            &mut self.payload
        });
        self.header_id_length = self.header.len();
        self.header.extend_from_slice(old.tail);
    }

    /// A Protobuf message's indexes follow the id, wherever that is. Returns false if they stand for no message.
    fn move_message(&mut self, indexes: &IndexMap, body_start: usize) -> bool {
        if self.header.is_empty() {
            indexes.apply(&mut self.payload, body_start)
        } else {
            indexes.apply(&mut self.header, self.header_id_length)
        }
    }
}

/// Looks at each part that leaves without a new id.
#[inline]
fn guard_copied_parts(
    registrar: &Registrar,
    topic: &str,
    guards: &mut [IdGuard; 2],
    frames: &[Option<Frame<'_>>; 2],
    outcome: &Outcome,
    record: &Record<'_>,
) -> Result<(), Error> {
    for part in Part::BOTH {
        if frames[part].is_none() && outcome.origin(part) == Some(part) {
            guards[part].check(registrar, topic, outcome.topic(), part, record)?;
        }
    }
    Ok(())
}

/// Whether datums of this schema travel without their length.
pub fn is_plain_bytes(schema: &Schema) -> bool {
    schema.graph().root.kind == Kind::Primitive(Primitive::Bytes)
}

pub(crate) fn refusal(topic: &str, findings: Vec<Finding>) -> Error {
    Error::Schema(findings.into_iter().filter(Finding::is_error).map(|it| Problem::new(topic, None, it)).collect())
}

fn blame(topic: &str, schemas: &[Option<WriterSchema>; 2], error: reschema_transform::Error) -> Error {
    match error {
        reschema_transform::Error::Schema(findings) => {
            let explain = |it: Finding| {
                it.part().and_then(|part| schemas[part].as_ref()).map_or(it.clone(), |writer| writer.stored.explain(it))
            };
            refusal(topic, findings.into_iter().map(explain).collect())
        }
        reschema_transform::Error::Record { part, reason, .. } => Error::Record { part, reason },
        other => Error::Record { part: Part::Value, reason: other.to_string() },
    }
}
