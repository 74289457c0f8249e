//! Runs a chain on records. The chain itself runs once for each kind of record, on a draft; what it
//! decided is kept as a tree of questions with programs at its leaves.

use foldhash::HashMap;

use super::readers::{DecodedParts, Readers};
use super::variant::{PlanContext, PlanNode, Variant};
use crate::config::usage::Usage;
use crate::converter::Decoded;
use crate::draft::{KnownAnswers, PartSource, Question};
use crate::finding::FindingKind;
use crate::format::json::scan::ShapeScanner;
use crate::format::json::shape;
use crate::format::layout::Layout;
use crate::format::marks::Marks;
use crate::{Chain, Converter, Error, Finding, Input, Outcome, Part, Record, Rewritten};

/// JSON that uses data as keys can have any number of shapes. When their total size exceeds this limit, all variants
/// are forgotten. A variant takes about a hundred times the size of its shape in memory.
const MAX_SHAPE_BYTES: usize = 128 << 10;
/// The most branches that [`Plan::outcomes`] walks.
const MAX_BRANCHES: usize = 4096;

/// A chain, compiled for one topic and one pair of schemas.
pub struct Plan {
    readers: Option<Box<Readers>>,
    variants: Variants,
}

/// A variant for each kind of record that has been seen.
struct Variants {
    context: PlanContext,
    all: Vec<Variant>,
    /// Indexes into `all`. A *signature* says which parts of a record are null, and which JSON shapes or envelope
    /// schemas the others have.
    by_signature: HashMap<Vec<u8>, usize>,
    shape_bytes: usize,
    /// The variant of the last record, which the next most often shares.
    last: usize,
    /// Which parts of the last record were not null. It is set only if that alone decides the variant, which is not so
    /// for JSON that is read by its shape or by `JsonConverter`.
    last_parts: Option<[bool; 2]>,
    /// A buffer for the current record's signature, and afterwards for the texts that questions test.
    signature: Vec<u8>,
    marks: [Marks; 2],
    shape_scanner: Box<ShapeScanner>,
}

/// What a plan does to every kind of record, found without a record.
pub struct Exploration {
    /// The result of [`Plan::outcomes`].
    pub outcomes: Result<Vec<Outcome>, Vec<Finding>>,
    /// What the chain matched, also where it then dropped or refused the record.
    pub usage: Usage,
}

impl Chain {
    /// Prepares to rewrite records of one topic that share their schemas.
    pub fn plan(&self, topic: &str, key: Input, value: Input) -> Plan {
        let inputs = [key, value];
        Plan {
            readers: Readers::new(&inputs, &self.limits).map(Box::new),
            variants: Variants {
                shape_scanner: ShapeScanner::new(self.needs_detailed_shapes(), &self.limits).into(),
                context: PlanContext::new(self.clone(), topic, inputs),
                all: Vec::new(),
                by_signature: HashMap::default(),
                shape_bytes: 0,
                last: 0,
                last_parts: None,
                signature: Vec::new(),
                marks: Default::default(),
            },
        }
    }
}

impl Plan {
    /// Checks a record and decides what becomes of it; `None` if the chain drops it.
    /// Once a record of its kind has been seen, this allocates nothing.
    #[inline(always)]
    pub fn apply<'a>(&'a mut self, record: Record<'a>) -> Result<Option<Rewritten<'a>>, Error> {
        let originals = Part::BOTH.map(|part| record.part(part));
        let (read, decoded) = match &mut self.readers {
            None => (record, [None, None]),
            Some(readers) => readers.read(record)?,
        };
        self.variants.decide(read, originals, &decoded, None)
    }

