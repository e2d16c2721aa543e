//! Finding words and quotations: the passages that are indexed, their terms, and how well one answers a query.
//!
//! An index only proposes passages by their terms. Whether and where they match is decided here.

mod query;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub use query::Query;

use crate::record::{Line, Medium};
use crate::tokens::{Token, stem, tokens, tokens_with_numbers};
use crate::{Record, Span, Time, VideoId};

/// In characters. A passage runs on into the next by the longest query, so that every quotation lies whole in one.
const PASSAGE: usize = 1000;
pub const LONGEST_QUERY: usize = 500;
pub const USUAL_HITS: usize = 10;
pub const MOST_HITS: usize = 50;
/// No phrase runs across a longer silence.
const LONGEST_PAUSE: Time = Time::secs(20);
/// A word this long that was read from the screen may be several that lost their spaces.
const RUN_TOGETHER: usize = 12;
/// Such words are indexed by each piece of this many letters.
const PIECE: usize = 4;

/// Lines of one medium that follow one another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    pub video: VideoId,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    /// The same words in the same order. Case, punctuation, spacing, script and the spelling of numbers may differ.
    Exact,
    /// All the telling words, in another form or order.
    AllWords,
    Partial,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub video_id: VideoId,
    /// Where the first matching word is, as nearly as is known.
    pub start: Time,
    pub end: Time,
    pub medium: Medium,
    /// The whole lines that hold the match.
    pub text: String,
    pub closeness: Match,
    /// From 0 to 1.
    pub score: f32,
}

/// `records` are of one video, the preferred first. Each of the others adds what those before it did not examine.
pub fn passages(records: &[Record]) -> Vec<Passage> {
    let mut lines: Vec<Line> = Vec::new();
    for (index, record) in records.iter().enumerate() {
        let is_covered = |line: &Line| {
            records[..index].iter().any(|earlier| {
                let track =
                    if line.medium.is_on_screen() { &earlier.coverage.screen_text } else { &earlier.coverage.speech };
                line.medium != Medium::Caption && track.examined.iter().any(|span| span.contains(line.span.start))
            })
        };
        let known: HashSet<_> = lines.iter().map(|line| (line.span.start, line.text.clone())).collect();
        lines.extend(
            record.lines().filter(|line| !is_covered(line) && !known.contains(&(line.span.start, line.text.clone()))),
        );
    }
    // The two languages of a subtitle each run on from cue to cue.
    let strand =
        |line: &Line| (line.medium, line.medium == Medium::Subtitle && crate::matching::is_mostly_cjk(&line.text));
    lines.sort_by_key(|line| (strand(line), line.span.start));
    let mut passages = Vec::new();
    for mut rest in lines.chunk_by(|a, b| strand(a) == strand(b) && b.span.start - a.span.end <= LONGEST_PAUSE) {
        while !rest.is_empty() {
            let own = lines_holding(rest, PASSAGE);
            let all = own + lines_holding(&rest[own..], LONGEST_QUERY);
            passages.push(Passage { video: records[0].video_id.clone(), lines: rest[..all].to_vec() });
            rest = &rest[if all == rest.len() { all } else { own }..];
        }
    }
    passages
}

fn lines_holding(lines: &[Line], characters: usize) -> usize {
    let mut total = 0;
    let fills = |line: &Line| {
        total += line.text.chars().count();
        total >= characters
    };
    lines.iter().position(fills).map_or(lines.len(), |last| last + 1)
}

impl Passage {
    /// What an index finds it by.
    pub fn terms(&self) -> Vec<String> {
        let words = |read: fn(&str) -> Vec<Token>| Vec::from_iter(self.lines.iter().flat_map(|line| read(&line.text)));
        let (literal, numbered) = (words(tokens), words(tokens_with_numbers));
        let mut terms: Vec<String> = word_terms(&literal).collect();
        terms.extend(numbered.iter().filter(|word| word.value().is_some()).map(|word| word.text.clone()));
        if self.lines[0].medium.is_on_screen() {
            terms.extend(
                literal.iter().filter(|word| word.text.len() >= RUN_TOGETHER).flat_map(|word| pieces(&word.text)),
            );
        }
        terms
    }
}

/// Each word, and each two neighbours as one. The pairs find phrases, Chinese words, and "data base" for "database".
fn word_terms(words: &[Token]) -> impl Iterator<Item = String> {
    let pairs = words.windows(2).map(|pair| stem(&(pair[0].text.clone() + &pair[1].text)).into_owned());
    words.iter().map(|word| stem(&word.text).into_owned()).chain(pairs)
}

fn pieces(word: &str) -> Vec<String> {
    Vec::from_iter(word.chars()).windows(PIECE).map(|piece| format!("#{}", String::from_iter(piece))).collect()
}

