//! Attachments, further sites, cookies, and the guard with real yt-dlp behind it.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use evidence::Code;
use serde_json::json;
use sources::Ask;
use sources::net::{Network, Upstream};

use crate::client::*;
use crate::platforms::*;
use crate::support::*;

#[test]
fn an_attachment_is_downloaded_once_through_the_guard_and_its_address_is_kept_nowhere() {
    let (sites, base) = (Platforms::start(), Sandbox::with_base());
    sites.publish("files.oaiusercontent.com/clip", base.read("base.mp4"));
    sites.publish("files.oaiusercontent.com/notes", "Just some notes.");
    sites.publish("files.oaiusercontent.com/away.redirect", "https://cdn.example.com/clip");
    sites.publish("files.oaiusercontent.com/plain.redirect", "http://files.oaiusercontent.com/clip");
    let server = Server::start(&sites);
    let mut client = Client::new(&sites, ERAS[1], Some(&server));
    let mut attach = |id: &str, address: &str| {
        let file = json!({"download_url": format!("https://{address}?sig=SIGNATURE"), "file_id": id, "file_name": "../My clip.mp4"});
        client.call(START, json!({"file": file, "depth": "quick"}))
    };
    sites.set("media_cut=2");
    let reply = attach("file-1", "files.oaiusercontent.com/clip");
    assert!(
        reply.text.starts_with("Video: \"My clip\", 0:12") && reply.text.contains("blue room"),
        "{}{}",
        reply.head,
        reply.text
    );
    assert_eq!(sites.count("media_bytes"), base.read("base.mp4").len() as u64);
    sites.set("");
    assert_eq!(
        (&attach("file-1", "files.oaiusercontent.com/gone").head["cache_status"], sites.count("requests")),
        (&json!("hit"), 0)
    );
    for (address, code) in [
        ("files.oaiusercontent.com/gone", "unavailable"),
        ("files.oaiusercontent.com/notes", "not_media"),
        ("files.oaiusercontent.com/away", "unsafe_url"),
        ("files.oaiusercontent.com/plain", "unsafe_url"),
        ("cdn.example.com/clip", "unsafe_url"),
        (sites.proxy.trim_start_matches("http://"), "unsafe_url"),
    ] {
        let refused = attach("file-2", address);
        assert!(
            refused.code() == code && !refused.head.to_string().contains("SIGNATURE"),
            "{address}: {}",
            refused.head
        );
    }
    assert!(sites.requests("example.com").is_empty());
    assert!(!String::from_utf8_lossy(&sites.read("data/evidence.redb")).contains("SIGNATURE"));
}

#[test]
fn a_further_site_is_reached_only_once_it_is_named_and_only_on_the_hosts_named() {
    let (sites, base) = (Platforms::start(), Sandbox::with_base());
    base.ffmpeg("-i base.mp4 -c copy -hls_time 4 -hls_playlist_type vod list.m3u8");
    for file in std::fs::read_dir(base.path("")).unwrap().flatten() {
        sites.publish(&format!("cdn.example.com/{}", file.file_name().display()), base.read(file.file_name()));
    }
    sites.publish("videos.example.com/clip.mp4", base.read("base.mp4"));
    sites.publish(
        "videos.example.com/talk.html",
        "<title>A talk</title><video src='https://cdn.example.com/list.m3u8'></video>",
    );
    let page = "https://videos.example.com/talk.html";
    assert_eq!(
        (failure_code(&mut sites.command(&["analyze", page])).as_str(), sites.count("requests")),
        ("unsupported_platform", 0)
    );

    sites.configure("extra_sites = ['https://videos.example.com/']");
    assert_sentence_at(&sites.analyze("https://videos.example.com/clip.mp4"), 0.0);
    let refused = String::from_utf8(sites.command(&["analyze", page]).output().unwrap().stderr).unwrap();
    assert!(refused.contains("\"cdn.example.com\"") && sites.requests("cdn.").is_empty(), "{refused}");

    let record = sites.analyze_where(page, "EXTRA_SITES", "videos.example.com, cdn.example.com");
    assert_sentence_at(&record, 0.0);
    assert_eq!((record.height, record.link, record.title.starts_with("A talk")), (360, format!("{page}#t="), true));
}

