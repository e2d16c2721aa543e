//! Pins, quotas and retention of what was fetched.

use serde_json::json;

use crate::client::*;
use crate::platforms::*;
use crate::support::*;

#[test]
fn a_pinned_link_and_attachment_outlive_their_sites_their_retention_and_the_database() {
    let (sites, base) = (Platforms::start(), Sandbox::with_base());
    let (pinned, other) = (youtube("mockVideo01"), bilibili("BV1mockSubs1"));
    let record = sites.analyze(&pinned);
    sites.analyze_with(&other, &["--depth", "quick"]);
    sites.publish("files.oaiusercontent.com/clip", base.read("base.mp4"));
    let file = json!({"download_url": "https://files.oaiusercontent.com/clip", "file_id": "file-1"});
    let reply = Client::new(&sites, ERAS[1], None).call(START, json!({"file": file, "depth": "quick"}));
    let attached = reply.head["video_id"].as_str().unwrap();
    for source in [&pinned, attached] {
        sites.stdout(&["pin", source]);
    }
    assert!(sites.stdout(&["cleanup"]).contains("files: 0 (0 B); videos' evidence: 0"));
    sites.configure("retention_days = 0.000000001");
    assert!(sites.stdout(&["cleanup"]).contains("videos' evidence: 1 "));
    assert_eq!(std::fs::read_dir(sites.path("data/fetched")).unwrap().count(), 0);

    std::fs::remove_file(sites.path("data/evidence.redb")).unwrap();
    sites.set("");
    assert_eq!(sites.analyze_with(&pinned, &["--refresh"]), record);
    assert_sentence_at(&sites.analyze_with(attached, &["--refresh"]), 0.0);
    assert_eq!(sites.count("requests"), 0);
}

#[test]
fn a_link_larger_than_the_media_quota_gives_the_same_result_within_it() {
    const QUOTA: u64 = 4_000_000;
    let (roomy, sites, link) = (Platforms::start(), Platforms::start(), youtube("mockVideo01"));
    let expected = roomy.analyze_with(&link, &["--depth", "deep"]);
    assert!(disk::bytes_in(&roomy.path("data/fetched")) > QUOTA);
    sites.configure(&format!("media_quota = {QUOTA}"));
    let record = std::thread::scope(|scope| {
        let analysis = scope.spawn(|| sites.analyze_with(&link, &["--depth", "deep"]));
        eventually("the end", || {
            assert!(disk::bytes_in(&sites.path("data/fetched")) <= QUOTA);
            analysis.is_finished().then_some(())
        });
        analysis.join().unwrap()
    });
    assert_eq!(record, expected);

    sites.publish("files.oaiusercontent.com/large", vec![0; QUOTA as usize + 1]);
    let file = json!({"download_url": "https://files.oaiusercontent.com/large", "file_id": "file-1"});
    assert_eq!(Client::new(&sites, ERAS[1], None).call(START, json!({"file": file})).code(), "resource_limit");
}