/// The best hits, each once, and whether there are more. Every video gets its best hit in before any gets a second
/// that is no closer.
pub fn rank(mut hits: Vec<Hit>, count: usize) -> (Vec<Hit>, bool) {
    /// Beside a good hit, one that scores less than this share of it is noise.
    const WORTH_SHOWING: f32 = 0.6;
    hits.sort_by(|a, b| {
        b.score
            .total_cmp(&a.score)
            .then_with(|| (&a.video_id, a.start, a.medium).cmp(&(&b.video_id, b.start, b.medium)))
    });
    let best = hits.first().map_or(0.0, |hit| hit.score);
    let mut by_video: HashMap<VideoId, Vec<Hit>> = HashMap::new();
    for hit in hits.into_iter().filter(|hit| hit.score >= best * WORTH_SHOWING) {
        let kept = by_video.entry(hit.video_id.clone()).or_default();
        let repeats = |other: &Hit| {
            let (ours, theirs) = (Span::new(hit.start, hit.end), Span::new(other.start, other.end));
            other.medium == hit.medium
                && (other.text.contains(&hit.text) || hit.text.contains(&other.text))
                && (ours == theirs || ours.meets(theirs) || theirs.meets(ours))
        };
        if kept.len() <= count && !kept.iter().any(repeats) {
            kept.push(hit);
        }
    }
    let mut ranked: Vec<(usize, Hit)> = by_video.into_values().flat_map(|hits| hits.into_iter().enumerate()).collect();
    ranked.sort_by(|(place, a), (other_place, b)| {
        let order = |place: usize, hit: &Hit| (hit.closeness == Match::Partial, place > 0);
        order(*place, a)
            .cmp(&order(*other_place, b))
            .then(b.score.total_cmp(&a.score))
            .then_with(|| (place, &a.video_id).cmp(&(other_place, &b.video_id)))
    });
    let more = ranked.len() > count;
    (ranked.into_iter().take(count).map(|(_, hit)| hit).collect(), more)
}

/// The lines of one record that share most with a question, best first.
pub fn most_relevant(record: &Record, question: &str, count: usize) -> Vec<Hit> {
    let Ok(mut query) = Query::asking(question) else { return Vec::new() };
    let passages: Vec<Passage> =
        record.lines().map(|line| Passage { video: record.video_id.clone(), lines: vec![line] }).collect();
    let mut holders: HashMap<String, u64> = HashMap::new();
    for passage in &passages {
        word_terms(&tokens(&passage.lines[0].text)).for_each(|term| *holders.entry(term).or_default() += 1);
    }
    query.weigh(passages.len() as u64, |term| holders.get(term).copied().unwrap_or(0));
    rank(passages.iter().flat_map(|passage| query.hits(passage)).collect(), count).0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passage(medium: Medium, texts: &[&str]) -> Passage {
        let line = |(text, at): (&&str, i64)| Line {
            span: Span::new(Time::secs(at * 5), Time::secs(at * 5 + 4)),
            medium,
            text: text.to_string(),
            word_starts: Vec::new(),
        };
        Passage { video: VideoId("v".into()), lines: texts.iter().zip(0..).map(line).collect() }
    }

    /// Also checks that an index would have proposed the passage.
    fn best(query: &str, passage: &Passage) -> Option<(Match, i64)> {
        let query = Query::new(query).unwrap();
        let hit = rank(query.hits(passage), 1).0.pop()?;
        assert!(query.terms().iter().any(|term| passage.terms().contains(term)), "{hit:?}");
        Some((hit.closeness, hit.start.as_ms() / 1000))
    }

    #[test]
    fn words_are_found_whatever_their_case_spacing_ending_or_script() {
        let said = passage(
            Medium::Speech,
            &[
                "We start the Data Base at nine.",
                "Indexes are rebuilt",
                "every night, in twelve minutes.",
                "统一三国之后這個問題沒有關係",
            ],
        );
        for (query, expected) in [
            ("DATABASE", Some((Match::Exact, 0))),
            ("databases", Some((Match::AllWords, 0))),
            ("indexing", Some((Match::AllWords, 5))),
            ("indexesarerebuilt", Some((Match::Exact, 5))),
            ("“rebuilt every night in 12 minutes”", Some((Match::Exact, 5))),
            ("rebuilt each night in twelve minutes", Some((Match::Partial, 5))),
            ("rebuilt every night in 21 minutes", Some((Match::Partial, 5))),
            ("这个问题", Some((Match::Exact, 15))),
            ("統一", Some((Match::Exact, 15))),
            ("系", Some((Match::Exact, 15))),
            ("这个问题严重吗", Some((Match::Partial, 15))),
            ("art", None),
            ("the zebra", None),
            ("题问", None),
        ] {
            assert_eq!(best(query, &said), expected, "{query}");
        }
        let shown = passage(Medium::Screen, &["Thequickbrownfoxjumps", "Growth 1.5%", "1 2"]);
        assert_eq!(best("brown fox", &shown), Some((Match::Exact, 0)));
        assert_eq!(best("jumping", &shown), Some((Match::AllWords, 0)));
        assert_eq!((best("15", &shown), best("12", &shown)), (None, None));
    }
}
