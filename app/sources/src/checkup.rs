//! Tries each step of using a site, on a video that its own search turns up.

use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;
use evidence::Code;

use crate::link::Site;
use crate::offer::{Offer, Wanted};
use crate::resolving::{Ask, Scripts, is_about_the_video};
use crate::search::on_each;
use crate::ytdlp::Program;
use crate::{Check, Result, Sites};

const QUERY: &str = "science lecture";
const MOST_VIDEOS_TRIED: usize = 3;

impl Sites {
    /// `decode` fetches and decodes some of a video, and says what it found.
    pub fn check_live(self: &Arc<Self>, decode: impl Fn(&Ask) -> Result<String> + Sync) -> Result<Vec<Check>> {
        let program = self.versions.current()?;
        let all = on_each(&[Site::YouTube, Site::Bilibili], |site| self.check_site(&program, site, &decode));
        Ok(all.into_iter().flat_map(|(_, checks)| checks).collect())
    }

    fn check_site(&self, program: &Program, site: Site, decode: &dyn Fn(&Ask) -> Result<String>) -> Vec<Check> {
        let mut checks = Vec::new();
        let mut note = |step: &str, result| checks.push(Check::new(format!("{site} {step}"), result));
        let found = self.sample_links(program, site);
        note("search", found.as_ref().map(|links| Some(format!("{} results", links.len()))).map_err(Clone::clone));
        let offer = found.ok().map(|links| self.first_playable(program, links)).transpose();
        let describe = |offer: &Offer| {
            let sides = Vec::from_iter(offer.formats.pictures.iter().map(|format| format!("{}p", format.side())));
            format!("{}, offered in {}", offer.link.url(), sides.join(", "))
        };
        note("metadata", offer.as_ref().map(|offer| offer.as_ref().map(describe)).map_err(Clone::clone));
        let offer = offer.ok().flatten();
        let mut step = |name: &str, work: &dyn Fn(&Offer, &Ask) -> Result<Option<String>>| {
            note(
                name,
                offer
                    .as_ref()
                    .map_or(Ok(None), |offer| work(offer, &Ask { link: offer.link.clone(), with_cookies: false })),
            );
        };
        step("streams", &|offer, ask| {
            let format = offer.formats.choose(Wanted::Picture(0));
            let host = format.and_then(|format| format.urls[0].host_str()).unwrap_or_default();
            let minutes = (offer.renew_at - Utc::now().timestamp()) / 60;
            Ok(Some(format!("{}, from {host}; its addresses are kept for {minutes} min", decode(ask)?)))
        });
        if site == Site::YouTube {
            step("captions", &|offer, _| match self.captions(offer) {
                (found, _) if !found.tracks.is_empty() => Ok(Some(format!("{} cues", found.tracks[0].cues.len()))),
                (_, Some(fault)) => Err(fault),
                _ => Ok(None),
            });
            step("JavaScript challenge", &|_, ask| {
                let began = Instant::now();
                self.ask_once(program, ask, false, true)
                    .map(|_| Some(format!("answered in {:.1} s", began.elapsed().as_secs_f32())))
            });
        } else {
            step("danmaku", &|offer, _| Ok(self.danmaku(offer)?.map(|lines| format!("{} lines", lines.len()))));
            step("comments", &|offer, _| {
                Ok(self.comments(offer)?.map(|top| format!("{} given to a visitor", top.len())))
            });
        }
        checks
    }

    /// Whether a version of yt-dlp can search a site and read a video's page.
    pub(crate) fn try_out(&self, program: &Program, site: Site) -> Result<()> {
        self.first_playable(program, self.sample_links(program, site)?).map(drop)
    }

    fn sample_links(&self, program: &Program, site: Site) -> Result<Vec<Ask>> {
        let found = self.candidates(program, site, QUERY)?.into_iter();
        let asks = Vec::from_iter(found.map(|found| Ask { link: found.link, with_cookies: false }));
        let none = || Code::ExtractorBroken.because(format!("A search for {QUERY:?} on {site} found nothing."));
        Some(asks).filter(|asks| !asks.is_empty()).ok_or_else(none)
    }

    fn first_playable(&self, program: &Program, asks: Vec<Ask>) -> Result<Offer> {
        let attempt = |ask: &Ask| self.ask_site(program, ask, crate::resolving::Need::Any, &mut Scripts::default());
        let others = asks.iter().take(MOST_VIDEOS_TRIED).skip(1);
        others.fold(attempt(&asks[0]), |last, ask| {
            last.or_else(|fault| if is_about_the_video(&fault) { attempt(ask) } else { Err(fault) })
        })
    }
}
