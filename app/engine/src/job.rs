//! A job as it is stored: what was asked, the recipes that its results are kept under, and reading them back.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use evidence::captions::Captioned;
use evidence::findings::{Findings, Frames, Tiles};
use evidence::{Depth, Fault, Probe, Recognition, Record, Span, Tile, Time};
use models::Model;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use store::{Store, Table};
use wire::TextModels;

use crate::catalog::{self, Video};
use crate::{JobId, Part, Result, sidecars};

/// Raise a stage's version when its results or their layout change. Its tiles are then made again, and the other
/// stages keep theirs.
const LANGUAGE_VERSION: u32 = 1;
/// Version 1, which has no tags and only two engines, is still read.
const SPEECH_VERSION: u32 = 2;
const CAPTIONS_VERSION: u32 = 1;
const PICTURE_VERSION: u32 = 1;
const SHEET_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Language,
    Captions,
    Speech,
    Picture,
    /// The quick pass over the picture.
    Subtitles,
    /// The whole pass over just this span of a link, so that the rest of its tiles need not be fetched.
    Window(Span),
    /// A sheet of key frames, to show until the real one is made.
    Preview,
    Sheet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Unfinished,
    Finished,
    Failed(Fault),
    /// Nobody has asked for the whole of it.
    OnlyParts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    /// Fixed when the job starts, so that a model which arrives later does not discard its work.
    pub text_models: TextModels,
    pub outcome: Outcome,
    /// As the video had it when the job was last asked for.
    #[serde(default)]
    pub caption_files: Option<String>,
    #[serde(default)]
    pub again: Again,
    /// Those that all its tiles with unread text have been given to.
    #[serde(default)]
    pub script_readers: BTreeSet<Model>,
}

/// Stored tiles that are to be made again with better models. Each stays until its successor is there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Again {
    pub hear: BTreeSet<Tile>,
    pub watch: BTreeSet<Tile>,
}

#[derive(Serialize, Deserialize)]
pub struct Sheets {
    pub frames: Frames,
    pub pages: Vec<ByteBuf>,
}

/// A video's jobs, the one last asked for at the end.
pub fn jobs_of(store: &Store, video: &evidence::VideoId) -> Result<Vec<Job>> {
    Ok(store.get(Table::Jobs, &video.0)?.unwrap_or_default())
}

impl Job {
    /// The caller holds the engine's lock, since a video's jobs share a row.
    pub fn save(&self, store: &Store, asked_now: bool) -> Result<()> {
        let mut jobs = jobs_of(store, &self.id.video)?;
        jobs.retain(|job| !asked_now || job.id != self.id);
        match jobs.iter_mut().find(|job| job.id == self.id) {
            Some(job) => job.clone_from(self),
            None => jobs.push(self.clone()),
        }
        store.put(Table::Jobs, &self.id.video.0, &jobs)
    }

    /// With the picture that this job reads.
    pub fn video(&self, store: &Store) -> Result<Video> {
        Ok(catalog::video(store, &self.id.video)?.seen_at(self.id.options.picture_side))
    }

    /// The pass over the picture that is made wherever the whole one has not been.
    pub fn watching(&self, part: Option<Part>) -> Stage {
        let options = &self.id.options;
        match (part, options.picture_side.and(options.depth.look_interval())) {
            (Some(part), _) if part.is_quick() => Stage::Subtitles,
            (Some(Part { span, .. }), Some(interval)) => {
                // Looks fall on multiples of their interval, and text must stand in two.
                let look = |at: Time, offset: i64| interval * (at.as_ms() / interval.as_ms() + offset);
                Stage::Window(Span::new(look(span.start, 0), look(span.end - Time::ms(1), 2)))
            }
            _ => Stage::Picture,
        }
    }

    /// All that a stage's results depend on, besides the video.
    pub fn recipe(&self, stage: Stage) -> String {
        let options = &self.id.options;
        let looks = options.depth.look_interval().map_or(0, |interval| interval.as_ms());
        let side = options.picture_side.map(|side| format!("/{side}p")).unwrap_or_default();
        let picture = format!("picture/{PICTURE_VERSION}/{looks}/{:?}{side}", self.text_models);
        let track = options.sound_track.map(|number| format!("/track {number}")).unwrap_or_default();
        let forced = if options.recognition == Recognition::AllSound { "/all sound" } else { "" };
        let hearing = format!("{:?}/{:?}{track}{forced}", options.language, options.speech_engine);
        match stage {
            Stage::Language => format!("language/{LANGUAGE_VERSION}{track}"),
            Stage::Captions => format!("captions/{CAPTIONS_VERSION}/{:?}/speech/1/{hearing}", self.caption_files),
            Stage::Speech => format!("speech/{SPEECH_VERSION}/{hearing}"),
            Stage::Picture => picture,
            Stage::Subtitles => format!("subtitles/{PICTURE_VERSION}/{:?}{side}", self.text_models),
            Stage::Window(span) => format!("window/{}-{}/{picture}", span.start.as_ms(), span.end.as_ms()),
            Stage::Preview => format!("preview/{SHEET_VERSION}/{}", options.frames),
            Stage::Sheet => format!("sheet/{SHEET_VERSION}/{}/{picture}", options.frames),
        }
    }

