//! Puts a record together from whatever tiles there are.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use serde::{Deserialize, Serialize};

use crate::captions::{Captioned, Verdict};
use crate::coverage::{Coverage, State, TrackCoverage, list};
use crate::crosscheck::crosscheck;
use crate::record::Warning;
use crate::screen::{self, Pass, ScreenLine, Seen, Sighting};
use crate::shots::{self, Look, Transition};
use crate::speech::{Heard, SEAM_REACH, SpeechLine, Tags};
use crate::{Fault, Options, Probe, Recognition, Record, Size, Span, Stream, Tile, Time, VideoId};

/// Shorter sound between sentences is breath and room tone, and not worth a mention.
const SHORTEST_OTHER_SOUND: Time = Time::secs(4);
/// What is gone sooner is more often a pattern in the picture than writing.
const SHORTEST_UNREAD: Time = Time::secs(1);
/// A film may come with thirty translations.
const MOST_REFUSALS: usize = 4;

/// One stage's tiles. A tile that is missing is not done yet.
pub type Tiles<T> = BTreeMap<Tile, Result<T, Fault>>;

/// The stored results from which a record is made.
pub struct Findings<'a> {
    pub probe: &'a Probe,
    pub options: &'a Options,
    pub heard: Tiles<Heard>,
    /// Once the caption tracks have been looked at, if they are to be.
    pub captioned: Option<Result<Captioned, Fault>>,
    pub seen: Tiles<Seen>,
    /// The contact sheets' frames, once there are any.
    pub frames: Option<Result<Frames, Fault>>,
    pub text_reader: &'a str,
    /// Some of `seen` is from [`Pass::Subtitles`].
    pub is_quick: bool,
    /// The picture was watched in this span alone, and not to the edges of its tiles.
    pub window: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frames {
    pub times: Vec<Time>,
    /// The text on them, at the depth that reads nothing else.
    pub sightings: Vec<Sighting>,
}

/// The picture tiles, folded.
#[derive(Default)]
pub struct Picture {
    pub looks: Vec<Look>,
    pub lines: Vec<ScreenLine>,
    pub transitions: Vec<Transition>,
    pub unread: Vec<Span>,
}

fn done<T>(tiles: &Tiles<T>) -> impl Iterator<Item = &T> {
    tiles.values().flatten()
}

