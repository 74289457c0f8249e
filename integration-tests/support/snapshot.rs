//! Text that must not change unnoticed.

use reschema_testkit::path;

/// `UPDATE_SNAPSHOTS=1` accepts the new text.
#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let file = path("integration-tests/snapshots").join(name);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == text, "{name} differs:\n{text}");
}

/// Pins the members of a JSON report, and the kind of each value.
#[track_caller]
pub fn assert_shape(name: &str, report: &serde_json::Value) {
    fn walk(at: &str, value: &serde_json::Value) -> Vec<String> {
        use serde_json::Value::{Array, Bool, Null, Number, Object, String};
        let kind = match value {
            Object(members) => {
                return members.iter().flat_map(|(name, member)| walk(&format!("{at}.{name}"), member)).collect();
            }
            Array(items) if !items.is_empty() => {
                return items.iter().flat_map(|item| walk(&format!("{at}[]"), item)).collect();
            }
            Array(_) => "list",
            Null => "null",
            Bool(_) => "boolean",
            Number(_) => "number",
            String(_) => "text",
        };
        vec![format!("{at} {kind}\n")]
    }
    let lines: std::collections::BTreeSet<_> = walk("", report).into_iter().collect();
    assert_snapshot(&format!("report-{name}.txt"), &lines.into_iter().collect::<String>());
}
