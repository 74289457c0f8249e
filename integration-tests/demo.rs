//! The demo needs nothing but the binary, and the commands that it prints work.

use crate::support::{Folder, reschema, wait_until};

#[test]
fn the_demo_shows_its_jobs_and_its_servers_take_further_commands() {
    let folder = Folder::new();
    let demo = folder.start("demo --keep");
    wait_until("the demo has printed its commands", || demo.log("out").contains("curl"));
    let shown = demo.log("out").replace("\\\n", " ").replace('\'', "");
    let commands: Vec<_> = shown.lines().filter(|line| line.contains("--bootstrap-server")).collect();
    assert!(!commands.is_empty());
    for command in commands {
        reschema(command.trim().strip_prefix("reschema").unwrap()).expect(0, &["shop-orders"]);
    }
    let finished = demo.signal("INT").expect(
        0,
        &[
            "orders -> com.shop.orders",
            "flat.shop.public.customers-value",
            "after_tier = null",
            "products -> com.shop.Product",
            r#"currency = "EUR""#,
            "reschema proxy --for consumers",
            "page_views                     com.shop.page_views",
        ],
    );
    assert!(!finished.out.contains("(missing)"));
}
