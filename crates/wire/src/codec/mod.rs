//! The path of one record: take its framing off, run its plan, and frame the result.
//!
//! Nothing here does I/O, reads a clock or logs. Where a record takes something that only a registry knows, the
//! codec returns a [`RegistryNeed`]. The caller has that resolved, hands the [`Resolution`] to the codec, and offers the
//! record again.

mod answers;
mod error;
mod guard;
mod need;
mod output;
mod plans;
mod route;

use reschema_transform::{Chain, Part, Record};

use self::answers::AnswerCache;
pub use self::error::CodecError;
pub(crate) use self::need::{CopiedId, RegistryAnswer, RegistryQuestion, RouteQuestion, TargetSchema, WriterSchema};
pub use self::need::{RegistryNeed, Resolution};
pub use self::output::{Datum, Output, OutputBuffer};
use self::plans::{PlanCache, PreparedRecord};
use self::route::RouteBuilder;
use crate::frame::foreign_framing;
use crate::{Encoding, RewriterOptions, SchemaId};

/// Rewrites records without I/O. Each worker has its own.
pub struct Codec {
    plans: PlanCache,
    router: RouteBuilder,
    answers: AnswerCache,
    /// Whether keys are parsed as JSON although the chain replaces them without reading them.
    discards_json_keys: bool,
}

impl Codec {
    pub(crate) fn new(chain: Chain, options: RewriterOptions) -> Self {
        let discards_json_keys =
            options.encodings[Part::Key] == Encoding::Json && chain.replaces_key() && !chain.reads_input(Part::Key);
        Self {
            plans: PlanCache::new(chain, options.encodings),
            router: RouteBuilder::new(options),
            answers: AnswerCache::default(),
            discards_json_keys,
        }
    }

    /// Rewrites one record of `topic` into `buffer`; `None` if the chain drops it. Once a record of its kind has
    /// been rewritten, this allocates nothing.
    #[inline]
    pub fn rewrite<'a>(
        &'a mut self,
        topic: &str,
        record: Record<'a>,
        buffer: &'a mut OutputBuffer,
    ) -> Result<Option<Output<'a>>, CodecError> {
        self.fill(topic, record, buffer)?;
        Ok(buffer.output(record.headers()))
    }

    /// Stores the answer to a need. The record that raised the need then gets further, though it may raise another.
    pub fn learn(&mut self, resolution: Resolution) {
        self.answers.learn(resolution);
    }

    /// Forgets that ids were unknown to the source registry, so that they are asked for again.
    #[inline]
    pub fn forget_unknown_ids(&mut self) {
        self.answers.forget_unknown_ids();
    }

    /// The record's key and value without their framing.
    pub fn datums(&mut self, topic: &str, record: Record<'_>) -> Result<[Option<Datum>; 2], CodecError> {
        let PreparedRecord { cached, datums, .. } = self.plans.prepare(&self.answers, topic, record)?;
        Ok(Part::BOTH.map(|part| {
            let schema = cached.schemas[part].as_ref().and_then(WriterSchema::avro_schema);
            datums.part(part).map(|bytes| Datum { bytes: bytes.to_vec(), schema })
        }))
    }

    /// The id of this record's key or value, if the codec has learnt that the source registry lacks it.
    pub fn unknown_id(&self, topic: &str, record: &Record<'_>) -> Option<SchemaId> {
        Part::BOTH.into_iter().find_map(|part| self.answers.unknown_id(topic, part, record))
    }

    /// Does the work of [`rewrite`](Self::rewrite). Its result borrows nothing, so a caller can retry it in a loop and
    /// still return the output.
    pub(crate) fn fill(
        &mut self,
        topic: &str,
        record: Record<'_>,
        buffer: &mut OutputBuffer,
    ) -> Result<(), CodecError> {
        self.run_plan(topic, record, buffer).map_err(|error| self.after_error(error, topic, &record))
    }

    /// Adds the likely cause to a bad record's error, and prepares the retry of a refused record.
    #[cold]
    fn after_error(&mut self, mut error: CodecError, topic: &str, record: &Record<'_>) -> CodecError {
        if let CodecError::BadRecord { part, reason } = &mut error
            && self.plans.is_framed(topic, *part)
            && let Some(framing) = foreign_framing(*part, record)
        {
            *reason = format!(
                "seems to be in {framing}, which is not supported. Only the Confluent wire format can be read; set \
                 {part}.format=bytes to copy the {part} as it is"
            );
        }
        if let CodecError::BadRecord { part: Part::Key, reason } = &mut error
            && self.discards_json_keys
        {
            reason.push_str(
                ". The transforms replace the key without reading it, so set key.format=bytes to accept any old key",
            );
        }
        // The subject that a `Conform` transform lacks may have been registered by the next try.
        if matches!(error, CodecError::Refused(_)) && self.answers.forget_incomplete_chain(topic) {
            self.plans.forget(topic);
        }
        error
    }

    #[inline]
    fn run_plan(&mut self, topic: &str, record: Record<'_>, buffer: &mut OutputBuffer) -> Result<(), CodecError> {
        let PreparedRecord { frames, cached, datums, guards } = self.plans.prepare(&self.answers, topic, record)?;
        let to_codec_error = |error| CodecError::from_transform(topic, &cached.schemas, error);
        let Some(rewritten) = cached.plan.apply(datums).map_err(to_codec_error)? else {
            buffer.clear();
            return Ok(());
        };
        let outcome = rewritten.outcome();
        self.router.check_name(&mut cached.routes, topic, outcome)?;
        // This comes before the route, so that nothing is registered for a record that the guard refuses.
        for part in Part::BOTH {
            if frames[part].is_none() && outcome.origin(part) == Some(part) && outcome.schema(part).is_none() {
                guards[part].check(&self.answers, topic, outcome.topic(), part, &record)?;
            }
        }
        let route = self.router.route(&mut cached.routes, &self.answers, topic, &cached.schemas, outcome)?;
        buffer.write(route, &rewritten, &frames, record.headers(), to_codec_error)
    }
}
