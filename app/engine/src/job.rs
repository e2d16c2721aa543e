//! A job as it is stored: what was asked, the recipes that its results are kept under, and what is left to do.

use std::collections::BTreeSet;

use evidence::record::{Findings, Frames, Tiles};
use evidence::{Fault, Probe, Tile};
use models::Model;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use store::{Store, Table};
use wire::TextModels;

use crate::catalog::Video;
use crate::schedule::Task;
use crate::{Analysis, JobId, Result};

/// Raise a stage's version when its results or their layout change. Its tiles are then made again, and the other
/// stages keep theirs.
const SPEECH_VERSION: u32 = 1;
const PICTURE_VERSION: u32 = 1;
const SHEET_VERSION: u32 = 1;

/// A shorter video is done about as soon as a sheet of its key frames would be.
const FEWEST_TILES_FOR_PREVIEW: u32 = 8;
/// A sheet's frames are decoded in this many tasks, so that all cores share the last step.
pub const SHEET_PARTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Language,
    Speech,
    Picture,
    /// A sheet of key frames, to show until the real one is made.
    Preview,
    Sheet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Unfinished,
    Finished,
    Failed(Fault),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    /// Fixed when the job starts, so that a model which arrives later does not discard its work.
    pub text_models: TextModels,
    pub outcome: Outcome,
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
        Ok(store.put(Table::Jobs, &self.id.video.0, &jobs)?)
    }

    /// All that a stage's results depend on, besides the video.
    pub fn recipe(&self, stage: Stage) -> String {
        let options = &self.id.options;
        let looks = options.depth.look_interval().map_or(0, |interval| interval.as_ms());
        let picture = format!("picture/{PICTURE_VERSION}/{looks}/{:?}", self.text_models);
        match stage {
            Stage::Language => format!("language/{SPEECH_VERSION}"),
            Stage::Speech => format!("speech/{SPEECH_VERSION}/{:?}/{:?}", options.language, options.speech_engine),
            Stage::Picture => picture,
            Stage::Preview => format!("preview/{SHEET_VERSION}/{}", options.frames),
            Stage::Sheet => format!("sheet/{SHEET_VERSION}/{}/{picture}", options.frames),
        }
    }

    pub fn tiles<T: DeserializeOwned>(&self, store: &Store, stage: Stage) -> Result<Tiles<T>> {
        Ok(store.tiles(&self.id.video, &self.recipe(stage))?)
    }

    /// The result of a stage that has only one for the whole video.
    pub fn single<T: DeserializeOwned>(&self, store: &Store, stage: Stage) -> Result<Option<Result<T>>> {
        Ok(self.tiles(store, stage)?.into_values().next())
    }

    pub fn models(&self, probe: &Probe) -> Vec<Model> {
        let speech = [Model::SileroVad, Model::WhisperBase, Model::MoonshineBase];
        let tiny = [Model::OcrTinyDetector, Model::OcrTinyRecogniser]
            .into_iter()
            .filter(|_| self.text_models == TextModels::TinyFirst);
        let speech = speech.into_iter().filter(|_| probe.sound.present().is_some());
        let text = tiny.chain([Model::OcrSmall]).filter(|_| probe.picture.present().is_some());
        [Model::OnnxRuntime].into_iter().chain(speech).chain(text).collect()
    }

    /// Forgets the tiles that failed, or all of them, so that they are made again.
    pub fn forget(&self, store: &Store, only_failed: bool) -> Result<()> {
        Ok(store.remove_tiles(&self.id.video, &self.doomed(store, only_failed)?)?)
    }

    fn doomed(&self, store: &Store, only_failed: bool) -> Result<Vec<(String, Tile)>> {
        let mut doomed = Vec::new();
        let mut picture_changes = false;
        for stage in [Stage::Language, Stage::Speech, Stage::Picture, Stage::Preview, Stage::Sheet] {
            for (tile, result) in self.tiles::<()>(store, stage)? {
                if !only_failed || result.is_err() || (stage == Stage::Sheet && picture_changes) {
                    picture_changes |= stage == Stage::Picture;
                    doomed.push((self.recipe(stage), tile));
                }
            }
        }
        Ok(doomed)
    }

    /// How many of the job's tasks make a result, and the tasks that are left.
    pub fn tasks(&self, store: &Store, probe: &Probe) -> Result<(usize, BTreeSet<Task>)> {
        let (mut total, mut left) = (0, BTreeSet::new());
        let mut add = |stage: Stage, tasks: Vec<(Tile, Task)>| -> Result<()> {
            let stored = self.tiles::<()>(store, stage)?;
            total += tasks.len();
            left.extend(tasks.into_iter().filter(|(tile, _)| !stored.contains_key(tile)).map(|(_, task)| task));
            Ok(())
        };
        let each_tile = |task: fn(Tile) -> Task| Tile::all(probe.duration).map(|tile| (tile, task(tile))).collect();
        if probe.sound.present().is_some() {
            if self.id.options.language.is_none() {
                add(Stage::Language, vec![(Tile(0), Task::Survey)])?;
            }
            add(Stage::Speech, each_tile(Task::Hear))?;
        }
        if probe.picture.present().is_some() {
            add(
                Stage::Sheet,
                (0..SHEET_PARTS).map(Task::Frames).chain([Task::Compose]).map(|task| (Tile(0), task)).collect(),
            )?;
            if self.id.options.depth.look_interval().is_some() {
                add(Stage::Picture, each_tile(Task::Watch))?;
                if Tile::count(probe.duration) >= FEWEST_TILES_FOR_PREVIEW {
                    add(Stage::Preview, vec![(Tile(0), Task::Preview)])?;
                }
            }
        }
        if !left.contains(&Task::Compose) {
            left.remove(&Task::Preview);
        }
        if !left.is_empty() {
            left.insert(Task::FetchModels);
        }
        Ok((total, left))
    }

    /// Whether every task is done, and none failed.
    pub fn is_whole(&self, store: &Store, probe: &Probe) -> Result<bool> {
        Ok(self.doomed(store, true)?.is_empty() && self.tasks(store, probe)?.1.is_empty())
    }

    /// A job fails as a whole only if nothing at all could be made of the video.
    pub fn total_failure(&self, store: &Store) -> Result<Option<Fault>> {
        let mut failure = None;
        for stage in
            [Stage::Speech, if self.id.options.depth.look_interval().is_some() { Stage::Picture } else { Stage::Sheet }]
        {
            for result in self.tiles::<()>(store, stage)?.into_values() {
                let Err(fault) = result else { return Ok(None) };
                failure.get_or_insert(fault);
            }
        }
        Ok(failure)
    }

    pub fn findings<'a>(&self, store: &Store, probe: &'a Probe) -> Result<Findings<'a>> {
        let text_reader = match self.text_models {
            TextModels::TinyFirst => "PP-OCRv6 tiny and small",
            TextModels::SmallOnly => "PP-OCRv6 small",
        };
        let seen = self.tiles(store, Stage::Picture)?;
        Ok(Findings { probe, depth: self.id.options.depth, heard: Tiles::new(), seen, frames: None, text_reader })
    }

    pub fn analysis(&self, store: &Store, video: Video) -> Result<Analysis> {
        let mut sheets = self.single::<Sheets>(store, Stage::Sheet)?;
        if sheets.is_none() && self.id.options.depth.look_interval().is_some() {
            sheets = self.single(store, Stage::Preview)?.filter(Result::is_ok);
        }
        let pages = sheets.iter_mut().flatten().flat_map(|sheets| std::mem::take(&mut sheets.pages)).collect();
        let frames = sheets.map(|sheets| sheets.map(|sheets| sheets.frames));
        let findings =
            Findings { heard: self.tiles(store, Stage::Speech)?, frames, ..self.findings(store, &video.probe)? };
        Ok(Analysis { record: findings.into_record(video.id, video.title), sheets: pages })
    }
}
