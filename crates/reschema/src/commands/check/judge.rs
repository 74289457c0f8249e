//! From the arguments to each subject's findings.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_pipeline::Error;
use reschema_pipeline::check::rules::{CHAIN_FAILS, Weight};
use reschema_pipeline::check::{self, Earlier, Violation};
use reschema_pipeline::file::rewrite_subject;
use reschema_schema_model::{Level, Schema};
use reschema_wire::Registry;

use super::baseline::{self, Baseline, History, Wanted};
use super::{Args, Checked, Found, Rules};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::schema_files::{self, Library, SchemaFile, stem};
use crate::terminal::count;

/// A file of NEW, after the chain.
struct Candidate {
    file: PathBuf,
    stem: String,
    subject: String,
    schema: Result<Schema, Vec<Found>>,
}

pub(super) fn all(args: &Args, loaded: &LoadedJob) -> Result<Vec<Checked>, Failure> {
    let baseline = Baseline::new(&args.against, &loaded.job)?;
    let files = args.new.iter().map(|it| schema_files::expand(it)).collect::<Result<Vec<_>, _>>()?.concat();
    match &baseline {
        Baseline::Registry(registry) if args.new.is_empty() => return audit(args, registry),
        _ if args.new.is_empty() => {
            return Err(Failure::Unable(
                "name the new schemas before --against; only a registry can be audited without them".into(),
            ));
        }
        _ if files.is_empty() => return Err(Failure::Unable("there is no .avsc file to check in the folder".into())),
        _ if files.len() > 1 && args.subject.is_some() => {
            return Err(Failure::Unable("--subject needs a single file".into()));
        }
        _ => {}
    }
    let library = Library::read(&args.references)?;
    let parsed = read_new(args, &files, &baseline, library.clone())?;
    let candidates = files
        .into_iter()
        .zip(parsed)
        .map(|(file, parsed)| candidate(args, loaded, file, parsed))
        .collect::<Result<Vec<_>, _>>()?;
    let wanted: Vec<_> =
        candidates.iter().map(|it| Wanted { file: &it.file, names: [&it.subject, &it.stem] }).collect();
    let histories = baseline.histories(&wanted, &library)?;
    Ok(candidates.into_iter().zip(histories).map(|(candidate, history)| judge(args, candidate, history)).collect())
}

/// Types that no file defines are looked for in the registry.
fn read_new(
    args: &Args,
    files: &[PathBuf],
    baseline: &Baseline,
    mut library: Library,
) -> Result<Vec<SchemaFile>, Failure> {
    let old: Vec<_> = args.against.iter().map(PathBuf::from).collect();
    let mut sought = HashSet::new();
    loop {
        let parsed = library.read_files(files, &old)?;
        let Baseline::Registry(registry) = baseline else { return Ok(parsed) };
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (file, name) in files
            .iter()
            .zip(&parsed)
            .filter_map(|(file, it)| Some((file, it.parsed.as_ref().err()?.undefined.clone()?)))
        {
            users.entry(name).or_default().push(args.subject.clone().unwrap_or_else(|| stem(file)));
        }
        users.retain(|name, _| sought.insert(name.clone()));
        if users.is_empty() {
            return Ok(parsed);
        }
        for (name, users) in users {
            baseline::supplier(registry, &name, &users)?.iter().for_each(|it| library.keep(it, |kept| *kept == name));
        }
    }
}

fn candidate(args: &Args, loaded: &LoadedJob, file: PathBuf, read: SchemaFile) -> Result<Candidate, Failure> {
    let stem = stem(&file);
    let own = args.subject.clone().unwrap_or_else(|| stem.clone());
    let (subject, schema) = match read.parsed.map(|it| rewrite_subject(&loaded.job, &own, &it)) {
        Ok(Ok((subject, schema))) => (args.subject.clone().unwrap_or(subject), Ok(schema)),
        Ok(Err(Error::Schema(findings))) => {
            let errors = findings.iter().filter(|it| it.is_error());
            (own, Err(found(errors.map(|it| Violation::new(CHAIN_FAILS, it.message(), it.remedy())), &read.label)))
        }
        Ok(Err(error)) => return Err(loaded.failure(error)),
        Err(error) => (own, Err(vec![baseline::unreadable(read.label, &error)])),
    };
    Ok(Candidate { file, stem, subject, schema })
}

