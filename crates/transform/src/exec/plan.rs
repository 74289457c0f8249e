//! Runs a chain on records. The chain itself runs once for each kind of record, on a draft; what it
//! decided is kept as a tree of questions with programs at its leaves.

use foldhash::HashMap;

use super::outcome::OutcomeSet;
use super::variant::{Node, SharedState, Variant};
use crate::config::usage::Usage;
use crate::draft::{Answers, Question, Source};
use crate::finding::FindingKind;
use crate::format::json::scan::ShapeScanner;
use crate::format::json::shape;
use crate::format::layout::Layout;
use crate::format::marks::Marks;
use crate::{Chain, Error, Finding, Input, Outcome, Part, Record, Rewritten};

/// JSON that uses data as keys has no end of shapes. When their total size passes this, all are
/// forgotten; what is kept for a shape is some hundred times its size.
const MAX_SHAPE_BYTES: usize = 128 << 10;
/// The most branches that [`Plan::outcomes`] walks.
const MAX_BRANCHES: usize = 4096;

/// A chain, compiled for one topic and one pair of schemas.
pub struct Plan {
    shared: SharedState,
    variants: Vec<Variant>,
    by_signature: HashMap<Vec<u8>, usize>,
    shape_bytes: usize,
    /// The variant of the last record, which the next most often shares.
    last: usize,
    /// Which of its parts were there, if that alone decides the variant, as it does unless JSON is read by its shape.
    last_parts: Option<[bool; 2]>,
    signature: Vec<u8>,
    marks: [Marks; 2],
    shape_scanner: Box<ShapeScanner>,
}

/// What a plan does to every kind of record, found without a record.
pub struct Exploration {
    /// As from [`Plan::outcomes`].
    pub outcomes: Result<Vec<Outcome>, Vec<Finding>>,
    /// What the chain matched, also where it then dropped or refused the record.
    pub usage: Usage,
}

impl Chain {
    /// Prepares to rewrite records of one topic that share their schemas.
    pub fn plan(&self, topic: &str, key: Input, value: Input) -> Plan {
        Plan::new(self.clone(), topic, [key, value])
    }
}

impl Plan {
    fn new(chain: Chain, topic: &str, inputs: [Input; 2]) -> Self {
        Self {
            shape_scanner: ShapeScanner::new(chain.needs_detailed_shapes(), &chain.limits).into(),
            shared: SharedState {
                chain,
                topic: topic.to_owned(),
                inputs,
                outcomes: OutcomeSet::default(),
                usage: Usage::default(),
            },
            variants: Vec::new(),
            by_signature: HashMap::default(),
            shape_bytes: 0,
            last: 0,
            last_parts: None,
            signature: Vec::new(),
            marks: Default::default(),
        }
    }

    /// Checks a record and decides what becomes of it; `None` if the chain drops it.
    /// Once a record of its kind has been seen, this allocates nothing.
    pub fn apply<'a>(&'a mut self, record: Record<'a>) -> Result<Option<Rewritten<'a>>, Error> {
        self.decide(record, true).map(|(rewritten, _)| rewritten)
    }

