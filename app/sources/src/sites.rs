//! The sites, and what is kept for each: its guard, its connections and its pace.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use models::Models;
use parking_lot::Mutex;
use url::Url;

use crate::Result;
use crate::fetch::Cache;
use crate::link::{SHORTENERS, Site};
use crate::net::{Guard, Hosts, Network, Pace, ProxyDnsRange, SiteName, Upstream, Web};
use crate::resolving::{Offers, Scripts};
use crate::ytdlp::Versions;

const YOUTUBE: [&str; 3] = ["*.youtube.com", "*.googlevideo.com", "i.ytimg.com"];
const BILIBILI: [&str; 7] = [
    "www.bilibili.com",
    "api.bilibili.com",
    "comment.bilibili.com",
    "*.bilivideo.com",
    "*.bilivideo.cn",
    "*.hdslb.com",
    "upos-hz-mirrorakam.akamaized.net",
];

#[derive(Clone, Debug, PartialEq)]
pub struct SiteSettings {
    pub proxy: Option<Upstream>,
    pub extra_ca: Option<PathBuf>,
    pub proxy_dns_range: Option<ProxyDnsRange>,
    pub extra_sites: Vec<SiteName>,
    pub cookies_file: Option<PathBuf>,
    /// A program that answers as QuickJS does.
    pub script_runtime: PathBuf,
    /// The fingerprint of the key that updates must be signed with.
    pub release_key: String,
}

pub struct Sites {
    pub(crate) settings: SiteSettings,
    pub(crate) versions: Versions,
    pub cache: Arc<Cache>,
    pub(crate) offers: Offers,
    pub(crate) updating: Mutex<()>,
    stations: [Station; 3],
}

pub(crate) struct Station {
    pub guard: Guard,
    pub pace: Pace,
    /// Held while yt-dlp runs, so that a site is asked about one video at a time.
    pub asking: Mutex<Scripts>,
    extra_ca: Option<PathBuf>,
    web: OnceLock<Result<Web>>,
}

impl Sites {
    /// Only one process at a time may use a data folder.
    pub fn new(settings: SiteSettings, cache: Arc<Cache>, models: Models, network: Arc<dyn Network>) -> Arc<Self> {
        let others = settings.extra_sites.iter().map(|name| Hosts::domain(&name.0)).collect();
        let station = |(site, hosts)| Station {
            guard: Guard {
                hosts,
                upstream: settings.proxy.clone(),
                proxy_dns_range: settings.proxy_dns_range,
                network: network.clone(),
            },
            pace: Pace::new(site),
            asking: Mutex::default(),
            extra_ca: settings.extra_ca.clone(),
            web: OnceLock::new(),
        };
        let hosts =
            [(Site::YouTube, Hosts::new(&YOUTUBE)), (Site::Bilibili, Hosts::new(&BILIBILI)), (Site::Other, others)];
        Arc::new(Self {
            stations: hosts.map(station),
            versions: Versions::new(models, cache.disk.data.join("yt-dlp")),
            cache,
            offers: Offers::default(),
            updating: Mutex::new(()),
            settings,
        })
    }

    pub(crate) fn station(&self, site: Site) -> &Station {
        &self.stations[site as usize]
    }

    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        disk::scratch(&self.cache.disk.data)
    }

    /// For hosts that yt-dlp never reaches.
    pub(crate) fn web_for(&self, hosts: Hosts) -> Result<Web> {
        Web::new(Guard { hosts, ..self.station(Site::Other).guard.clone() }, self.settings.extra_ca.as_deref())
    }

    pub(crate) fn shortener(&self) -> Result<Web> {
        self.web_for(Hosts::new(&SHORTENERS))
    }
}

impl Station {
    pub fn web(&self) -> Result<&Web> {
        self.web.get_or_init(|| Web::new(self.guard.clone(), self.extra_ca.as_deref())).as_ref().map_err(Clone::clone)
    }

    /// A small file, at the site's pace. A passing failure gets one more try.
    pub fn get(&self, url: &Url, most: usize) -> Result<Vec<u8>> {
        let attempt = || {
            self.pace.await_turn()?;
            self.web()?.bytes(url, most).inspect_err(|fault| self.pace.note_refusal(fault.code, None))
        };
        attempt().or_else(|fault| match fault.code {
            evidence::Code::Network | evidence::Code::RateLimited => attempt(),
            _ => Err(fault),
        })
    }
}