impl Findings<'_> {
    pub fn into_record(mut self, video_id: VideoId, title: String, link: String) -> Record {
        let mut speech = self.speech();
        let mut picture = self.picture(&speech);
        crosscheck(&mut speech, &mut picture.lines);
        let captions = match self.captions().and_then(|captions| captions.chosen.as_ref()) {
            Some((track, Verdict::Unchecked)) => track.lines(self.probe.duration, None),
            _ => Vec::new(),
        };
        let coverage = self.coverage(&speech, &picture);
        let size = self.size();
        Record {
            video_id,
            title,
            link,
            duration: self.probe.duration,
            width: size.width,
            height: size.height,
            language: main_language(&speech),
            depth: self.options.depth,
            speech,
            captions,
            sound_tags: Tags::joined(done(&self.heard).flat_map(|heard| &heard.tags)),
            screen_text: picture.lines,
            shots: shots::shots(&picture.transitions, &coverage.shots.examined),
            warnings: self.warnings(),
            frames: self.frames.and_then(Result::ok).unwrap_or_default().times,
            coverage,
            metadata: None,
            chapters: Vec::new(),
            audience: None,
            linked_at: None,
        }
    }

    fn size(&self) -> Size {
        self.probe.picture.present().copied().unwrap_or_default()
    }

    fn captions(&self) -> Option<&Captioned> {
        self.captioned.as_ref()?.as_ref().ok()
    }

    /// Where captions stand for the speech, `heard` is left with only what they miss.
    fn speech(&mut self) -> Vec<SpeechLine> {
        let (duration, mut lines) = (self.probe.duration, Vec::new());
        if let Some(Ok(captions)) = &self.captioned
            && let Some((track, language, _)) = captions.as_speech()
        {
            let needed = captions.tiles_to_hear(duration);
            self.heard.extend(
                Tile::all(duration).filter(|tile| !needed.contains(tile)).map(|tile| (tile, Ok(Heard::default()))),
            );
            track.leave_uncaptioned(self.heard.values_mut().flatten());
            lines = track.lines(duration, Some(language));
        }
        lines.extend(done(&self.heard).flat_map(|heard| &heard.utterances).flat_map(|utterance| utterance.lines()));
        lines.sort_by_key(|line| line.start);
        lines
    }

    fn speech_method(&self, speech: &[SpeechLine]) -> String {
        let engines: BTreeSet<&str> = speech.iter().filter_map(|line| Some(line.engine?.title())).collect();
        let engines = Vec::from_iter(engines).join(" and ");
        match self.captions().and_then(Captioned::as_speech) {
            Some((track, ..)) => {
                let kind = if track.automatic { "automatic captions" } else { "captions" };
                let gaps = if engines.is_empty() { engines } else { format!(", with gaps recognised by {engines}") };
                format!("{kind} from {:?}, which match samples of the sound{gaps}", track.name)
            }
            None if engines.is_empty() => "none recognised".to_owned(),
            None if self.options.recognition == Recognition::AllSound => {
                format!("recognised in all sound, so some words may be invented, {engines}")
            }
            None => format!("recognised, {engines}"),
        }
    }

    /// It takes the looks and sightings out of `seen`, since hours of them should not be held twice.
    pub fn picture(&mut self, speech: &[SpeechLine]) -> Picture {
        if self.options.depth.look_interval().is_none() {
            let frames = self.frames.iter().flatten();
            let (mut sightings, times) =
                frames.cloned().map(|frames| (frames.sightings, frames.times)).next().unwrap_or_default();
            let unread = Span::joined(screen::take_unread(&mut sightings), Time::ZERO);
            return Picture {
                lines: screen::fold_samples(&sightings, &times, self.size()),
                unread,
                ..Picture::default()
            };
        }
        let (mut looks, mut changes, mut sightings) = (Vec::new(), Vec::new(), Vec::new());
        for seen in self.seen.values_mut().flatten() {
            looks.extend(take(&mut seen.looks));
            changes.extend(take(&mut seen.changes));
            sightings.push(take(&mut seen.sightings));
        }
        let mut unread = Span::joined(sightings.iter_mut().flat_map(screen::take_unread), Time::secs(1));
        unread.retain(|span| span.length() >= SHORTEST_UNREAD);
        let mut lines = screen::fold(sightings.iter().flatten());
        drop(sightings);
        let examined =
            self.seen.keys().map(|tile| tile.span(self.probe.duration)).reduce(Span::union).unwrap_or_default();
        let examined = self.window.unwrap_or(examined);
        let spoken: Vec<Span> = speech.iter().map(SpeechLine::span).collect();
        let spans = |transitions: Vec<Transition>| transitions.iter().map(|t| t.span).collect::<Vec<_>>();
        let edits = shots::transitions(&changes, &looks);
        // Slide changes tell slides from subtitles, and then subtitles are no evidence of a slide change.
        let likely =
            spans(shots::with_slides(edits.clone(), &changes, &looks, &screen::without_lone_cues(&lines, self.size())));
        screen::drop_mixtures(&mut lines, &likely);
        screen::classify(&mut lines, self.size(), examined, &spoken, &likely);
        let page_text: Vec<ScreenLine> = lines.iter().filter(|line| line.kind == screen::Kind::Text).cloned().collect();
        Picture { transitions: shots::with_slides(edits, &changes, &looks, &page_text), looks, lines, unread }
    }

    fn coverage(&self, speech: &[SpeechLine], Picture { lines, unread, .. }: &Picture) -> Coverage {
        let found = if lines.is_empty() && unread.is_empty() { "none found, " } else { "" };
        let picture = &self.probe.picture;
        let (screen_text, shots) = match self.options.depth.look_interval() {
            Some(interval) => {
                let (interval, only) =
                    if self.is_quick { (Pass::Subtitles.interval(), " for still text") } else { (interval, "") };
                let edges = if self.window.is_some() { "; text at the window's edges may last longer" } else { "" };
                let method =
                    format!("{found}{} looks a second{only}, {}{edges}", 1000 / interval.as_ms(), self.text_reader);
                let track = |method: &str| self.track(picture, "picture", &self.seen, method);
                (track(&method), track("cuts, fades and dissolves"))
            }
            None => {
                let unread = |state, why: &str| {
                    self.missing(picture, "picture").unwrap_or(TrackCoverage::without_spans(state, why))
                };
                let text = match &self.frames {
                    Some(Ok(frames)) => {
                        unread(State::Sampled, &format!("{found}read on the {} sheet frames only", frames.times.len()))
                    }
                    Some(Err(_)) => {
                        TrackCoverage { failed: vec![self.probe.span()], ..unread(State::Partial, "failed") }
                    }
                    None => unread(State::Partial, "not done yet"),
                };
                (text, unread(State::NotExamined, "not examined at this depth"))
            }
        };
        let joined =
            |spans: fn(&Heard) -> &Vec<Span>| Span::joined(done(&self.heard).flat_map(spans).copied(), Time::secs(1));
        let mut sound_without_speech = joined(|heard| &heard.other_sound);
        sound_without_speech.retain(|span| span.length() >= SHORTEST_OTHER_SOUND.min(self.probe.duration / 2));
        Coverage {
            speech: self
                .track(&self.probe.sound, "sound track", &self.heard, &self.speech_method(speech))
                .with_uncertain_edges(SEAM_REACH, self.probe.span()),
            screen_text,
            shots,
            unclear_speech: joined(|heard| &heard.unclear),
            sound_without_speech,
            unread_text: unread.clone(),
            text_readings: done(&self.seen).map(|seen| seen.readings).sum(),
        }
    }

    fn missing<S>(&self, stream: &Stream<S>, noun: &str) -> Option<TrackCoverage> {
        match stream {
            Stream::Absent => Some(TrackCoverage::without_spans(State::NoTrack, format!("the file has no {noun}"))),
            Stream::Undecodable(_) => Some(TrackCoverage {
                failed: vec![self.probe.span()],
                ..TrackCoverage::without_spans(State::Partial, format!("the {noun} cannot be decoded"))
            }),
            Stream::Present(_) => None,
        }
    }

    fn track<S, T>(&self, stream: &Stream<S>, noun: &str, tiles: &Tiles<T>, method: &str) -> TrackCoverage {
        let spans = |succeeded: Option<bool>| {
            let matching =
                Tile::all(self.probe.duration).filter(|tile| tiles.get(tile).map(Result::is_ok) == succeeded);
            Span::joined(matching.map(|tile| tile.span(self.probe.duration)), Time::ZERO)
        };
        self.missing(stream, noun).unwrap_or_else(|| {
            let (failed, pending) = (spans(Some(false)), spans(None));
            let state = if failed.is_empty() && pending.is_empty() { State::Complete } else { State::Partial };
            TrackCoverage { state, method: method.to_owned(), examined: spans(Some(true)), failed, pending }
        })
    }

    fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.probe.warnings();
        let mut warn = |code: &str, message: String| warnings.push(Warning::new(code, message));
        if let Some(track) = self.probe.sound.present().filter(|track| track.of > 1) {
            let number = self.options.sound_track.unwrap_or(track.number);
            warn("several_sound_tracks", format!("Only sound track {number} of {} was listened to.", track.of));
        }
        if let Some(Captioned { chosen, refused }) = self.captions() {
            if !refused.is_empty() {
                let named =
                    refused.iter().take(MOST_REFUSALS).map(|refusal| format!("{:?} ({})", refusal.name, refusal.why));
                let more =
                    (refused.len() > MOST_REFUSALS).then(|| format!("and {} more", refused.len() - MOST_REFUSALS));
                warn(
                    "captions_refused",
                    format!("Captions left out: {}.", Vec::from_iter(named.chain(more)).join("; ")),
                );
            }
            match chosen {
                Some((track, _)) if track.cues.last().is_some_and(|cue| cue.span.start >= self.probe.duration) => {
                    warn(
                        "captions_cut",
                        format!("The captions run on to {}; those after the video's end are left out.", track.end()),
                    );
                }
                _ => {}
            }
            if let Some((track, Verdict::Unchecked)) = chosen {
                warn(
                    "captions_unchecked",
                    format!(
                        "No speech was heard to check {:?} against, so it is given as captions and not as speech.",
                        track.name
                    ),
                );
            }
        }
        if done(&self.heard).any(|heard| heard.anti_phase) {
            warn(
                "anti_phase",
                "The two sound channels cancel each other, so one was turned over before listening.".into(),
            );
        }
        let sound_damage = done(&self.heard).flat_map(|heard| &heard.damaged).copied().collect::<Vec<_>>();
        let picture_damage = done(&self.seen).flat_map(|seen| &seen.damaged).copied().collect();
        for (noun, damage) in [("sound", sound_damage), ("picture", picture_damage)] {
            if !damage.is_empty() {
                let spans = list(&Span::joined(damage, Time::secs(2)));
                warn(
                    &format!("{noun}_damaged"),
                    format!("The {noun} is damaged at {spans}, so something may be missed there."),
                );
            }
        }
        let failures = [
            ("speech", self.heard.values().find_map(|tile| tile.as_ref().err())),
            ("captions", self.captioned.as_ref().and_then(|captioned| captioned.as_ref().err())),
            ("picture", self.seen.values().find_map(|tile| tile.as_ref().err())),
            ("sheet", self.frames.as_ref().and_then(|frames| frames.as_ref().err())),
        ];
        for (stage, fault) in failures {
            if let Some(fault) = fault {
                warn(
                    &format!("{stage}_failed"),
                    format!("{} Starting the analysis again retries what failed.", fault.message),
                );
            }
        }
        warnings
    }
}

fn main_language(speech: &[SpeechLine]) -> Option<String> {
    let mut spoken: BTreeMap<&str, Time> = BTreeMap::new();
    for line in speech {
        let total = spoken.entry(&line.language).or_default();
        *total = *total + line.span().length();
    }
    spoken.into_iter().max_by_key(|&(_, time)| time).map(|(language, _)| language.to_owned())
}
