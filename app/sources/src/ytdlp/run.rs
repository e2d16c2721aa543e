//! One run of yt-dlp: with a cleared environment, confined to a folder of its own, and behind the guard.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use confine::{Confinement, Freedom};
use evidence::{Code, Fault};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use super::python::Python;
use super::refusal;
use crate::link::Site;
use crate::net::Gate;
use crate::{Result, Sites};

const MOST_OUTPUT: u64 = 64 << 20;
/// QuickJS, which it starts, may take 1 GiB of this.
const MOST_MEMORY: u64 = 2 << 30;
const LAUNCH: &str = include_str!("launch.py");
/// Only its form matters, since every socket leads to the guard.
const PROXY: &str = "--proxy=http://127.0.0.1:9";
#[rustfmt::skip]
const SYSTEM_FILES: [&str; 11] = [
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates",
    "/usr/share/ca-certificates", "/usr/local/share/ca-certificates", "/etc/localtime", "/etc/mime.types", "/dev/urandom",
];
const ALWAYS: &str = "--ignore-config --no-plugin-dirs --no-remote-components --no-cache-dir --no-js-runtimes --xff never \
    --color never --socket-timeout 15 --extractor-retries 1 --no-playlist --no-check-formats";
/// The embedded client is how yt-dlp would get past an age gate.
const YOUTUBE: &str =
    "youtube:player_client=default,-web_embedded;skip=translated_subs;comment_sort=top;max_comments=20,20,0,0";

/// An unpacked version.
#[derive(Clone)]
pub struct Program {
    pub python: Python,
    pub folder: PathBuf,
    pub version: String,
}

pub struct Order<'a> {
    pub site: Site,
    pub options: &'a [&'a str],
    /// A link or a search.
    pub target: &'a str,
    /// Whether it may run the site's JavaScript.
    pub with_script: bool,
    pub with_cookies: bool,
    pub longest: Duration,
    /// What it writes then counts as fetched media.
    pub is_download: bool,
}

#[derive(Default)]
pub struct Answer {
    pub json: Value,
    /// Its warnings.
    pub errors: String,
    /// The site's raw answers that were JSON, by the name that yt-dlp saved each under.
    pub pages: Vec<(String, Value)>,
}

impl<'a> Order<'a> {
    pub fn new(site: Site, options: &'a [&'a str], target: &'a str) -> Self {
        let longest = Duration::from_secs(90);
        Self { site, options, target, with_script: false, with_cookies: false, longest, is_download: false }
    }
}

impl Answer {
    /// For an owner who is logged in, Bilibili's list of streams comes inside the video's page.
    pub fn json_in(name: String, dump: &[u8]) -> Option<(String, Value)> {
        serde_json::from_slice(dump).ok().map(|json| (name, json)).or_else(|| {
            let rest =
                str::from_utf8(dump).ok()?.split_once("window.__playinfo__")?.1.trim_start().strip_prefix('=')?;
            Some(("playinfo".to_owned(), serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?))
        })
    }

    /// What a raw answer holds under `data`. These files are a debugging aid of yt-dlp's, so any may be missing.
    pub fn page(&self, name: &str) -> &Value {
        self.pages.iter().find(|(file, _)| file.contains(name)).map_or(&Value::Null, |(_, page)| &page["data"])
    }
}

