//! What a job or a part of one needs, what is left of it, and what must be done again.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use evidence::engines::SpeechEngine;
use evidence::screen::{Seen, Sighting};
use evidence::speech::{Heard, SEAM_REACH};
use evidence::{Fault, Probe, Tile, Time};
use models::{Kit, Model};
use store::Store;
use wire::TextModels;

use crate::job::{Again, Job, Stage};
use crate::schedule::Task;
use crate::{Part, Result};

/// A shorter video is done about as soon as a sheet of its key frames would be.
const FEWEST_TILES_FOR_PREVIEW: u32 = 8;
/// A sheet's frames are decoded in this many tasks, so that all cores share the last step.
pub const SHEET_PARTS: usize = 4;

impl Job {
    /// The models that the job or its part may use, each with whether it cannot do without.
    pub fn models(&self, probe: &Probe, part: Option<Part>) -> Vec<(Model, bool)> {
        let mut models = vec![(Model::OnnxRuntime, true)];
        if probe.sound.present().is_some() && part.is_none_or(|part| part.speech) {
            // Whisper base tells the language, and stands in for every other engine.
            models.extend([Model::SileroVad, Model::WhisperBase].map(|model| (model, true)));
            match self.id.options.speech_engine {
                Some(fixed) => models.push((fixed.into(), true)),
                None => models.extend(SpeechEngine::ALL.map(|engine| (engine.into(), false))),
            }
        }
        if probe.picture.present().is_some() && part.is_none_or(|part| part.picture) {
            let tiny = [Model::OcrTinyDetector, Model::OcrTinyRecogniser]
                .into_iter()
                .filter(|_| self.text_models == TextModels::TinyFirst);
            models.push((Model::OcrSmall, true));
            models.extend(tiny.chain(Model::SCRIPT_READERS).map(|model| (model, false)));
        }
        models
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
                    doomed.extend(self.recipes(stage).map(|recipe| (recipe, tile)));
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
                let again = if stage == Stage::Speech { &self.again.hear } else { &self.again.watch };
                let is_redone =
                    part.is_none() && matches!(stage, Stage::Speech | Stage::Picture) && again.contains(&tile);
                if (is_redone || !stored.contains_key(&tile)) && (stage != Stage::Speech || to_hear.contains(&tile)) {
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

    /// Whether the kit has a better engine for any of it.
    pub fn can_hear_better(&self, heard: &Heard, kit: &Kit) -> bool {
        let better = |utterance: &evidence::speech::Utterance| {
            self.id.options.routing().better_than(utterance.engine, &utterance.language)
        };
        heard.utterances.iter().any(|utterance| kit.first_of(better(utterance)).is_some())
    }

    /// The stored tiles that models which have come since would do better.
    pub fn outdone(&self, store: &Store, kit: &Kit) -> Result<Again> {
        let heard = Vec::from_iter(
            self.tiles_in::<Heard>(store, Stage::Speech, 0..=u32::MAX)?
                .into_iter()
                .filter_map(|(tile, heard)| Some((tile, heard.ok()?))),
        );
        let mut hear = BTreeSet::from_iter(
            heard.iter().filter(|(_, heard)| self.can_hear_better(heard, kit)).map(|(tile, _)| *tile),
        );
        if !hear.is_empty() {
            // Where nothing could be made out, nothing says which engine tried.
            hear.extend(
                heard
                    .iter()
                    .filter(|(_, heard)| heard.utterances.is_empty() && !heard.unclear.is_empty())
                    .map(|(tile, _)| *tile),
            );
        }
        let mut watch = BTreeSet::new();
        if Model::SCRIPT_READERS.iter().any(|reader| kit.has(*reader) && !self.script_readers.contains(reader)) {
            let has_unread =
                |seen: &Result<Seen>| seen.iter().flat_map(|seen| &seen.sightings).any(Sighting::is_partly_unread);
            watch.extend(
                self.tiles_in(store, Stage::Picture, 0..=u32::MAX)?
                    .iter()
                    .filter(|(_, seen)| has_unread(seen))
                    .map(|(tile, _)| *tile),
            );
        }
        Ok(Again { hear, watch })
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
        let recipes =
            Vec::from_iter(job.stages(&video.probe, None).into_iter().flat_map(|(stage, _)| job.recipes(stage)));
        assert_eq!(
            recipes,
            [
                "language/1",
                "speech/2/None/None",
                "speech/1/None/None",
                "picture/1/200/SmallOnly",
                "sheet/1/24/picture/1/200/SmallOnly"
            ]
        );
        assert!(!video.is_private);
    }

    #[test]
    fn speech_in_the_first_layout_is_read_until_it_is_heard_again() {
        let stored = r#"{"id": {"video": "v", "options": {"depth": "standard", "frames": 24, "language": null,
            "speech_engine": "whisper-base"}}, "text_models": "SmallOnly", "outcome": "Finished"}"#;
        let (job, folder) = (serde_json::from_str::<Job>(stored).unwrap(), tempfile::tempdir().unwrap());
        let store = Store::open(disk::Disk::new(folder.path().into(), None), 1 << 30).unwrap().unwrap();
        let (none, unclear) = (Vec::<u8>::new(), vec![evidence::Span::new(Time::ZERO, Time::secs(2))]);
        let first = Result::Ok((vec![("de", 1u8, &none)], &unclear, &none, true, &none));
        store.put_tile(&job.id.video, "speech/1/None/Some(WhisperBase)", Tile(0), &first).unwrap();
        let read = || job.tile::<Heard>(&store, Stage::Speech, Tile(0)).unwrap().unwrap().unwrap();
        assert_eq!(
            (read().utterances[0].engine, read().unclear, read().anti_phase),
            (SpeechEngine::WhisperBase, unclear, true)
        );
        store.put_tile(&job.id.video, &job.recipe(Stage::Speech), Tile(0), &Result::Ok(Heard::default())).unwrap();
        assert_eq!(read(), Heard::default());
    }
}
