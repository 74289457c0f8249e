//! Schemas and files, through the same plans as Kafka's records. No servers.

mod blocks;
mod container;
mod decompress;
mod documents;
mod encoding;

use std::io::{BufRead, BufReader, Read, Write};

use reschema_files::text_file::encoding_of;
use reschema_files::{ChainError, FileChain, RewrittenSchema};
use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Kind, Primitive, Type};
use reschema_schema_model::limits::Limits;
use reschema_transform::{Format, Input, Part, Record};

use self::blocks::Rewrite;
use self::container::Reader;
use self::documents::Documents;
use self::encoding::Transcoder;
use crate::run::Tally;
use crate::{Error, Job};

/// Rewrites files that hold the keys, or the values, of one topic.
pub struct FileRewriter<'a> {
    chain: FileChain<'a>,
    limits: Limits,
}

impl<'a> FileRewriter<'a> {
    pub fn new(job: &Job, topic: &'a str, part: Part) -> Result<Self, Error> {
        Ok(Self { chain: FileChain::new(&job.chain, topic, part)?, limits: *job.limits() })
    }

    /// What a schema becomes; `None` if no datum passes the chain.
    pub fn schema(&self, schema: &Schema) -> Result<Option<Schema>, Error> {
        let RewrittenSchema { outcome, usage, .. } = self.chain.rewrite_schema(schema)?;
        self.chain.check_unmatched(&usage)?;
        Ok(outcome.and_then(|outcome| outcome.schema(self.chain.part()).cloned()))
    }

    /// Rewrites an Avro container file or JSON, whichever `input` holds.
    pub fn file(&self, mut input: impl BufRead, output: impl Write) -> Result<Tally, Error> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start).map_err(read_error)?;
        if start == container::MAGIC {
            self.container(Reader::new(input, self.limits.block_bytes)?, output)
        } else if encoding_of(&start) != encoding_rs::UTF_8 {
            self.json(BufReader::new(Transcoder::new(start.chain(input), encoding_of(&start))), output)
        } else if start.starts_with(&[0x1f, 0x8b]) {
            Err(Error::BadFile {
                place: "byte 0".into(),
                reason: "the file is compressed with gzip; pipe it in with `zcat FILE | reschema file - OUT`".into(),
            })
        } else {
            let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
            self.json(start.chain(input), output)
        }
    }

    fn container(&self, reader: Reader<impl BufRead>, mut output: impl Write) -> Result<Tally, Error> {
        let schema = reader.schema(&self.limits)?;
        let RewrittenSchema { outcome, makes_nulls, usage } = self.chain.rewrite_schema(&schema)?;
        self.chain.check_unmatched(&usage)?;
        let changed = outcome
            .as_ref()
            .filter(|it| it.schema_changed(self.chain.part()) || makes_nulls)
            .and_then(|it| it.schema(self.chain.part()));
        // A file has no tombstones: where the chain makes them, its schema gains a last branch for null.
        let branches = changed.map_or(0, |it| it.graph().root.branches().len());
        let needs_index = makes_nulls && changed.is_some_and(|it| !it.graph().root.is_union());
        let written = if makes_nulls { Some(or_null(changed)) } else { changed.cloned() };
        output.write_all(&reader.header().encode(written.as_ref())).map_err(write_error)?;
        let rewrite = Rewrite {
            header: reader.header().clone(),
            part: self.chain.part(),
            null_index: branches as i64,
            needs_index,
            limits: self.limits,
            empty_records: 0.into(),
        };
        rewrite.run(|| self.chain.plan(Input::Avro(schema.clone())), reader, output)
    }

    fn json(&self, input: impl BufRead, mut output: impl Write) -> Result<Tally, Error> {
        self.chain.check_format(Format::Json)?;
        let mut documents = Documents::new(input, self.limits.json_bytes);
        let mut plan = self.chain.plan(Input::Json);
        let (mut tally, mut line, mut outcomes_seen) = (Tally::default(), Vec::new(), 0);
        while let Some((line_number, document)) = documents.next()? {
            let [key, value] = Part::BOTH.map(|part| {
                if part == self.chain.part() { Some(document).filter(|it| it != b"null") } else { Some(&[][..]) }
            });
            let hint = if document.starts_with(b"[{") {
                ". If the array is a list of records, split it with `jq -c '.[]'`"
            } else {
                ""
            };
            let bad = |error| Error::BadFile { place: format!("line {line_number}"), reason: format!("{error}{hint}") };
            let Some(rewritten) = plan.apply(Record::new(key, value)).map_err(bad)? else {
                tally.filtered += 1;
                continue;
            };
            if rewritten.outcome().index() == outcomes_seen {
                outcomes_seen += 1;
                rewritten.outcome().warnings().iter().for_each(|it| tracing::warn!("line {line_number}: {it}"));
            }
            line.clear();
            if !rewritten.write(self.chain.part(), &mut line).map_err(bad)? {
                line.extend_from_slice(b"null");
            }
            line.push(b'\n');
            output.write_all(&line).map_err(write_error)?;
            tally.written += 1;
        }
        if tally.read() > 0 {
            self.chain.check_unmatched(plan.usage())?;
        }
        output.flush().map_err(write_error).map(|()| tally)
    }
}

impl From<ChainError> for Error {
    fn from(error: ChainError) -> Self {
        match error {
            ChainError::Config(error) => Self::Config(error),
            ChainError::Schema(findings) => Self::Schema(findings),
        }
    }
}

fn or_null(schema: Option<&Schema>) -> Schema {
    let (branches, definitions) =
        schema.map_or((&[][..], Vec::new()), |it| (it.graph().root.branches(), it.graph().definitions.clone()));
    let branches = branches.iter().cloned().chain([Type::from(Primitive::Null)]);
    Schema::from_graph(Graph { root: Kind::Union(branches.collect()).into(), definitions })
}

fn read_error(source: std::io::Error) -> Error {
    Error::Io { action: "read the input", source }
}

fn write_error(source: std::io::Error) -> Error {
    Error::Io { action: "write the output", source }
}
