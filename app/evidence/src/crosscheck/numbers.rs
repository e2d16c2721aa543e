//! Finds spoken numbers that contradict the screen.
//!
//! A number is held only against one in the same role: in a row about the same thing, after the same word or before
//! the same unit. Wherever the two could be ways of giving one amount, they agree.

use std::collections::HashSet;
use std::ops::Range;

use super::Difference;
use super::figure::Figure;
use crate::matching::{is_digit, is_mostly_cjk, wording};
use crate::screen::{Kind, ScreenLine, reading_order};
use crate::speech::SpeechLine;
use crate::tokens::{Token, stem, tokens_with_numbers};

/// A less sure reading may well have a wrong digit.
const LEAST_CONFIDENCE: f32 = 0.85;
/// How many tokens on each side of a spoken number say what it is about.
const CONTEXT: usize = 10;
const MEASURES: &str = "percent dollar euro pound 元";
const SAME_UNITS: [(&str, &str); 4] = [("per", "percent"), ("buck", "dollar"), ("usd", "dollar"), ("块", "元")];
/// These stand between a number and what it counts.
const CLASSIFIERS: &str = "个 名 位 条 只";
/// Speakers put these where a slide has another word or none, and still mean the same.
const LOOSE_WORDS: &str = "grew rose fell dropped increased decreased jumped declined went up down reached hit \
    see know think mean said says well okay now today here actually also just only total overall";
/// Words before a number and words after it that make it rough, or make it a bound or a part of the amount.
const ROUGHLY: [&str; 2] = ["about around roughly nearly almost approximately some 约 近 概", "左"];
const NOT_THE_AMOUNT: [&str; 2] =
    ["over under than least most above below half point between past 超 过", "half 多 半 余"];
/// After these, a number only names one of a series, and others of it are often spoken of.
const LABELS: &str = "chapter step slide page part figure section week lecture table number 第";
/// With one of these near just one of two numbers, they are about different times, or one is only hoped for.
const OTHER_TIMES: &str = "previously earlier ago before used target goal expected forecast 去 明 昨";
const PERIODS: &str = "year quarter month week time";

struct Phrase {
    tokens: Vec<Token>,
    figures: Vec<Figure>,
}

pub fn mark(speech: &mut [SpeechLine], screen: &[ScreenLine], visible: &[Vec<usize>]) {
    let phrases: Vec<Phrase> = speech.iter().map(|line| Phrase::new(&line.text)).collect();
    for (index, said) in phrases.iter().enumerate().filter(|(_, said)| !said.figures.is_empty()) {
        let rows = rows(visible[index].iter().map(|&line| &screen[line]));
        let nearby = || phrases.iter().take(index + 2).skip(index.saturating_sub(1)).flat_map(|near| &near.figures);
        // A speaker who also says the number on screen is comparing, not misquoting.
        let is_unsaid = |shown: &Figure| nearby().all(|said| !said.agrees_with(shown));
        speech[index].differs =
            said.figures.iter().filter_map(|figure| contradiction(said, figure, &rows, is_unsaid)).collect();
    }
}

/// The rows that hold a number, with the cells of a table's row together. Subtitles run on from cue to cue, since
/// one may end in the middle of a number.
fn rows<'a>(lines: impl Iterator<Item = &'a ScreenLine>) -> Vec<Phrase> {
    let sure = lines.filter(|line| line.confidence >= LEAST_CONFIDENCE).cloned();
    let (cues, mut lines): (Vec<ScreenLine>, Vec<ScreenLine>) = sure.partition(|line| line.kind == Kind::Subtitle);
    reading_order(&mut lines);
    let rows = lines.chunk_by(|a, b| a.area.same_row(b.area) && a.area.right() <= b.area.x + a.area.height);
    let cells = |row: &[ScreenLine]| Vec::from_iter(row.iter().map(|line| line.text.as_str())).join(" | ");
    let in_script = |is_cjk: bool| {
        Vec::from_iter(cues.iter().map(|cue| cue.text.as_str()).filter(|text| is_mostly_cjk(text) == is_cjk))
    };
    // A number that stands by itself is about the words above or below it.
    let labelled = |row: &[ScreenLine]| {
        let (text, area) = (cells(row), row[0].area);
        let gap = |other: &&ScreenLine| other.area.y.max(area.y).saturating_sub(other.area.bottom().min(area.bottom()));
        let is_label = |other: &&ScreenLine| {
            other.area.x < area.right()
                && area.x < other.area.right()
                && gap(other) <= area.height.max(other.area.height)
                && !other.text.contains(is_digit)
        };
        match lines.iter().filter(is_label).min_by_key(gap) {
            Some(label) if row.len() == 1 && text.contains(is_digit) && wording(&text).chars().count() <= 1 => {
                format!("{}: {text}", label.text)
            }
            _ => text,
        }
    };
    let texts = rows.map(labelled).chain([in_script(true).concat(), in_script(false).join(" ")]);
    texts.map(|text| Phrase::new(&text)).filter(|row| !row.figures.is_empty()).collect()
}

