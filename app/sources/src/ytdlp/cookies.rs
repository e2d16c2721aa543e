//! The owner's cookies, as yt-dlp takes them.

use std::fs::File;
use std::io::Read;

use evidence::Code;

use crate::{Result, Sites};

const MOST_COOKIE_BYTES: u64 = 2 << 20;

impl Sites {
    /// Fails if the owner's cookies are asked for and cannot be had, whatever is stored from when they could.
    pub fn check_cookies(&self, ask: &crate::Ask) -> Result<()> {
        if ask.with_cookies { self.cookies().map(drop) } else { Ok(()) }
    }

    /// In Netscape's form. One line of `a=b; c=d` is taken as Bilibili's.
    pub(super) fn cookies(&self) -> Result<String> {
        let none = || Code::InvalidArgument.because("The owner has set no cookies_file, so send cookies false.");
        let unusable = |why: &dyn ToString| {
            Code::InvalidSetting.because(format!("The cookies_file cannot be used: {}.", why.to_string()))
        };
        let (path, mut bytes) = (self.settings.cookies_file.as_ref().ok_or_else(none)?, Vec::new());
        File::open(path)
            .and_then(|file| file.take(MOST_COOKIE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unusable(&error))?;
        if bytes.len() as u64 > MOST_COOKIE_BYTES {
            return Err(unusable(&"it is over the limit of 2 MB"));
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let mut rows = Vec::from_iter(text.lines().filter(|row| row.split('\t').count() == 7).map(str::to_owned));
        if let [line] = Vec::from_iter(text.trim().lines()).as_slice()
            && rows.is_empty()
        {
            let pairs = line.trim_start_matches("Cookie:").split(';').filter_map(|pair| pair.trim().split_once('='));
            rows.extend(pairs.map(|(name, value)| format!(".bilibili.com\tTRUE\t/\tTRUE\t0\t{name}\t{value}")));
        }
        match rows.is_empty() {
            true => Err(unusable(&"it holds no cookies in Netscape's form")),
            false => Ok(format!("# Netscape HTTP Cookie File\n{}\n", rows.join("\n"))),
        }
    }
}
