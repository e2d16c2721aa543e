//! Keeps yt-dlp up to date while the engine runs, since the sites change under it.

use std::time::Duration;

use sources::ytdlp::Channel;
use store::Table;

use crate::Result;
use crate::catalog::Video;
use crate::engine::Engine;

const BETWEEN_LOOKS: Duration = Duration::from_secs(10 * 60);
const BETWEEN_CHECKS: Duration = Duration::from_secs(24 * 3600);
const BETWEEN_CHECKS_WHEN_BROKEN: Duration = Duration::from_secs(3 * 3600);

impl Engine {
    pub fn keep_yt_dlp_fresh(&self) {
        let mut is_broken = false;
        loop {
            std::thread::sleep(BETWEEN_LOOKS);
            is_broken |= self.sites.take_breakage();
            match self.update_if_due(is_broken) {
                Ok(false) => continue,
                Ok(true) => {}
                Err(fault) => disk::log::event(fault),
            }
            is_broken = false;
        }
    }

    /// An owner who has never used a link has no traffic on yt-dlp's account.
    fn update_if_due(&self, is_broken: bool) -> Result<bool> {
        let interval = if is_broken { BETWEEN_CHECKS_WHEN_BROKEN } else { BETWEEN_CHECKS };
        let has_links =
            || Result::Ok(self.store.all::<Video>(Table::Videos)?.iter().any(|video| video.remote.is_some()));
        if !self.is_due("updated", interval)? || !(is_broken || has_links()?) {
            return Ok(false);
        }
        match self.sites.update(Channel::Stable, false) {
            // A fix reaches the nightly builds weeks before a release.
            stable if is_broken && !stable.as_ref().is_ok_and(|updated| updated.is_new) => {
                self.sites.update(Channel::Nightly, false)
            }
            stable => stable,
        }
        .map(|_| true)
    }
}
