//! From pasted text to a link, and from a link to what the site offers, asking it as seldom as can be.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::Utc;
use evidence::{Code, Fault, Time};
use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::link::{self, Link, Pasted, Site};
use crate::offer::{self, Offer};
use crate::ytdlp::{Answer, Order, Program};
use crate::{Result, Sites};

const MOST_HOPS: usize = 3;
const KEPT: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
const REFUSAL_KEPT: i64 = 600;
const SCRIPT_REMEMBERED: Duration = Duration::from_secs(3 * 3600);

/// A link, and whether the owner's cookies go with it. What one way was given, the other never sees.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ask {
    pub link: Link,
    pub with_cookies: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    Any,
    Fresh,
    /// With YouTube's top comments, which cost two more requests.
    Comments,
    /// Its addresses were refused. The flag says that fresh ones were too, so the other kind of client is tried.
    Replacing(&'a Arc<Offer>, bool),
}

/// An answer, after the Unix time until which it is good.
type Kept = (i64, Result<Arc<Offer>>);

pub(crate) struct Offers {
    kept: Mutex<LruCache<Ask, Kept>>,
    has_broken: AtomicBool,
}

/// YouTube is asked without JavaScript first, which is quicker, unless that has failed lately where the other worked.
#[derive(Default)]
pub(crate) struct Scripts {
    needed_until: Option<Instant>,
}

impl Default for Offers {
    fn default() -> Self {
        Self { kept: Mutex::new(LruCache::new(KEPT)), has_broken: AtomicBool::new(false) }
    }
}

impl Sites {
    /// The video that a text names, and the moment that it points to.
    pub fn follow(&self, text: &str) -> Result<(Link, Option<Time>)> {
        let others = &self.station(Site::Other).guard.hosts;
        let (mut pasted, mut hops) = (link::parse(text, others)?, 0..MOST_HOPS);
        loop {
            let url = match pasted {
                Pasted::Video(link, start) => return Ok((link, start)),
                Pasted::Short(url) => url,
            };
            hops.next().ok_or_else(|| Code::InvalidUrl.because("The short link leads only to other short links."))?;
            let response = self.shortener()?.get_once(&url, &[])?;
            pasted = match response.redirect(&url) {
                Some(next) => link::parse(next.as_str(), others)?,
                None if [200, 404].contains(&response.status()) => {
                    return Err(Code::Unavailable.because("The short link leads nowhere; it may have expired."));
                }
                None => return Err(response.refusal(Site::Bilibili)),
            };
        }
    }

