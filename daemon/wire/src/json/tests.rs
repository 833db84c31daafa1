//! Holds the walks over valid JSON to serde_json.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, value::RawValue};

use super::{Checked, Valid, parse_unique};

/// Valid JSON in many spellings, with few enough keys that some repeat.
fn json() -> impl Strategy<Value = String> {
    let pieces = ["a", "b", "é", "]", "}", ":", ",", " ", "1", "u", "\u{7f}", r#"\""#, r"\\", r"\n", r"\b", r"\f"];
    let odd = [r"\/", r"\u0061", r"\u000a", r"\ud83d", r"\ud83d\ude00"];
    let piece = prop_oneof![30 => prop::sample::select(pieces.to_vec()), 1 => prop::sample::select(odd.to_vec())];
    let string = prop::collection::vec(piece, 0..3).prop_map(|pieces| format!("\"{}\"", pieces.concat())).boxed();
    let words = "true false null 0 -0 -0.0 1.0 1.50 1e2 1E+2 1e999 18446744073709551615 18446744073709551616";
    let leaf = prop_oneof![
        string.clone(),
        prop::sample::select(words.split(' ').collect::<Vec<_>>()).prop_map(String::from),
        any::<i64>().prop_map(|number| number.to_string()),
        prop::num::f64::NORMAL.prop_map(|number| format!("{number:e}")),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        let space = prop::sample::select(vec!["", "", " ", "\r\n\t"]);
        let members = prop::collection::vec((string.clone(), inner), 0..5);
        (members, space, any::<bool>()).prop_map(|(members, space, is_object)| {
            let part = |(key, value)| if is_object { format!("{key}{space}:{space}{value}") } else { value };
            let inside = members.into_iter().map(part).collect::<Vec<_>>().join(&format!("{space},{space}"));
            if is_object { format!("{{{space}{inside}{space}}}") } else { format!("[{space}{inside}{space}]") }
        })
    })
}

fn valid(text: &str) -> Valid<'_> {
    serde_json::from_str::<&RawValue>(text).unwrap().into()
}

fn assert_checked_as_parsed(text: &str) {
    let quick = Checked::of(valid(text)).ok().map(|checked| (checked.compact().to_owned(), checked.into_value()));
    let plain = parse_unique(text.as_bytes()).ok().map(|value: Value| (value.to_string(), value));
    assert_eq!(quick, plain, "{text}");
}

proptest! {
    #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn checking_without_a_tree_agrees_with_the_parser(text in json()) {
        assert_checked_as_parsed(&text);
    }

    #[test]
    fn a_container_splits_into_the_parts_that_it_was_made_of(parts in prop::collection::vec(json(), 0..4), space in "[ \n]?") {
        let array = format!("[{space}{}{space}]", parts.join(&format!("{space},{space}")));
        prop_assert_eq!(valid(&array).parts().map(Valid::text).collect::<Vec<_>>(), parts.clone());
        let members: Vec<_> = parts.iter().map(|part| format!(r#""k\":"{space}:{space}{part}"#)).collect();
        let object = format!("{{{}}}", members.join(","));
        let expected: Vec<_> = parts.iter().map(|part| (r#""k\":""#, part.as_str())).collect();
        prop_assert_eq!(valid(&object).members().map(|(key, value)| (key.text(), value.text())).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn deep_and_wide_values_are_checked_as_parsed() {
    for size in [31, 32, 33, 127, 128, 129] {
        assert_checked_as_parsed(&("[".repeat(size) + &"]".repeat(size)));
        let keys: String = (0..size).map(|key| format!(r#""{key}":0,"#)).collect();
        for last in ["0", "new"] {
            assert_checked_as_parsed(&format!(r#"{{{keys}"{last}":0}}"#));
        }
    }
}
