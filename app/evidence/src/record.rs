//! The complete timed record of a video.

use serde::{Deserialize, Serialize};

use crate::audience::Audience;
use crate::captions::CaptionTrack;
use crate::coverage::Coverage;
use crate::published::{Chapter, Metadata, Published};
use crate::screen::{Kind, ScreenLine};
use crate::shots::{Entry, Shot};
use crate::speech::{SpeechLine, Tags};
use crate::{Depth, Span, Time, VideoId};

/// What `analyze --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub video_id: VideoId,
    pub title: String,
    /// With a number of seconds after it, this opens the video at that moment.
    pub link: String,
    pub duration: Time,
    pub width: u32,
    pub height: u32,
    pub language: Option<String>,
    pub depth: Depth,
    pub speech: Vec<SpeechLine>,
    /// A caption track that could not be checked against any speech.
    pub captions: Vec<SpeechLine>,
    pub sound_tags: Vec<Tags>,
    pub screen_text: Vec<ScreenLine>,
    pub shots: Vec<Shot>,
    /// The time of each frame on the contact sheets.
    pub frames: Vec<Time>,
    pub coverage: Coverage,
    pub warnings: Vec<Warning>,
    /// The rest is for links.
    pub metadata: Option<Metadata>,
    pub chapters: Vec<Chapter>,
    pub audience: Option<Audience>,
    /// The moment that the link, as it was given this time, points to.
    pub linked_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

/// Where words were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Medium {
    #[serde(rename = "said")]
    Speech,
    #[serde(rename = "caption")]
    Caption,
    #[serde(rename = "sub")]
    Subtitle,
    #[serde(rename = "shown")]
    Screen,
}

impl Medium {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Speech => "said",
            Self::Caption => "caption",
            Self::Subtitle => "sub",
            Self::Screen => "shown",
        }
    }

    pub fn is_on_screen(self) -> bool {
        matches!(self, Self::Subtitle | Self::Screen)
    }
}

/// A line of any track.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub span: Span,
    pub medium: Medium,
    pub text: String,
    /// Where each word begins in the text and in time, if that is known.
    pub word_starts: Vec<(usize, Time)>,
}

impl Line {
    pub fn spoken(line: &SpeechLine, medium: Medium) -> Self {
        let mut reached = 0;
        let starts = line.words.iter().filter_map(|word| {
            let offset = reached + line.text[reached..].find(&word.text)?;
            reached = offset + word.text.len();
            Some((offset, word.start))
        });
        Self { span: line.span(), medium, text: line.text.clone(), word_starts: starts.collect() }
    }

    /// When the word at this byte of the text begins.
    pub fn time_at(&self, offset: usize) -> Time {
        self.word_starts.iter().rfind(|(start, _)| *start <= offset).map_or(self.span.start, |(_, at)| *at)
    }
}

/// A link to a moment, from a [`Record::link`]. It is rounded down, so that the first word is not cut.
pub fn link_to(link: &str, at: Time) -> String {
    format!("{link}{}", at.as_ms() / 1000)
}

impl Record {
    pub fn link_to(&self, at: Time) -> String {
        link_to(&self.link, at)
    }

    pub fn add(&mut self, Published { metadata, chapters, audience, warnings }: Published) {
        (self.metadata, self.chapters, self.audience) = (Some(metadata), chapters, audience);
        self.warnings.extend(warnings);
    }

    /// For a caption track whose check against the sound is still to come.
    pub fn add_unchecked(&mut self, track: &CaptionTrack) {
        self.captions = track.lines(self.duration, None);
        let message = format!(
            "{:?} is given as captions and not as speech until it has been checked against the sound.",
            track.name
        );
        self.warnings.push(Warning::new("captions_unchecked", message));
    }

    /// Track by track.
    pub fn lines(&self) -> impl Iterator<Item = Line> {
        let said = self.speech.iter().map(|line| Line::spoken(line, Medium::Speech));
        let shown = self.screen_text.iter().map(|line| Line {
            span: line.span(),
            medium: if line.kind == Kind::Subtitle { Medium::Subtitle } else { Medium::Screen },
            text: line.text.clone(),
            word_starts: Vec::new(),
        });
        said.chain(self.captions.iter().map(|line| Line::spoken(line, Medium::Caption))).chain(shown)
    }

    /// What it says of one span. Lines that reach into the span are kept whole, with their own times.
    pub fn within(&self, span: Span) -> Self {
        let screen_text: Vec<ScreenLine> =
            self.screen_text.iter().filter(|line| line.span().meets(span)).cloned().collect();
        let spoken = |lines: &[SpeechLine]| {
            // At the span's edge a line's subtitle may have fallen outside.
            let is_shown =
                |line: &SpeechLine| screen_text.iter().any(|cue| cue.spoken && cue.span().meets(line.span()));
            let kept = |line: &SpeechLine| SpeechLine { subtitled: line.subtitled && is_shown(line), ..line.clone() };
            lines.iter().filter(|line| line.span().meets(span)).map(kept).collect()
        };
        let shot =
            |shot: &Shot| Shot { entry: if shot.start < span.start { Entry::Start } else { shot.entry }, ..*shot };
        Self {
            speech: spoken(&self.speech),
            captions: spoken(&self.captions),
            sound_tags: self.sound_tags.iter().filter(|tags| tags.span().meets(span)).cloned().collect(),
            screen_text,
            shots: self.shots.iter().filter(|shot| Span::new(shot.start, shot.end).meets(span)).map(shot).collect(),
            frames: Vec::new(),
            coverage: self.coverage.within(span),
            video_id: self.video_id.clone(),
            title: self.title.clone(),
            link: self.link.clone(),
            language: self.language.clone(),
            warnings: self.warnings.clone(),
            metadata: self.metadata.clone(),
            chapters: self.chapters.iter().filter(|chapter| chapter.span().meets(span)).cloned().collect(),
            audience: self.audience.as_ref().and_then(|audience| audience.within(span)),
            ..*self
        }
    }

    pub fn leave_out_speech(&mut self) {
        (self.speech, self.captions, self.sound_tags) = Default::default();
        self.screen_text.iter_mut().for_each(|line| (line.spoken, line.heard_instead) = (false, Vec::new()));
        self.warnings.retain(|warning| warning.code != "captions_unchecked");
        self.coverage.leave_out_speech();
    }

    /// Whether part of the video could not be examined.
    pub fn has_failures(&self) -> bool {
        self.warnings.iter().any(|warning| warning.code.ends_with("_failed"))
    }
}