    /// Like [`apply`](Self::apply), for Avro datums that lie end to end, as in a container file:
    /// takes the first of `stream` as `part` of a record whose other part is empty, and moves
    /// `stream` past it.
    #[doc(hidden)]
    #[inline(always)]
    pub fn apply_next<'a, 's: 'a>(
        &'a mut self,
        part: Part,
        stream: &mut &'s [u8],
    ) -> Result<Option<Rewritten<'a>>, Error> {
        let [key, value] = Part::BOTH.map(|other| Some(if other == part { *stream } else { &[] }));
        let mut lengths = [0; 2];
        let rewritten =
            self.variants.decide(Record::new(key, value), [key, value], &[None, None], Some(&mut lengths))?;
        *stream = &stream[lengths[part]..];
        Ok(rewritten)
    }

    /// Every outcome that a record can have, if only the parts in `present` are not null. The shape of JSON is not
    /// known without a record, so the transforms that read it before a `Conform` are assumed to succeed.
    pub fn outcomes(&self, present: &[Part]) -> Result<Vec<Outcome>, Vec<Finding>> {
        self.explore(present, None).outcomes
    }

    /// Like [`outcomes`](Self::outcomes). Where a topic is named after a record's data, it uses the data that led to
    /// `model`.
    #[doc(hidden)]
    pub fn explore(&self, present: &[Part], model: Option<&Outcome>) -> Exploration {
        self.explore_tree(present, model).1
    }

    /// Like [`explore`](Self::explore), but also returns the tree of questions that it built.
    pub(super) fn explore_tree(&self, present: &[Part], model: Option<&Outcome>) -> (Variant, Exploration) {
        let PlanContext { chain, topic, inputs, .. } = &self.variants.context;
        let mut context = PlanContext::new(chain.clone(), topic, inputs.clone());
        let sources =
            Part::BOTH.map(|part| if present.contains(&part) { inputs[part].source() } else { PartSource::Null });
        let mut variant = Variant::new(Vec::new(), sources);
        let mut findings = Vec::new();
        let mut next = 0;
        while next < variant.nodes.len() {
            if next == MAX_BRANCHES {
                let message = format!(
                    "the predicates and conditions of the transforms combine in too many ways: checking them takes \
                     more than {MAX_BRANCHES} branches"
                );
                findings = vec![Finding::error("limit-exceeded", message, "use fewer predicates and conditions")];
                break;
            }
            variant.build(next, &mut context);
            if let PlanNode::Route(fork) = &variant.nodes[next]
                && let Question::Route(_, example) = &fork.question
            {
                let seen = model.and_then(|model| model.routing.get(KnownAnswers(&fork.answers).routing().len()));
                variant.nodes.push(fork.child(seen.cloned().unwrap_or(Some(example.clone()))));
            }
            if let PlanNode::Refuse(Error::Schema(found)) = &variant.nodes[next] {
                let new: Vec<_> = found.iter().filter(|finding| !findings.contains(*finding)).cloned().collect();
                findings.extend(new);
            }
            next += 1;
        }
        let outcomes = if findings.is_empty() { Ok(context.outcomes.into_vec()) } else { Err(findings) };
        (variant, Exploration { outcomes, usage: context.usage })
    }

    /// What the chain has matched for the records that the plan has been applied to.
    #[doc(hidden)]
    pub fn usage(&self) -> &Usage {
        &self.variants.context.usage
    }
}

