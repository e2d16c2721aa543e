//! Each parser of ours that meets strangers' bytes, with what must hold of its result, and good inputs to start from.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use evidence::audience::Danmaku;
use evidence::captions::Candidates;
use evidence::screen::Seen;
use evidence::signal::Sound;
use evidence::speech::Heard;
use evidence::{Fault, Probe, Span, Time};
use sources::fetch::Head;
use sources::link::{self, Pasted};
use sources::net::Hosts;
use sources::{audience, captions};
use wire::{Charted, DecoderMessage, Grabbed, SensesRequest, StreamKind, SupplyRequest, Tracks, decode, encode};

pub struct Parser {
    pub name: &'static str,
    /// Whether it took the input.
    pub parse: fn(&[u8]) -> bool,
    pub seeds: Vec<Vec<u8>>,
}

pub fn parsers() -> [Parser; 7] {
    let texts = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().to_vec()).collect();
    let words = [44, u32::from_be_bytes(*b"sidx"), 0, 1, 1000, 0, 0, 1, 9956, 5000, 1 << 31];
    let messages = [
        encode(&DecoderMessage::<()>::Ask(SensesRequest::Recognise(Vec::new(), wire::TextModels::SmallOnly))),
        encode(&DecoderMessage::Done(Ok(Grabbed::default()))),
        encode(&SupplyRequest::Read { kind: StreamKind::Sound, position: 9, most: 9 }),
    ];
    [
        Parser { name: "links", parse: links, seeds: texts(&LINKS) },
        Parser { name: "segment-index", parse: segment_index, seeds: vec![words.map(u32::to_be_bytes).concat()] },
        Parser { name: "mp4-index", parse: mp4_index, seeds: vec![mp4()] },
        Parser { name: "captions", parse: caption_file, seeds: texts(&CAPTIONS) },
        Parser { name: "danmaku", parse: danmaku, seeds: texts(&AUDIENCE) },
        Parser { name: "worker-messages", parse: worker_message, seeds: messages.into_iter().flatten().collect() },
        Parser { name: "tunnel-commands", parse: tunnel_commands, seeds: texts(&[COMMANDS]) },
    ]
}

const LINKS: [&str; 4] = [
    "https://www.youtube.com/watch?v=aaaaaaaaaaa&list=PL1&t=1h2m3s",
    "【看这个】 https://m.bilibili.com/video/BV1xx411c7mD/?p=2&t=12.5 分享",
    "youtu.be/aaaaaaaaaaa#t=90",
    "https://videos.example.com/a/b.html?c=d",
];
const CAPTIONS: [&str; 5] = [
    "1\n00:00:01,000 --> 00:00:02,500\n<i>Hello</i> &amp; {\\an8}你好\n\n2\n00:00:02,500 --> 00:00:04,000\nAgain\n",
    "WEBVTT\n\nNOTE a\n\n00:01.000 --> 00:02.000 align:start\n<v A>one<00:00:01.500><c> two</c>\n\n00:02.000 --> 00:03.000\none two\nthree\n",
    "[Events]\nFormat: Layer, Start, End, Style, Text\nDialogue: 0,0:00:01.00,0:00:02.00,Main,{\\k20}One\\Ntwo{\\p1}m 0 0{\\p0}\n",
    "<tt xmlns:ttp='p' ttp:frameRate='25' ttp:tickRate='10'><body><div begin='1s'><p begin='00:00:01:02' dur='20t'>A<br/><span>b</span></p></div></body></tt>",
    r#"{"events": [{"tStartMs": 1000, "dDurationMs": 900, "segs": [{"utf8": "One"}, {"utf8": " two", "tOffsetMs": 400}]}]}"#,
];
const AUDIENCE: [&str; 2] = [
    r#"<?xml version="1.0"?><i><d p="1.5,1,25,0">哈哈 &amp; hi</d><d p="61,4,25,0">哈哈</d><d p="61,4,25,0">哈哈</d></i>"#,
    r#"{"code": 0, "data": {"replies": [{"like": 3, "content": {"message": "Good @name"}}]}}"#,
];
const COMMANDS: &str = r#"{"commands": [{"command_type": "jsonrpc", "request_id": "r", "shard_token": "s", "channel": "main",
    "response_timeout": "30s", "headers": {"Mcp-Name": ["a"], "Host": ["b"]}, "jsonrpc": {"id": 1, "method": "ping"}}]}"#;

/// The address that a link is written back as names the same video.
fn links(bytes: &[u8]) -> bool {
    let (text, others) = (String::from_utf8_lossy(bytes), Hosts::new(&["*.example.com"]));
    link::is_link(&text);
    let Ok(Pasted::Video(first, _)) = link::parse(&text, &others) else { return false };
    assert!(first.url().starts_with("https://") && first.moment().starts_with("https://"));
    if first.site != link::Site::Other {
        assert!(matches!(link::parse(&first.url(), &others), Ok(Pasted::Video(second, _)) if second == first));
    }
    true
}

