//! The database under a quota, after damage, and from before there were quotas.

use std::path::Path;
use std::time::Duration;

use disk::Disk;
use evidence::engines::SpeechEngine;
use evidence::speech::{Heard, Utterance, Word};
use evidence::{Code, Span, Tile, Time, VideoId};
use proptest::prelude::*;
use redb::{Database, TableDefinition};
use serde_bytes::ByteBuf;
use store::{Class, Store, Table};

const DAY: Duration = Duration::from_secs(86_400);

fn open(folder: &Path, quota: u64) -> Store {
    Store::open(Disk::new(folder.into(), Some(0)), quota).unwrap().unwrap()
}

fn id(number: impl ToString) -> VideoId {
    VideoId(number.to_string())
}

#[test]
fn tiles_are_kept_apart_by_video_and_recipe_and_outlast_the_process_that_held_them() {
    let folder = tempfile::tempdir().unwrap();
    let (store, a, ab) = (open(folder.path(), 1 << 30), id("a"), id("ab"));
    assert!(Store::open(store.disk.clone(), 0).unwrap().is_none());
    for (video, recipe, tile, value) in
        [(&a, "r", 1, 1u8), (&a, "r", 0, 2), (&a, "r2", 0, 3), (&ab, "r", 0, 4), (&a, "r", 7, 5)]
    {
        store.put_tile(video, recipe, Tile(tile), &value).unwrap();
    }
    store.remove_tiles(&a, &[("r".into(), Tile(7))]).unwrap();
    drop(store);
    let store = open(folder.path(), 1 << 30);
    assert_eq!(Vec::from_iter(store.tiles::<u8>(&a, "r", 0..=9).unwrap()), [(Tile(0), 2), (Tile(1), 1)]);
    store.remove_video(&a).unwrap();
    assert_eq!([&a, &ab].map(|video| store.tile(video, "r", Tile(0)).unwrap()), [None, Some(4u8)]);
}

#[test]
fn speech_that_was_stored_before_there_were_tags_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (store, span) = (open(folder.path(), 1 << 30), Span::new(Time::ZERO, Time::secs(2)));
    let words = vec![Word { start: span.start, end: span.end, text: "好".into() }];
    let first_layout = (vec![("zh", 1u32, &words)], vec![span], Vec::<Span>::new(), true, vec![span]);
    store.put_tile(&id("a"), "r", Tile(0), &first_layout).unwrap();
    let utterances = vec![Utterance { language: "zh".into(), engine: SpeechEngine::WhisperBase, words }];
    let heard = Heard { utterances, unclear: vec![span], anti_phase: true, damaged: vec![span], ..Heard::default() };
    assert_eq!(store.tile(&id("a"), "r", Tile(0)).unwrap(), Some(heard));
}

#[test]
fn a_database_from_before_revisions_and_quotas_opens_whole_and_is_counted() {
    let folder = tempfile::tempdir().unwrap();
    let old = Database::create(folder.path().join(store::FILE)).unwrap();
    let write = old.begin_write().unwrap();
    write.open_table(TableDefinition::<&[u8], &[u8]>::new("videos")).unwrap().insert(&b"a"[..], &b"1"[..]).unwrap();
    write
        .open_table(TableDefinition::<(&str, &str, u32), &[u8]>::new("tiles"))
        .unwrap()
        .insert(("a", "r", 0), &[7; 9000][..])
        .unwrap();
    write.commit().unwrap();
    drop(old);
    let store = open(folder.path(), 1 << 30);
    assert_eq!(
        (store.get(Table::Videos, "a").unwrap(), store.tile(&id("a"), "r", Tile(0)).unwrap()),
        (Some(1), Some(7u8))
    );
    assert!(store.usages().unwrap()[0].bytes > 9000 && store.revisions().unwrap().len() == 1);
    assert_eq!(std::fs::read_to_string(folder.path().join("format")).unwrap(), "1\n");
}

#[test]
fn only_what_was_fetched_expires_and_a_dry_run_removes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path(), 1 << 30);
    for (name, class) in
        [("link", Class::Fetched), ("busy", Class::Fetched), ("file", Class::Owned), ("pin", Class::Pinned)]
    {
        store.put(Table::Videos, name, &1).unwrap();
        store.put(Table::Files, format!("/{name}"), &name.to_owned()).unwrap();
        store.classify(&id(name), class).unwrap();
    }
    let _busy = store.hold(&id("busy"));
    std::thread::sleep(Duration::from_millis(20));
    let gone = |retention, is_dry_run| {
        Vec::from_iter(store.clean(1 << 30, retention, is_dry_run).unwrap().into_iter().map(|usage| usage.video.0))
    };
    assert!(gone(DAY, false).is_empty());
    assert_eq!(
        [true, false, false].map(|is_dry_run| gone(Duration::from_millis(5), is_dry_run).concat()),
        ["link", "link", ""]
    );
    assert_eq!(store.keys(Table::Files).unwrap(), [&b"/busy"[..], b"/file", b"/pin"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(6), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::with_cases(8) })]

    /// By what the file really takes of the disk, and not by our own books.
    #[test]
    fn use_never_passes_the_quota(writes in prop::collection::vec((0..40u32, 0..12u32, prop_oneof![1..3000usize, 1..40_000usize, 100_000..300_000usize]), 400)) {
        const QUOTA: u64 = 8 << 20;
        let folder = tempfile::tempdir().unwrap();
        let (store, mut kept) = (open(folder.path(), QUOTA), std::collections::BTreeMap::new());
        store.classify(&id(0), Class::Pinned).unwrap();
        let _in_use = store.hold(&id(1));
        for (video, tile, length) in writes {
            match store.put_tile(&id(video), "r", Tile(tile), &ByteBuf::from(vec![video as u8; length])) {
                Ok(()) => kept.extend((video < 2).then_some(((video, tile), length))),
                Err(fault) => prop_assert_eq!(fault.code, Code::QuotaExceeded),
            }
            prop_assert!(disk::bytes_in(folder.path()) <= QUOTA, "{}", disk::bytes_in(folder.path()));
        }
        prop_assert!(store.usages().unwrap().len() < 40);
        for ((video, tile), length) in kept {
            prop_assert_eq!(store.tile::<ByteBuf>(&id(video), "r", Tile(tile)).unwrap().unwrap().len(), length);
        }
    }
}
