//! Tells why a site refused. yt-dlp's own words are never passed on, since they recommend cookies and VPNs.

use evidence::{Code, Fault};

use crate::link::Site;

/// The first row that matches wins: "Video unavailable" and "Sign in" open many different messages.
const SIGNS: &[(Code, &[&str])] = &[
    (Code::Private, &["private video", "video is private"]),
    (Code::AgeRestricted, &["confirm your age", "age-restricted", "inappropriate for some users"]),
    (Code::MembersOnly, &["members-only", "channel's members", "supporter-only"]),
    (Code::Paid, &["requires payment", "premium members", "purchase the course"]),
    (Code::GeoBlocked, &["in your country", "from your location"]),
    (
        Code::BotCheck,
        &["not a bot", "captcha", "ip is likely being blocked", "http error 412", "please wait and try later"],
    ),
    (Code::RateLimited, &["rate-limited", "exceeded the rate limit", "try again later", "http error 429"]),
    (Code::Live, &["live event will begin", "premieres in", "live event has ended"]),
    (Code::LoginRequired, &["please sign in", "for registered users", "http error 401"]),
    (Code::Removed, &["been removed", "terminated", "copyright", "no longer available"]),
    (Code::Unavailable, &["video unavailable", "video is unavailable", "video is not available"]),
    (Code::Unavailable, &["deleted or geo-restricted", "http error 404"]),
    (Code::UnsupportedVideo, &["drm protected", "no suitable extractor", "unsupported url"]),
    (Code::Network, &["timed out", "connection", "unable to connect to proxy", "http error 5", "[ssl"]),
];
/// Warnings with these words come with videos that play, so they explain no failure.
const ASIDES: [&str; 3] = ["drm protected", "are missing; you have to", "unable to download webpage"];

/// From all that a failed run wrote to standard error.
pub fn refusal(site: Site, errors: &str) -> Fault {
    let errors = errors.to_lowercase().replace('’', "'");
    let is_aside = |line: &&str| line.starts_with("warning") && ASIDES.iter().any(|aside| line.contains(aside));
    let lines = Vec::from_iter(errors.lines().filter(|line| !is_aside(line)));
    let is_shown = |sign: &&str| lines.iter().any(|line| line.contains(sign));
    match SIGNS.iter().find(|(_, signs)| signs.iter().any(is_shown)) {
        Some((Code::Network, _)) if errors.contains("certificate_verify_failed") => Code::Network
            .because(format!("{site} showed a certificate that is not trusted; check the clock and extra_ca.")),
        found => sentence(site, found.map_or(Code::ExtractorBroken, |(code, _)| *code)),
    }
}

pub(crate) fn sentence(site: Site, code: Code) -> Fault {
    code.because(match code {
        Code::Private => "The video is private.".to_owned(),
        Code::AgeRestricted => "The video is age-restricted, and is shown only after a login.".to_owned(),
        Code::MembersOnly => "The video is for the channel's paying members; at most a preview is free.".to_owned(),
        Code::Paid => "The video must be paid for; at most a trailer or a preview is free.".to_owned(),
        Code::GeoBlocked => "The video is blocked in this machine's country.".to_owned(),
        Code::BotCheck => format!("{site} takes this address for a bot, and refuses it for now; try again later."),
        Code::RateLimited => format!("{site} is limiting requests from this address; try again later."),
        Code::Live => "This is a live stream or a premiere; it can be analysed once its recording is up.".to_owned(),
        Code::LoginRequired => "The video is shown only after a login.".to_owned(),
        Code::Removed => "The video has been removed.".to_owned(),
        Code::Unavailable if site == Site::Bilibili => {
            "The video does not exist, was deleted, or is blocked in this region; Bilibili does not say which."
                .to_owned()
        }
        Code::Unavailable => format!("{site} says that the video is unavailable; check the link."),
        Code::UnsupportedVideo => "That is not one ordinary video, but a show, a list, or one under DRM.".to_owned(),
        Code::NoFormats => format!("{site} offers the video in no form that can be fetched."),
        Code::Network => format!("{site} could not be reached."),
        _ => format!(
            "{site} answered in a way that yt-dlp does not understand; `video-evidence yt-dlp update` may mend it."
        ),
    })
}
