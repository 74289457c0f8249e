//! What scripts and job files rely on. A snapshot here may gain lines, and must never lose one.

use std::collections::BTreeMap;

use reschema_pipeline::{Isolated, Job};
use reschema_testkit::path;

use serde_json::json;

use crate::support::{Folder, assert_shape, assert_snapshot, reschema};

fn commands() -> Vec<String> {
    let of_registry = commands_of("registry").into_iter().map(|name| format!("registry {name}"));
    commands_of("").into_iter().chain(of_registry).collect()
}

fn commands_of(command: &str) -> Vec<String> {
    let help = reschema(&format!("{command} --help")).expect(0, &[]).out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names.filter(|command_name| *command_name != "help").map(str::to_owned).collect()
}

#[test]
fn flags_stay_and_every_help_ends_with_an_example() {
    let mut flags = String::new();
    for command in commands() {
        let help = reschema(&format!("{command} -h")).expect(0, &[]).out;
        let (usage, example) = help.split_once("Example:").unwrap();
        assert!(example.contains(&format!("reschema {command}")), "{help}");
        let options =
            usage.lines().filter(|line| ["  -", "      --", "  <"].iter().any(|start| line.starts_with(start)));
        flags.extend(options.map(|option| format!("{command} {}\n", option.trim().split("  ").next().unwrap())));
    }
    assert_snapshot("flags.txt", &flags);
}

#[test]
fn job_keys_and_the_options_of_transforms_stay() {
    let job = Job::new(BTreeMap::new(), &Isolated).unwrap();
    assert_snapshot("job-keys.txt", &job.known_keys().map(|key| format!("{key}\n")).collect::<String>());

    let listed = reschema("transforms --format json").expect(0, &[]).json();
    let entries = ["transforms", "predicates"].iter().flat_map(|group| listed[group].as_array().unwrap());
    // A line never changes, so options that came later have a line of their own.
    let later = [("TimestampConverter", "fields"), ("TimestampConverter", "target.precision")];
    let mut lines = String::new();
    for entry in entries {
        let options = entry["options"].as_array().unwrap().iter().map(|option| option.as_str().unwrap());
        let (added, first): (Vec<_>, Vec<_>) =
            options.partition(|option| later.contains(&(entry["name"].as_str().unwrap(), option)));
        lines += &format!("{} {}\n", entry["name"], json!(first));
        lines.extend(added.iter().map(|option| format!("{} {}\n", entry["name"], json!([option]))));
    }
    assert_snapshot("options.txt", &lines);
    assert_shape("transforms", &listed);
}

#[test]
fn the_manual_has_every_limit_with_its_default() {
    let manual = std::fs::read_to_string(path("docs/limits.md")).unwrap();
    for limit in reschema_schema_model::limits::Limits::default().all_mut() {
        assert!(manual.contains(&format!("| `{}` | {} |", limit.key, limit.value)), "{limit}");
    }
}

#[test]
fn there_are_completions_and_a_man_page_for_every_command() {
    let folder = Folder::new();
    folder.shell(r#"source <("$0" completions bash) && complete -p reschema"#).expect(0, &["_reschema"]);
    folder.run("man pages").expect(0, &[]);
    for command in commands() {
        assert!(folder.list("pages").contains(&format!("reschema-{}.1", command.replace(' ', "-"))));
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly_and_a_pipe_gets_no_colour() {
    let folder = Folder::new();
    let finished =
        folder.write("in", "{\"a\":{\"b\":1}}\n".repeat(100_000)).shell(r#""$0" file --flatten in - | head -1"#);
    assert_eq!((finished.status, &*finished.out, &*finished.err), (Some(0), "{\"a.b\":1}\n", ""));

    let is_coloured = |script| folder.shell(script).expect(0, &["Flatten"]).out.contains('\u{1b}');
    assert!(!is_coloured(r#""$0" transforms"#) && is_coloured(r#"CLICOLOR_FORCE=1 "$0" transforms"#));
}