    /// Whether yt-dlp has failed to understand a site since this was last asked.
    pub fn take_breakage(&self) -> bool {
        self.offers.has_broken.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn forget_refusals(&self) {
        let mut kept = self.offers.kept.lock();
        kept.iter_mut().filter(|(_, (_, offer))| offer.is_err()).for_each(|(_, (until, _))| *until = 0);
    }

    pub(crate) fn offer(&self, ask: &Ask, need: Need) -> Result<Arc<Offer>> {
        let kept = || {
            let (until, offer) = self.offers.kept.lock().get(ask)?.clone();
            let serves = match (need, &offer) {
                (Need::Fresh, _) => false,
                (Need::Comments, Ok(offer)) => offer.comments.is_some(),
                (Need::Replacing(old, _), Ok(offer)) => !Arc::ptr_eq(old, offer),
                _ => true,
            };
            (serves && Utc::now().timestamp() < until).then_some(offer)
        };
        if let Some(offer) = kept() {
            return offer;
        }
        let program = self.versions.current()?;
        let mut scripts = self.station(ask.link.site).asking.lock();
        // Another caller may have asked meanwhile.
        if let Some(offer) = kept() {
            return offer;
        }
        let offer = self.ask_site(&program, ask, need, &mut scripts).map(Arc::new);
        let mut kept = self.offers.kept.lock();
        match &offer {
            Ok(found) => {
                kept.put(ask.clone(), (found.renew_at, offer.clone()));
                kept.put(Ask { link: found.link.clone(), ..*ask }, (found.renew_at, offer.clone()));
            }
            Err(fault) if fault.code == Code::ExtractorBroken => self.offers.has_broken.store(true, Ordering::Relaxed),
            // With cookies, the owner may put better ones in at any moment.
            Err(fault) if is_about_the_video(fault) && !ask.with_cookies => {
                kept.put(ask.clone(), (Utc::now().timestamp() + REFUSAL_KEPT, offer.clone()));
            }
            Err(_) => {}
        }
        // A search asks for one page after another, and must not keep a single link waiting through them all.
        MutexGuard::unlock_fair(scripts);
        offer
    }

    pub(crate) fn ask_site(&self, program: &Program, ask: &Ask, need: Need, scripts: &mut Scripts) -> Result<Offer> {
        let is_youtube = ask.link.site == Site::YouTube;
        let is_needed = scripts.needed_until.is_some_and(|until| Instant::now() < until);
        let first = is_youtube && is_needed != matches!(need, Need::Replacing(_, true));
        let attempt = |with_script: bool| {
            self.ask_once(program, ask, matches!(need, Need::Comments), with_script).map(|offer| (offer, with_script))
        };
        let (offer, with_script) = attempt(first).or_else(|fault| match fault.code {
            Code::Unavailable | Code::ExtractorBroken | Code::NoFormats if is_youtube => attempt(!first),
            _ => Err(fault),
        })?;
        if with_script != is_needed {
            scripts.needed_until = with_script.then(|| Instant::now() + SCRIPT_REMEMBERED);
        }
        Ok(offer)
    }

    pub(crate) fn ask_once(
        &self,
        program: &Program,
        ask: &Ask,
        with_comments: bool,
        with_script: bool,
    ) -> Result<Offer> {
        let Ask { link, with_cookies } = ask;
        // Nothing is written, but only so does it list Bilibili's captions, and warn that YouTube withholds some.
        let mut options = vec!["--dump-single-json", "--format=bv*/ba/b", "--write-subs"];
        options.extend(with_comments.then_some("--write-comments"));
        let url = link.url();
        let order = Order { with_script, with_cookies: *with_cookies, ..Order::new(link.site, &options, &url) };
        let (mut answer, fault) = self.consult(program, &order)?;
        // A page that holds one video comes as a list of one.
        if let (Site::Other, Some([only])) = (link.site, answer.json["entries"].as_array().map(Vec::as_slice)) {
            answer.json = only.clone();
        }
        if let Some(parts) = offer::parts(&answer).filter(|&parts| parts > 0 && link.part > parts) {
            return Err(
                Code::InvalidUrl.because(format!("The link asks for part {}, and the video has {parts}.", link.part))
            );
        }
        fault.map_or_else(|| Offer::read(link, &answer, &self.station(link.site).guard.hosts, *with_cookies), Err)
    }

    /// Runs yt-dlp at the site's pace, and again if the network failed at once.
    pub(crate) fn consult(&self, program: &Program, order: &Order) -> Result<(Answer, Option<Fault>)> {
        let (pace, began) = (&self.station(order.site).pace, Instant::now());
        let mut waits = [250, 1000].into_iter().map(Duration::from_millis);
        loop {
            pace.await_turn()?;
            let (answer, fault) = self.run(program, order, self.scratch()?.path())?;
            match fault.as_ref().map(|fault| fault.code) {
                Some(Code::Network)
                    if began.elapsed() < order.longest / 6
                        && let Some(wait) = waits.next() =>
                {
                    std::thread::sleep(wait);
                    continue;
                }
                Some(code) if code.is_block() || code == Code::Network => pace.note_refusal(code, None),
                _ => pace.note_answer(&[Code::BotCheck, Code::RateLimited]),
            }
            return Ok((answer, fault));
        }
    }
}

/// As against the site, the network or this machine.
pub(crate) fn is_about_the_video(fault: &Fault) -> bool {
    use Code::*;
    let codes = [Private, AgeRestricted, MembersOnly, Paid, GeoBlocked, Live, LoginRequired, Removed, Unavailable];
    codes.contains(&fault.code) || [UnsupportedVideo, NoFormats, ResourceLimit, InvalidUrl].contains(&fault.code)
}
