//! Records that the scanner takes in one loop, and what sends it back to go field by field.

use reschema_testkit::record;

use super::*;

fn order() -> String {
    let address = record("Addr", &[("city", TEXT), ("zip", &optional(INT))]);
    record("Order", &[("id", INT), ("ship", &optional(&address)), ("qty", INT)])
}

#[test]
fn a_union_index_may_be_longer_than_it_need_be() {
    assert_body(&[FLAT], &order(), "02 02 0261 0206 04", "02 02 0261 0206 04");
    assert_body(&[FLAT], &order(), "02 8200 0261 0206 04", "02 02 0261 0206 04");
    assert_body(&[FLAT], &order(), "02 8000 04", "02 00 00 04");
}

#[test]
fn a_fault_in_a_nested_record_names_its_field() {
    for (datum, fault) in [
        ("02 04 04", "at byte 1 of the Avro data, in `ship`, a union index"),
        ("02 02 7e61", "at byte 2 of the Avro data, in `ship.city`, a length"),
        ("02 02 0261 02 ffffffff7f 04", "at byte 5 of the Avro data, in `ship.zip`, an int"),
    ] {
        for step in [FLAT, "ExtractField$Value field=qty"] {
            assert_has(&value(&mut plan(&[step], &order()), &bytes(datum)).unwrap_err().to_string(), fault);
        }
    }
}

#[test]
fn a_record_that_no_step_opens_ends_after_its_last_field_however_many_it_has() {
    let steps = ["ReplaceField$Value include=ship"];
    for (datum, ship) in [("02 02 0261 00 04", "02 0261 00"), ("02 02 0261 0206 04", "02 0261 0206")] {
        assert_body(&steps, &order(), datum, ship);
    }
    for width in [1, 32, 33, 300] {
        let names: Vec<_> = (0..width).map(|index| format!("f{index}")).collect();
        let wide = record("Wide", &names.iter().map(|name| (name.as_str(), INT)).collect::<Vec<_>>());
        let schema = record("R", &[("wide", &optional(&wide)), ("qty", INT)]);
        for datum in ["00 04".to_owned(), format!("02 {} 04", "06".repeat(width))] {
            assert_body(&["ExtractField$Value field=qty"], &schema, &datum, "04");
        }
    }
}
