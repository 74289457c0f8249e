//! Rewrites schemas and data files with the same compiled plans as Kafka's records. It needs no broker.

mod blocks;
mod container;
mod decompress;
mod documents;
mod encoding;
mod output;

use std::io::{BufRead, BufReader, Read, Write};

use reschema_files::text_file::encoding_of;
use reschema_files::{ChainError, FileChain, RewrittenSchema};
use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_transform::{ConfigError, Format, Input, Part, Record};
use reschema_wire::Encoding;

use self::blocks::BlockRewriter;
use self::container::{ContainerHeader, ContainerReader};
use self::documents::Documents;
use self::encoding::Transcoder;
use self::output::OutputForm;
use crate::run::Tally;
use crate::{Error, Job};

/// The remedies that errors about a container file end with.
const DAMAGED: &str = "The file is damaged; get a new copy of it";
const OVER_LIMIT: &str = "If the file is not damaged, raise that limit";

/// Rewrites files that hold the keys, or the values, of one topic.
pub struct FileRewriter<'a> {
    chain: FileChain<'a>,
    /// How JSON documents are read.
    json: Input,
    limits: Limits,
}

/// The result of rewriting a file.
#[derive(Debug)]
pub struct RewrittenFile {
    pub tally: Tally,
    /// Whether the output is JSON, rather than an Avro container.
    pub is_json: bool,
}

impl<'a> FileRewriter<'a> {
    pub fn new(job: &Job, topic: &'a str, part: Part) -> Result<Self, Error> {
        let json = match job.options.encodings[part] {
            Encoding::Converter(converter) if !converter.is_single_value() => Input::Converter(converter),
            _ => Input::Json,
        };
        Ok(Self { json, chain: FileChain::new(&job.chain_for_files(topic)?, topic, part)?, limits: *job.limits() })
    }

    /// Returns the rewritten schema, or `None` if the transforms let no key or value of this schema through.
    pub fn schema(&self, schema: &Schema) -> Result<Option<Schema>, Error> {
        let RewrittenSchema { outcome, usage, .. } = self.chain.rewrite_schema(schema)?;
        self.chain.check_unmatched(&usage)?;
        Ok(outcome.and_then(|outcome| outcome.schema(self.chain.part()).cloned()))
    }

    /// Rewrites an Avro container file or JSON, whichever `input` holds.
    pub fn file(&self, mut input: impl BufRead + Send, output: impl Write + Send) -> Result<RewrittenFile, Error> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start).map_err(read_error)?;
        if start == container::MAGIC {
            self.container(ContainerReader::new(input, self.limits.block_bytes)?, output)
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

    fn container(
        &self,
        reader: ContainerReader<impl BufRead + Send>,
        mut output: impl Write + Send,
    ) -> Result<RewrittenFile, Error> {
        let schema = reader.schema(&self.limits)?;
        self.chain.check_format(Format::Avro)?;
        let RewrittenSchema { outcome, makes_nulls, usage } = self.chain.rewrite(Input::Avro(schema.clone()))?;
        self.chain.check_unmatched(&usage)?;
        let header = reader.header().clone();
        let part = self.chain.part();
        let changed = outcome
            .as_ref()
            .filter(|outcome| outcome.schema_changed(part) || makes_nulls)
            .and_then(|outcome| outcome.schema(part));
        let form = if self.chain.writes_json() {
            OutputForm::Lines
        } else {
            OutputForm::container(header.clone(), changed, makes_nulls)
        };
        output.write_all(&form.start()).map_err(write_error)?;
        let is_json = matches!(form, OutputForm::Lines);
        let rewriter = BlockRewriter { header, part, form, limits: self.limits, empty_records: 0.into() };
        let tally = rewriter.run(|| self.chain.plan(Input::Avro(schema.clone())), reader, output)?;
        Ok(RewrittenFile { tally, is_json })
    }

    fn json(&self, input: impl BufRead, mut output: impl Write) -> Result<RewrittenFile, Error> {
        self.chain.check_format(if let Input::Converter(converter) = self.json {
            Format::Converter(converter)
        } else {
            Format::Json
        })?;
        let form = self.form_for_json()?;
        output.write_all(&form.start()).map_err(write_error)?;
        let mut writer = form.writer(self.chain.part());
        let mut documents = Documents::new(input, self.limits.json_bytes);
        let mut plan = self.chain.plan(self.json.clone());
        let mut tally = Tally::default();
        let mut ready = Vec::new();
        let mut outcomes_seen = 0;
        while let Some((line_number, document)) = documents.next()? {
            let [key, value] = Part::BOTH.map(|part| {
                if part == self.chain.part() {
                    Some(document).filter(|document| document != b"null")
                } else {
                    Some(&[][..])
                }
            });
            let hint = if document.starts_with(b"[{") {
                ". If the array is a list of records, split it with `jq -c '.[]'`"
            } else {
                ""
            };
            let bad = |reason: String| Error::BadFile { place: format!("line {line_number}"), reason: reason + hint };
            let Some(rewritten) = plan.apply(Record::new(key, value)).map_err(|error| bad(error.to_string()))? else {
                tally.filtered += 1;
                continue;
            };
            if rewritten.outcome().index() == outcomes_seen {
                outcomes_seen += 1;
                for warning in rewritten.outcome().warnings() {
                    tracing::warn!("line {line_number}: {warning}");
                }
            }
            writer.write(&rewritten).map_err(bad)?;
            tally.written += 1;
            if writer.is_full() {
                writer.flush(&mut ready)?;
                output.write_all(&ready).map_err(write_error)?;
                ready.clear();
            }
        }
        if tally.read() > 0 {
            self.chain.check_unmatched(plan.usage())?;
        }
        writer.flush(&mut ready)?;
        output.write_all(&ready).and_then(|()| output.flush()).map_err(write_error)?;
        Ok(RewrittenFile { tally, is_json: matches!(form, OutputForm::Lines) })
    }

    /// JSON stays JSON, unless a transform gives it a schema.
    fn form_for_json(&self) -> Result<OutputForm, Error> {
        if !self.chain.may_conform() {
            if self.chain.writes_avro() {
                let why = "an Avro container file has only one schema, but each JSON envelope has its own; add a \
                           Conform transform to give all records one schema";
                return Err(ConfigError::new(format!("target.{}.format", self.chain.part()), why).into());
            }
            return Ok(OutputForm::Lines);
        }
        let RewrittenSchema { outcome, makes_nulls, .. } = self.chain.rewrite(Input::Json)?;
        Ok(match outcome.as_ref().and_then(|outcome| outcome.schema(self.chain.part())) {
            Some(schema) => OutputForm::container(ContainerHeader::new(), Some(schema), makes_nulls),
            None => OutputForm::Lines,
        })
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

fn read_error(source: std::io::Error) -> Error {
    Error::Io { action: "read the input", source }
}

fn write_error(source: std::io::Error) -> Error {
    Error::Io { action: "write the output", source }
}
