//! Rules that must hold for any input. The seed is fixed, so a failure repeats.

use evidence::engines::SpeechEngine;
use evidence::export::{self, Track};
use evidence::findings::{Findings, Tiles};
use evidence::screen::{Seen, Sighting, fold};
use evidence::search::{self, Match, Query};
use evidence::shots::{Change, Look};
use evidence::speech::{Heard, Utterance, Word};
use evidence::timeline::{Cursor, Timeline};
use evidence::tokens::{tokens, tokens_with_numbers};
use evidence::video::SoundTrack;
use evidence::{Code, Depth, Options, Probe, Record, Rect, Size, Span, Stream, Tile, Time, VideoId, picks};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const DURATION: Time = Time::secs(200);

fn sighting(text: impl Strategy<Value = String>) -> impl Strategy<Value = Sighting> {
    (0..900i64, 1..40i64, text, 0..1000u32, 0..8u32, 0.6..1.0f32, any::<bool>()).prop_map(
        |(start, length, text, x, row, confidence, moving)| {
            let span = Span::new(Time::ms(start * 200), Time::ms((start + length) * 200));
            Sighting { span, text, area: Rect { x, y: row * 90, width: 250, height: 40 }, confidence, moving }
        },
    )
}

fn utterance() -> impl Strategy<Value = Utterance> {
    vec((0..1500i64, 0..900i64, "( [a-z]{1,6}|好)[,.]?"), 1..70).prop_map(|steps| {
        let mut at = Time::ZERO;
        let word = |(pause, length, text): (i64, i64, String)| {
            let start = at + Time::ms(if pause > 1400 { pause } else { 0 });
            at = start + Time::ms(length);
            Word { start, end: at, text }
        };
        Utterance {
            language: "en".into(),
            engine: SpeechEngine::MoonshineBase,
            words: steps.into_iter().map(word).collect(),
        }
    })
}

