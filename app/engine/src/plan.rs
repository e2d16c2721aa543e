//! What a job or a part of one needs, what is left of it, and what must be done again.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use evidence::speech::SEAM_REACH;
use evidence::{Fault, Probe, Tile, Time};
use models::Model;
use store::Store;
use wire::TextModels;

use crate::job::{Job, Stage};
use crate::schedule::Task;
use crate::{Part, Result};

/// A shorter video is done about as soon as a sheet of its key frames would be.
const FEWEST_TILES_FOR_PREVIEW: u32 = 8;
/// A sheet's frames are decoded in this many tasks, so that all cores share the last step.
pub const SHEET_PARTS: usize = 4;

impl Job {
    pub fn models(&self, probe: &Probe, part: Option<Part>) -> Vec<Model> {
        let speech = [Model::SileroVad, Model::WhisperBase, Model::MoonshineBase];
        let tiny = [Model::OcrTinyDetector, Model::OcrTinyRecogniser]
            .into_iter()
            .filter(|_| self.text_models == TextModels::TinyFirst);
        let speech =
            speech.into_iter().filter(|_| probe.sound.present().is_some() && part.is_none_or(|part| part.speech));
        let text = tiny
            .chain([Model::OcrSmall])
            .filter(|_| probe.picture.present().is_some() && part.is_none_or(|part| part.picture));
        [Model::OnnxRuntime].into_iter().chain(speech).chain(text).collect()
    }

    /// The stages of the job or its part, each with the numbers of its tiles.
    fn stages(&self, probe: &Probe, part: Option<Part>) -> Vec<(Stage, RangeInclusive<u32>)> {
        let (span, speech, picture) =
            part.map_or((probe.span(), true, true), |part| (part.span, part.speech, part.picture));
        let (hears, sees) = (speech && probe.sound.present().is_some(), picture && probe.picture.present().is_some());
        let watches = sees && self.id.options.depth.look_interval().is_some();
        let around = |reach: Time| Tile::range(span.padded(reach), probe.duration);
        let stages = [
            (hears && self.id.options.language.is_none(), Stage::Language, 0..=0),
            (speech && self.reads_captions(probe), Stage::Captions, 0..=0),
            (hears, Stage::Speech, around(SEAM_REACH)),
            (watches, self.watching(part), around(Time::ZERO)),
            (
                watches && part.is_none() && Tile::count(probe.duration) >= FEWEST_TILES_FOR_PREVIEW,
                Stage::Preview,
                0..=0,
            ),
            (sees && part.is_none(), Stage::Sheet, 0..=0),
        ];
        stages.into_iter().filter(|(applies, ..)| *applies).map(|(_, stage, numbers)| (stage, numbers)).collect()
    }

    /// Forgets the tiles that failed, or all of them, so that they are made again.
    pub fn forget(&self, store: &Store, probe: &Probe, part: Option<Part>, only_failed: bool) -> Result<()> {
        store.remove_tiles(&self.id.video, &self.doomed(store, probe, part, only_failed)?)
    }

    fn doomed(
        &self,
        store: &Store,
        probe: &Probe,
        part: Option<Part>,
        only_failed: bool,
    ) -> Result<Vec<(String, Tile)>> {
        let mut doomed = Vec::new();
        let mut picture_changes = false;
        for (stage, numbers) in self.stages(probe, part) {
            for (tile, result) in self.tiles_in::<()>(store, stage, numbers)? {
                if !only_failed || result.is_err() || (stage == Stage::Sheet && picture_changes) {
                    picture_changes |= stage == Stage::Picture;
                    doomed.push((self.recipe(stage), tile));
                }
            }
        }
        Ok(doomed)
    }

    /// How many of the tasks of the job or its part make a result, and the tasks that are left.
    pub fn tasks(&self, store: &Store, probe: &Probe, part: Option<Part>) -> Result<(usize, BTreeSet<Task>)> {
        let (mut total, mut left) = (0, BTreeSet::new());
        let to_hear = self.tiles_to_hear(store, probe)?;
        for (stage, numbers) in self.stages(probe, part) {
            let mut stored = self.tiles_in::<()>(store, stage, numbers.clone())?;
            if matches!(stage, Stage::Subtitles | Stage::Window(_)) {
                stored.extend(
                    self.tiles_in(store, Stage::Picture, numbers.clone())?
                        .into_iter()
                        .filter(|(_, watched)| watched.is_ok()),
                );
            }
            for tile in numbers.map(Tile) {
                let tasks = match stage {
                    Stage::Language => vec![Task::Survey],
                    Stage::Captions => vec![Task::Captions],
                    Stage::Speech => vec![Task::Hear(tile)],
                    Stage::Picture | Stage::Subtitles | Stage::Window(_) => vec![Task::Watch(tile)],
                    Stage::Preview => vec![Task::Preview],
                    Stage::Sheet => (0..SHEET_PARTS).map(Task::Frames).chain([Task::Compose]).collect(),
                };
                total += tasks.len();
                if !stored.contains_key(&tile) && (stage != Stage::Speech || to_hear.contains(&tile)) {
                    left.extend(tasks);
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
        Ok(self.doomed(store, probe, None, true)?.is_empty() && self.tasks(store, probe, None)?.1.is_empty())
    }

    /// A job fails as a whole only if nothing at all could be made of the video.
    pub fn total_failure(&self, store: &Store) -> Result<Option<Fault>> {
        let mut failure = None;
        for stage in
            [Stage::Speech, if self.id.options.depth.look_interval().is_some() { Stage::Picture } else { Stage::Sheet }]
        {
            for result in self.tiles_in::<()>(store, stage, 0..=u32::MAX)?.into_values() {
                let Err(fault) = result else { return Ok(None) };
                failure.get_or_insert(fault);
            }
        }
        Ok(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Video;

    #[test]
    fn a_job_stored_before_captions_were_read_keeps_its_tiles_and_has_nothing_new_to_do() {
        let stored = r#"{"id": {"video": "v", "options": {"depth": "standard", "frames": 24, "language": null,
            "speech_engine": null}}, "text_models": "SmallOnly", "outcome": "Finished"}"#;
        let job: Job = serde_json::from_str(stored).unwrap();
        let probe = r#"{"duration": 9.0, "claimed_duration": null, "title": null,
            "picture": {"present": {"width": 64, "height": 64}}, "sound": {"present": {"number": 1, "of": 1}}}"#;
        let video = format!(r#"{{"id": "v", "title": "", "probe": {probe}, "path": {{"Unix": [47, 97]}}}}"#);
        let video: Video = serde_json::from_str(&video).unwrap();
        let recipes = Vec::from_iter(job.stages(&video.probe, None).into_iter().map(|(stage, _)| job.recipe(stage)));
        assert_eq!(
            recipes,
            ["language/1", "speech/1/None/None", "picture/1/200/SmallOnly", "sheet/1/24/picture/1/200/SmallOnly"]
        );
        assert!(!video.is_private);
    }
}
