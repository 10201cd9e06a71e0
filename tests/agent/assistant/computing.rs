//! `calculate` and `get_date`.

use serde_json::json;

use super::{check, run};
use crate::support::Project;

#[test]
fn sums_are_exact() {
    let cases = [
        ("0.1 + 0.2", "0.3"),
        ("2^100", "1267650600228229401496703205376"),
        ("15% of 240", "36"),
        ("240 * 15%", "36 (that is, 3600%)"),
        ("200 * (1 + 15%)", "230"),
        ("（1,200＋34）×2 =", "2468"),
        ("200 + 15%", "200.15"),
        ("5 GiB to MB", "5368.70912 MB"),
        ("100 °C to °F", "212 °F"),
        ("10/3 to 2 dp", "approx. 3.33"),
    ];
    let calls = cases.map(|(expression, _)| ("calculate", json!({ "expression": expression })));
    let results = run(&Project::new(), &[], &[], &calls).results();
    assert_eq!(results, cases.map(|(_, result)| (result.to_owned(), false)));
}

#[test]
fn what_cannot_be_calculated_is_an_error_and_the_run_goes_on() {
    let (long, deep) = ("1+".repeat(600), "(".repeat(990) + "1/0");
    let cases = [
        ("1/0", "division by zero"),
        ("open('note.txt')", "Cannot calculate"),
        ("f = x: f x; f 1", "no variables"),
        ("9^9^9", "time limit"),
        ("10^4100", "limit"),
        ("", "nothing to calculate"),
        (&long, "1000 characters"),
        (&deep, "Cannot calculate"),
    ];
    let calls = cases.map(|(expression, _)| ("calculate", json!({ "expression": expression })));
    let results = run(&Project::new(), &[], &[], &calls).results();
    for (at, (_, part)) in cases.iter().enumerate() {
        check(&results[at], true, part);
    }
}

#[test]
fn dates_follow_the_calendar_and_the_zone() {
    let cases = [
        (json!({}), false, "+09:00"),
        (
            json!({ "date": "2024-01-31", "add": "1 Month" }),
            false,
            "2024-02-29 00:00:00 +09:00, Thursday",
        ),
        (json!({ "date": "2026-01-01", "add": "-2 weeks 1 day" }), false, "2025-12-17"),
        (
            json!({ "date": "2026-03-07 12:00", "add": "1 day", "zone": "america/new york" }),
            false,
            "2026-03-08 12:00:00 -04:00",
        ),
        (
            json!({ "date": "2026-03-07 12:00", "add": "24 hours", "zone": "America/New_York" }),
            false,
            "2026-03-08 13:00:00",
        ),
        (
            json!({ "date": "2026-07-01T09:00[Europe/Paris]", "zone": "Asia/Shanghai" }),
            false,
            "15:00:00 +08:00",
        ),
        (
            json!({ "date": "2026-01-01T00:00Z", "zone": "UTC-3:30" }),
            false,
            "2025-12-31 20:30:00 -03:30",
        ),
        (json!({ "date": "2024-01-01", "until": "2025-03-02" }), false, "426 calendar days"),
        (json!({ "date": "2026-02-30" }), true, "Not a date"),
        (json!({ "zone": "Mars/Base" }), true, "not a time zone"),
        (json!({ "add": "soon" }), true, "not a length of time"),
        (json!({ "add": "9000 years" }), true, "out of range"),
    ];
    let calls = cases.clone().map(|(args, ..)| ("get_date", args));
    let results = run(&Project::new(), &[("TZ", "Asia/Tokyo")], &[], &calls).results();
    for (at, (_, fails, part)) in cases.iter().enumerate() {
        check(&results[at], *fails, part);
    }
}