fn segment_index(bytes: &[u8]) -> bool {
    const LENGTH: u64 = 10_000;
    let Head::Indexed(index) = Head::read(bytes, LENGTH) else { return false };
    for start in index.starts().chain([Time::ZERO, Time::secs(3)]) {
        let range = index.bytes(Span::new(start, start + Time::secs(2)));
        assert!(range.start <= range.end && range.end <= LENGTH && index.segment_end(range.start).is_some());
    }
    index.end() >= Time::ZERO
}

/// Only the index of a track of sound, with a sample each second.
fn mp4() -> Vec<u8> {
    const SAMPLES: u32 = 400;
    let atom = |kind: &[u8], parts: &[Vec<u8>]| {
        [&(parts.concat().len() as u32 + 8).to_be_bytes(), kind, &parts.concat()].concat()
    };
    let table = |kind: &[u8], words: &[u32]| atom(kind, &[words.iter().flat_map(|word| word.to_be_bytes()).collect()]);
    let tables = [
        table(b"stsd", &[0, 0]),
        table(b"stts", &[0, 1, SAMPLES, 1]),
        table(b"stsc", &[0, 1, 1, SAMPLES, 1]),
        table(b"stco", &[0, 1, 0]),
        table(b"stsz", &[&[0, 0, SAMPLES][..], &[9; SAMPLES as usize]].concat()),
    ];
    let (clock, handler) = ([0, 0, 0, 1, 0, 0], table(b"hdlr", &[0, 0, u32::from_be_bytes(*b"soun")]));
    let media = atom(b"mdia", &[table(b"mdhd", &clock), handler, atom(b"minf", &[atom(b"stbl", &tables)])]);
    let track = atom(b"trak", &[atom(b"edts", &[table(b"elst", &[0, 1, SAMPLES, 0, 0])]), media]);
    [atom(b"ftyp", &[]), atom(b"moov", &[table(b"mvhd", &clock), track])].concat()
}

struct InMemory(Vec<u8>);

impl media::Bytes for InMemory {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.0.get(position as usize..).unwrap_or_default().read(buffer)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.0.len() as u64)
    }
}

fn mp4_index(bytes: &[u8]) -> bool {
    let file: Arc<dyn media::Bytes> = Arc::new(InMemory(bytes.to_vec()));
    let patches = media::thin(&file, 0, Span::default());
    assert!(patches.iter().all(|patch| patch.position as usize + patch.bytes.len() <= bytes.len()));
    !patches.is_empty()
}

fn caption_file(bytes: &[u8]) -> bool {
    let packets = [(Span::new(Time::ZERO, Time::secs(1)), bytes.to_vec())];
    for codec in ["subrip", "ass", "mov_text", "webvtt"] {
        captions::read_packets("track", codec, &packets);
    }
    let tracks = captions::read_file("file", bytes).tracks;
    for track in &tracks {
        assert!(track.cues.iter().all(|cue| cue.span.start <= cue.span.end && !cue.text.is_empty()));
        track.samples(Time::secs(600), |_| false);
    }
    !tracks.is_empty()
}

fn danmaku(bytes: &[u8]) -> bool {
    let summary = audience::danmaku(bytes).map(|lines| Danmaku::summarise(lines.unwrap_or_default(), Time::secs(600)));
    summary.is_ok() | audience::comments(bytes).is_ok()
}

fn worker_message(bytes: &[u8]) -> bool {
    decode::<DecoderMessage<Probe>>(bytes).is_ok()
        | decode::<DecoderMessage<Tracks>>(bytes).is_ok()
        | decode::<DecoderMessage<Candidates>>(bytes).is_ok()
        | decode::<DecoderMessage<Sound>>(bytes).is_ok()
        | decode::<DecoderMessage<Charted>>(bytes).is_ok()
        | decode::<DecoderMessage<Seen>>(bytes).is_ok()
        | decode::<DecoderMessage<Grabbed>>(bytes).is_ok()
        | decode::<Result<Heard, Fault>>(bytes).is_ok()
        | decode::<Result<BTreeMap<String, f32>, Fault>>(bytes).is_ok()
        | decode::<SupplyRequest>(bytes).is_ok()
}

fn tunnel_commands(bytes: &[u8]) -> bool {
    let commands = tunnel::command::parse(bytes, tokio::time::Instant::now()).unwrap_or_default();
    for command in &commands {
        match command {
            Ok(command) => assert!(command.headers.keys().all(|name| name.as_str().starts_with("mcp-"))),
            Err(logged) => assert!(!logged.contains('\n')),
        }
    }
    commands.iter().any(Result::is_ok)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_parser_takes_its_seeds_and_survives_their_mutations() {
        let mut dice = fastrand::Rng::with_seed(6);
        for parser in super::parsers() {
            for seed in &parser.seeds {
                assert!((parser.parse)(seed), "{}", String::from_utf8_lossy(seed));
                for _ in 0..2000 {
                    let (mut bytes, at) = (seed.clone(), dice.usize(..seed.len()));
                    let fills = [
                        vec![dice.u8(..)],
                        vec![b'9'; dice.usize(..40)],
                        b"e300".to_vec(),
                        b"-".to_vec(),
                        vec![0xff; 4],
                    ];
                    bytes.splice(at..seed.len().min(at + dice.usize(..5)), dice.choice(fills).unwrap());
                    (parser.parse)(&bytes);
                }
            }
        }
    }
}
