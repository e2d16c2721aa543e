//! Opens a video, and shows its frames and its sound, without analysing it.

use std::fs::File;

use evidence::acoustics::View;
use evidence::asked::{Pick, check_crop};
use evidence::findings::Picture;
use evidence::shots::Look;
use evidence::{Code, Span, Tile, Time, VideoId, picks, screen};
use render::sheet::{Layout, Page};
use wire::{Charted, DecoderRequest, Framing, Grab, Grabbed, Tracks};

use crate::api::Source;
use crate::catalog::{self, Reach, Video};
use crate::engine::{Engine, Resolved};
use crate::linking::{Opening, Revisit};
use crate::{Caller, FramesAsked, Opened, Pictured, Result, VideoInfo, sidecars};

/// Where the picture has not been watched, each frame is chosen from this many.
const CANDIDATES: usize = 3;

impl Engine {
    pub fn open(&self, source: Source, file: Option<File>, opening: Opening) -> Result<Opened> {
        let Resolved { video, open, linked_at } = self.resolve(source, file, opening, Revisit::default())?;
        open.into_iter().for_each(|open| self.glance_at(open));
        let tracks = match &video.remote {
            // Only the original sound is fetched, and a stream holds no captions.
            Some(_) => Some(Tracks::default()),
            None => match self.glance_once(&video.id, DecoderRequest::Tracks) {
                Err(gone) if gone.code == Code::SourceUnavailable => None,
                tracks => Some(tracks?),
            },
        };
        let files = sidecars::kept(&self.store, &video.id, video.caption_files.as_deref())?;
        let mut caption_files: Vec<String> = files.tracks.into_iter().map(|track| track.name).collect();
        caption_files.dedup();
        Ok(Opened {
            is_analysed: self.last_analysis(&video.id, None)?.is_some(),
            video: video.info(),
            tracks,
            caption_files,
            published: video.remote.map(|remote| remote.published),
            linked_at,
        })
    }

    /// Every tool asks this first, so it is where an id is held against the caller's reach.
    pub fn describe(&self, caller: Caller, video: &VideoId) -> Result<VideoInfo> {
        let video = Reach::of(caller, &self.settings)?.video(&self.store, video)?;
        self.note_use(&video);
        Ok(video.info())
    }

    /// Without a `track`, the one that the last analysis listened to.
    pub fn chart(&self, video: &VideoId, span: Span, track: Option<usize>, view: View) -> Result<Charted> {
        let video = catalog::video(&self.store, video)?;
        let probe = &video.probe;
        probe.sound.needed("sound track")?;
        let track = probe.sound_track(track.or(self.options_for_parts(&video, None)?.sound_track))?;
        self.glance_once(&video.id, DecoderRequest::Chart { span, track, view })
    }

    pub fn frames(&self, asked: FramesAsked) -> Result<Pictured> {
        let video = catalog::video(&self.store, &asked.video)?;
        let key = (asked, self.store.revision(&video.id)?);
        let kept = self.glances.pictures.lock().get(&key).cloned();
        let pictured = kept.map_or_else(|| self.draw(&video, &key.0), Ok)?;
        self.glances.pictures.lock().put(key, pictured.clone());
        Ok(pictured)
    }

    fn draw(&self, video: &Video, asked: &FramesAsked) -> Result<Pictured> {
        let (size, page) = (video.probe.size()?, Page::of(asked.quality));
        let area = asked.crop.unwrap_or(size.rect());
        check_crop(area, size)?;
        let layout = Layout::new(page, area.size(), asked.count);
        let cell = if asked.count == 1 { page.fit(area.size()) } else { layout.cell };
        let (framing, threads) = (Framing { cell, crop: asked.crop.map(|crop| (crop, size)) }, self.settings.threads);
        let (frames, shares) = (self.choose(video, asked)?, threads.min(asked.count));
        let grab = |share: usize| DecoderRequest::Grab {
            frames: frames.share(share, shares),
            framing,
            read: None,
            threads: threads / shares,
        };
        let parts: Vec<Grabbed> = self.glance(&video.id, &Vec::from_iter((0..shares).map(grab)))?;
        let damaged = Span::joined(parts.iter().flat_map(|part| &part.damaged).copied(), Time::secs(1));
        let stills = Vec::from_iter(parts.into_iter().flat_map(|part| part.stills));
        let times = stills.iter().map(|still| still.at).collect();
        let (jpeg, cell, text) = match stills.as_slice() {
            [only] => {
                let at = asked.span.start.max(only.at);
                let text = self
                    .watched(video, Span::new(at, at + Time::ms(1)))?
                    .map(|picture| screen::rows_at(&picture.lines, at, area));
                (page.jpeg(&only.picture)?, only.picture.size, text)
            }
            _ => (layout.render(stills)?.concat(), cell, None),
        };
        Ok(Pictured { jpeg: jpeg.into(), times, cell, columns: layout.columns, text, damaged })
    }

    /// Always as many frames as were asked for.
    fn choose(&self, video: &Video, &FramesAsked { span, count, pick, .. }: &FramesAsked) -> Result<Grab> {
        let even = Grab::Exactly(picks::even(span, count));
        if count == 1 || pick == Pick::Even || picks::frame_count(count, span.length()) < count {
            return Ok(even);
        }
        let Some(Picture { mut looks, lines, transitions, .. }) = self.watched(video, span)? else {
            let spans: Vec<Span> = span.parts(count * CANDIDATES).collect();
            let shares = spans.chunks(spans.len().div_ceil(self.settings.threads));
            let requests = Vec::from_iter(shares.map(|share| DecoderRequest::Skim(share.to_vec())));
            let picked = picks::pick(&self.glance::<Vec<Look>>(&video.id, &requests)?.concat(), &[], &[], span, count);
            return Ok(if picked.len() == count { Grab::Exactly(picked) } else { even });
        };
        looks.retain(|look| span.contains(look.at));
        let picked = picks::pick(&looks, &lines, &transitions, span, count);
        Ok(if picked.len() == count {
            Grab::OneOfEach(picks::leeway(&picked, &lines, &transitions, span))
        } else {
            even
        })
    }

    /// What the pass over the picture found in a span, if it has been over all of it.
    fn watched(&self, video: &Video, span: Span) -> Result<Option<Picture>> {
        let job = self.job_for(video, self.options_for_parts(video, None)?, false)?;
        let mut findings = job.findings(&self.store, &video.probe, span)?;
        let is_whole =
            Tile::covering(span, video.probe.duration).all(|tile| findings.seen.get(&tile).is_some_and(Result::is_ok));
        Ok(is_whole.then(|| findings.picture(&[])))
    }
}
