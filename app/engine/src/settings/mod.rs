//! Settings: `settings.toml` in the data folder, overridden by `VIDEO_EVIDENCE_*` variables.

pub mod editing;
pub mod limits;
pub mod ways;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};

use evidence::engines::SpeechEngine;
use evidence::{Code, Fault};
use models::Model;
use serde::Deserialize;
use sources::SiteSettings;
use sources::net::{ProxyDnsRange, SiteName, Upstream};
use sources::ytdlp::RELEASE_KEY;

use self::limits::{Amount, Positive, Quotas, WorkerLimits};
use self::ways::{OFFICIAL_NAMES, Ways};
use crate::Result;
use crate::workers::EXECUTABLE;

const PREFIX: &str = "VIDEO_EVIDENCE_";
/// Each thread holds its own decoder and text models, so more than this costs much memory for little gain.
const MOST_THREADS_BY_DEFAULT: usize = 8;
/// Each thread takes about this much memory at 1080p.
const MEMORY_OF_A_THREAD: u64 = 300_000_000;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct EngineChoice(Option<SpeechEngine>);

impl TryFrom<String> for EngineChoice {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        match name.parse().ok().and_then(Model::engine) {
            None if name != "auto" => Err(format!(
                "it must be auto or one of {}",
                SpeechEngine::ALL.map(|engine| Model::from(engine).to_string()).join(", ")
            )),
            engine => Ok(Self(engine)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    models: Option<PathBuf>,
    host: Option<IpAddr>,
    port: Option<u16>,
    threads: Option<NonZeroU8>,
    speech_engine: Option<EngineChoice>,
    fetch_better_models: Option<bool>,
    cuda: bool,
    library_folders: Vec<PathBuf>,
    site_proxy: Option<Upstream>,
    extra_ca: Option<PathBuf>,
    trusted_dns_proxy_cidr: Option<ProxyDnsRange>,
    extra_sites: Vec<SiteName>,
    cookies_file: Option<PathBuf>,
    update_yt_dlp: Option<bool>,
    evidence_quota: Option<Amount>,
    media_quota: Option<Amount>,
    retention_days: Option<Positive>,
    keep_free: Option<Amount>,
    worker_memory: Option<Amount>,
    worker_timeout_seconds: Option<Positive>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub data: PathBuf,
    pub models: PathBuf,
    pub host: IpAddr,
    pub port: u16,
    /// One budget for decoding and inference together.
    pub threads: usize,
    pub speech_engine: Option<SpeechEngine>,
    pub(crate) fetch_better_models: bool,
    pub(crate) cuda: bool,
    /// Roots to trust besides the system's, for every connection that we make.
    pub extra_ca: Option<PathBuf>,
    pub ways: Ways,
    pub library_folders: Vec<PathBuf>,
    pub(crate) sites: SiteSettings,
    pub(crate) update_yt_dlp: bool,
    pub quotas: Quotas,
    pub(crate) keep_free: Option<u64>,
    pub(crate) worker_limits: WorkerLimits,
}

impl Settings {
    pub fn load() -> Result<Self> {
        Self::load_with(&[])
    }

