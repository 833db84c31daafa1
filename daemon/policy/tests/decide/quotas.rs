use crate::seeded;
use proptest::prelude::*;
use std::time::Duration;
use toolgate_policy::{Limit, Window};

#[test]
fn a_limit_is_a_count_and_a_unit() {
    assert_eq!(" 10 / Min".parse::<Limit>().unwrap().to_string(), "10/min");
    for bad in ["", "10", "0/min", "-1/min", "1.5/min", "10/week", "99999999999/day"] {
        assert!(bad.parse::<Limit>().is_err(), "{bad}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_period_holds_more_than_the_limit_and_the_wait_is_enough(gaps in prop::collection::vec(0..400_000u64, 1..60)) {
        let (limit, second) = ("5/sec".parse().unwrap(), Duration::from_secs(1));
        let (mut window, mut now, mut passed) = (Window::default(), Duration::ZERO, Vec::new());
        for gap in gaps {
            now += Duration::from_micros(gap % 3 * gap / 2);
            if let Err(wait) = window.charge(limit, now) {
                let recent = passed.iter().filter(|&&then| then + second + second / 1000 > now);
                prop_assert!(recent.count() >= 5 && wait <= second);
                now += wait;
                prop_assert!(window.charge(limit, now).is_ok());
            }
            passed.push(now);
        }
        prop_assert!(passed.windows(6).all(|six| six[5] - six[0] >= second));
        prop_assert!(!window.is_idle(now) && window.is_idle(now + second));
    }
}
