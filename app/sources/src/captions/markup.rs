//! Takes the markup out of SubRip and WebVTT text. Brackets that are not markup, as in `a < b` or `<vector>`, stay.

const TAGS: [&str; 12] = ["b", "i", "u", "s", "c", "v", "br", "font", "lang", "ruby", "rt", "span"];
/// No tag is longer, so a bracket that never closes costs no more than this.
const LONGEST_TAG: usize = 300;

pub fn plain(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['<', '{']) {
        plain += &rest[..start];
        rest = &rest[start..];
        let close = if rest.starts_with('<') { b'>' } else { b'}' };
        let tag = rest
            .bytes()
            .take(LONGEST_TAG)
            .position(|byte| byte == close)
            .map(|end| &rest[..=end])
            .filter(|tag| is_markup(tag));
        match tag {
            Some(tag) if name(tag) == "br" => plain.push('\n'),
            Some(_) => {}
            None => plain += &rest[..1],
        }
        rest = &rest[tag.map_or(1, str::len)..];
        // The reading that is printed above a Japanese word would come out as a second word.
        if tag == Some("<rt>") {
            rest = &rest[rest.find('<').unwrap_or(0)..];
        }
    }
    html_escape::decode_html_entities(&(plain + rest)).into_owned()
}

pub fn has_word_times(text: &str) -> bool {
    text.contains("><c>")
}

fn name(tag: &str) -> String {
    tag[1..].trim_start_matches('/').split(['.', ' ', '/', '>']).next().unwrap_or_default().to_lowercase()
}

fn is_markup(tag: &str) -> bool {
    let inside = &tag[1..tag.len() - 1];
    match tag.starts_with('<') {
        true => TAGS.contains(&name(tag).as_str()) || (!inside.contains(' ') && super::clock(inside).is_some()),
        false => inside.starts_with('\\') || inside.to_lowercase().starts_with("y:"),
    }
}
