//! What was heard, and how it is cut into lines that can be cited.

use serde::{Deserialize, Deserializer, Serialize};

use crate::crosscheck::Difference;
use crate::engines::SpeechEngine;
use crate::{Code, Fault, Span, Time};

/// The rate, in samples a second, at which sound is handed to the models.
pub const SAMPLE_RATE: usize = 16_000;

/// Two tiles part their sound at the best pause within this reach of their common edge, so that no word is cut.
pub const SEAM_REACH: Time = Time::secs(3);

/// A citation is only as exact as its line is short.
const LONGEST_LINE: Time = Time::secs(12);
const PAUSE_BETWEEN_LINES: Time = Time::ms(900);
/// A full stop sooner than this is more likely an abbreviation, or not worth a line of its own.
const SHORTEST_SENTENCE: Time = Time::ms(1000);

/// The languages that can be recognised.
const LANGUAGES: &str = "af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he \
    hi hr ht hu hy id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps \
    pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh";

/// The code of a language that can be recognised, from a tag such as `en` or `zh-Hans`.
pub fn language_code(tag: &str) -> Result<String, Fault> {
    let code = tag.trim().split(['-', '_']).next().unwrap_or_default().to_lowercase();
    if LANGUAGES.split(' ').any(|known| known == code) {
        Ok(code)
    } else {
        Err(Code::InvalidArgument
            .because(format!("{tag:?} is not a language that can be recognised; use a code such as en or zh.")))
    }
}

pub fn samples_in(time: Time) -> usize {
    time.as_ms().max(0) as usize * (SAMPLE_RATE / 1000)
}

pub fn time_of(samples: usize) -> Time {
    Time::ms((samples / (SAMPLE_RATE / 1000)) as i64)
}

/// A word, or one character of Chinese or Japanese. Its text starts with a space where the script has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub start: Time,
    pub end: Time,
    pub text: String,
}

/// What an engine made of one stretch of voice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Utterance {
    pub language: String,
    pub engine: SpeechEngine,
    pub words: Vec<Word>,
}

/// The speech stage's result for one tile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub utterances: Vec<Utterance>,
    /// A voice, but no words that could be trusted.
    pub unclear: Vec<Span>,
    /// Sound in which no voice was detected: music, noise, and often singing.
    pub other_sound: Vec<Span>,
    /// The two channels cancel each other, so one was turned over before they were mixed.
    pub anti_phase: bool,
    pub damaged: Vec<Span>,
    #[serde(deserialize_with = "if_stored")]
    pub tags: Vec<Tags>,
}

/// Tiles of the first layout end before the tags.
fn if_stored<'de, D: Deserializer<'de>>(rest: D) -> Result<Vec<Tags>, D::Error> {
    Ok(Vec::deserialize(rest).unwrap_or_default())
}

/// What SenseVoice makes of a whole piece of sound, in its own words. Plain speech and a neutral voice have none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tags {
    pub start: Time,
    pub end: Time,
    /// Such as `HAPPY`.
    pub emotion: Option<String>,
    /// Such as `BGM`, `Applause` or `Laughter`.
    pub event: Option<String>,
}

impl Tags {
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
    }

    pub fn in_plain_words(&self) -> String {
        let event = self.event.as_deref().map(|event| match event {
            "BGM" => "music".to_owned(),
            "Sing" => "singing".to_owned(),
            "Cry" => "crying".to_owned(),
            other => other.to_lowercase(),
        });
        let emotion = self.emotion.as_ref().map(|emotion| format!("a voice that sounds {}", emotion.to_lowercase()));
        Vec::from_iter(event.into_iter().chain(emotion)).join(", ")
    }

    /// Neighbours that say the same become one.
    pub fn joined<'a>(all: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let mut all = Vec::from_iter(all.cloned());
        all.sort_by_key(|tags| tags.start);
        all.dedup_by(|next, kept| {
            let goes_on =
                (&next.emotion, &next.event) == (&kept.emotion, &kept.event) && next.start - kept.end <= SEAM_REACH;
            kept.end = if goes_on { kept.end.max(next.end) } else { kept.end };
            goes_on
        });
        all
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpeechSource {
    Asr,
    Captions,
    AutoCaptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpeechLine {
    pub start: Time,
    pub end: Time,
    pub text: String,
    pub source: SpeechSource,
    pub language: String,
    /// Captions have neither an engine nor words.
    pub engine: Option<SpeechEngine>,
    pub words: Vec<Word>,
    /// Burned-in subtitles say the same.
    pub subtitled: bool,
    /// Its numbers that contradict the screen.
    pub differs: Vec<Difference>,
}

impl SpeechLine {
    pub fn new(Span { start, end }: Span, text: String, source: SpeechSource, language: &str) -> Self {
        let language = language.to_owned();
        Self {
            start,
            end,
            text,
            source,
            language,
            engine: None,
            words: Vec::new(),
            subtitled: false,
            differs: Vec::new(),
        }
    }

    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
    }
}