impl Sites {
    /// `folder` is new, and keeps whatever was downloaded.
    pub(crate) fn run(&self, program: &Program, order: &Order, folder: &Path) -> Result<(Answer, Option<Fault>)> {
        let broken = |error: io::Error| Code::InternalError.because(format!("yt-dlp could not be run: {error}."));
        let (gate, way_out) = Gate::open(self.station(order.site).guard.clone()).map_err(broken)?;
        let mut command = self.command(program, order, folder)?;
        command.stdin(way_out).arg(PROXY).args(order.options).args(["--", order.target]);
        let [output, errors] = ["output", "errors"].map(|name| folder.join(name));
        command.stdout(File::create(&output).map_err(broken)?).stderr(File::create(&errors).map_err(broken)?);
        let mut room = self.cache.growing();
        let allow = |bytes: u64| match bytes {
            _ if order.is_download => room.to(bytes),
            0..=MOST_OUTPUT => Ok(()),
            _ => Err(Code::ResourceLimit.because(format!("{} sent more than the limit of 64 MB.", order.site))),
        };
        let succeeded =
            Group::start(command, &self.confinement(program, folder)).map_err(broken)?.wait(order, folder, allow)?;
        let read = |path: &Path| {
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|file| file.take(MOST_OUTPUT).read_to_end(&mut bytes))
                .map(|_| bytes)
                .map_err(broken)
        };
        let page = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| name.ends_with(".dump"))?;
            Answer::json_in(name, &read(&entry.path()).ok()?)
        };
        let answer = Answer {
            json: serde_json::from_slice(&read(&output)?).unwrap_or_default(),
            errors: String::from_utf8_lossy(&read(&errors)?).into_owned(),
            pages: fs::read_dir(folder).map_err(broken)?.flatten().filter_map(page).collect(),
        };
        let fault = (!succeeded).then(|| match refusal(order.site, &answer.errors) {
            // On a site that it does not know, yt-dlp takes a stream that it cannot reach for none.
            vague if vague.code == Code::Network || order.site == Site::Other => gate.refusal().unwrap_or(vague),
            fault => fault,
        });
        Ok((answer, fault))
    }

    fn confinement(&self, program: &Program, folder: &Path) -> Confinement {
        let ours = [&program.python.executable, &program.python.prefix, &program.folder, &self.settings.script_runtime];
        let readable = ours.into_iter().chain(&self.settings.extra_ca).cloned().chain(SYSTEM_FILES.map(PathBuf::from));
        Confinement {
            devices: Vec::new(),
            freedom: Freedom::Run,
            readable: readable.collect(),
            writable: vec![folder.into(), "/dev/null".into()],
        }
    }

    fn command(&self, program: &Program, order: &Order, folder: &Path) -> Result<Command> {
        let mut command = Command::new(&program.python.executable);
        // Isolated and without site packages, so that nothing installed on the machine changes what it does.
        command
            .args(["-I", "-S", "-B", "-X", "utf8", "-c", LAUNCH])
            .arg(&program.folder)
            .args(ALWAYS.split_whitespace());
        command.env_clear().envs(["HOME", "TMPDIR", "PATH"].map(|name| (name, folder)));
        command.envs(
            std::env::var_os("LD_LIBRARY_PATH").filter(|_| order.with_script).map(|path| ("LD_LIBRARY_PATH", path)),
        );
        // It adds to the system's folder of roots.
        command.envs(self.settings.extra_ca.iter().map(|file| ("SSL_CERT_FILE", file)));
        command.current_dir(folder).process_group(0);
        match order.site {
            Site::YouTube => command.args(["--use-extractors", "youtube,youtube:search", "--extractor-args", YOUTUBE]),
            Site::Bilibili => command.args(["--use-extractors", "BiliBili,BiliBiliSearch", "--write-pages"]),
            Site::Other => command.args(["--playlist-items", "1:2"]),
        };
        if order.with_script {
            let mut runtime = std::ffi::OsString::from("--js-runtimes=quickjs:");
            runtime.push(&self.settings.script_runtime);
            command.arg(runtime);
        }
        if order.with_cookies {
            // A copy, since yt-dlp writes to the file that it is given.
            fs::write(folder.join("cookies"), self.cookies()?).map_err(Fault::unwritable(folder))?;
            command.args(["--cookies", "cookies"]);
        }
        Ok(command)
    }
}

/// yt-dlp and whatever it starts.
struct Group(Child);

impl Group {
    /// A child inherits the confinement of the thread that starts it.
    fn start(mut command: Command, confinement: &Confinement) -> io::Result<Self> {
        let started =
            std::thread::scope(|scope| scope.spawn(|| confinement.apply().and_then(|_| command.spawn())).join());
        let group = Self(started.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        confine::memory::cap(&group.0, MOST_MEMORY).map(|()| group)
    }

    /// Whether it succeeded. `allow` is told how many bytes its folder holds.
    fn wait(&mut self, order: &Order, folder: &Path, mut allow: impl FnMut(u64) -> Result<()>) -> Result<bool> {
        let began = Instant::now();
        loop {
            let ended = self.0.try_wait();
            allow(disk::bytes_in(folder))?;
            if let Ok(Some(status)) = ended {
                return Ok(status.success());
            }
            if began.elapsed() > order.longest {
                return Err(Code::Network.because(format!(
                    "{} did not answer within {} s.",
                    order.site,
                    order.longest.as_secs()
                )));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another's.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}
