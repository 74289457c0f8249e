//! `reschema transforms`.

use console::style;
use reschema_transform::internal::{CATALOG, PREDICATES};
use serde_json::json;

use crate::args::ReportFormat;
use crate::error::CommandError;
use crate::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// The format of the list
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    if args.format == ReportFormat::Json {
        let transforms = CATALOG.iter().map(|transform| {
            json!({
                "name": transform.name,
                "per_part": transform.is_per_part(),
                "summary": transform.summary,
                "options": transform.options,
            })
        });
        let predicates =
            PREDICATES.map(|(name, options, summary)| json!({ "name": name, "summary": summary, "options": options }));
        return print(format_args!(
            "{:#}",
            json!({ "transforms": transforms.collect::<Vec<_>>(), "predicates": predicates })
        ));
    }
    let entry = |name: String, summary: &str, options: &[&str]| {
        let options =
            if options.is_empty() { String::new() } else { format!("\n    {}", style(options.join(", ")).dim()) };
        format!("  {}\n    {summary}{options}\n", style(name).bold())
    };
    let transforms = CATALOG.iter().map(|transform| {
        entry(
            format!("{}{}", transform.name, if transform.is_per_part() { "$Key, $Value" } else { "" }),
            transform.summary,
            transform.options,
        )
    });
    let predicates = PREDICATES.map(|(name, options, summary)| entry(name.to_owned(), summary, options));
    print(format_args!(
        "Transforms\n{}\nPredicates\n{}",
        transforms.collect::<String>(),
        predicates.concat().trim_end()
    ))
}