impl Utterance {
    /// One line for each sentence, with long ones cut where the speaker paused.
    pub fn lines(&self) -> Vec<SpeechLine> {
        let (words, mut runs, mut first) = (without_strays(&self.words), Vec::new(), 0);
        for (index, word) in words.iter().enumerate() {
            let paused = words.get(index + 1).is_none_or(|next| next.start - word.end >= PAUSE_BETWEEN_LINES);
            if paused || (ends_sentence(&word.text) && word.end - words[first].start >= SHORTEST_SENTENCE) {
                cut_to_length(&words[first..=index], &mut runs);
                first = index + 1;
            }
        }
        runs.into_iter().map(|words| self.line(words)).collect()
    }

    fn line(&self, words: &[Word]) -> SpeechLine {
        let text = words.iter().map(|word| word.text.as_str()).collect::<String>().trim().to_owned();
        SpeechLine {
            engine: Some(self.engine),
            words: words.iter().map(|word| Word { text: word.text.trim().to_owned(), ..*word }).collect(),
            ..SpeechLine::new(
                Span::new(words[0].start, words[words.len() - 1].end),
                text,
                SpeechSource::Asr,
                &self.language,
            )
        }
    }
}

/// The alignment often leaves a sentence's short first word before the pause, or its last word after it.
fn without_strays(words: &[Word]) -> Vec<Word> {
    const SHORT_WORD: Time = Time::ms(150);
    let mut words = words.to_vec();
    for index in 1..words.len().saturating_sub(1) {
        let [before, word, after] = [index - 1, index, index + 1].map(|index| &words[index]);
        let opens =
            ends_sentence(&before.text) && ["The", "A", "An", "In", "It", "We", "I"].contains(&word.text.trim());
        let closes = ends_sentence(&word.text)
            && before.text.ends_with(char::is_alphanumeric)
            && word.end - word.start <= SHORT_WORD * 2;
        (words[index].start, words[index].end) = match (word.start - before.end, after.start - word.end) {
            (near, far) if opens && far > near + SHORT_WORD * 2 => (after.start - SHORT_WORD, after.start),
            (far, near) if closes && far >= PAUSE_BETWEEN_LINES && near < SHORT_WORD => {
                (before.end, before.end + SHORT_WORD)
            }
            _ => continue,
        };
    }
    words
}

fn ends_sentence(word: &str) -> bool {
    let word = word.trim().trim_end_matches(['"', '\'', '”', '’', ')']);
    word.ends_with(['.', '?', '!', '。', '？', '！']) && !["Mr.", "Mrs.", "Ms.", "Dr.", "St."].contains(&word)
}

fn cut_to_length<'a>(words: &'a [Word], runs: &mut Vec<&'a [Word]>) {
    let whole = Span::new(words[0].start, words[words.len() - 1].end);
    let merit = |&cut: &usize| {
        let (before, after) = (&words[cut - 1], &words[cut]);
        let comma =
            if before.text.ends_with([',', ';', ':', '，', '、', '；']) { Time::ms(400) } else { Time::ZERO };
        after.start - before.end + comma - after.start.distance(whole.middle()) / 10
    };
    match (1..words.len()).max_by_key(merit).filter(|_| whole.length() > LONGEST_LINE) {
        Some(cut) => {
            cut_to_length(&words[..cut], runs);
            cut_to_length(&words[cut..], runs);
        }
        None => runs.push(words),
    }
}
