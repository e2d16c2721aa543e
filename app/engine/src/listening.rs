//! The speech tasks: telling the language, checking captions, and hearing a tile.

use std::collections::BTreeMap;

use evidence::captions::{Candidates, CaptionTrack, Captioned, Refusal, Verdict};
use evidence::signal::Sound;
use evidence::speech::{Heard, SEAM_REACH, language_code};
use evidence::{Recognition, Span, Tile, Time};
use wire::{DecoderRequest, SensesRequest};

use crate::job::Stage;
use crate::lane::Lane;
use crate::stages::{Tools, Work};
use crate::stock::Wish;
use crate::{Result, sidecars};

/// The video's language is the mean over this many samples that have speech, each this long.
const LANGUAGE_SAMPLES: usize = 3;
const LANGUAGE_SAMPLE: Time = Time::secs(15);
/// Where to sample, in hundredths of the video.
const LANGUAGE_PLACES: [usize; 9] = [50, 10, 90, 30, 70, 0, 99, 20, 80];

impl Work {
    fn sound(&self, lane: &mut Lane, span: Span) -> Result<Sound> {
        lane.decode(&DecoderRequest::Sound { span, track: self.job.id.options.sound_track })
    }

    pub fn survey(&self, lane: &mut Lane) -> Result<Option<String>> {
        let stated = self.source.video.remote.as_ref().and_then(|remote| remote.published.metadata.language.as_deref());
        if let Some(language) = stated.and_then(|tag| language_code(tag).ok()) {
            return Ok(Some(language));
        }
        let count = (self.whole().end.as_ms() / LANGUAGE_SAMPLE.as_ms()).max(1) as usize;
        let mut unheard: Vec<Option<Span>> = self.whole().parts(count).map(Some).collect();
        let (mut totals, mut samples) = (BTreeMap::<String, f32>::new(), 0);
        for span in LANGUAGE_PLACES.into_iter().filter_map(|place| unheard[count * place / 100].take()) {
            let sound = self.sound(lane, span)?;
            let chances: BTreeMap<String, f32> = lane.sense(&SensesRequest::Identify(sound))?;
            samples += usize::from(!chances.is_empty());
            chances.into_iter().for_each(|(language, chance)| *totals.entry(language).or_default() += chance);
            if samples == LANGUAGE_SAMPLES {
                break;
            }
        }
        Ok(totals.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(language, _)| language))
    }

    /// Where a tile's sound begins. It depends only on the sound around the tile's start, so the tiles on both
    /// sides agree on it whenever they run.
    fn seam(&self, lane: &mut Lane, tile: Tile) -> Result<Time> {
        if tile.0 == 0 || tile.0 == Tile::count(self.whole().end) {
            return Ok(if tile.0 == 0 { Time::ZERO } else { self.whole().end });
        }
        if let Some(&seam) = self.seams.lock().get(&tile) {
            return Ok(seam);
        }
        let sound = self.sound(lane, Span::new(tile.start(), tile.start()).padded(SEAM_REACH))?;
        let seam = lane.sense(&SensesRequest::FindPause(sound))?;
        self.seams.lock().insert(tile, seam);
        Ok(seam)
    }

    /// Stores the tile, unless another job or a check of captions has got there first. The outer error ends the job.
    pub fn hear(&self, tools: &mut Tools, tile: Tile) -> Result<Result<Heard>> {
        let (store, options) = (tools.store, &self.job.id.options);
        if let Some(Ok(heard)) = self.job.tile::<Heard>(store, Stage::Speech, tile)? {
            let may_gain = heard.utterances.is_empty() || self.job.can_hear_better(&heard, &tools.senses.kit());
            if !(may_gain && self.job.again.hear.contains(&tile)) {
                return Ok(Ok(heard));
            }
        }
        let surveyed =
            self.job.tile::<Option<String>>(store, Stage::Language, Tile(0))?.and_then(|found| found.ok()?);
        let heard: Result<Heard> = self.twice(tools, |lane| {
            let span = Span::new(self.seam(lane, tile)?, self.seam(lane, tile.next())?);
            let sound = self.sound(lane, span)?;
            lane.sense(&SensesRequest::Hear {
                sound,
                language: options.language.clone().or(surveyed.clone()),
                certain: options.language.is_some(),
                routing: options.routing(),
                all_sound: options.recognition == Recognition::AllSound,
            })
        })?;
        // So that the download runs beside the analysis. Other languages are seen to when the record is read.
        let main = options.language.as_ref().or(surveyed.as_ref());
        if let Some(said) = heard.iter().flat_map(|heard| &heard.utterances).find(|said| Some(&said.language) == main) {
            tools.stock.want(&Wish::for_speech(options.routing(), said.engine, &said.language));
        }
        self.keep(store, Stage::Speech, tile, &heard).map(|()| heard)
    }

    /// Takes the first track that matches the sound. Failing that, it takes one that the sound does not contradict.
    pub fn check_captions(&self, tools: &mut Tools) -> Result<Result<Captioned>> {
        let is_link = self.source.video.remote.is_some();
        let inside =
            |lane: &mut Lane| if is_link { Ok(Candidates::default()) } else { lane.decode(&DecoderRequest::Captions) };
        let embedded = match self.twice(tools, inside)? {
            Ok(embedded) => embedded,
            Err(fault) => return Ok(Err(fault)),
        };
        let files = sidecars::kept(tools.store, &self.job.id.video, self.job.caption_files.as_deref())?;
        let Candidates { mut tracks, mut refused } = [files, embedded].into_iter().collect();
        // A track with few cues has only the signs and foreign phrases.
        let most = tracks.iter().map(|track| track.cues.len()).max().unwrap_or(0);
        tracks.sort_by_key(|track| (track.cues.len() * 4 < most, track.automatic));
        let (duration, mut heard) = (self.whole().end, BTreeMap::<Tile, Heard>::new());
        let (mut unchecked, mut mismatched) = (Vec::<CaptionTrack>::new(), Vec::new());
        for track in tracks {
            let mut samples = track.samples(duration, |tile| heard.contains_key(&tile));
            samples.retain(|_| self.source.video.probe.sound.present().is_some());
            // A site's captions were made for this very video, so one sample that matches saves fetching the others.
            let first = samples.get(samples.len() / 2).filter(|_| is_link).map(std::slice::from_ref);
            let mut verdict = Ok(Verdict::Unchecked);
            for samples in first.into_iter().chain([samples.as_slice()]) {
                for &tile in samples {
                    match self.hear(tools, tile)? {
                        Ok(result) => heard.insert(tile, result),
                        Err(fault) => return Ok(Err(fault)),
                    };
                }
                verdict = track.judge(&Vec::from_iter(samples.iter().map(|tile| (*tile, &heard[tile]))), duration);
                if matches!(verdict, Ok(Verdict::Matches { .. })) {
                    break;
                }
            }
            match verdict {
                Ok(Verdict::Unchecked) => unchecked.push(track),
                // Beside a track that matches, those in other languages are no news.
                Ok(verdict) => return Ok(Ok(Captioned { chosen: Some((track, verdict)), refused })),
                Err(why) => mismatched.push(Refusal { name: track.name, why }),
            }
        }
        let name = unchecked.first().map(|track| track.name.clone());
        // The two languages of one file are given together again.
        let chosen = unchecked.extract_if(.., |track| Some(&track.name) == name.as_ref()).reduce(CaptionTrack::merged);
        refused.append(&mut mismatched);
        refused.extend(
            unchecked.into_iter().map(|track| Refusal { name: track.name, why: "only one track is given".into() }),
        );
        refused.dedup();
        Ok(Ok(Captioned { chosen: chosen.map(|track| (track, Verdict::Unchecked)), refused }))
    }
}
