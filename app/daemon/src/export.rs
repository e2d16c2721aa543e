//! `export`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use engine::{Analysis, Client};
use evidence::export::{self, Track};
use evidence::timeline::Timeline;
use evidence::{Code, Fault, Record};

use crate::analyze;

const TRACKS: [Track; 4] = [Track::Speech, Track::Subtitles, Track::ScreenText, Track::Captions];
const TIMELINE: &str = "timeline.txt";
const RECORD: &str = "record.json";
const NOTES: &str = "notes.md";

evidence::named! {
    enum Format ("format") {
        #[default]
        Markdown = "markdown",
        Srt = "srt",
        Vtt = "vtt",
        Json = "json",
        Folder = "folder",
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A YouTube or Bilibili link, a video or sound file, a name in the library, or a video id. It is analysed first if it has not been
    source: OsString,
    /// markdown, srt, vtt, json or folder [default: by the ending of --out, or else markdown]
    #[arg(long)]
    format: Option<Format>,
    /// For srt and vtt: speech, subtitles, screen-text or captions [default: speech]
    #[arg(long)]
    track: Option<Track>,
    /// The file or folder to write, in place of standard output
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

pub fn run(client: &Client, arguments: &Arguments) -> Result<ExitCode, Fault> {
    let format =
        arguments.format.map_or_else(|| arguments.out.as_deref().map_or(Ok(Format::Markdown), format_of), Ok)?;
    if arguments.track.is_some() && !matches!(format, Format::Srt | Format::Vtt) {
        return Err(Code::InvalidArgument.because("--track goes with --format srt or vtt."));
    }
    if format == Format::Folder && arguments.out.is_none() {
        return Err(Code::InvalidArgument.because("--format folder needs --out and the folder's path."));
    }
    arguments.out.iter().filter(|_| !arguments.force).try_for_each(|out| check_free(out))?;
    let analysis = analyze::last(client, &arguments.source)?;
    let (record, track) = (&analysis.record, arguments.track.unwrap_or_default());
    let text = match format {
        Format::Markdown => export::markdown(record, &[]),
        Format::Srt => export::srt(record, track),
        Format::Vtt => export::vtt(record, track),
        Format::Json => json(record),
        Format::Folder => String::new(),
    };
    match &arguments.out {
        Some(folder) if format == Format::Folder => write_folder(folder, &analysis)?,
        Some(file) => fs::write(file, text).map_err(Fault::unwritable(file))?,
        None => crate::print(&text)?,
    }
    // A file of cues has no place for these.
    if matches!(format, Format::Srt | Format::Vtt) {
        record.warnings.iter().for_each(|warning| eprintln!("video-evidence: {}", warning.message));
        if track.is_empty_in(record) {
            eprintln!(
                "video-evidence: The {track} track is empty; --track chooses another. {}",
                record.coverage.statement()
            );
        }
    }
    Ok(analyze::exit_code(record))
}

/// It may well be the video's own caption file, or the owner's notes. Only a folder of earlier results is written over.
pub fn check_free(out: &Path) -> Result<(), Fault> {
    let names = TRACKS.map(|track| format!("{track}.srt"));
    let names = names.iter().map(String::as_str).chain([TIMELINE, RECORD, NOTES, "sheet-1.jpg", "sheet-2.jpg"]);
    let is_ours = out.join(TIMELINE).exists() && out.join(RECORD).exists();
    match names.map(|name| out.join(name)).chain([out.into()]).find(|path| path.is_file() && !is_ours) {
        Some(taken) => {
            Err(Code::InvalidArgument.because(format!("{taken:?} exists; choose another path, or add --force.")))
        }
        None => Ok(()),
    }
}

fn format_of(path: &Path) -> Result<Format, Fault> {
    match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
        _ if path.is_dir() => Ok(Format::Folder),
        None => Ok(Format::Folder),
        Some("md") => Ok(Format::Markdown),
        Some(ending) => ending.parse().map_err(|_| {
            Code::InvalidArgument.because(format!("The ending of {path:?} names no format; add --format."))
        }),
    }
}

pub fn json(record: &Record) -> String {
    serde_json::to_string(record).expect("a record has only string keys") + "\n"
}

pub fn write_folder(folder: &Path, Analysis { record, sheets }: &Analysis) -> Result<(), Fault> {
    fs::create_dir_all(folder).map_err(Fault::unwritable(folder))?;
    let write =
        |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).map_err(Fault::unwritable(&folder.join(name)));
    let names: Vec<String> = (1..=sheets.len()).map(|number| format!("sheet-{number}.jpg")).collect();
    write(TIMELINE, Timeline::whole(record).text().as_bytes())?;
    write(NOTES, export::markdown(record, &names).as_bytes())?;
    write(RECORD, json(record).as_bytes())?;
    for track in TRACKS {
        write(&format!("{track}.srt"), export::srt(record, track).as_bytes())?;
    }
    names.iter().zip(sheets).try_for_each(|(name, jpeg)| write(name, jpeg))
}
