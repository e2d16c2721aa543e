//! The stand-in for the video sites, and a sandbox whose only way out is to it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use sources::net::Network;
use sources::{SiteSettings, Sites};

use crate::support::*;

/// Said at 2 s and then every 8 s, and given as captions.
pub const LINES: [&str; 12] = [
    SENTENCE,
    "Please bring your notes and a pencil with you.",
    "The garden behind the house is full of flowers.",
    "Our train leaves the station early in the morning.",
    "She painted the kitchen door a bright yellow.",
    "The children played football until it was dark.",
    "A cold wind came down from the mountains.",
    "He keeps his letters in a wooden box.",
    "The library is closed for the whole summer.",
    "We walked along the river after dinner.",
    "The doctor told him to rest for a week.",
    "Thank you for listening and good night.",
];

pub fn youtube(id: &str) -> String {
    format!("https://www.youtube.com/watch?v={id}")
}

pub fn bilibili(id: &str) -> String {
    format!("https://www.bilibili.com/video/{id}")
}

pub struct Platforms {
    sandbox: Sandbox,
    pub proxy: String,
    _process: Running,
}

impl Deref for Platforms {
    type Target = Sandbox;
    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// The first video lasts 96 s, with "Slide N" changing every 8 s over noise. The second is upright, and its sound starts late.
fn encoded() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let (sandbox, folder) = (Sandbox::new(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("platforms"));
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        let (mut inputs, mut mix, mut srt) = (String::new(), String::new(), String::new());
        for (index, line) in LINES.iter().enumerate() {
            sandbox.say(&format!("{index}.wav"), line);
            let clock = |seconds: usize| format!("00:{:02}:{:02},000", seconds / 60, seconds % 60);
            inputs += &format!("-i {index}.wav ");
            mix += &format!("[{index}]adelay=2000,apad,atrim=0:8[{index}a];");
            srt += &format!("{}\n{} --> {}\n{line}\n\n", index + 1, clock(index * 8 + 2), clock(index * 8 + 6));
        }
        let joined: String = (0..LINES.len()).map(|index| format!("[{index}a]")).collect();
        sandbox.ffmpeg(&format!("{inputs} -filter_complex {mix}{joined}concat=n=12:v=0:a=1 talk.wav"));
        sandbox.write("slide.txt", "Slide %{eif:1+floor(t/8):d}");
        let out = folder.display();
        sandbox.ffmpeg(&format!(
            "-f lavfi -i color=white:s=1280x720:r=10:d=96 -f lavfi -i color=gray:s=128x96:r=10:d=96,noise=alls=60:allf=t \
             -i talk.wav -filter_complex [0][1]overlay=1100:600,drawtext=textfile=slide.txt:fontsize=60:x=100:y=200 \
             -c:v libx264 -preset ultrafast -pix_fmt yuv420p {out}/talk.mp4"
        ));
        sandbox.ffmpeg(&format!(
            "-f lavfi -i color=navy:s=1080x1920:r=5:d=10 -itsoffset 4.9 -i 0.wav \
             -vf drawtext=text=Upright:fontcolor=white:fontsize=90:x=300:y=1340 {X264} {out}/upright.mp4"
        ));
        std::fs::write(folder.join("talk.srt"), srt).unwrap();
        serve(&folder.join("state"), &folder);
        folder
    })
}

fn serve(state: &Path, videos: &Path) -> (Running, String) {
    let mut command = Command::new(tool("python/bin/python"));
    command.arg(project().join("tests/mock-platforms/serve.py")).arg(state).env_remove("LD_LIBRARY_PATH");
    command.args(["talk.mp4", "upright.mp4"].map(|name| videos.join(name))).args(["--heights", "360", "720", "1080"]);
    let (mut process, mut line) = (Running::start(&mut command), String::new());
    BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let failed = |_| panic!("{}", std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap());
    let ready: Value = serde_json::from_str(&line).unwrap_or_else(failed);
    (process, ready["proxy"].as_str().unwrap().to_owned())
}

impl Platforms {
    pub fn start() -> Self {
        let (sandbox, videos) = (Sandbox::new(), encoded());
        succeeded(Command::new("cp").arg("-r").arg(videos.join("state")).arg(sandbox.path("state")).output().unwrap());
        let (process, proxy) = serve(&sandbox.path("state"), videos);
        let platforms = Self { sandbox, proxy, _process: process };
        platforms.configure("");
        platforms
    }

    /// With these settings besides the way to the stand-in.
    pub fn configure(&self, settings: &str) {
        let way = format!("site_proxy = {:?}\nextra_ca = {:?}\n", self.proxy, self.path("state/ca.pem"));
        self.write("data/settings.toml", way + settings);
    }

    /// The library that the engine uses, for what only a program can set.
    pub fn sites(&self, network: Arc<dyn Network>, change: impl FnOnce(&mut SiteSettings)) -> Arc<Sites> {
        let mut settings = SiteSettings {
            proxy: Some(self.proxy.clone().try_into().unwrap()),
            extra_ca: Some(self.path("state/ca.pem")),
            proxy_dns_range: None,
            extra_sites: Vec::new(),
            cookies_file: None,
            script_runtime: Path::new(PROGRAM).with_file_name("video-evidence-worker"),
            release_key: String::new(),
        };
        change(&mut settings);
        std::fs::create_dir_all(self.path("data")).unwrap();
        let cache = sources::fetch::Cache::new(disk::Disk::new(self.path("data"), None), 1 << 30);
        Sites::new(settings, cache, models::Models::new(self.models.clone()), network)
    }

    pub fn local_copy(&self) -> PathBuf {
        encoded().join("talk.mp4")
    }

    pub fn control(&self, request: &str) -> Value {
        let mut socket = TcpStream::connect(self.proxy.trim_start_matches("http://")).unwrap();
        write!(socket, "{request} HTTP/1.0\r\n\r\n").unwrap();
        serde_json::from_str(std::io::read_to_string(socket).unwrap().split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    /// Clears the counters and the log, and leaves only these switches on.
    pub fn set(&self, switches: &str) {
        self.control("POST /reset");
        self.control(&format!("POST /set?{switches}"));
    }

    pub fn count(&self, counter: &str) -> u64 {
        self.control("GET /stats")[counter].as_u64().unwrap()
    }

    /// The requests whose host or path holds this.
    pub fn requests(&self, like: &str) -> Vec<Value> {
        let log = self.control("GET /stats")["log"].as_array().unwrap().clone();
        log.into_iter().filter(|request| format!("{}{}", request["host"], request["path"]).contains(like)).collect()
    }

    /// Each counted switch has fired as often as it was set to.
    #[track_caller]
    pub fn assert_all_fired(&self) {
        let left = &self.control("GET /stats")["faults"];
        assert!(left.as_object().unwrap().values().all(|times| times == 0), "{left}");
    }

    /// The size of the first video's stream of this name.
    pub fn stream_bytes(&self, name: &str) -> u64 {
        let folders = std::fs::read_dir(self.path("state/media")).unwrap().flatten();
        folders.filter_map(|folder| folder.path().join(name).metadata().ok()).map(|file| file.len()).max().unwrap()
    }

    pub fn publish(&self, address: &str, bytes: impl AsRef<[u8]>) {
        self.write(format!("state/www/{address}"), bytes);
    }
}
