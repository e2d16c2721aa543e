//! Enters links and attachments in the catalogue. A link that is there already is opened without asking its site.

use std::path::Path;

use evidence::asked::Quality;
use evidence::{Time, VideoId};
use serde::{Deserialize, Serialize};
use sources::{Ask, Attachment, Remote, Visit};
use store::Table;

use crate::catalog::{self, OpenVideo, Video};
use crate::engine::Engine;
use crate::supplier::Supplier;
use crate::workers::{self, Input};
use crate::{Caller, Result, sidecars};

/// How a link is to be opened. None of it affects a file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Opening {
    /// Without one, the picture stays as it was last opened.
    pub quality: Option<Quality>,
    pub with_cookies: bool,
}

/// What an analysis wants of a link that is known already.
#[derive(Clone, Copy, Default)]
pub struct Revisit {
    pub afresh: bool,
    /// If something could not be fetched last time.
    pub to_complete: bool,
    pub for_comments: bool,
}

fn id_of(Ask { link, with_cookies }: &Ask) -> VideoId {
    let identity = format!("{:?}/{}/{}/{with_cookies}", link.site, link.id, link.part);
    VideoId(blake3::hash(identity.as_bytes()).to_hex()[..32].to_owned())
}

impl Engine {
    /// Also gives the moment that the link points to.
    pub fn admit_link(
        &self,
        text: &str,
        caller: Caller,
        opening: Opening,
        revisit: Revisit,
    ) -> Result<(Video, Option<Time>)> {
        let (link, start) = self.sites.follow(text)?;
        let ask = Ask { link, with_cookies: opening.with_cookies };
        self.sites.check_cookies(&ask)?;
        let asked = id_of(&ask);
        // An av number is another name for a BV id.
        let id = self.store.get(Table::Aliases, &asked.0)?.unwrap_or(asked.clone());
        let mut video = match self.store.get(Table::Videos, &id.0)? {
            Some(known) => self.reopen_link(known, opening, revisit)?,
            None => self.visit(&ask, opening.quality.unwrap_or_default().picture_side(), revisit)?,
        };
        if video.id != asked {
            self.store.put(Table::Aliases, &asked.0, &video.id)?;
        }
        // Whoever has a link can open it for themselves.
        if caller == Caller::Remote {
            video = catalog::share(&self.store, &video)?;
        }
        Ok((video, start))
    }

    /// A file comes back as it is.
    pub fn reopen_link(&self, known: Video, opening: Opening, revisit: Revisit) -> Result<Video> {
        let Some(remote) = &known.remote else { return Ok(known) };
        let side = opening.quality.map_or(remote.side, Quality::picture_side);
        // The site may have changed the video since, and a pin keeps it as it was.
        let revisit = if self.is_pinned(&known.id) { Revisit::default() } else { revisit };
        let is_lacking =
            (revisit.to_complete && remote.is_incomplete) || (revisit.for_comments && remote.lacks_comments());
        if revisit.afresh {
            self.glances.close(&known.id);
            self.sites.forget_streams(remote)?;
            return self.visit(&remote.ask, side, revisit);
        }
        // What is stored still serves if the site does not answer.
        if is_lacking && let Ok(video) = self.visit(&remote.ask, side, revisit) {
            return Ok(video);
        }
        let video = known.seen_at(Some(side));
        self.store.put(Table::Videos, &video.id.0, &video)?;
        Ok(video)
    }

    fn visit(&self, ask: &Ask, side: u32, revisit: Revisit) -> Result<Video> {
        let Visit { mut remote, probe, captions } = self.visit_unrecorded(ask, side, revisit)?;
        let id = id_of(&remote.ask);
        let known: Option<Video> = self.store.get(Table::Videos, &id.0)?;
        if let Some(Video { remote: Some(earlier), probe: before, .. }) = &known {
            let count = &mut remote.published.metadata.comment_count;
            *count = count.or(earlier.published.metadata.comment_count);
            // Its maker has cut it since.
            if before.duration.distance(probe.duration) > Time::secs(1) {
                self.store.remove_all_tiles(&id)?;
            }
        }
        let caption_files = sidecars::keep_fetched(&self.store, &id, &captions)?;
        let video = Video::of_link(id, remote, probe, caption_files, known.is_none_or(|known| known.is_private));
        self.store.put(Table::Videos, &video.id.0, &video)?;
        Ok(video)
    }

    pub fn visit_unrecorded(&self, ask: &Ask, side: u32, revisit: Revisit) -> Result<Visit> {
        let measure = |remote: &Remote| workers::probe(&Input::Link(Supplier::new(&self.sites, remote)));
        self.sites.visit(ask, side, [revisit.afresh, revisit.for_comments], measure)
    }

    /// It is known by its content, like any file.
    pub fn admit_attachment(&self, attachment: &Attachment) -> Result<OpenVideo> {
        let (file, path) = self.sites.attached(attachment)?;
        let name = attachment.file_name.as_deref().filter(|name| !name.trim().is_empty()).unwrap_or("Attachment");
        let name: String = name.chars().take(200).collect();
        let open = catalog::admit_copy(&self.store, &path, file, Path::new(&name));
        open.inspect_err(|_| drop(std::fs::remove_file(&path)))
    }
}