impl Variants {
    /// Scans a record and takes it down its variant's tree. If `lengths` is given, other bytes may follow an Avro
    /// datum, and each datum's length is stored there.
    ///
    /// It is inlined, with its callers, as a call would copy the record and the result several times.
    #[inline(always)]
    fn decide<'a>(
        &'a mut self,
        mut record: Record<'a>,
        originals: [Option<&'a [u8]>; 2],
        decoded: &DecodedParts,
        lengths: Option<&mut [usize; 2]>,
    ) -> Result<Option<Rewritten<'a>>, Error> {
        if self.last_parts != Some(Part::BOTH.map(|part| record.part(part).is_some())) {
            self.select_variant(&record, decoded)?;
        }
        let variant = &mut self.all[self.last];
        let whole = lengths.is_none();
        let mut scanned = variant.scan(&record, whole, &mut self.marks)?;
        let mut at = 0;
        loop {
            match &variant.nodes[at] {
                PlanNode::Ask(question, first) => at = first + variant.answer(question, &record, &self.marks),
                PlanNode::Match(test, first) => {
                    at = first + usize::from(test.holds(&record, &self.marks, &mut self.signature)?)
                }
                PlanNode::Route(_) => {
                    at = variant.route(at, &record, &self.marks, &mut self.signature, &mut self.context.outcomes)?
                }
                PlanNode::Stamp(program, next) => {
                    record = program.stamp(record, &self.marks, &mut self.signature)?;
                    at = *next;
                }
                PlanNode::Pending(_) => {
                    variant.build(at, &mut self.context);
                    // The new branch may have opened slots that the last scan did not mark.
                    variant.renew_scanners(&self.context.chain.limits);
                    scanned = variant.scan(&record, whole, &mut self.marks)?;
                }
                _ => break,
            }
        }
        if let Some(lengths) = lengths {
            *lengths = scanned;
        }
        match &variant.nodes[at] {
            PlanNode::Emit(outcome, writers) => {
                Ok(Some(Rewritten { outcome, writers, record, originals, marks: &self.marks }))
            }
            PlanNode::Refuse(error) => Err(error.clone()),
            _ => Ok(None),
        }
    }

    /// Points `last` at the record's variant. JSON that is read by its shape is scanned here.
    fn select_variant(&mut self, record: &Record<'_>, decoded: &DecodedParts) -> Result<(), Error> {
        let parts = Part::BOTH.map(|part| record.part(part).is_some());
        let is_typed = |part: Part| matches!(decoded[part], Some(Decoded::Typed(_)));
        let by_shape = Part::BOTH.map(|part| self.context.reads_by_shape(part) && !is_typed(part));
        let varies = |input: &Input| matches!(input, Input::Unknown | Input::Converter(Converter::Json(..)));
        if by_shape == [false; 2] && !self.context.inputs.iter().any(varies) {
            self.last_parts = Some(parts);
        }
        self.signature.clear();
        let mut shapes = [None, None];
        for part in Part::BOTH {
            self.signature.push(record.part(part).is_some().into());
            if let Some(content) = &decoded[part] {
                content.append_signature(&mut self.signature);
            }
            if by_shape[part]
                && let Some(document) = record.part(part)
            {
                let start = self.signature.len();
                self.shape_scanner
                    .scan(document, &mut self.signature, &mut self.marks[part])
                    .map_err(|reason| Error::Record { part, reason })?;
                shapes[part] = Some(start..self.signature.len());
            }
        }
        if self.all.get(self.last).is_some_and(|variant| variant.signature == self.signature) {
            return Ok(());
        }
        if let Some(known) = self.by_signature.get(&self.signature) {
            self.last = *known;
            return Ok(());
        }
        let [key, value] = Part::BOTH.map(|part| {
            let shape = shapes[part].clone().map(|shape| &self.signature[shape]);
            self.source(part, record, decoded[part].as_ref(), shape)
        });
        // A variant takes only about ten times the size of its schema's text, so that text counts for less than a
        // shape.
        let schema_bytes =
            decoded.iter().map(|content| if let Some(Decoded::Typed(ty)) = content { ty.size / 16 } else { 0 });
        self.add_variant(Variant::new(self.signature.clone(), [key?, value?]), schema_bytes.sum());
        Ok(())
    }

    fn source(
        &self,
        part: Part,
        record: &Record<'_>,
        content: Option<&Decoded>,
        shape: Option<&[u8]>,
    ) -> Result<PartSource, Error> {
        let mut source = match (content, shape, &self.context.inputs[part]) {
            (Some(Decoded::Typed(ty)), ..) => ty.source(),
            (Some(Decoded::Null { has_schema: true }), ..) => PartSource::EmptyEnvelope,
            _ if record.part(part).is_none() => PartSource::Null,
            (_, Some(shape), _) => {
                let layout = shape::layout(shape, &self.context.chain.limits);
                PartSource::Structured(layout.map_err(|reason| Error::Record { part, reason })?)
            }
            // To assume here that the steps succeed would copy a field that should be masked.
            (.., Input::Unknown) => {
                let message = format!("the plan was made for a {part} of unknown shape");
                let remedy = format!("give `Chain::plan` the {part}'s format in place of `Input::Unknown`");
                let finding = Finding::of_kind(FindingKind::WrongFormat, message, remedy);
                return Err(Error::Schema(vec![finding.about(part)]));
            }
            (.., input) => input.source(),
        };
        if let (Some(Decoded::Json { format, .. }), Some(layout)) = (content, source.layout()) {
            layout.read_as = *format;
        }
        Ok(source)
    }

    fn add_variant(&mut self, variant: Variant, schema_bytes: usize) {
        if self.shape_bytes > MAX_SHAPE_BYTES {
            self.all.clear();
            self.by_signature.clear();
            self.shape_bytes = 0;
        }
        self.shape_bytes += variant.signature.len() + schema_bytes;
        self.last = self.all.len();
        self.by_signature.insert(variant.signature.clone(), self.last);
        self.all.push(variant);
    }
}

impl Input {
    fn source(&self) -> PartSource {
        match self {
            Self::Avro(schema) => PartSource::Structured(Layout::avro(schema.clone())),
            Self::Json => PartSource::Structured(Layout::any_json()),
            Self::Converter(converter) => {
                converter.decoded_type().map_or_else(|| Self::Json.source(), |ty| ty.source())
            }
            Self::Unknown => PartSource::Unknown,
            Self::Bytes => PartSource::Opaque,
        }
    }
}
