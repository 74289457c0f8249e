//! What `plan` says of a proxy, and that the proxy then does.

use super::*;
use crate::support::{Stage, assert_shape, assert_snapshot, job_file};

fn codes(findings: &Value) -> Vec<String> {
    let findings = findings.as_array().unwrap().iter();
    findings
        .map(|finding| {
            format!("{} {}", finding["subject"].as_str().unwrap_or("job"), finding["code"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn the_plan_of_a_copy_names_the_proxy_only_where_no_record_changes() {
    let registry = Direct::start();
    let stage = Stage::with_registry(&registry.0.url());
    stage.create("advised", 1, &[]);
    registry.register("advised-key", &address());
    registry.register("advised-value", &orders(&[]));
    let plan = |steps: &[&str], flags: &str| {
        stage.folder.write("job", job_file(steps));
        stage.run(&format!("plan -c job --topics advised {flags}"))
    };
    let advice = |steps: &[&str]| plan(steps, "--to out.advised --format json").json()["proxy"].clone();
    let namespace = "SetSchemaMetadata$Value schema.namespace=com.shop";
    assert_eq!(advice(&[namespace]), json!({ "possible": true, "findings": [] }));
    plan(&[namespace], "").expect(1, &["loop", "`reschema proxy` could do it without a copy"]);
    for steps in
        [&[][..], &["Flatten$Value"], &[namespace, "Filter"], &[namespace, "InsertHeader header=h value.literal=v"]]
    {
        assert_eq!(advice(steps)["possible"], false, "{steps:?}");
    }
    let elsewhere = "--to out.advised --set target.schema.registry.context=.other --format json";
    assert_eq!(plan(&[namespace], elsewhere).json()["proxy"]["possible"], false);

    let renamed = "SetSchemaMetadata$Value schema.name=com.shop.Order";
    assert_eq!(
        codes(&advice(&[renamed, "SetSchemaMetadata$Key schema.namespace=com.shop"])["findings"]),
        ["advised-key proxy-moves-keys", "advised-value proxy-incompatible"]
    );
    // They are not about the copy, so a strict plan of that still passes.
    plan(&[renamed], "--to out.advised --strict").expect(0, &["proxy-incompatible"]);
}

#[test]
fn the_plan_of_a_proxy_needs_no_broker_and_foresees_what_the_registry_does() {
    let registry = Direct::start();
    for subject in ["shop-a-value", "shop-b-value", "stock-value"] {
        registry.register(subject, &orders(&[]));
    }
    registry.call("PUT", "/config/shop-b-value", &json!({ "compatibility": "NONE" })).ok();
    let folder = crate::support::Folder::new();
    let plan = |flags: &str| folder.run(&format!("plan --registry {} {flags}", registry.0.url()));
    let renaming = format!("{SHOP} --set transforms.namespace.schema.name=Order");
    registry.0.take_requests();

    let report = plan(&format!("--for producers {renaming} --format json --export out")).expect(0, &[]).json();
    assert_eq!(codes(&report["findings"]), ["shop-a-value proxy-incompatible"]);
    assert_shape("plan-proxy", &report);
    assert_eq!(folder.list("out"), ["shop-a-value.avsc", "shop-b-value.avsc"]);
    assert_snapshot("proxy.txt", &plan(&format!("--for consumers {renaming} --strict")).expect(1, &[]).out);
    plan("--for consumers --topics shop-a --flatten").expect(1, &["changes-records", "`flatten`"]);
    plan("--for consumers --topics shpo --namespace a").expect(0, &["matches-nothing"]);
    plan(&format!("--for consumers {SHOP} --scan")).expect(2, &["reads no records"]);
    assert!(registry.0.take_requests().iter().all(|request| request.starts_with("GET")));

    let proxy = registry.proxy("producers", &renaming);
    proxy.post("/subjects/shop-a-value/versions", &orders(&[])).expect_error(40901, &[]);
    proxy.post("/subjects/shop-b-value/versions", &orders(&[])).ok();
    let stored = registry.get("/subjects/shop-b-value/versions/2").ok();
    assert_eq!(stored["schema"], report["subjects"][1]["versions"][0]["schema"]);
}
