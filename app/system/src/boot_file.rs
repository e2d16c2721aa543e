//! `video-evidence.txt` on the boot partition: what an owner without a screen tells the box, once.

use std::collections::HashMap;

use evidence::Code;

use crate::{Addressing, Result};

/// What the file holds in a new image, and again once it has been obeyed.
pub const BLANK: &str = include_str!("../../../image/video-evidence.txt");
const NAMES: [&str; 5] = ["claim_code", "reset_password", "address", "gateway", "dns"];

#[derive(Debug, Default, PartialEq)]
pub struct Wishes {
    pub claim_code: Option<String>,
    pub resets_password: bool,
    /// The inner none is DHCP.
    pub addressing: Option<Option<Addressing>>,
}

impl Wishes {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let refuse = |why: String| Code::InvalidSetting.because(why);
        let (text, mut values) = (encoding_rs::UTF_8.decode(bytes).0, HashMap::new());
        for (line, number) in text.lines().zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            let (name, value) = line.split_once(['=', '＝', ':', '：']).unwrap_or((line, ""));
            let name = name.trim().to_lowercase().replace([' ', '-'], "_");
            let value = value.trim_matches(|c: char| c.is_whitespace() || "\"'“”".contains(c));
            match NAMES.into_iter().find(|known| *known == name) {
                None if !line.is_empty() => {
                    return Err(refuse(format!("Line {number} must begin with one of {}, and =.", NAMES.join(", "))));
                }
                Some(name) if !value.is_empty() => drop(values.insert(name, value)),
                _ => {}
            }
        }
        let value = |name| values.get(name).copied().unwrap_or_default();
        let resets_password = match value("reset_password").to_lowercase().as_str() {
            "yes" | "true" | "1" => true,
            "no" | "false" | "0" | "" => false,
            _ => return Err(refuse("reset_password must be yes or no.".into())),
        };
        let addressing = match (value("address").to_lowercase().as_str(), value("gateway"), value("dns")) {
            ("", "", "") => None,
            ("auto" | "automatic" | "dhcp", ..) => Some(None),
            (address, gateway, dns) => Some(Some(
                Addressing::typed(address, gateway, dns).map_err(|(name, why)| refuse(format!("{name}: {why}")))?,
            )),
        };
        Ok(Self { claim_code: values.get("claim_code").map(|&code| code.to_owned()), resets_password, addressing })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_means_the_same_however_it_was_saved() {
        assert_eq!(Wishes::read(BLANK.as_bytes()), Ok(Wishes::default()));
        let filled = format!(
            "Claim Code = “ABCD-2345”\n{BLANK}reset_password=Yes  # lost\naddress ＝ 192.168.1.20\n gateway: 192.168.1.1"
        );
        let expected = Wishes {
            claim_code: Some("ABCD-2345".into()),
            resets_password: true,
            addressing: Some(Addressing::typed("192.168.1.20", "192.168.1.1", "").ok()),
        };
        let marked = format!("\u{feff}{}", filled.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(order));
        for bytes in
            [filled.into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked.clone().into_bytes()]
        {
            assert_eq!(Wishes::read(&bytes).as_ref(), Ok(&expected));
        }
        assert_eq!(Wishes::read(b"# caf\xe9\r\naddress = DHCP").unwrap().addressing, Some(None));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, named) in
            [("\nadress = 1", "Line 2"), ("reset_password = ja", "yes or no"), ("dns = 10.0.0.1", "address:")]
        {
            assert!(Wishes::read(text.as_bytes()).unwrap_err().message.contains(named), "{text}");
        }
    }
}
