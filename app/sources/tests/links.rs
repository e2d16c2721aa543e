//! Every form of link that people share.

use evidence::Code;
use proptest::prelude::*;
use sources::link::{Pasted, is_link, parse};
use sources::net::Hosts;

fn read(text: &str) -> Result<String, Code> {
    match parse(text, &Hosts::domain("example.com")).map_err(|fault| fault.code)? {
        Pasted::Video(link, start) => {
            Ok(link.url() + &start.map(|at| format!(" {}", at.as_secs_f64())).unwrap_or_default())
        }
        Pasted::Short(url) => Ok(url.into()),
    }
}

#[test]
fn each_form_comes_to_one_link_and_its_start() {
    let youtube = [
        ("https://www.youtube.com/watch?v=-bc_efGhij-", ""),
        (" HTTP://M.YOUTUBE.COM/watch?app=desktop&v=-bc_efGhij-&list=PL1&index=3\r\n", ""),
        ("music.youtube.com/watch?v=-bc_efGhij-&amp;t=90s", " 90"),
        ("https://youtu.be/-bc_efGhij-?si=abc&t=1h2m3s", " 3723"),
        ("https://youtube.com/shorts/-bc_efGhij-/?feature=share", ""),
        ("https://www.youtube.com:443/live/-bc_efGhij-#t=2m", " 120"),
        ("https://www.youtube.com/v/-bc_efGhij-&hl=en?t=soon", ""),
        ("<iframe src=\"https://www.youtube-nocookie.com/embed/-bc_efGhij-?start=7\">", " 7"),
        ("See [https://youtu.be/-bc_efGhij-](https://youtu.be/-bc\\_efGhij-).", ""),
        ("What does “https://youtu.be/-bc_efGhij-” say?", ""),
    ];
    for (text, start) in youtube {
        assert!(is_link(text));
        assert_eq!(read(text), Ok(format!("https://www.youtube.com/watch?v=-bc_efGhij-{start}")), "{text}");
    }
    let bilibili = [
        ("BV1xx411c7mD", "BV1xx411c7mD?p=1"),
        ("【标题 2.0】 https://www.bilibili.com/video/BV1xx411c7mD/?p=3&t=12.5&vd_source=me", "BV1xx411c7mD?p=3 12.5"),
        ("看看https://m.bilibili.com/video/bv1xx411c7mD?start_progress=5500吧", "BV1xx411c7mD?p=1 5.5"),
        ("bilibili.com/video/AV113000000000001", "av113000000000001?p=1"),
        ("https://www.bilibili.com/festival/2024?bvid=BV1xx411c7mD", "BV1xx411c7mD?p=1"),
        ("https://player.bilibili.com/player.html?aid=2&page=2", "av2?p=2"),
        ("https://b23.tv/BV1xx411c7mD", "BV1xx411c7mD?p=1"),
    ];
    for (text, rest) in bilibili {
        assert_eq!(read(text), Ok(format!("https://www.bilibili.com/video/{rest}")), "{text}");
    }
    assert_eq!(read("【标题】http://b23.tv/AbC123?share_medium=me").unwrap(), "https://b23.tv/AbC123");
    assert_eq!(read("https://v.example.com/é?a=1#t=5").unwrap(), "https://v.example.com/%C3%A9?a=1 5");
}

#[test]
fn what_is_not_one_video_on_an_allowed_site_is_refused_by_kind() {
    let cases = [
        (
            Code::UnsupportedUrl,
            "youtube.com/playlist?list=PL1 youtube.com/@name youtube.com/clip/Ugk youtube.com/embed/videoseries \
            youtube.com/embed/live_stream bilibili.com/bangumi/play/ep1?bvid=BV1xx411c7mD bilibili.com/cheese/play/ss1 \
            https://live.bilibili.com/1 https://www.bilibili.tv/en/video/1 https://space.bilibili.com/2",
        ),
        (
            Code::InvalidUrl,
            "youtu.be/short youtube.com/watch?v=twelve_chars bilibili.com/video/BV1xx bilibili.com/video/av2?p=0 \
            bilibili.com/video/av99999999999999999999 youtu.be/abcdefghijk|youtu.be/bcdefghijkl",
        ),
        (
            Code::UnsafeUrl,
            "https://me@youtube.com/watch?v=abcdefghijk https://youtube.com:8443/watch?v=abcdefghijk \
            https://youtube.com@example.org/ https://192.0.2.1/a.mp4 https://[2001:db8::1]/ ftp://example.com/a.mp4",
        ),
        (
            Code::UnsupportedPlatform,
            "https://youtube.com.example.org/watch?v=abcdefghijk https://notexample.com/ https://notyoutu.be/abcdefghijk",
        ),
    ];
    for (code, texts) in cases {
        texts.split_whitespace().for_each(|text| assert_eq!(read(text), Err(code), "{text}"));
    }
    assert!(
        !["talk.mp4", "/videos/youtu.be/a.mp4", "file:///a b.mp4", "file:///a.mp4", "Talk: 100%d.mp4", "av1.mp4"]
            .into_iter()
            .any(is_link)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn whatever_is_pasted_gives_an_error_or_a_link_that_reads_as_itself(
        text in "(https?://)?(www.youtube.com|youtu.be|b23.tv|bilibili.com)(/(watch|video|embed|av7|BV1xx411c7mD|abcdefghijk)|[?&#](v|p|t|bvid)=|[0-9hms.]|\\PC){0,8}"
    ) {
        if let Ok(Pasted::Video(link, _)) = parse(&text, &Hosts::default()) {
            prop_assert_eq!(parse(&link.url(), &Hosts::default()), Ok(Pasted::Video(link, None)));
        }
    }
}
