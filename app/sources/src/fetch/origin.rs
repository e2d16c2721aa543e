//! Gets one range of a stream from its site, through cuts, stalls, expired addresses and failing hosts.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use chrono::Utc;
use evidence::{Code, Fault};

use crate::link::Site;
use crate::net::{Response, broken};
use crate::offer::{Format, Wanted};
use crate::resolving::{Ask, Need};
use crate::ytdlp::sentence;
use crate::{Result, Sites};

/// Tries in a row that bring no byte.
const MOST_FRUITLESS_TRIES: u32 = 4;
const LONGEST_ADVERT: i64 = 120;
/// A host that has sent less than this a second, after so long, is left for another.
const CRAWL: (u64, Duration) = (24_000, Duration::from_secs(5));

pub struct Origin {
    sites: Arc<Sites>,
    ask: Ask,
    wanted: Wanted,
    /// Counts the changes of host, and so picks one of the format's addresses.
    host: AtomicUsize,
}

/// It is told the length of the whole file, where some bytes belong, and those bytes.
pub type Sink<'a> = &'a mut dyn FnMut(u64, u64, &[u8]) -> Result<()>;

enum Setback {
    /// Another try, on another host if there is one, may do.
    Passing(Fault),
    /// The address is no longer good.
    Refused,
    Lasting(Fault),
}

impl Origin {
    pub fn new(sites: Arc<Sites>, ask: Ask, wanted: Wanted) -> Self {
        Self { sites, ask, wanted, host: AtomicUsize::new(0) }
    }

    pub fn quota(&self) -> u64 {
        self.sites.cache.quota()
    }

    /// A range that passes the end of the file stops there.
    pub fn fetch(&self, mut range: Range<u64>, is_awaited: bool, sink: Sink) -> Result<()> {
        let site = self.ask.link.site;
        let mut offer = self.sites.offer(&self.ask, Need::Any)?;
        let _room = self.sites.cache.reserve(range.end - range.start, is_awaited)?;
        let (mut fruitless, mut refusals, mut renewals) = (0, 0, 0);
        while !range.is_empty() {
            let format = offer.formats.choose(self.wanted).ok_or_else(|| sentence(site, Code::NoFormats))?;
            let (start, host) = (range.start, self.host.load(Relaxed));
            let setback = self.transfer(format, host, &mut range, is_awaited, sink).err();
            if range.start > start {
                (fruitless, refusals, renewals) = (0, 0, 0);
            }
            if setback.is_some() {
                self.host.fetch_max(host + 1, Relaxed);
            }
            match setback {
                None => {}
                Some(Setback::Lasting(fault)) => return Err(fault),
                Some(Setback::Passing(fault)) if fruitless + 1 >= MOST_FRUITLESS_TRIES => return Err(fault),
                Some(Setback::Passing(_)) => {
                    std::thread::sleep(Duration::from_millis(200) * fruitless * fruitless);
                    fruitless += u32::from(range.start == start);
                }
                Some(Setback::Refused) if refusals + 1 < format.urls.len() => refusals += 1,
                Some(Setback::Refused) if renewals < 1 + usize::from(site == Site::YouTube) => {
                    offer = self.sites.offer(&self.ask, Need::Replacing(&offer, renewals > 0))?;
                    (refusals, renewals) = (0, renewals + 1);
                }
                Some(Setback::Refused) => {
                    return Err(Code::Unavailable
                        .because(format!("{site} refuses to send the video, even from a fresh address.")));
                }
            }
        }
        Ok(())
    }

    /// Moves `range` on by what has arrived.
    fn transfer(
        &self,
        format: &Format,
        host: usize,
        range: &mut Range<u64>,
        is_awaited: bool,
        sink: Sink,
    ) -> std::result::Result<(), Setback> {
        let (site, station) = (self.ask.link.site, self.sites.station(self.ask.link.site));
        let advert = format.available_at.saturating_sub(Utc::now().timestamp());
        std::thread::sleep(Duration::from_secs(advert.clamp(0, LONGEST_ADVERT) as u64));
        let _connection = station.pace.connection(is_awaited).map_err(Setback::Lasting)?;
        let headers =
            [format.headers.clone(), vec![("Range".into(), format!("bytes={}-{}", range.start, range.end - 1))]];
        let response =
            station.web().map_err(Setback::Lasting)?.get(&format.urls[host % format.urls.len()], &headers.concat());
        let response = response.map_err(Setback::Passing)?;
        let length = self.length_in(&response, range.start)?;
        range.end = range.end.min(length);
        let (mut body, mut buffer) = (response.body(), vec![0; 1 << 16]);
        let (began, start) = (Instant::now(), range.start);
        while !range.is_empty() {
            let room = buffer.len().min((range.end - range.start) as usize);
            let count = match body.read(&mut buffer[..room]) {
                Ok(0) => Err(std::io::ErrorKind::UnexpectedEof.into()),
                count => count,
            };
            let count = count.map_err(|error| Setback::Passing(broken(site, &error)))?;
            sink(length, range.start, &buffer[..count]).map_err(Setback::Lasting)?;
            range.start += count as u64;
            if format.urls.len() > 1
                && began.elapsed() > CRAWL.1
                && range.start - start < CRAWL.0 * began.elapsed().as_secs()
            {
                return Err(Setback::Passing(sentence(site, Code::Network)));
            }
        }
        // Only a body that was read to its end leaves the connection fit to use again.
        let _ = body.read(&mut buffer);
        Ok(())
    }

    /// The length of the file, if this answer is the range that was asked for.
    fn length_in(&self, response: &Response, start: u64) -> std::result::Result<u64, Setback> {
        let (site, pace) = (self.ask.link.site, &self.sites.station(self.ask.link.site).pace);
        match (response.content_range(), response.status()) {
            (Some((first, length)), _) if first == start && start < length => {
                pace.note_answer(&[Code::RateLimited]);
                Ok(length)
            }
            (_, 403 | 404 | 410) => Err(Setback::Refused),
            (_, 416) => Err(Setback::Lasting(super::stream::replaced())),
            _ => {
                let fault = response.refusal(site);
                pace.note_refusal(fault.code, response.retry_after());
                Err(Setback::Passing(fault))
            }
        }
    }
}
