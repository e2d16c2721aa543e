//! `workspace`.

use engine::{LISTING_CUT, Opened, Opening};
use evidence::Fault;
use evidence::asked::Quality;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::Answer;
use crate::arguments::{filled, given, invalid, offset};
use crate::call::Call;
use crate::reply::{QUOTED, Reply};

/// A film may come with dozens.
const MOST_TRACKS: usize = 32;

evidence::named! {
    enum Action ("action") {
        #[default]
        Open = "open",
        List = "list",
        PictureTest = "picture_test",
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    /// Default open. picture_test: when the user asks for it, to learn whether you see this server's images.
    #[schemars(extend("enum" = Action::NAMES))]
    action: Option<String>,
    /// To open: a link, a full path, a name in the library, or a video_id.
    source: Option<String>,
    /// For a link's frames: up to 480p, 720p (default), 1080p or the best.
    #[schemars(extend("enum" = Quality::NAMES))]
    quality: Option<String>,
    /// Use the owner's own login for this link, if they have set one up. Only when they ask.
    cookies: Option<bool>,
    /// The next_cursor of the list's page before.
    cursor: Option<String>,
    /// For picture_test: the code that you read in its image.
    code: Option<String>,
}

impl Answer for Workspace {
    const NAME: &str = "workspace";
    const TITLE: &str = "Open a video, or list the library";
    const DESCRIPTION: &str = "Opens a video at once, without analysing it, and returns its video_id, length, size and \
        tracks. Start here when one moment, frame or sound is enough, then use video, audio, subtitles or \
        get_video_window. Or lists the library.";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let opening = Opening { quality: given(&self.quality)?, with_cookies: self.cookies.unwrap_or(false) };
        match given(&self.action)?.unwrap_or_default() {
            Action::List => return list(call, offset(&self.cursor)?),
            Action::PictureTest => return picture_test(call, filled(&self.code)),
            Action::Open => {}
        }
        let source = self.source.as_ref().filter(|_| filled(&self.source).is_some());
        let source =
            source.ok_or_else(|| invalid("Send the source to open, or action \"list\" to see the library."))?;
        let Opened { video, tracks, caption_files, is_analysed, published, linked_at } =
            call.client().open(call.way_in.caller, source.as_ref(), opening)?;
        call.remember(&video.id);
        let (mut reply, mut notes) = (Reply::new(Some(&video.id)), Vec::new());
        let is_in_vain = published.is_none() && (opening.quality.is_some() || opening.with_cookies);
        notes.extend(is_in_vain.then(|| "A file is always opened as it is, without cookies.".to_owned()));
        notes.extend(
            tracks
                .is_none()
                .then(|| "The file is no longer where it was, so only stored results can be read.".to_owned()),
        );
        let (size, tracks) = (video.probe.picture.present(), tracks.unwrap_or_default());
        let captions = Vec::from_iter(caption_files.into_iter().chain(tracks.captions.iter().map(ToString::to_string)));
        if captions.len().max(tracks.sound.len()) > MOST_TRACKS {
            notes.push(format!("Only the first {MOST_TRACKS} tracks of a kind are listed."));
        }
        reply.warn(&video.probe.warnings());
        reply.note(&notes);
        reply.set(json!({
            "title": video.title,
            "duration": video.probe.duration,
            "size": size.map(|size| [size.width, size.height]),
            "audio": video.probe.sound.present().is_some(),
            "sound_tracks": Vec::from_iter(tracks.sound.iter().take(MOST_TRACKS).map(ToString::to_string)),
            "captions": captions[..captions.len().min(MOST_TRACKS)],
            "analysed": is_analysed,
            "link": video.link + "SECONDS",
            "quoted": QUOTED,
        }));
        if let Some(published) = published {
            reply.credit(Some(&published.metadata), linked_at);
            reply.list("chapters", published.chapters.iter().map(|chapter| json!(chapter)));
        }
        Ok(reply)
    }
}

fn picture_test(call: &Call, answer: Option<&str>) -> Result<Reply, Fault> {
    let mut reply = Reply::new(None);
    if let Some(answer) = answer {
        let was_read = call.client().answer_picture_test(answer)?;
        let verdict = match was_read {
            true => "That is the code. Tell the user that you see this server's images.",
            false => {
                "That is not the code. Tell the user that you cannot see images from this server; its text still works."
            }
        };
        reply.set(json!({"sees_pictures": was_read, "note": verdict}));
    } else {
        let why = "with the code from the image, or \"none\" if you cannot see it; do not guess";
        reply.set(json!({"next": call.again(None, json!({"code": "none"}), why)}));
        reply.show(
            "The image holds a code of six letters and digits. Tell it to the user.",
            "image/png",
            &[call.client().show_picture_test()?],
        );
    }
    Ok(reply)
}

fn list(call: &Call, skipped: usize) -> Result<Reply, Fault> {
    let (listing, mut reply) = (call.client().list(call.way_in.caller)?, Reply::new(None));
    reply.note(&Vec::from_iter(listing.is_cut.then(|| LISTING_CUT.to_owned())));
    reply.set(json!({
        "workspace": "library",
        "video_count": listing.videos.len(),
        "bytes": listing.bytes,
        "quoted": QUOTED,
        "next_cursor": null,
    }));
    if let Some(count) = reply.list("videos", listing.videos.iter().skip(skipped).map(|video| json!(video))) {
        let cursor = (skipped + count).to_string();
        reply.set(
            json!({"next": call.again(None, json!({"cursor": cursor}), "for the next page"), "next_cursor": cursor}),
        );
    }
    Ok(reply)
}
