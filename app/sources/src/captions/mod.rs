//! Reads caption files and embedded tracks: SubRip, WebVTT, ASS, TTML and YouTube's json3, as people really save them.

mod ass;
mod blocks;
mod json3;
mod markup;
mod tidy;
mod ttml;

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use evidence::captions::{Candidates, Cue, Refusal};
use evidence::{Span, Time};

pub const EXTENSIONS: [&str; 6] = ["srt", "vtt", "ass", "ssa", "ttml", "dfxp"];
pub const MOST_BYTES: usize = 32 << 20;

/// A file's cues in its own order, without markup, and with a line break between their lines.
#[derive(Debug, Default)]
pub struct Parsed {
    pub cues: Vec<Cue>,
    /// How many more had times that could not be read.
    pub unreadable: usize,
    /// Words have times of their own, as in automatic captions.
    has_word_times: bool,
}

/// The format is told from the content, since files are often misnamed. The error says why it cannot be read.
pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let text = text_of(bytes);
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if text.starts_with('<') {
        return ttml::parse(text);
    }
    if text.starts_with('{') && text.contains("\"events\"") {
        return json3::parse(text);
    }
    let parsed =
        if text.starts_with('[') && text.contains("Dialogue:") { ass::parse(text) } else { blocks::parse(text) };
    if parsed.cues.is_empty() && !text.starts_with("WEBVTT") {
        return Err("it holds no cues in SRT, VTT, ASS or TTML".into());
    }
    Ok(parsed)
}

/// The tracks in a caption file: one, or one for each language of a bilingual file.
pub fn read_file(name: &str, bytes: &[u8]) -> Candidates {
    match parse(bytes) {
        Ok(parsed) => candidates(name, parsed),
        Err(why) => Candidates::refusing(name, why),
    }
}

/// The same for the packets of a track inside a video. `codec` is FFmpeg's name for it.
pub fn read_packets(name: &str, codec: &str, packets: &[(Span, Vec<u8>)]) -> Candidates {
    let plain: fn(&str) -> String = match codec {
        "subrip" | "srt" | "text" | "webvtt" | "mov_text" => markup::plain,
        // The text follows the order, layer, style, name, three margins and effect.
        "ass" | "ssa" => |event| ass::plain(event.splitn(9, ',').last().unwrap_or_default()),
        _ => return Candidates::refusing(name, "it is not a track of text"),
    };
    let payload = |packet: &[u8]| match packet.split_first_chunk() {
        Some((length, rest)) if codec == "mov_text" => {
            rest.iter().take(u16::from_be_bytes(*length).into()).copied().collect()
        }
        _ => packet.to_vec(),
    };
    // One packet is too little to tell an encoding by, so they are decoded together.
    let all: Vec<u8> = packets
        .iter()
        .flat_map(|(_, packet)| {
            std::iter::once(b'\x1e').chain(payload(packet).into_iter().filter(|byte| ![0, b'\x1e'].contains(byte)))
        })
        .collect();
    let text = text_of(&all);
    let cues = packets.iter().zip(text.split('\x1e').skip(1)).map(|(&(span, _), text)| Cue { span, text: plain(text) });
    candidates(name, Parsed { cues: cues.collect(), unreadable: 0, has_word_times: markup::has_word_times(&text) })
}

fn candidates(name: &str, parsed: Parsed) -> Candidates {
    let mut refused = Vec::new();
    if parsed.unreadable > 0 {
        refused.push(Refusal {
            name: name.into(),
            why: format!("only {} of its cues, whose times cannot be read", parsed.unreadable),
        });
    }
    let tracks = tidy::tracks(name, parsed);
    if tracks.is_empty() {
        refused.push(Refusal { name: name.into(), why: "it holds no text".into() });
    }
    Candidates { tracks, refused }
}

fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    let encoding = match bytes {
        // chardetng never answers UTF-16. Every caption format opens in ASCII, so that shows without a BOM too.
        [0, (1..), ..] => encoding_rs::UTF_16BE,
        [(1..), 0, ..] => encoding_rs::UTF_16LE,
        _ => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Allow)
        }
    };
    encoding.decode(bytes).0
}

/// `[hours:]minutes:seconds`, with a fraction after a point, a comma or one more colon.
fn clock(text: &str) -> Option<Time> {
    let text = text.replace(char::is_whitespace, "");
    let (whole, fraction) = match text.split_once(['.', ',']) {
        None if text.matches(':').count() == 3 => text.rsplit_once(':')?,
        parted => parted.unwrap_or((&text, "0")),
    };
    let fields: Vec<u32> =
        whole.trim_start_matches('-').split(':').map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let seconds = fields.iter().fold(0.0, |total, &field| total * 60.0 + f64::from(field))
        + format!("0.{fraction}0").parse::<f64>().ok()?;
    (2..=3)
        .contains(&fields.len())
        .then(|| if whole.starts_with('-') { Time::ZERO } else { Time::from_secs_f64(seconds) })
}
