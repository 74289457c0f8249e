//! The commands of `docs/ci.md`, as they stand there.

use reschema_sandbox::RegistryServer;
use reschema_testkit::{bytes, path};

use super::commit;
use crate::support::{Stage, avro};

#[test]
fn the_ci_guide_runs_from_top_to_bottom() {
    let server = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&server.url());
    let guide = std::fs::read_to_string(path("docs/ci.md")).unwrap().replace("\\\n", "");
    let mut commands = guide.lines().filter_map(|line| line.strip_prefix("reschema "));
    let mut next = || {
        let line = commands.next().unwrap().replace("http://localhost:8081", &server.url());
        stage.folder.run(
            &line
                .replace("localhost:9092", &stage.kafka)
                .replace("--against-topic orders", "--against-topic orders-retry"),
        )
    };
    let set_scale = |scale| {
        let script = format!("sed -i 's/decimal(12, .)/decimal(12, {scale})/' src/main/avro/common/money.avdl");
        stage.folder.shell(&script).expect(0, &[]);
    };
    stage.folder.shell(&format!("cp -r '{}'/. .", path("examples/maven").display())).expect(0, &[]);
    commit(&stage.folder, "");

    set_scale(4);
    next().expect(1, &["money.avdl:5: error", "order.avdl:9: error", "Customer.avsc:7: error", "3 errors"]);
    set_scale(2);
    next().expect(0, &["orders-retry-value", "nothing-compared"]);
    next().expect(0, &["would register 4 versions"]);
    next().expect(0, &["Registered 4 versions", "and read each back", "com.shop.common.Money"]);

    let id = stage.registry.version("orders-retry-value", 1).unwrap().unwrap().id;
    stage.create("orders-retry", 1, &[]);
    stage.produce(&[avro("orders-retry", &[0, 0, 0, 0, id as u8], &bytes("02 02 00 06 00 aa 5c 00"))]);
    set_scale(4);
    next().expect(1, &["1 of the 1 records of topic orders-retry would be misread", r#""436.12" is read as "4.3612""#]);
    assert_eq!(commands.next(), None);
}
