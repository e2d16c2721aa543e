//! A first visit to a link: all that is kept about the video, and its captions.

use std::sync::Arc;

use evidence::captions::{Candidates, Refusal};
use evidence::published::{Chapter, Published};
use evidence::video::SoundTrack;
use evidence::{Code, Fault, Probe, Size, Stream, Time};
use serde::{Deserialize, Serialize};

use crate::link::Site;
use crate::offer::{CaptionOffer, Offer, Wanted, is_preview};
use crate::resolving::{Ask, Need};
use crate::ytdlp::sentence;
use crate::{Result, Sites, captions};

/// A video on a site. It is stored, so it holds no address that is signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub ask: Ask,
    /// Smallest first.
    pub renditions: Vec<Rendition>,
    /// The short side of the one that is looked at.
    pub side: u32,
    /// Which stream has the sound.
    pub sound: Option<Wanted>,
    pub published: Published,
    /// Captions or reactions could not be fetched, so the next analysis visits the page again.
    pub is_incomplete: bool,
    pub has_comments: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rendition {
    /// The short side, as the site gives it.
    pub side: u32,
    pub size: Size,
}

pub struct Visit {
    pub remote: Remote,
    pub probe: Probe,
    pub captions: Candidates,
}

impl Remote {
    /// The largest with a short side of at most this, or else the smallest.
    pub fn rendition(&self, most: u32) -> Option<Rendition> {
        self.renditions.iter().rfind(|rendition| rendition.side <= most).or(self.renditions.first()).copied()
    }

    pub fn picture(&self) -> Option<Wanted> {
        self.rendition(self.side).map(|rendition| Wanted::Picture(rendition.side))
    }

    /// Only YouTube's cost more than a first visit does.
    pub fn lacks_comments(&self) -> bool {
        self.ask.link.site == Site::YouTube && !self.has_comments
    }
}

impl Sites {
    /// `side` is the most for the picture's short side. `measure` probes streams that have no index to tell their length.
    pub fn visit(
        self: &Arc<Self>,
        ask: &Ask,
        side: u32,
        [afresh, with_comments]: [bool; 2],
        measure: impl FnOnce(&Remote) -> Result<Probe>,
    ) -> Result<Visit> {
        let site = ask.link.site;
        let need = match (afresh, with_comments && site == Site::YouTube) {
            (_, true) => Need::Comments,
            (true, _) => Need::Fresh,
            _ => Need::Any,
        };
        let offer = self.offer(ask, need)?;
        let (formats, mut metadata) = (&offer.formats, offer.metadata.clone());
        if matches!(need, Need::Comments) {
            // yt-dlp puts the number that it fetched in the total's place.
            metadata.comment_count = None;
        }
        let side = formats.choose(Wanted::Picture(side)).map_or(0, |format| format.side());
        let mut remote = Remote {
            ask: Ask { link: offer.link.clone(), ..*ask },
            renditions: formats
                .pictures
                .iter()
                .map(|format| Rendition { side: format.side(), size: format.size })
                .collect(),
            side,
            sound: if formats.is_muxed {
                Some(Wanted::Picture(side))
            } else {
                formats.sound.as_ref().map(|_| Wanted::Sound)
            },
            published: Published { metadata, chapters: Vec::new(), audience: None, warnings: Vec::new() },
            is_incomplete: false,
            has_comments: matches!(need, Need::Comments),
        };
        let (probe, (mut captions, failure)) = std::thread::scope(|scope| {
            let captions = scope.spawn(|| self.captions(&offer));
            let probe = self.indexed_probe(&remote).transpose();
            (probe, captions.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let probe = match probe {
            Some(probe) => probe?,
            None => {
                let probe = measure(&remote)?;
                remote.renditions = Vec::from_iter(probe.picture.present().map(|&size| Rendition { side, size }));
                probe
            }
        };
        if remote.published.metadata.duration_seconds.is_some_and(|whole| is_preview(probe.duration, whole)) {
            return Err(sentence(site, Code::Paid));
        }
        for track in std::mem::take(&mut captions.tracks) {
            match track.overrun(probe.duration) {
                Some(why) => captions.refused.push(Refusal { name: track.name, why }),
                None => captions.tracks.push(track),
            }
        }
        let published = &mut remote.published;
        (published.audience, published.warnings) = self.audience(&offer, probe.duration);
        published.chapters = Chapter::tidied(offer.chapters.clone(), probe.duration);
        published.metadata.duration_seconds = Some(probe.duration);
        remote.is_incomplete = (failure.is_some() && captions.tracks.is_empty()) || !published.warnings.is_empty();
        Ok(Visit { remote, probe, captions })
    }

    /// From the streams' indexes and the site's word for the size, which costs no segment.
    fn indexed_probe(self: &Arc<Self>, remote: &Remote) -> Result<Option<Probe>> {
        let (picture, size) = (remote.picture(), remote.rendition(remote.side).map(|rendition| rendition.size));
        if remote.ask.link.site == Site::Other || picture == remote.sound || size.is_some_and(|size| size.area() == 0) {
            return Ok(None);
        }
        let end = |wanted: Option<Wanted>| match wanted {
            Some(wanted) => self.stream(&remote.ask, wanted).map(|stream| stream.index().map(|index| index.end())),
            None => Ok(Some(Time::ZERO)),
        };
        let (picture_end, sound_end) = std::thread::scope(|scope| {
            let sound_end = scope.spawn(|| end(remote.sound));
            (end(picture), sound_end.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let Some(duration) = picture_end?.zip(sound_end?).map(|(picture, sound)| picture.max(sound)) else {
            return Ok(None);
        };
        if duration > Probe::LONGEST {
            return Err(Code::ResourceLimit.because(format!("The video lasts {duration}, and the limit is 12 hours.")));
        }
        Ok(Some(Probe {
            duration,
            claimed_duration: None,
            title: None,
            picture: size.map_or(Stream::Absent, Stream::Present),
            sound: remote.sound.map_or(Stream::Absent, |_| Stream::Present(SoundTrack { number: 1, of: 1 })),
        }))
    }

    /// Also says why any could not be fetched, which is not the same as there being none.
    pub(crate) fn captions(&self, offer: &Offer) -> (Candidates, Option<Fault>) {
        let mut all = vec![Candidates { tracks: Vec::new(), refused: offer.tracks.left_out.clone() }];
        let mut failure = offer.tracks.is_withheld.then(|| withheld(offer.link.site));
        for track in &offer.tracks.offers {
            let mut found = match self.caption_bytes(offer.link.site, track) {
                Ok(bytes) => captions::read_file(&track.name, &bytes),
                Err(fault) => Candidates::refusing(
                    &track.name,
                    format!("it could not be fetched: {}", failure.insert(fault).code),
                ),
            };
            found.tracks.iter_mut().for_each(|read| read.automatic = track.automatic);
            let is_enough = offer.tracks.spoken.is_some() && !found.tracks.is_empty();
            all.push(found);
            if is_enough {
                break;
            }
        }
        (all.into_iter().collect(), failure)
    }

    fn caption_bytes(&self, site: Site, track: &CaptionOffer) -> Result<Vec<u8>> {
        let bytes = match &track.url {
            Some(url) if track.text.is_none() => self.station(site).get(url, captions::MOST_BYTES)?,
            _ => track.text.clone().unwrap_or_default().into_bytes(),
        };
        // That is how YouTube refuses.
        if bytes.is_empty() { Err(withheld(site)) } else { Ok(bytes) }
    }
}

fn withheld(site: Site) -> Fault {
    Code::Unavailable.because(format!("{site} lists captions but does not send them."))
}
