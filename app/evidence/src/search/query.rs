//! A query, and where a passage matches it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Hit, LONGEST_QUERY, Match, PIECE, Passage, RUN_TOGETHER, pieces, word_terms};
use crate::tokens::{Token, stem, tokens, tokens_with_numbers};
use crate::{Code, Fault};

/// How much a stop word counts, beside the same word if it told something.
const STOP_WEIGHT: f32 = 0.1;
/// The share of a score that depends on the words being in the query's order.
const ORDER: f32 = 0.2;
/// An exact match scores 1, and no other more than this.
const BEST_INEXACT: f32 = 0.95;

#[derive(Clone)]
pub struct Query {
    /// As written, and with its numbers in digits if it has any.
    readings: Vec<Reading>,
    /// The share of the query's weight without which a passage does not match at all.
    least_share: f32,
}

#[derive(Clone)]
struct Reading {
    read: fn(&str) -> Vec<Token>,
    words: Vec<Token>,
    units: Vec<Unit>,
}

/// What is looked for by itself: a word, or two Chinese characters.
#[derive(Clone)]
struct Unit {
    /// Among the query's words.
    place: usize,
    text: String,
    stem: String,
    /// The stem of this word and the next, written as one.
    joined: Option<String>,
    tells: bool,
    weight: f32,
}

/// A passage's words, and the same written without spaces.
struct Text {
    words: Vec<(usize, Token)>,
    glued: String,
    /// Where each word begins in `glued`.
    edges: Vec<usize>,
    may_run_together: bool,
}

impl Query {
    pub fn new(text: &str) -> Result<Self, Fault> {
        if text.chars().count() > LONGEST_QUERY {
            return Err(
                Code::InvalidArgument.because("query may have at most 500 characters; send its most telling sentence.")
            );
        }
        Ok(Self { least_share: 0.25, ..Self::asking(text)? })
    }

    /// For a question, of which any telling word makes a match.
    pub(super) fn asking(text: &str) -> Result<Self, Fault> {
        let mut readings = Vec::from([tokens, tokens_with_numbers].map(|read| Reading::new(text, read)));
        if readings[0].words.is_empty() {
            return Err(Code::InvalidArgument.because("query must hold at least one word or number."));
        }
        if readings[1].words.iter().all(|word| !word.text.starts_with(|c: char| c.is_ascii_digit())) {
            readings.pop();
        }
        Ok(Self { readings, least_share: 0.0 })
    }

    /// A passage that matches has at least one of these.
    pub fn terms(&self) -> BTreeSet<String> {
        let mut terms: BTreeSet<String> = self.readings.iter().flat_map(|reading| word_terms(&reading.words)).collect();
        let spaced = || self.readings[0].words.iter().filter(|word| !word.is_cjk());
        terms.extend(
            pieces(&spaced().map(|word| word.text.as_str()).collect::<String>()).into_iter().take(RUN_TOGETHER * 2),
        );
        // The query may be what lost its spaces. Its first words are enough to find the passage.
        for word in spaced().filter(|word| word.text.len() >= RUN_TOGETHER / 2 && word.text.is_ascii()).take(2) {
            let text = &word.text[..word.text.len().min(RUN_TOGETHER * 2)];
            let parts = (1..text.len()).flat_map(|cut| [&text[..cut], &text[cut..]]).filter(|part| part.len() > PIECE);
            terms.extend(parts.map(|part| stem(part).into_owned()));
        }
        terms
    }

    /// Makes rare words count for more. `holders` says how many of the passages have a term.
    pub fn weigh(&mut self, passages: u64, holders: impl Fn(&str) -> u64) {
        for unit in self.readings.iter_mut().flat_map(|reading| &mut reading.units) {
            // A word that is nowhere must not outweigh all those that are.
            let holders = Some(holders(&unit.stem))
                .filter(|&count| count > 0)
                .map_or((passages as f32).sqrt(), |count| count as f32);
            unit.weight *= (2.0 + passages as f32 / holders.max(1.0)).ln();
        }
    }