fn record(heard: Tiles<Heard>, seen: Tiles<Seen>) -> Record {
    let (picture, sound) = (Stream::Present(Size::new(1280, 720)), Stream::Present(SoundTrack { number: 1, of: 1 }));
    let probe = Probe { duration: DURATION, claimed_duration: None, title: None, picture, sound };
    let findings = Findings {
        probe: &probe,
        options: &Options::new(Depth::Standard, None, None).unwrap(),
        captioned: None,
        heard,
        seen,
        frames: None,
        text_reader: "a reader",
        is_quick: false,
        window: None,
    };
    findings.into_record(VideoId("id".into()), "title".into(), "file:///video#t=".into())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn tiles_cover_any_length_without_gap_or_overlap(millis in 1..50_000_000i64) {
        let duration = Time::ms(millis);
        let spans: Vec<Span> = Tile::all(duration).map(|tile| tile.span(duration)).collect();
        prop_assert!(spans.iter().all(|span| Time::ZERO < span.length() && span.length() <= Time::secs(35)));
        prop_assert_eq!(spans.iter().map(|span| span.length()).sum::<Time>(), duration);
        prop_assert_eq!(Span::joined(spans, Time::ZERO), [Span::new(Time::ZERO, duration)]);
    }

    #[test]
    fn folding_does_not_depend_on_order(sightings in vec(sighting("(price|prize|the price) [12]?"), 0..80)) {
        prop_assert_eq!(fold(&sightings), fold(sightings.iter().rev()));
    }

    #[test]
    fn lines_that_differ_in_a_digit_never_merge(numbers in vec(10..99u32, 1..30), look in sighting(Just(String::new()))) {
        let state = |(number, step): (&u32, i64)| {
            let span = Span::new(Time::ms(step * 400), Time::ms(step * 400 + 400));
            Sighting { span, text: format!("The price today is {number} yuan"), confidence: 0.95, ..look.clone() }
        };
        let sightings: Vec<Sighting> = numbers.iter().zip(0..).map(state).collect();
        let lines = fold(&sightings);
        for sighting in &sightings {
            prop_assert!(lines.iter().any(|line| line.text == sighting.text && line.span().contains(sighting.span.start)));
        }
    }

    #[test]
    fn speech_lines_are_short_and_hold_every_word_in_order(utterance in utterance()) {
        let lines = utterance.lines();
        prop_assert!(lines.iter().all(|line| line.span().length() <= Time::secs(12)));
        let words = lines.iter().flat_map(|line| &line.words).map(|word| word.text.as_str());
        prop_assert!(words.eq(utterance.words.iter().map(|word| word.text.trim())));
    }

    #[test]
    fn pages_hold_every_row_once_and_no_text_can_start_a_row(
        utterance in utterance(),
        sightings in vec(sighting("[a-z]{6}(\n## 0:00|\u{1b}|\u{2028}|-->|<b>)?"), 0..60),
        bytes in 0..3000usize,
    ) {
        let heard = Tiles::from([(Tile(0), Ok(Heard { utterances: vec![utterance], ..Heard::default() }))]);
        let record = record(heard, Tiles::from([(Tile(0), Ok(Seen { sightings, ..Seen::default() }))]));
        let rows = |text: &str| -> Vec<String> {
            let body = text.lines().skip_while(|line| !line.starts_with("## "));
            body.filter(|line| !line.starts_with("## ")).map(str::to_owned).collect()
        };
        let (mut paged, mut cursor) = (Vec::new(), Some(Cursor::default()));
        while let Some(from) = cursor {
            let page = Timeline::whole(&record).page(from.to_string().parse().unwrap(), bytes);
            prop_assert!(page.text.len() <= bytes || rows(&page.text).len() == 1);
            paged.extend(rows(&page.text));
            cursor = page.next;
        }
        let whole = Timeline::whole(&record).text();
        prop_assert_eq!(paged, rows(&whole));
        prop_assert!(!whole.contains(['\u{1b}', '\u{2028}']) && !whole.contains("\n## 0:00 ") && !whole.contains("\n## 0:00\n"), "{}", whole);
        let srt = export::srt(&record, Track::ScreenText);
        prop_assert!(srt.matches("-->").count() == srt.matches("\n\n").count() && !srt.contains("<b>"));
        let vtt = export::vtt(&record, Track::ScreenText);
        prop_assert!(vtt.matches("-->").count() + 1 == vtt.matches("\n\n").count() && !vtt.contains('<'));
        let notes = export::markdown(&record, &[]);
        prop_assert!(notes.lines().all(|line| line.starts_with("      ") || !line.contains("<b>")) && !notes.contains("\n## 0:00\n"));
    }

    #[test]
    fn any_run_of_spoken_words_is_found_exactly_and_at_its_time(mut utterance in utterance(), first in 0..70usize, count in 1..13usize) {
        // Long enough to fill several passages.
        utterance.words.iter_mut().for_each(|word| word.text = word.text.replace(' ', " internationally-misunderstood"));
        let run = Vec::from_iter(utterance.words.iter().skip(first % utterance.words.len()).take(count).cloned());
        let record = record(Tiles::from([(Tile(0), Ok(Heard { utterances: vec![utterance], ..Heard::default() }))]), Tiles::new());
        let query = Query::new(&run.iter().map(|word| word.text.to_uppercase()).collect::<String>()).unwrap();
        let passages = search::passages(&[record]);
        let proposed = passages.iter().filter(|passage| passage.terms().iter().any(|term| query.terms().contains(term)));
        let hits = Vec::from_iter(proposed.flat_map(|passage| query.hits(passage)));
        prop_assert!(hits.iter().any(|hit| hit.closeness == Match::Exact && hit.start <= run[0].start && run[0].start <= hit.end));
    }

    #[test]
    fn any_text_is_cut_into_tokens_that_lie_in_it(text in "([0-9]|[.,$%½㍿ 点一二十百万分之這é]|one |point |million |k|th| oh){0,30}") {
        for token in tokens(&text).into_iter().chain(tokens_with_numbers(&text)) {
            prop_assert!(!token.text.is_empty() && text.get(token.source).is_some());
        }
    }

    #[test]
    fn coverage_accounts_for_every_moment_and_claims_only_what_succeeded(states in vec(0..3u8, 7)) {
        let result = |state: u8| if state == 1 { Ok(Seen::default()) } else { Err(Code::ProcessingFailed.because("It broke.")) };
        let seen = Tile::all(DURATION).zip(&states).filter(|(_, state)| **state > 0).map(|(tile, &state)| (tile, result(state)));
        let record = record(Tiles::new(), seen.collect());
        let track = &record.coverage.screen_text;
        for (tile, state) in Tile::all(DURATION).zip(states) {
            let holds = |spans: &Vec<Span>| spans.iter().any(|span| span.contains(tile.start()));
            prop_assert_eq!([&track.pending, &track.examined, &track.failed].map(holds), [0, 1, 2].map(|one| one == state));
        }
        prop_assert_eq!(Timeline::whole(&record).text().contains("FAILED"), !track.failed.is_empty());
    }

    #[test]
    fn shots_tile_the_video_and_a_sheet_spans_it(frames in vec((0..255u8, 0.0..60.0f32), 150), count in 4..48usize) {
        let at = |index: usize| Time::ms(index as i64 * 200);
        let look = |(index, &(level, _)): (usize, &(u8, f32))| Look { at: at(index), signature: vec![level, 255 - level], detail: 0.1 };
        let change = |(index, &(_, step)): (usize, &(u8, f32))| Change { at: at(index), step, spread: 1.0, recalls: None };
        let (looks, changes): (Vec<_>, _) = (frames.iter().enumerate().map(look).collect(), frames.iter().enumerate().map(change).collect());
        let span = Tile(0).span(DURATION);
        let picked = picks::pick(&looks, &[], &[], span, count);
        prop_assert!(picked.len() == count && picked.is_sorted_by(|a, b| a < b));
        prop_assert!(span.parts(count.div_ceil(3)).all(|part| picked.iter().any(|&at| part.contains(at))));

        let shots = record(Tiles::new(), Tiles::from([(Tile(0), Ok(Seen { looks, changes, ..Seen::default() }))])).shots;
        prop_assert!(shots.iter().all(|shot| shot.start < shot.end) && shots.windows(2).all(|pair| pair[0].end == pair[1].start));
        prop_assert_eq!(Span::new(shots[0].start, shots[shots.len() - 1].end), span);
    }
}