fn judge(args: &Args, Candidate { file, subject, schema, .. }: Candidate, history: History) -> Checked {
    let mut checked = blank(args, subject, Some(&file), &history);
    let History { versions, unreadable, .. } = history;
    checked.findings = unreadable;
    let schema = match schema {
        Ok(schema) => schema,
        Err(findings) => {
            checked.findings.extend(findings);
            return Checked { status: "unreadable", ..checked };
        }
    };
    let text = schema.to_string();
    let twin = versions.iter().rposition(|it| it.schema.to_string() == text);
    let mut violations = compare(args, &schema, &versions, checked.level);
    // A registry takes a version that it has without looking at it again.
    match twin {
        Some(at) if at + 1 == versions.len() => violations.clear(),
        Some(_) if args.rules == Rules::Registry => violations.clear(),
        Some(_) => violations = compare(args, &schema, &versions, Level::None),
        None => violations.extend(check::flaws(&schema)),
    }
    checked.status = match twin {
        Some(at) if at + 1 == versions.len() => "unchanged",
        None if versions.is_empty() && checked.findings.is_empty() => "new",
        _ => "changed",
    };
    checked.findings.extend(found(violations, &file.display().to_string()));
    checked.findings.sort_by_key(|it| (it.violation.rule.weight == Weight::Warning, it.violation.line));
    checked
}

fn audit(args: &Args, registry: &Registry) -> Result<Vec<Checked>, Failure> {
    let subjects = args.subject.clone().map_or_else(|| all_subjects(registry), |it| Ok(vec![it]))?;
    let histories = baseline::registered(registry, &subjects.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut all = Vec::new();
    for (subject, history) in subjects.into_iter().zip(histories) {
        if history.is_foreign {
            tracing::info!("{subject} is not Avro, and is passed over");
            continue;
        }
        let mut checked = blank(args, subject, None, &history);
        let History { versions, unreadable, .. } = history;
        checked.status = if versions.is_empty() && unreadable.is_empty() { "new" } else { "audited" };
        (checked.levels_met, checked.findings) = (check::levels_met(&versions), unreadable);
        for (at, Earlier { label, schema }) in versions.iter().enumerate() {
            checked.findings.extend(found(compare(args, schema, &versions[..at], checked.level), label));
        }
        all.push(checked);
    }
    Ok(all)
}

fn all_subjects(registry: &Registry) -> Result<Vec<String>, Failure> {
    let listed = registry.list_subjects(false)?;
    if let Some(finding) = listed.cut_warning() {
        tracing::warn!("{finding}");
    }
    if !listed.elsewhere.is_empty() {
        let others = count(listed.elsewhere.len(), "subject");
        tracing::warn!("the audit leaves out {others} in other contexts; end the URL with /contexts/NAME for those");
    }
    Ok(listed.own)
}

fn compare(args: &Args, new: &Schema, history: &[Earlier], level: Level) -> Vec<Violation> {
    if args.rules == Rules::Safe {
        check::violations(new, history, level)
    } else {
        check::refusals(new, history, level)
    }
}

fn blank(args: &Args, subject: String, file: Option<&Path>, history: &History) -> Checked {
    let (level, level_source) =
        args.level.map(|it| (it, "flag")).or(history.level).unwrap_or((Level::Backward, "default"));
    Checked {
        subject,
        file: file.map(Path::to_owned),
        level,
        level_source,
        status: "new",
        levels_met: Vec::new(),
        findings: Vec::new(),
    }
}

fn found(violations: impl IntoIterator<Item = Violation>, place: &str) -> Vec<Found> {
    violations.into_iter().map(|violation| Found { violation, place: place.to_owned(), is_waived: false }).collect()
}
