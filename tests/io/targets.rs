//! Target keys, and choosing one from a machine's cards.

use std::path::Path;

use xlatool::backends::target::Target;
use xlatool::backends::target::topology::{Card, cards_in, select};
use xlatool::support::error::Fault;

use crate::common::testdata;

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

fn cards(machine: &str, variables: &[(&str, &str)]) -> Vec<Card> {
    let variable = |name: &str| {
        variables
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, value)| value.to_string())
    };
    cards_in(Path::new(&testdata(&format!("kfd/{machine}"))), variable)
}

#[test]
fn targets_print_canonically() {
    let cases = [
        ("gfx942:xnack-:sramecc+", "gfx942:sramecc+:xnack-"),
        ("amdgcn-amd-amdhsa--GFX90A:xnack+", "gfx90a:xnack+"),
        ("gfx9-4-generic:sramecc-", "gfx9-4-generic:sramecc-"),
        ("sm90a", "sm_90a"),
        ("host", "host"),
    ];
    for (written, canonical) in cases {
        assert_eq!(target(written).to_string(), canonical);
        assert_eq!(target(written), target(canonical));
    }
}

#[test]
fn a_wrong_target_gets_the_valid_choices() {
    let cases = [
        ("gfx1100:xnack+", "gfx1100 has no features"),
        ("gfx900:sramecc+", "takes :xnack+ or :xnack-"),
        ("gfx942:xnack", ":sramecc+ or :sramecc-"),
        ("gfx942:xnack+:xnack-", ":xnack+ or :xnack-"),
        ("gfx943", "gfx942"),
        ("sm_91", "sm_90"),
        ("sm_80a", "from sm_90 on"),
        ("mi300", "gfx942:sramecc+:xnack-"),
    ];
    for (text, choice) in cases {
        let error = text.parse::<Target>().unwrap_err();
        assert!(
            error.fault() == Fault::Usage && error.help().unwrap().contains(choice),
            "{text}: {error:?}"
        );
    }
}

#[test]
fn code_runs_where_its_processor_and_features_fit() {
    let card = target("gfx942:sramecc+:xnack-");
    let runs = |code| target(code).runs_on(card);
    assert_eq!(
        ["gfx942", "gfx942:xnack-", "gfx9-4-generic:sramecc+"].map(runs),
        [true; 3]
    );
    assert_eq!(
        ["gfx942:xnack+", "gfx950", "gfx9-generic", "host"].map(runs),
        [false; 4]
    );
    assert_eq!(
        ["sm_80", "sm_100f", "sm_100a", "sm_120"]
            .map(|code| target(code).runs_on(target("sm_103"))),
        [true, true, false, false]
    );
    assert_eq!(card.reconcile(None).unwrap(), card);
    assert!(
        card.reconcile(Some(target("gfx90a")))
            .unwrap_err()
            .message()
            .contains("gfx942:sramecc+:xnack-")
    );
}

#[test]
fn cards_that_are_alike_give_their_exact_target() {
    let advertised: Vec<_> = cards("two-mi300", &[])[0]
        .advertised()
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        advertised,
        ["gfx942:sramecc+:xnack-", "gfx9-4-generic:sramecc+:xnack-"]
    );
    assert_eq!(
        select(&cards("two-mi300", &[("HSA_XNACK", "1")]), None)
            .unwrap()
            .to_string(),
        "gfx942:sramecc+:xnack+"
    );
}

#[test]
fn different_cards_need_a_choice() {
    let error = select(&cards("mixed", &[]), None).unwrap_err();
    assert_eq!(
        error.message(),
        "the AMD cards differ: 0 is gfx90a:sramecc-:xnack-, 1 is gfx1100, 2 is gfx1500"
    );
    let chosen = |variables: &[_], choice| {
        select(&cards("mixed", variables), choice).map(|key| key.to_string())
    };
    assert_eq!(chosen(&[], Some(1)).unwrap(), "gfx1100");
    assert_eq!(
        chosen(
            &[
                ("ROCR_VISIBLE_DEVICES", "GPU-b2,0"),
                ("HIP_VISIBLE_DEVICES", "0")
            ],
            None
        )
        .unwrap(),
        "gfx1100"
    );
    assert_eq!(
        chosen(&[("HSA_OVERRIDE_GFX_VERSION", "12.0.1")], Some(2)).unwrap(),
        "gfx1201"
    );
    for missing in [
        chosen(&[], Some(2)),
        chosen(&[], Some(3)),
        chosen(&[("HIP_VISIBLE_DEVICES", "-1")], None),
    ] {
        assert_eq!(missing.unwrap_err().fault(), Fault::Environment);
    }
}
