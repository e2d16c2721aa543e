//! Finds the burned-in subtitles that say what was heard, so that the timeline can give the two as one.

use pinyin::ToPinyin;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::matching::is_mostly_cjk;
use crate::screen::{Kind, ScreenLine};
use crate::speech::SpeechLine;
use crate::tokens::{Token, tokens_with_numbers};

/// In tenths: how much of a cue must have been heard, and how much of a spoken line must stand in such cues.
const ENOUGH: usize = 6;
/// More words running than this that the subtitle lacks are not a slip of the ear: it is abridged.
const MOST_LEFT_OUT: usize = 3;
/// One of these more or less turns the meaning round.
const NEGATIONS: &str = "no not never neither nor none nothing nobody without dont doesnt didnt cant cannot wont isnt arent \
    wasnt werent havent hasnt hadnt aint mustnt shouldnt wouldnt couldnt 不 没 别 未 无 非";

/// How a spoken line lies against the cues. Cues are named by their index among the screen's lines.
#[derive(Default)]
struct Alignment {
    length: usize,
    /// The cue of each word that matched.
    matches: Vec<usize>,
    heard_instead: Vec<(usize, String)>,
    departs: bool,
}

pub fn join(speech: &mut [SpeechLine], screen: &mut [ScreenLine], visible: &[Vec<usize>]) {
    let words =
        |line: &ScreenLine| if line.kind == Kind::Subtitle { tokens_with_numbers(&line.text) } else { Vec::new() };
    let cues: Vec<Vec<Token>> = screen.iter().map(words).collect();
    let aligned = |(line, visible): (&SpeechLine, &Vec<usize>)| {
        let in_its_script = visible
            .iter()
            .filter(|&&cue| !cues[cue].is_empty() && is_mostly_cjk(&screen[cue].text) == is_mostly_cjk(&line.text));
        align(line, in_its_script.flat_map(|&cue| cues[cue].iter().map(move |word| (cue, word))).collect())
    };
    let alignments: Vec<Alignment> = speech.iter().zip(visible).map(aligned).collect();
    let mut heard = vec![0; cues.len()];
    alignments.iter().flat_map(|alignment| &alignment.matches).for_each(|&cue| heard[cue] += 1);
    for (line, mut alignment) in speech.iter_mut().zip(alignments) {
        alignment.matches.retain(|&cue| heard[cue] * 10 >= cues[cue].len() * ENOUGH);
        let is_shown = alignment.matches.len() * 10 >= alignment.length.max(1) * ENOUGH;
        line.subtitled = is_shown && !alignment.departs && line.differs.is_empty();
        if line.subtitled {
            alignment.matches.iter().for_each(|&cue| screen[cue].spoken = true);
            for (cue, word) in alignment.heard_instead {
                let cue = if screen[cue].spoken { cue } else { alignment.matches[0] };
                screen[cue].heard_instead.push(word);
            }
        }
    }
}

fn align(line: &SpeechLine, shown: Vec<(usize, &Token)>) -> Alignment {
    if shown.is_empty() {
        return Alignment::default();
    }
    let said = tokens_with_numbers(&line.text);
    let said_texts: Vec<&str> = said.iter().map(sound_of).collect();
    let shown_texts: Vec<&str> = shown.iter().map(|(_, word)| sound_of(word)).collect();
    let mut alignment = Alignment { length: said.len(), ..Alignment::default() };
    let steps = capture_diff_slices(Algorithm::Myers, &said_texts, &shown_texts);
    for (step, (tag, ours, theirs)) in steps.iter().map(|step| step.as_tag_tuple()).enumerate() {
        if tag == DiffTag::Equal || said_texts[ours.clone()].concat() == shown_texts[theirs.clone()].concat() {
            alignment.matches.extend(shown[theirs].iter().map(|(cue, _)| *cue));
            continue;
        }
        // At either end, the rest of a cue may belong to the line before or after.
        let is_inside = step > 0 && step + 1 < steps.len();
        let negates = |word: &Token| word.is_any_of(NEGATIONS);
        let shown_negates = shown[theirs.clone()].iter().any(|(_, word)| negates(word));
        let said_negates = said[ours.clone()].iter().any(negates);
        alignment.departs |= ours.len() > theirs.len() + MOST_LEFT_OUT
            || (said_negates && !shown_negates)
            || (is_inside && shown_negates && !said_negates);
        let cue = shown[theirs.start.min(shown.len() - 1)].0;
        // In Chinese the recogniser's slips are too many to list.
        let telling = said[ours].iter().filter(|word| !is_mostly_cjk(&line.text) && !word.is_stop_word());
        alignment.heard_instead.extend(telling.map(|word| (cue, line.text[word.source.clone()].to_owned())));
    }
    alignment
}

/// A recogniser often writes another Chinese character of the same sound.
fn sound_of(word: &Token) -> &str {
    word.text.chars().next().and_then(|character| character.to_pinyin()).map_or(&word.text, |sound| sound.plain())
}