fn contradiction(
    said: &Phrase,
    figure: &Figure,
    rows: &[Phrase],
    is_unsaid: impl Fn(&Figure) -> bool,
) -> Option<Difference> {
    if said.is_qualified(figure, NOT_THE_AMOUNT) {
        return None;
    }
    let around = figure.place.start.saturating_sub(CONTEXT)..figure.place.end + CONTEXT;
    let context: HashSet<String> = said.subjects(around).collect();
    let shared =
        |row: &Phrase| row.subjects(0..usize::MAX).filter(|word| context.contains(word)).collect::<HashSet<_>>().len();
    let is_rough = said.is_qualified(figure, ROUGHLY);
    let agrees = |row: &Phrase| {
        row.figures.iter().any(|shown| {
            figure.agrees_with(shown) || ((is_rough || row.is_qualified(shown, ROUGHLY)) && figure.is_near(shown))
        })
    };
    let rivals = rows.iter().flat_map(|row| row.figures.iter().map(move |shown| (row, shown)));
    let (row, shown, _) = rivals
        .filter_map(|(row, shown)| Some((row, shown, likeness((said, figure), (row, shown), shared(row))?)))
        .max_by_key(|&(row, shown, likeness)| (likeness, agrees(row), is_unsaid(shown)))?;
    let stands_elsewhere = |other: &Phrase| {
        agrees(other) && (shared(other) >= shared(row) || other.subjects(0..usize::MAX).next().is_none())
    };
    (is_unsaid(shown) && !rows.iter().any(stands_elsewhere) && !row.is_qualified(shown, NOT_THE_AMOUNT))
        .then(|| Difference { said: figure.written.clone(), shown: shown.written.clone() })
}

/// How surely two numbers have one role, if they can have. `shared` counts the words that their phrases share.
fn likeness((said, ours): (&Phrase, &Figure), (row, theirs): (&Phrase, &Figure), shared: usize) -> Option<usize> {
    let (our_unit, their_unit) = (said.unit(ours), row.unit(theirs));
    let is_measure =
        |unit: &Option<String>| unit.as_ref().is_some_and(|unit| MEASURES.split(' ').any(|known| known == unit));
    let same_unit = our_unit
        .as_ref()
        .zip(their_unit.as_ref())
        .is_some_and(|(ours, theirs)| abbreviates(ours, theirs) || abbreviates(theirs, ours));
    let lead = row.leads(theirs).next();
    // "1,200 employees" is "Employees: 1,200".
    let counts_label =
        their_unit.is_none() && row.leads(theirs).any(|word| Some(stem(&word.text).into_owned()) == our_unit);
    let same_lead = counts_label
        || lead.is_some_and(|lead| said.leads(ours).take(3).any(|word| stem(&word.text) == stem(&lead.text)));
    let units_clash = !same_unit && our_unit.is_some() && their_unit.is_some();
    let needed = match row.subjects(0..usize::MAX).count() {
        _ if lead.is_some_and(|lead| lead.is_any_of(LABELS)) => 3,
        0..=1 => 1,
        2..=3 if same_lead || is_measure(&our_unit) => 1,
        _ => 2,
    };
    // "One" and 一 are mostly articles.
    let is_article = ours.parts == [1.0] && ours.written != "1" && !is_measure(&our_unit);
    ((same_unit || same_lead)
        && !units_clash
        && shared >= needed
        && !is_article
        && said.is_of_another_time(ours) == row.is_of_another_time(theirs)
        && !said.is_about_another(row))
    .then_some(shared + 3 * usize::from(same_lead) + usize::from(same_unit))
}

/// As Hz does hertz. A word abbreviates itself.
fn abbreviates(short: &str, long: &str) -> bool {
    let mut letters = long.chars();
    short == long
        || (short.len() <= 3
            && short.get(..1) == long.get(..1)
            && short.chars().all(|letter| letters.any(|other| other == letter)))
}