    /// They may overlap.
    pub fn hits(&self, passage: &Passage) -> Vec<Hit> {
        let mut hits = Vec::new();
        for reading in &self.readings {
            let text = Text::new(passage, reading.read);
            let (letters, _) = glue(reading.words.iter());
            let exact = text.find(&letters).map(|words| (words, Match::Exact, 1.0));
            let mut taken: Vec<Range<usize>> = Vec::new();
            for (words, closeness, score) in exact.chain(reading.clusters(&text, self.least_share)) {
                let lines = text.words[words.start].0..text.words[words.end - 1].0 + 1;
                if taken.iter().all(|other| other.end <= lines.start || lines.end <= other.start) {
                    let held = &passage.lines[lines.clone()];
                    hits.push(Hit {
                        video_id: passage.video.clone(),
                        start: held[0].time_at(text.words[words.start].1.source.start),
                        end: held[held.len() - 1].span.end,
                        medium: held[0].medium,
                        text: held
                            .iter()
                            .map(|line| line.text.as_str())
                            .collect::<Vec<_>>()
                            .join(if held[0].medium.is_on_screen() { " / " } else { " " }),
                        closeness,
                        score,
                    });
                    taken.push(lines);
                }
            }
        }
        hits
    }
}

impl Reading {
    fn new(text: &str, read: fn(&str) -> Vec<Token>) -> Self {
        let words = read(text);
        let is_cjk = |place: usize| words.get(place).is_some_and(Token::is_cjk);
        let unit = |(place, word): (usize, &Token)| {
            let joined = words.get(place + 1).map(|next| word.text.clone() + &next.text);
            let (text, joined, tells) = match (is_cjk(place.wrapping_sub(1)), word.is_cjk(), is_cjk(place + 1)) {
                (_, true, true) => (joined?, None, !word.is_stop_word() && !words[place + 1].is_stop_word()),
                (true, true, false) => return None,
                _ => (
                    word.text.clone(),
                    joined.filter(|_| word.value().is_none()).map(|both| stem(&both).into_owned()),
                    !word.is_stop_word(),
                ),
            };
            Some(Unit {
                place,
                stem: stem(&text).into_owned(),
                text,
                joined,
                tells,
                weight: if tells { 1.0 } else { STOP_WEIGHT },
            })
        };
        let units = words.iter().enumerate().filter_map(unit).collect();
        Self { read, words, units }
    }

    /// The stretches of the text where the query's words lie close together, the best first.
    fn clusters(&self, text: &Text, least_share: f32) -> Vec<(Range<usize>, Match, f32)> {
        let mut found: Vec<(Range<usize>, usize)> = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            found.extend(text.find(&unit.text).chain(text.find_stem(&unit.stem)).map(|words| (words, index)));
            for words in unit.joined.iter().flat_map(|joined| text.find_stem(joined)).filter(|words| words.len() == 1) {
                found.extend((index..self.units.len().min(index + 2)).map(|index| (words.clone(), index)));
            }
        }
        found.sort_by_key(|(words, unit)| (words.start, *unit));
        found.dedup();
        let (total, reach) = (self.units.iter().map(|unit| unit.weight).sum::<f32>(), self.words.len() * 3 / 2 + 8);
        let cluster = |first: usize| {
            let origin = found[first].0.start;
            let mut places: Vec<Option<usize>> = vec![None; self.units.len()];
            let (mut in_order, mut end) = (vec![false; self.units.len()], origin + 1);
            for (words, index) in found[first..].iter().take_while(|(words, _)| words.start < origin + reach) {
                let unit = &self.units[*index];
                let before = index.checked_sub(1).and_then(|before| Some((places[before]?, self.units[before].place)));
                let follows =
                    before.is_some_and(|(at, place)| words.start.saturating_sub(at) <= unit.place - place + 1);
                if (places[*index].is_none() && unit.tells) || (follows && !in_order[*index]) {
                    end = end.max(words.end);
                }
                in_order[*index] |= follows;
                places[*index] = Some(words.start);
            }
            let present = || self.units.iter().zip(&places).filter(|(_, place)| place.is_some()).map(|(unit, _)| unit);
            let share = present().map(|unit| unit.weight).sum::<f32>() / total;
            let order =
                in_order.iter().filter(|&&follows| follows).count() as f32 / (self.units.len() - 1).max(1) as f32;
            let telling = present().filter(|unit| unit.tells).count();
            let has_all = telling == self.units.iter().filter(|unit| unit.tells).count();
            let score = BEST_INEXACT * share * (1.0 - ORDER + ORDER * order);
            (telling > 0 && share >= least_share).then_some((
                origin..end,
                if has_all { Match::AllWords } else { Match::Partial },
                score,
            ))
        };
        let mut clusters: Vec<_> =
            (0..found.len()).filter(|&first| self.units[found[first].1].tells).filter_map(cluster).collect();
        clusters.sort_by(|a, b| b.2.total_cmp(&a.2).then(a.0.len().cmp(&b.0.len())));
        clusters
    }
}