    /// As they would be after these changes.
    pub fn load_with(changes: &[editing::Change]) -> Result<Self> {
        let data = match variable(&format!("{PREFIX}DATA")) {
            Some(data) => absolute(data)?,
            None => xdg("XDG_DATA_HOME", ".local/share")?,
        };
        // First, since a newer version may have settings that this one would call invalid.
        disk::format::check(&data)?;
        let file = file_in(&data);
        let mut table = table_in(&file)?;
        for (key, text) in changes {
            table.remove(*key);
            table.extend(text.as_ref().map(|text| ((*key).to_owned(), reading(key, ways::pasted(text)))));
        }
        for (key, value) in &table {
            check(key, value).map_err(|error| invalid(&format!("The setting {key} in {file:?}"), error))?;
        }
        for (name, key, text) in variables() {
            let value = reading(&key, &text);
            check(&key, &value).map_err(|error| invalid(&name, error))?;
            table.insert(key, value);
        }
        let (ways, rest): (toml::Table, toml::Table) = table.into_iter().partition(|(key, _)| Ways::has_setting(key));
        let written: Written = rest.try_into().map_err(|error| invalid("A setting", error))?;
        let extra_ca = written.extra_ca.map(absolute).transpose()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let most = (*crate::machine::MEMORY / MEMORY_OF_A_THREAD).clamp(1, MOST_THREADS_BY_DEFAULT as u64) as usize;
        let threads = written.threads.map_or(cores.min(most), |threads| threads.get().into());
        Ok(Self {
            models: written.models.map_or_else(|| Ok(xdg("XDG_CACHE_HOME", ".cache")?.join("models")), absolute)?,
            host: written.host.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            port: written.port.unwrap_or(8787),
            threads,
            quotas: Quotas::new(written.evidence_quota, written.media_quota, written.retention_days),
            keep_free: written.keep_free.map(|amount| amount.0),
            worker_limits: WorkerLimits::new(written.worker_memory, written.worker_timeout_seconds, threads),
            speech_engine: written.speech_engine.and_then(|choice| choice.0),
            fetch_better_models: written.fetch_better_models.unwrap_or(true),
            cuda: written.cuda,
            library_folders: written.library_folders,
            sites: SiteSettings {
                proxy: written.site_proxy,
                extra_ca: extra_ca.clone(),
                proxy_dns_range: written.trusted_dns_proxy_cidr,
                extra_sites: written.extra_sites,
                cookies_file: written.cookies_file.map(absolute).transpose()?,
                script_runtime: std::env::current_exe().unwrap_or_default().with_file_name(EXECUTABLE),
                release_key: RELEASE_KEY.to_owned(),
            },
            update_yt_dlp: written.update_yt_dlp.unwrap_or(true),
            ways: ways.try_into().map_err(|error| invalid("A setting", error))?,
            extra_ca,
            data,
        })
    }
}

/// Each that names a setting, with that setting and its text. Ours come last, so that they win.
fn variables() -> Vec<(String, String, String)> {
    let setting = |(name, text): (OsString, OsString)| {
        let name = name.to_string_lossy().into_owned();
        let official = OFFICIAL_NAMES.iter().find(|(official, _)| *official == name).map(|(_, key)| *key);
        let key = name.strip_prefix(PREFIX).filter(|&key| key != "DATA").or(official)?.to_lowercase();
        (!text.is_empty()).then(|| (name, key, text.to_string_lossy().into_owned()))
    };
    let mut variables = Vec::from_iter(std::env::vars_os().filter_map(setting));
    variables.sort_by_key(|(name, ..)| name.starts_with(PREFIX));
    variables
}

/// Text as the kind of value that this setting takes.
fn reading(key: &str, text: &str) -> toml::Value {
    let list =
        toml::Value::from(Vec::from_iter(text.split([',', '，']).map(str::trim).filter(|item| !item.is_empty())));
    let mut readings = text.parse::<toml::Value>().into_iter().chain([text.into(), list]);
    readings.find(|value| check(key, value).is_ok()).unwrap_or_else(|| text.into())
}

fn table_in(file: &Path) -> Result<toml::Table> {
    let text = read(file)?;
    text.parse().map_err(|error: toml::de::Error| {
        // The parser would quote the line, which may hold a proxy's password.
        let line =
            text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count() + 1;
        invalid(&format!("Line {line} of {file:?}"), error.message())
    })
}

/// The PEM of those files that are named, as one.
pub fn read_roots<'a>(files: impl IntoIterator<Item = &'a Option<PathBuf>>) -> Result<Vec<u8>> {
    let read = |file: &PathBuf| match std::fs::read_to_string(file) {
        Ok(text) if text.contains("-----BEGIN CERTIFICATE-----") => Ok(text + "\n"),
        Ok(_) => Err(invalid(&format!("{file:?}"), "it holds no PEM certificate")),
        Err(error) => Err(invalid(&format!("{file:?}"), error)),
    };
    files.into_iter().flatten().map(read).collect::<Result<String>>().map(String::into_bytes)
}

fn file_in(data: &Path) -> PathBuf {
    data.join("settings.toml")
}

fn read(file: &Path) -> Result<String> {
    match std::fs::read_to_string(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(String::new()),
        text => text.map_err(|error| invalid(&format!("{file:?}"), error)),
    }
}

/// One at a time, so that the error can name it.
fn check(key: &str, value: &toml::Value) -> std::result::Result<(), String> {
    let alone = toml::Table::from_iter([(key.to_owned(), value.clone())]);
    if Ways::has_setting(key) { alone.try_into::<Ways>().map(drop) } else { alone.try_into::<Written>().map(drop) }
        .map_err(|error| error.message().to_owned())
}

fn invalid(what: &str, why: impl ToString) -> Fault {
    let why = why.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    Code::InvalidSetting.because(format!("{what} is not valid: {why}."))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn absolute(path: PathBuf) -> Result<PathBuf> {
    std::path::absolute(&path).map_err(|error| invalid(&format!("The folder {path:?}"), error))
}

fn xdg(name: &str, under_home: &str) -> Result<PathBuf> {
    let base =
        variable(name).filter(|base| base.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(under_home)));
    let unset = || {
        Code::InvalidSetting
            .because(format!("There is no home folder, so {PREFIX}DATA and {PREFIX}MODELS must be set."))
    };
    Ok(base.ok_or_else(unset)?.join("video-evidence"))
}