    /// All that a stage's results are read from, the present one first.
    pub fn recipes(&self, stage: Stage) -> impl Iterator<Item = String> + use<> {
        let recipe = self.recipe(stage);
        let earlier =
            recipe.strip_prefix(&format!("speech/{SPEECH_VERSION}/")).map(|hearing| format!("speech/1/{hearing}"));
        std::iter::once(recipe).chain(earlier)
    }

    pub fn tiles_in<T: DeserializeOwned>(
        &self,
        store: &Store,
        stage: Stage,
        numbers: RangeInclusive<u32>,
    ) -> Result<Tiles<T>> {
        let mut tiles = Tiles::new();
        for recipe in self.recipes(stage) {
            let mut earlier = store.tiles(&self.id.video, &recipe, numbers.clone())?;
            earlier.append(&mut tiles);
            tiles = earlier;
        }
        Ok(tiles)
    }

    /// A stage that has one result for the whole video keeps it as its first tile.
    pub fn tile<T: DeserializeOwned>(&self, store: &Store, stage: Stage, tile: Tile) -> Result<Option<Result<T>>> {
        Ok(self.tiles_in(store, stage, tile.0..=tile.0)?.remove(&tile))
    }

    /// The deepest analysis recognises the speech whatever captions there are, if there is any sound to recognise.
    pub fn reads_captions(&self, probe: &Probe) -> bool {
        let options = &self.id.options;
        self.caption_files.is_some()
            && options.recognition == Recognition::Auto
            && (options.depth != Depth::Deep || probe.sound.present().is_none())
    }

    pub fn captioned(&self, store: &Store, probe: &Probe) -> Result<Option<Result<Captioned>>> {
        if self.reads_captions(probe) { self.tile(store, Stage::Captions, Tile(0)) } else { Ok(None) }
    }

    /// Those that matching captions do not stand in for.
    pub fn tiles_to_hear(&self, store: &Store, probe: &Probe) -> Result<BTreeSet<Tile>> {
        Ok(self.captioned(store, probe)?.and_then(Result::ok).unwrap_or_default().tiles_to_hear(probe.duration))
    }

    /// Only what the pass over the picture found, in the tiles of a span.
    pub fn findings<'a>(&'a self, store: &Store, probe: &'a Probe, span: Span) -> Result<Findings<'a>> {
        let text_reader = match self.text_models {
            TextModels::TinyFirst => "PP-OCRv6 tiny and small",
            TextModels::SmallOnly => "PP-OCRv6 small",
        };
        let seen = self.tiles_in(store, Stage::Picture, Tile::range(span, probe.duration))?;
        Ok(Findings {
            probe,
            options: &self.id.options,
            heard: Tiles::new(),
            captioned: None,
            seen,
            frames: None,
            text_reader,
            is_quick: false,
            window: None,
        })
    }

    /// The real sheets, or the preview until they are made.
    pub fn sheets(&self, store: &Store) -> Result<Option<Result<Sheets>>> {
        match self.tile(store, Stage::Sheet, Tile(0))? {
            None if self.id.options.depth.look_interval().is_some() => {
                Ok(self.tile(store, Stage::Preview, Tile(0))?.filter(Result::is_ok))
            }
            sheets => Ok(sheets),
        }
    }

    /// `stand_in` is a lesser pass over the picture, which counts wherever the whole one has not been.
    pub fn record(&self, store: &Store, stand_in: Option<Stage>) -> Result<Record> {
        let video = self.video(store)?;
        let mut findings = Findings {
            heard: self.tiles_in(store, Stage::Speech, 0..=u32::MAX)?,
            captioned: self.captioned(store, &video.probe)?,
            frames: self.sheets(store)?.map(|sheets| sheets.map(|sheets| sheets.frames)),
            ..self.findings(store, &video.probe, video.probe.span())?
        };
        if let Some(stage) = stand_in {
            let mut stand_ins = self.tiles_in(store, stage, 0..=u32::MAX)?;
            stand_ins.retain(|tile, _| !findings.seen.get(tile).is_some_and(Result::is_ok));
            match stage {
                _ if stand_ins.is_empty() => {}
                Stage::Window(span) => {
                    findings.seen.retain(|tile, _| Tile::range(span, video.probe.duration).contains(&tile.0));
                    findings.window = Some(span);
                }
                _ => findings.is_quick = true,
            }
            findings.seen.extend(stand_ins);
        }
        let (info, awaits_check) = (video.info(), findings.captioned.is_none() && self.reads_captions(&video.probe));
        let mut record = findings.into_record(info.id, info.title, info.link);
        if let Some(remote) = video.remote {
            record.add(remote.published);
            // A site's captions are here long before the sound that checks them.
            if awaits_check
                && let Some(track) = sidecars::kept(store, &video.id, self.caption_files.as_deref())?.tracks.first()
            {
                record.add_unchecked(track);
            }
        }
        Ok(record)
    }
}