/// The words end to end, and where each begins. Only two numbers are kept apart.
fn glue<'a>(words: impl Iterator<Item = &'a Token>) -> (String, Vec<usize>) {
    let (mut glued, mut edges) = (String::new(), Vec::new());
    let is_digit = |c: char| c.is_ascii_digit();
    for word in words {
        if glued.ends_with(is_digit) && word.text.starts_with(is_digit) {
            glued.push(' ');
        }
        edges.push(glued.len());
        glued += &word.text;
    }
    (glued, edges)
}

impl Text {
    fn new(passage: &Passage, read: fn(&str) -> Vec<Token>) -> Self {
        let lines = passage.lines.iter().enumerate();
        let words: Vec<(usize, Token)> =
            lines.flat_map(|(index, line)| read(&line.text).into_iter().map(move |word| (index, word))).collect();
        let (glued, edges) = glue(words.iter().map(|(_, word)| word));
        Self { words, glued, edges, may_run_together: passage.lines[0].medium.is_on_screen() }
    }

    /// The words that spell `letters`, wherever their spaces are.
    fn find<'a>(&'a self, letters: &'a str) -> impl Iterator<Item = Range<usize>> {
        let first_letter = letters.chars().next().unwrap_or(' ');
        let starts = self
            .glued
            .match_indices(first_letter)
            .map(|(start, _)| start)
            .filter(move |&start| self.glued[start..].starts_with(letters));
        starts.filter_map(move |start| {
            let end = start + letters.len();
            let (first, last) = (
                self.edges.partition_point(|&edge| edge <= start) - 1,
                self.edges.partition_point(|&edge| edge < end) - 1,
            );
            let may_cut = |word: usize| {
                self.may_run_together
                    && letters.len() >= PIECE
                    && self.words[word].1.text.len() >= RUN_TOGETHER
                    && self.words[word].1.value().is_none()
            };
            let ends_word = self.edges[last] + self.words[last].1.text.len() == end;
            ((self.edges[first] == start || may_cut(first)) && (ends_word || may_cut(last))).then_some(first..last + 1)
        })
    }

    /// The words, or two written apart, that have this stem.
    fn find_stem(&self, wanted: &str) -> Vec<Range<usize>> {
        if !wanted.is_ascii() || wanted.starts_with(|c: char| c.is_ascii_digit()) {
            return Vec::new();
        }
        // A stem may differ from its word in the last two letters, as "lie" does from "lying".
        let root = &wanted[..wanted.len().saturating_sub(2).max(1)];
        let mut found: Vec<Range<usize>> =
            self.find(wanted).filter(|words| self.words[words.start].1.text.len() >= RUN_TOGETHER).collect();
        for (first, &edge) in self.edges.iter().enumerate().filter(|&(_, &edge)| self.glued[edge..].starts_with(root)) {
            let spelled = |last: usize| &self.glued[edge..self.edges[last] + self.words[last].1.text.len()];
            let has_stem = |&last: &usize| {
                stem(spelled(last)) == wanted && (last == first || self.words[first].1.text.len() < root.len())
            };
            found.extend((first..self.words.len().min(first + 2)).find(has_stem).map(|last| first..last + 1));
        }
        found
    }
}
