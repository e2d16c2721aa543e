//! Opens a link's streams: ranged on YouTube and Bilibili, and downloaded whole elsewhere.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use evidence::{Code, Fault};

use super::Stream;
use super::origin::Origin;
use super::stream::remove;
use crate::link::Site;
use crate::offer::Wanted;
use crate::resolving::{Ask, Need};
use crate::ytdlp::{Order, sentence};
use crate::{Remote, Result, Sites};

impl Sites {
    /// The site is not asked anything while the bytes that are read are here.
    pub fn stream(self: &Arc<Self>, ask: &Ask, wanted: Wanted) -> Result<Arc<Stream>> {
        self.cache.with_file(&key(ask, wanted), |path, slot| {
            if let Some(open) = slot.upgrade().filter(|open| !open.is_replaced()) {
                return Ok(open);
            }
            let stream = match ask.link.site {
                Site::Other if path.exists() => Stream::whole(path, Site::Other),
                Site::Other => self.download(ask, wanted, path).and_then(|()| Stream::whole(path, Site::Other)),
                _ => Stream::ranged(path, Origin::new(self.clone(), ask.clone(), wanted)),
            };
            stream.map(Arc::new).inspect(|stream| *slot = Arc::downgrade(stream))
        })
    }

    /// So that they are fetched again.
    pub fn forget_streams(&self, remote: &Remote) -> Result<()> {
        let pictures = remote.renditions.iter().map(|rendition| Wanted::Picture(rendition.side));
        pictures.chain(remote.sound).try_for_each(|wanted| {
            self.cache.with_file(&key(&remote.ask, wanted), |path, slot| {
                slot.upgrade().map_or_else(|| remove(path), |open| open.discard());
                Ok(())
            })
        })
    }

    /// Other sites cut their streams up in too many ways, so yt-dlp fetches those whole.
    fn download(&self, ask: &Ask, wanted: Wanted, path: &Path) -> Result<()> {
        let (offer, scratch, url) = (self.offer(ask, Need::Any)?, self.scratch()?, ask.link.url());
        let format = offer.formats.choose(wanted).ok_or_else(|| sentence(Site::Other, Code::NoFormats))?;
        // Quoted, since the site chose the id and yt-dlp would read it as an expression.
        let choice = format!("--format=b*[format_id='{}']", format.id.replace('\\', "\\\\").replace('\'', "\\'"));
        let options = [
            &choice,
            "--output=whole",
            "--downloader=native",
            "--fixup=never",
            "--abort-on-unavailable-fragments",
            "--quiet",
        ];
        let order = Order {
            with_cookies: ask.with_cookies,
            longest: Duration::from_secs(2 * 3600),
            is_download: true,
            ..Order::new(Site::Other, &options, &url)
        };
        self.run(&self.versions.current()?, &order, scratch.path())?.1.map_or(Ok(()), Err)?;
        let whole = fs::File::open(scratch.path().join("whole")).map_err(|_| sentence(Site::Other, Code::NoFormats))?;
        whole.sync_all().and_then(|()| fs::rename(scratch.path().join("whole"), path)).map_err(Fault::unwritable(path))
    }
}

fn key(ask: &Ask, wanted: Wanted) -> String {
    format!("{} {} {wanted:?}", ask.link.url(), ask.with_cookies)
}