#[test]
fn the_owners_cookies_go_out_only_when_workspace_asks_and_what_they_open_stays_apart() {
    let sites = Platforms::start();
    let (link, has_cookie) =
        (bilibili("BV1mockLogin"), || sites.control("GET /stats").to_string().contains("SESSDATA"));
    let signed_in = json!({"source": link, "cookies": true});
    assert_eq!(sites.client().call("workspace", signed_in.clone()).code(), "invalid_argument");
    sites.configure(&format!("cookies_file = {:?}", sites.path("cookies.txt")));
    let netscape = "\u{feff}#HttpOnly_.bilibili.com\tTRUE\t/\tTRUE\t0\tSESSDATA\towner\r\n";
    for cookies in [netscape, "buvid3=1; SESSDATA=owner\n"] {
        sites.write("cookies.txt", cookies);
        sites.set("");
        let mut client = sites.client();
        assert!(client.call(START, json!({"url": link})).code() == "login_required" && !has_cookie());
        let id = client.call("workspace", signed_in.clone()).head["video_id"].clone();
        let refreshed = client.call(START, json!({"url": id, "depth": "quick", "force_refresh": true}));
        assert!(refreshed.text.contains("blue room") && has_cookie(), "{}", refreshed.head);
        assert!(sites.requests("bilivideo").iter().all(|request| request["cookie"].is_null()));
        assert_eq!(client.call("workspace", json!({"source": link})).code(), "login_required");
        assert_eq!(
            client.call("workspace", json!({"source": bilibili("BV1mockPrevw"), "cookies": true})).code(),
            "members_only"
        );
        assert_eq!(sites.read("cookies.txt"), cookies.as_bytes());
    }
    assert_eq!(std::fs::read_dir(sites.path("data/scratch")).unwrap().count(), 0);
}

/// Every name has the one address, and whatever is dialled, the stand-in answers.
struct OneAddress(Mutex<(IpAddr, Vec<SocketAddr>)>, Upstream);

impl Network for OneAddress {
    fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![self.0.lock().unwrap().0])
    }

    fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.0.lock().unwrap().1.push(address);
        self.1.tunnel(if address.ip().is_ipv4() { "www.youtube.com" } else { "unknown" }, 443)
    }
}

#[test]
fn yt_dlp_reaches_only_the_addresses_that_the_guard_has_checked() {
    let platforms = Platforms::start();
    let network = Arc::new(OneAddress(
        Mutex::new(("10.0.0.7".parse().unwrap(), Vec::new())),
        platforms.proxy.clone().try_into().unwrap(),
    ));
    let sites = platforms.sites(network.clone(), |settings| settings.proxy = None);
    let ask = Ask { link: sites.follow(&youtube("mockVideo01")).unwrap().0, with_cookies: false };
    let visit = || sites.visit(&ask, 720, [false; 2], |_| unreachable!()).map(|visit| visit.captions.tracks.len());
    assert_eq!((visit().unwrap_err().code, platforms.count("requests")), (Code::UnsafeUrl, 0));
    assert!(network.0.lock().unwrap().1.is_empty());

    // yt-dlp gets through now. The stand-in takes every host for the first, so the streams are not found.
    network.0.lock().unwrap().0 = "93.184.215.14".parse().unwrap();
    assert_eq!(visit().unwrap_err().code, Code::Unavailable);
    assert!(!platforms.requests("/youtubei/v1/player").is_empty() && !platforms.requests("timedtext").is_empty());
    assert!(network.0.lock().unwrap().1.iter().all(|address| address.to_string() == "93.184.215.14:443"));
}
