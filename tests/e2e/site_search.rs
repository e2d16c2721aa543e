//! `search_videos` and `doctor --live`.

use serde_json::{Value, json};

use crate::platforms::*;

const FIND: &str = "search_videos";

#[test]
fn both_sites_give_verified_results_to_which_dates_order_and_language_apply() {
    let sites = Platforms::start();
    let mut client = sites.client();
    let found = client.call(FIND, json!({"query": "-cats & <dogs>", "max_results": 4}));
    assert_eq!(found.each("results", "video_id"), ["mockVideo01", "BV1mockVid11", "mockVideo02", "BV1mockVid12"]);
    assert_eq!(found.each("results", "title")[..2], ["Mock video 1", "模拟视频 1"]);
    assert_eq!(found.each("results", "published_at"), ["2025-03-01T12:00:00Z"; 4]);
    assert_eq!(
        (sites.requests("/watch").len(), sites.requests("playurl").len(), sites.count("media_requests")),
        (2, 2, 0)
    );
    sites.set("");
    client.open(found.head["results"][0]["url"].as_str().unwrap());
    assert!(sites.requests("/watch").is_empty());

    let mut ids = |mut arguments: Value| {
        arguments["query"] = json!("cats");
        client.call(FIND, arguments).each("results", "video_id")
    };
    assert_eq!(ids(json!({"sort": "recent", "max_results": 2})), ["mockAutoCap", "BV1mockSubs1"]);
    assert_eq!(ids(json!({"published_after": "2025-09-01", "published_before": "2025-09-01"})), ["BV1mockSubs1"]);
    assert_eq!(ids(json!({"published_after": "2025-09-01T20:00:01+08:00"})), ["mockAutoCap"]);
    let all = ids(json!({"platforms": ["youtube"], "max_results": 20}));
    assert!(all.contains(&json!("mockNeedsJs")) && !all.contains(&json!("mockLive000")), "{all:?}");
    // The one video that names no language.
    assert_eq!(ids(json!({"platforms": ["youtube"], "language": "de-DE"})), ["mockNoCaps0"]);

    let nothing = client.call(FIND, json!({"query": "nothing"}));
    assert_eq!((&nothing.head["results"], &nothing.head["warnings"]), (&json!([]), &json!([])));
    for bad in [
        json!({"query": " "}),
        json!({"query": "a", "max_results": 21}),
        json!({"query": "a", "platforms": ["vimeo"]}),
        json!({"query": "a", "published_after": "last week"}),
        json!({"query": "a", "published_after": "2026-01-02", "published_before": "2026-01-01"}),
    ] {
        assert_eq!(client.call(FIND, bad).code(), "invalid_argument");
    }
}

#[test]
fn one_site_failing_leaves_the_others_results_and_both_failing_is_no_empty_list() {
    let sites = Platforms::start();
    let mut client = sites.client();
    for _ in 0..3 {
        client.call("workspace", json!({"source": bilibili("BV1mockBot11")}));
    }
    let found = client.call(FIND, json!({"query": "cats", "max_results": 2}));
    assert_eq!(found.each("results", "video_id"), ["mockVideo01", "mockVideo02"]);
    assert!(found.head["warnings"][0].as_str().unwrap().starts_with("bot_check: Results from Bilibili are missing"));
    sites.set("api_429=-1");
    assert_eq!(client.call(FIND, json!({"query": "cats"})).code(), "rate_limited");
}

#[test]
fn doctor_records_what_the_sites_did_and_never_calls_a_block_a_pass() {
    let sites = Platforms::start();
    let outcomes = |live: &[&str]| {
        let output = sites.command(&["doctor", "--json"]).args(live).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(report["checks"].as_array().unwrap()[..4].iter().all(|check| check["outcome"] == "passed"), "{report}");
        let row = |check: &Value| {
            assert!(check["at"].as_str().unwrap().ends_with('Z'));
            format!("{} {}", check["outcome"].as_str().unwrap(), check["error_code"].as_str().unwrap_or("-"))
        };
        (Vec::from_iter(report["sites"].as_array().unwrap().iter().map(row)), output.status.success())
    };
    assert_eq!((outcomes(&[]), sites.count("requests")), ((vec![], true), 0));
    assert_eq!(outcomes(&["--live"]), (vec!["passed -".to_owned(); 10], true));
    sites.set("media_403=-1&empty_captions=-1");
    let (rows, is_well) = outcomes(&["--live"]);
    assert!(!is_well && [2, 3, 7].iter().all(|&step| rows[step] == "failed unavailable"), "{rows:?}");
    sites.set("api_429=-1");
    let (rows, is_well) = outcomes(&["--live"]);
    assert_eq!(
        (&rows[..2], &rows[5..], is_well),
        (&["blocked rate_limited".to_owned(), "skipped -".to_owned()][..], &rows[..5], false)
    );
    sites.set("");
    assert!(
        sites.stdout(&["doctor"]).contains("blocked  Bilibili search: Bilibili is limiting")
            && sites.count("requests") == 0
    );
}
