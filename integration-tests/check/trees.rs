//! Folders of folders, shared types, and files that move or go.

use std::os::unix::fs::symlink;

use reschema_testkit::record;
use serde_json::{Value, json};

use super::{INT, LONG, commit, findings, git, notices};
use crate::support::Folder;

fn money(scale: u32) -> String {
    record(
        "c.Money",
        &[("amount", &format!(r#"{{"type":"bytes","logicalType":"decimal","precision":9,"scale":{scale}}}"#))],
    )
}

fn order() -> String {
    record("s.Order", &[("total", r#""c.Money""#)])
}

fn report(folder: &Folder, line: &str) -> Value {
    folder.run(&format!("check {line} --format json")).json()
}

#[test]
fn a_break_is_found_in_a_subfolder_and_in_idl_and_other_files_are_named() {
    let folder = Folder::new();
    let write = |root: &str, ty: &str| {
        folder.write(&format!("{root}/top.avsc"), record("Top", &[]));
        folder.write(&format!("{root}/a/b/deep.AVSC"), record("Deep", &[("n", &format!("\"{ty}\""))]));
        folder.write(&format!("{root}/a/idl.avdl"), format!("protocol P {{ record Idl {{ {ty} n; }} }}"));
    };
    write("old", "long");
    write("s", "long");
    commit(&folder, "");
    write("s", "int");
    folder
        .write("s/a/x.proto", "")
        .write("s/.cache/y.avsc", "{")
        .write("s/rpc.avdl", "protocol R {}")
        .write("s/new.avsc", INT);
    symlink("..", folder.path("s/a/up")).unwrap();
    for against in ["old", "git:HEAD"] {
        let report = report(&folder, &format!("s --against {against}"));
        assert_eq!(findings(&report), ["deep type-mismatch n", "idl type-mismatch n"]);
        let passed = [
            ("s/.cache", "hidden-folder"),
            ("s/a/up", "broken-link"),
            ("s/rpc.avdl", "no-types"),
            ("s/a/x.proto", "other-format"),
        ];
        let passed = passed.map(|(file, reason)| json!({ "file": file, "reason": reason }));
        assert_eq!(report["files"], json!({ "read": 5, "compared": 3, "passed_over": passed }));
    }
    folder.run("check s --against old --strict").expect(1, &["Compared 3 of 5 schema files", "s/a/x.proto: not .avsc"]);
    folder.run("check s --against old --format github").expect(1, &["- s/a/x.proto"]);
}

#[test]
fn an_old_schema_is_read_with_the_references_of_its_own_time() {
    let folder = Folder::new();
    for root in ["now", "then"] {
        folder
            .write(&format!("{root}/orders/Order.avsc"), order())
            .write(&format!("{root}/common/Money.avsc"), money(2));
    }
    commit(&folder, "");
    folder.write("now/common/Money.avsc", money(4));
    for line in [
        "now/orders --against git:HEAD --ref now/common",
        "now/orders/Order.avsc --against git:HEAD --ref now/common/Money.avsc",
        "now/orders --against then/orders --ref now/common",
        "now/orders/Order.avsc --against then/orders/Order.avsc --ref now/common",
        "now/orders --against then --ref now/common",
    ] {
        assert_eq!(findings(&report(&folder, line)), ["Order decimal-scale-changed total.amount"], "{line}");
    }
    let both = ["Money decimal-scale-changed amount", "Order decimal-scale-changed total.amount"];
    assert_eq!(findings(&report(&folder, "now --against git:HEAD")), both);
    assert_eq!(findings(&report(&folder, "now --against then --ref now/common")), both);

    // The folder of shared types has another name now.
    std::fs::rename(folder.path("now/common"), folder.path("now/shared")).unwrap();
    assert_eq!(findings(&report(&folder, "now/orders --against git:HEAD --ref now/shared")), both[1..]);
}

#[test]
fn references_that_git_never_had_are_todays_and_that_is_said() {
    let folder = Folder::new();
    let elsewhere = Folder::new();
    commit(folder.write("orders/Order.avsc", order()), "");
    let library = elsewhere.write("Money.avsc", money(2)).path("");
    folder
        .run(&format!("check orders --strict --against git:HEAD --ref {}", library.display()))
        .expect(0, &["unchanged", "Money.avsc. The earlier schemas are read with the current definitions"]);
}

#[test]
fn links_and_submodules_are_followed_as_they_were() {
    let folder = Folder::new();
    folder
        .write("repo/v1/Money.avsc", money(2))
        .write("repo/v2/Money.avsc", money(4))
        .write("repo/s/Order.avsc", order());
    symlink("../v1", folder.path("repo/s/common")).unwrap();
    commit(folder.write("repo/sub/Part.avsc", record("Part", &[("n", LONG)])), "repo/sub");
    commit(folder.write("repo/t/Whole.avsc", record("Whole", &[("part", r#""Part""#)])), "repo");
    std::fs::remove_file(folder.path("repo/s/common")).unwrap();
    symlink("../v2", folder.path("repo/s/common")).unwrap();
    commit(folder.write("repo/sub/Part.avsc", record("Part", &[("n", INT)])), "repo/sub");
    symlink("repo", folder.path("shortcut")).unwrap();

    assert_eq!(findings(&report(&folder, "shortcut/s --against git:HEAD")).len(), 2);
    assert_eq!(findings(&report(&folder, "repo/t --ref repo/sub --against git:HEAD")), ["Whole type-mismatch part.n"]);
    std::fs::remove_dir_all(folder.path("repo/sub/.git")).unwrap();
    folder
        .run("check repo/t --ref repo/sub --against git:HEAD")
        .expect(2, &["the submodule", "repo/sub lacks the commit"]);
}

#[test]
fn a_file_that_is_gone_is_a_warning_and_one_that_has_moved_is_compared() {
    let folder = Folder::new();
    for root in ["old", "s"] {
        folder.write(&format!("{root}/a/Order.avsc"), record("s.Order", &[("n", LONG)]));
        folder.write(&format!("{root}/a/Event.avsc"), record("a.Event", &[])).write(&format!("{root}/keep.avsc"), INT);
    }
    commit(&folder, "");
    std::fs::remove_dir_all(folder.path("s/a")).unwrap();
    folder.write("s/b/Purchase.avsc", record("s.Order", &[("n", INT)])).write("s/b/Event.avsc", record("b.Event", &[]));
    for against in ["old", "git:HEAD"] {
        let report = report(&folder, &format!("s --against {against}"));
        assert_eq!(findings(&report), ["Purchase type-mismatch n"]);
        assert_eq!(notices(&report), ["subject-gone Event"]);
    }
    assert_eq!(findings(&report(&folder, "s/b/Purchase.avsc --against git:HEAD")), ["Purchase type-mismatch n"]);

    folder.write("s/b/Purchase.avsc", record("s.Order", &[("n", LONG)]));
    folder
        .run("check s --against git:HEAD --strict")
        .expect(1, &["HEAD:a/Event.avsc had its schema", "`subject-gone Event .`"]);
    folder
        .write("waivers", "subject-gone Event .")
        .run("check s --against git:HEAD --strict --waivers waivers")
        .expect(0, &["1 waived"]);
    folder.run("check s/keep.avsc --against old --strict").expect(0, &[]);
}

#[test]
fn files_that_are_given_one_by_one_see_each_other_and_namesakes_stay_apart() {
    let folder = Folder::new();
    let write = |root: &str, scale, ty| {
        folder
            .write(&format!("{root}/common/Money.avsc"), money(scale))
            .write(&format!("{root}/orders/Order.avsc"), order());
        folder.write(&format!("{root}/a/Event.avsc"), record("a.Event", &[("n", ty)]));
        folder.write(&format!("{root}/b/Event.avsc"), record("b.Event", &[("n", r#""string""#)]));
    };
    write("old", 2, LONG);
    write("s", 2, LONG);
    commit(&folder, "");
    write("s", 4, INT);
    let expected = |event: &str| {
        [
            &format!("{event} type-mismatch n"),
            "Money decimal-scale-changed amount",
            "Order decimal-scale-changed total.amount",
        ]
        .map(str::to_owned)
    };
    for against in ["git:HEAD", "old", "$(find old -name '*.avsc')"] {
        let script = format!(r#""$0" check $(find s -name '*.avsc' | sort) --format json --against {against}"#);
        assert_eq!(findings(&folder.shell(&script).expect(1, &[]).json()), expected("s/a/Event"), "{against}");
    }
    assert_eq!(findings(&report(&folder, "s --against git:HEAD")), expected("a/Event"));
}

#[test]
fn the_nearest_definition_counts_and_a_guess_is_a_warning() {
    let folder = Folder::new();
    for (team, scale) in [("x", 2), ("y", 4)] {
        folder
            .write(&format!("s/{team}/types/Money.avsc"), money(scale))
            .write(&format!("s/{team}/Order.avsc"), order());
    }
    // A copy inside another type counts after the type's own file, however near it is.
    folder.write("s/x/Copy.avsc", record("Copy", &[("m", &money(7))]));
    commit(&folder, "");
    folder.write("s/x/types/Money.avsc", money(3));
    let found = report(&folder, "s --against git:HEAD");
    assert_eq!(
        findings(&found),
        ["x/Order decimal-scale-changed total.amount", "x/types/Money decimal-scale-changed amount"]
    );
    assert!(notices(&found).is_empty());

    folder.write("s/z/Order.avsc", order());
    assert_eq!(notices(&report(&folder, "s --against git:HEAD")), ["ambiguous-type c.Money"]);
    assert!(notices(&report(&folder, "s --against git:HEAD --ref s/y/types")).is_empty());
}

#[test]
fn files_may_use_each_other_in_a_circle_and_an_old_folder_may_lie_in_the_new() {
    let folder = Folder::new();
    for (root, ty) in [("s/old", LONG), ("s", INT)] {
        folder.write(&format!("{root}/a/A.avsc"), record("A", &[("b", r#"["null","B"]"#)]));
        folder.write(&format!("{root}/b/B.avsc"), record("B", &[("a", r#""A""#), ("n", ty)]));
    }
    assert_eq!(findings(&report(&folder, "s --against s/old")), ["A missing-union-branch b.n", "B type-mismatch n"]);
    folder.write("s/b/B.avsc", record("B", &[("c", r#""C""#)]));
    folder.run("check s --against s/old").expect(1, &["the type `C` is not defined, and s/b/B.avsc uses it on line 1"]);
}

#[test]
fn the_hook_stops_a_commit_that_breaks_a_schema() {
    let folder = Folder::new();
    let definition = std::fs::read_to_string(reschema_testkit::path(".pre-commit-hooks.yaml")).unwrap();
    let value = |key: &str| definition.lines().find_map(|line| line.trim().strip_prefix(key)).unwrap();
    let command = format!("{} {}", value("entry: reschema"), value("args: ").replace(['[', ']', ',', '"'], ""));
    commit(folder.write("main/src/main/avro/a/A.avsc", record("A", &[("n", LONG)])), "main");
    // In a linked work tree, git runs a hook with GIT_DIR set.
    git(&folder, "main", "worktree add -q ../linked");
    folder
        .write("main/.git/hooks/pre-commit", format!("#!/bin/sh\nexec '{}' {command}", env!("CARGO_BIN_EXE_reschema")));
    let try_commit = |ty| {
        folder.write("linked/src/main/avro/a/A.avsc", record("A", &[("n", ty)]));
        folder.shell(
            "chmod +x main/.git/hooks/pre-commit; cd linked; git -c user.name=t -c user.email=t@localhost commit -am x",
        )
    };
    try_commit(INT).expect(1, &["type-mismatch"]);
    try_commit(r#"["null","long"]"#).expect(0, &["Compared 1 of 1"]);
}

#[test]
fn a_checked_folder_that_has_been_renamed_is_compared_with_what_it_was() {
    let folder = Folder::new();
    folder
        .write("a/x/Event.avsc", record("Event", &[("n", LONG)]))
        .write("a/y/Event.avsc", record("Event", &[("n", LONG)]));
    commit(folder.write("a/o.avsc", record("O", &[])).write("a/gone.avsc", INT), "");
    folder.shell("mkdir src; mv a src/b; rm src/b/gone.avsc").expect(0, &[]);
    folder.write("src/b/y/Event.avsc", record("Event", &[("n", INT)])).write("src/b/o.avsc", record("O2", &[]));
    let report = report(&folder, "src/b --against git:HEAD");
    assert_eq!(findings(&report), ["o name-mismatch", "y/Event type-mismatch n"]);
    assert_eq!(notices(&report), ["subject-gone gone"]);
}

#[test]
fn an_old_schema_takes_any_type_of_its_revision_before_todays_and_an_import_of_todays_is_said() {
    let folder = Folder::new();
    commit(folder.write("common/Money.avsc", money(2)).write("s/Order.avsc", order()), "");
    folder.write("shared/Money.avsc", money(4));
    let found = findings(&report(&folder, "s --ref shared --against git:HEAD"));
    assert_eq!(found, ["Order decimal-scale-changed total.amount"]);

    for root in ["new", "old"] {
        folder.write(&format!("{root}/a.avdl"), r#"import schema "../shared/Money.avsc"; record A { c.Money m; }"#);
    }
    folder.run("check new --against old").expect(0, &["no earlier version of shared/Money.avsc"]);
}

#[test]
fn a_pipe_and_an_editors_lock_are_passed_over_and_a_schema_that_leads_nowhere_is_not() {
    let folder = Folder::new();
    folder
        .write("s/a.avsc", INT)
        .write("old/a.avsc", INT)
        .shell("mkfifo s/p.avsc; ln -s me@host 's/.#a.avsc'")
        .expect(0, &[]);
    folder.run("check s --against old --strict").expect(0, &["s/p.avsc", "s/.#a.avsc: a symbolic link that is broken"]);
    symlink("nowhere", folder.path("s/b.avsc")).unwrap();
    folder.run("check s --against old").expect(2, &["could not read s/b.avsc"]);
}
