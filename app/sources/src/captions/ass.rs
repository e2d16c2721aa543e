//! Advanced SubStation Alpha, and its forerunner.

use evidence::Span;
use evidence::captions::Cue;

use super::{Parsed, clock};

pub fn parse(text: &str) -> Parsed {
    let fields_of = |format: &str| Vec::from_iter(format.split(',').map(|name| name.trim().to_lowercase()));
    let mut fields = fields_of("Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text");
    let mut parsed = Parsed::default();
    for (kind, rest) in text.split(['\r', '\n']).filter_map(|line| line.trim().split_once(':')) {
        match kind {
            // Styles have a line of this kind too.
            "Format" if rest.trim_end().ends_with("Text") => fields = fields_of(rest),
            "Dialogue" => {
                let values: Vec<&str> = rest.splitn(fields.len(), ',').collect();
                let field = |name: &str| values.get(fields.iter().position(|field| field == name)?).copied();
                let cue = || {
                    Some(Cue {
                        span: Span::new(clock(field("start")?)?, clock(field("end")?)?),
                        text: plain(field("text")?),
                    })
                };
                match cue() {
                    Some(cue) => parsed.cues.push(cue),
                    None => parsed.unreadable += 1,
                }
            }
            _ => {}
        }
    }
    parsed
}

/// Without overrides, comments and drawings.
pub fn plain(text: &str) -> String {
    let (mut plain, mut rest, mut is_drawing) = (String::new(), text, false);
    loop {
        let block = rest.split_once('{').and_then(|(before, after)| Some((before, after.split_once('}')?)));
        if !is_drawing {
            plain += block.map_or(rest, |(before, _)| before);
        }
        let Some((_, (overrides, after))) = block else { break };
        let scales = overrides.split('\\').skip(1).filter_map(|tag| tag.trim().strip_prefix('p')?.parse::<u32>().ok());
        is_drawing = scales.last().map_or(is_drawing, |scale| scale > 0);
        rest = after;
    }
    plain.replace("\\N", "\n").replace("\\n", "\n").replace("\\h", " ")
}