    /// Like [`apply`](Self::apply), for Avro datums that lie end to end, as in a container file:
    /// takes the first of `stream` as `part` of a record whose other part is empty, and moves
    /// `stream` past it.
    #[doc(hidden)]
    pub fn apply_next<'a, 's: 'a>(
        &'a mut self,
        part: Part,
        stream: &mut &'s [u8],
    ) -> Result<Option<Rewritten<'a>>, Error> {
        let [key, value] = Part::BOTH.map(|it| Some(if it == part { *stream } else { &[] }));
        let (rewritten, lengths) = self.decide(Record::new(key, value), false)?;
        *stream = &stream[lengths[part]..];
        Ok(rewritten)
    }

    /// Every way in which a record can leave the chain, if it has just the parts in `present`.
    /// JSON has no shape before there is a record, so steps that read it are taken on trust, up to a `Conform`.
    pub fn outcomes(&self, present: &[Part]) -> Result<Vec<Outcome>, Vec<Finding>> {
        self.explore(present, None).outcomes
    }

    /// Like [`outcomes`](Self::outcomes). Where data names the topic, it names it as it did in `model`.
    #[doc(hidden)]
    pub fn explore(&self, present: &[Part], model: Option<&Outcome>) -> Exploration {
        self.explore_tree(present, model).1
    }

    /// Also gives the tree that was built on the way.
    pub(super) fn explore_tree(&self, present: &[Part], model: Option<&Outcome>) -> (Variant, Exploration) {
        let SharedState { chain, topic, inputs, .. } = &self.shared;
        let mut shared = Self::new(chain.clone(), topic, inputs.clone()).shared;
        let sources = Part::BOTH.map(|part| if present.contains(&part) { inputs[part].source() } else { Source::Null });
        let mut variant = Variant::new(Vec::new(), sources);
        let mut findings = Vec::new();
        let mut next = 0;
        while next < variant.nodes.len() {
            if next == MAX_BRANCHES {
                let message = format!("the chain has more than {MAX_BRANCHES} branches that depend on data");
                findings = vec![Finding::error("limit-exceeded", message, "use fewer predicates on headers")];
                break;
            }
            variant.build(next, &mut shared);
            if let Node::Route(fork) = &variant.nodes[next]
                && let Question::Route(_, example) = &fork.question
            {
                let seen = model.and_then(|it| it.routing.get(Answers(&fork.answers).routing().len()));
                variant.nodes.push(fork.child(seen.cloned().unwrap_or(Some(example.clone()))));
            }
            if let Node::Refuse(Error::Schema(found)) = &variant.nodes[next] {
                let new: Vec<_> = found.iter().filter(|it| !findings.contains(*it)).cloned().collect();
                findings.extend(new);
            }
            next += 1;
        }
        let outcomes = if findings.is_empty() { Ok(shared.outcomes.into_vec()) } else { Err(findings) };
        (variant, Exploration { outcomes, usage: shared.usage })
    }

    /// What the chain has matched for the records that the plan has been applied to.
    #[doc(hidden)]
    pub fn usage(&self) -> &Usage {
        &self.shared.usage
    }

    fn decide<'a>(&'a mut self, record: Record<'a>, whole: bool) -> Result<(Option<Rewritten<'a>>, [usize; 2]), Error> {
        self.select_variant(&record)?;
        let variant = &mut self.variants[self.last];
        let mut lengths = variant.scan(&record, whole, &mut self.marks)?;
        let mut at = 0;
        loop {
            match &variant.nodes[at] {
                Node::Ask(question, first) => at = first + variant.answer(question, &record, &self.marks),
                Node::Match(test, first) => {
                    at = first + usize::from(test.holds(&record, &self.marks, &mut self.signature)?)
                }
                Node::Route(_) => {
                    at = variant.route(at, &record, &self.marks, &mut self.signature, &mut self.shared.outcomes)?
                }
                Node::Pending(_) => {
                    variant.build(at, &mut self.shared);
                    // The new branch may have opened slots that the last scan did not mark.
                    variant.renew_scanners(&self.shared.chain.limits);
                    lengths = variant.scan(&record, whole, &mut self.marks)?;
                }
                _ => break,
            }
        }
        match &variant.nodes[at] {
            Node::Emit(outcome, writers) => {
                Ok((Some(Rewritten { outcome, writers, record, marks: &self.marks }), lengths))
            }
            Node::Refuse(error) => Err(error.clone()),
            _ => Ok((None, lengths)),
        }
    }

    /// Points `last` at the record's variant. JSON that is read by its shape is scanned here.
    fn select_variant(&mut self, record: &Record<'_>) -> Result<(), Error> {
        let parts = Part::BOTH.map(|part| record.part(part).is_some());
        if self.last_parts == Some(parts) {
            return Ok(());
        }
        let by_shape = Part::BOTH.map(|part| self.shared.reads_by_shape(part));
        if by_shape == [false; 2] && !self.shared.inputs.iter().any(|input| matches!(input, Input::Unknown)) {
            self.last_parts = Some(parts);
        }
        self.signature.clear();
        let mut shapes = [None, None];
        for part in Part::BOTH {
            self.signature.push(record.part(part).is_some().into());
            if let (true, Some(document)) = (by_shape[part], record.part(part)) {
                let start = self.signature.len();
                self.shape_scanner
                    .scan(document, &mut self.signature, &mut self.marks[part])
                    .map_err(|reason| Error::Record { part, reason })?;
                shapes[part] = Some(start..self.signature.len());
            }
        }
        if self.variants.get(self.last).is_some_and(|variant| variant.signature == self.signature) {
            return Ok(());
        }
        if let Some(known) = self.by_signature.get(&self.signature) {
            self.last = *known;
            return Ok(());
        }
        let [key, value] = Part::BOTH.map(|part| match (shapes[part].clone(), record.part(part)) {
            (Some(shape), _) => shape::layout(&self.signature[shape])
                .map(Source::Structured)
                .map_err(|reason| Error::Record { part, reason }),
            // To take the steps on trust here would let a field that is to be masked through.
            (None, Some(_)) if matches!(self.shared.inputs[part], Input::Unknown) => {
                let message = format!("the plan was made for a {part} of unknown shape");
                let finding = Finding::of_kind(FindingKind::WrongFormat, message, "make a plan for its format");
                Err(Error::Schema(vec![finding.about(part)]))
            }
            (None, Some(_)) => Ok(self.shared.inputs[part].source()),
            (None, None) => Ok(Source::Null),
        });
        self.add_variant(Variant::new(self.signature.clone(), [key?, value?]));
        Ok(())
    }

    fn add_variant(&mut self, variant: Variant) {
        if self.shape_bytes > MAX_SHAPE_BYTES {
            self.variants.clear();
            self.by_signature.clear();
            self.shape_bytes = 0;
        }
        self.shape_bytes += variant.signature.len();
        self.last = self.variants.len();
        self.by_signature.insert(variant.signature.clone(), self.last);
        self.variants.push(variant);
    }
}

impl Input {
    fn source(&self) -> Source {
        match self {
            Self::Avro(schema) => Source::Structured(Layout::avro(schema.clone())),
            Self::Json => Source::Structured(Layout::any_json()),
            Self::Unknown => Source::Unknown,
            Self::Bytes => Source::Opaque,
        }
    }
}