fn tells(token: &Token) -> bool {
    !token.is_stop_word()
        && token.value().is_none()
        && !token.is_any_of(LOOSE_WORDS)
        && !MEASURES.split(' ').any(|unit| unit == stem(&token.text))
}

impl Phrase {
    /// Whether the two have different words in one place, as "costs grew" and "revenue grew" do, or "cups of water"
    /// and "cups of flour".
    fn is_about_another(&self, other: &Self) -> bool {
        let same = |a: &Token, b: &Token| stem(&a.text) == stem(&b.text);
        let is_own = |word: &Token, rival: &Self| {
            tells(word) && !word.is_cjk() && !rival.tokens.iter().any(|token| same(token, word))
        };
        let rivals = |ours: &Token, theirs: &Token| is_own(ours, other) && is_own(theirs, self);
        self.tokens.windows(2).any(|ours| {
            other.tokens.windows(2).any(|theirs| {
                (same(&ours[1], &theirs[1]) && !ours[1].is_stop_word() && rivals(&ours[0], &theirs[0]))
                    || (same(&ours[0], &theirs[0]) && ours[0].is_any_of("of in") && rivals(&ours[1], &theirs[1]))
            })
        })
    }

    fn new(text: &str) -> Self {
        let tokens = tokens_with_numbers(text);
        let runs_on = |a: &Token, b: &Token| {
            let gap = text.get(a.source.end..b.source.start);
            a.value().is_some()
                && b.value().is_some()
                && gap.is_some_and(|gap| matches!(gap.trim(), "" | ":" | "-" | "–" | "," | "/"))
        };
        let (mut figures, mut start) = (Vec::new(), 0);
        for run in tokens.chunk_by(runs_on) {
            if run[0].value().is_some() {
                figures.push(Figure {
                    parts: run.iter().filter_map(Token::value).collect(),
                    digits: run.iter().flat_map(|token| token.text.chars()).filter(char::is_ascii_digit).collect(),
                    written: text[run[0].source.start..run[run.len() - 1].source.end].to_owned(),
                    place: start..start + run.len(),
                });
            }
            start += run.len();
        }
        Self { tokens, figures }
    }

    /// What these tokens are about: the stems of their telling words, and their pairs of Chinese characters.
    fn subjects(&self, among: Range<usize>) -> impl Iterator<Item = String> {
        (among.start..among.end.min(self.tokens.len())).filter_map(move |index| match &self.tokens[index..] {
            [first, ..] if !tells(first) => None,
            [first, second, ..] if first.is_cjk() && second.is_cjk() && tells(second) => {
                Some(first.text.clone() + &second.text)
            }
            [first, ..] if !first.is_cjk() => Some(stem(&first.text).into_owned()),
            _ => None,
        })
    }

    /// The telling words before a number, nearest first, back to the number before.
    fn leads(&self, figure: &Figure) -> impl Iterator<Item = &Token> {
        let before = self.tokens[..figure.place.start].iter().rev().take(4).take_while(|token| token.value().is_none());
        before.filter(|token| !token.is_stop_word() && !token.is_any_of(ROUGHLY[0]))
    }

    fn unit(&self, figure: &Figure) -> Option<String> {
        let next = self.tokens[figure.place.end..].iter().take(2).find(|next| !next.is_any_of(CLASSIFIERS));
        let next =
            next.filter(|next| !next.is_stop_word() && next.value().is_none() && !next.is_any_of(LOOSE_WORDS))?;
        let unit = stem(&next.text);
        Some(SAME_UNITS.iter().find(|(short, _)| *short == unit).map_or(&*unit, |(_, long)| long).to_owned())
    }

    fn is_qualified(&self, figure: &Figure, [before, after]: [&str; 2]) -> bool {
        self.tokens[..figure.place.start].iter().rev().take(2).any(|token| token.is_any_of(before))
            || self.tokens[figure.place.end..].iter().take(3).any(|token| token.is_any_of(after))
    }

    fn is_of_another_time(&self, figure: &Figure) -> bool {
        const REACH: usize = 6;
        let near =
            &self.tokens[figure.place.start.saturating_sub(REACH)..self.tokens.len().min(figure.place.end + REACH)];
        near.iter().any(|token| token.is_any_of(OTHER_TIMES))
            || near.windows(2).any(|pair| pair[0].is_any_of("last next previous") && pair[1].is_any_of(PERIODS))
    }
}
