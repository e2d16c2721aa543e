//! A scratch folder with its own data folder, and ways to make inputs and check results.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use evidence::matching::bare;
use evidence::screen::{Kind, ScreenLine};
use evidence::{Record, Time};
use image::RgbImage;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_video-evidence");
pub const SENTENCE: &str = "The meeting starts at nine on Tuesday in the blue room.";
pub const X264: &str = "-c:v libx264 -preset veryfast -pix_fmt yuv420p";

pub fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Something that `tests/run` installed.
pub fn tool(path: &str) -> PathBuf {
    let path = project().join("target/test-tools").join(path);
    assert!(path.exists(), "{path:?} is missing: run the tests with tests/run");
    path
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    pub models: PathBuf,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), models: tool("models") }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn helper(&self, program: &str, arguments: &[&str]) {
        let output = Command::new(program)
            .args(arguments)
            .current_dir(self.path(""))
            .env_remove("LD_LIBRARY_PATH")
            .output()
            .unwrap();
        assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// The arguments are parted at white space.
    pub fn ffmpeg(&self, arguments: &str) {
        self.helper("ffmpeg", &Vec::from_iter("-v error -y -nostdin".split(' ').chain(arguments.split_whitespace())));
    }

    pub fn say(&self, name: &str, text: &str) {
        self.write("said.txt", text);
        self.ffmpeg(&format!("-f lavfi -i flite=textfile=said.txt:voice=rms {name}"));
    }

    pub fn say_in(&self, voice: &str, name: &str, text: &str) {
        self.helper("espeak-ng", &["-v", voice, "-s", "140", "-w", name, text]);
    }

    /// `s.wav`, and `base.mp4`: 12 s of a moving pattern, which starts with that sentence.
    pub fn with_base() -> Self {
        let sandbox = Self::new();
        sandbox.say("s.wav", SENTENCE);
        sandbox.ffmpeg(&format!("-f lavfi -i testsrc=s=640x360:r=25:d=12 -i s.wav -af apad -t 12 {X264} base.mp4"));
        sandbox
    }

    /// Any program, with this sandbox's settings and no others.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("VIDEO_EVIDENCE_")) {
            command.env_remove(name);
        }
        command
            .current_dir(self.path(""))
            .env("VIDEO_EVIDENCE_DATA", self.path("data"))
            .env("VIDEO_EVIDENCE_MODELS", &self.models)
            .env("VIDEO_EVIDENCE_FETCH_BETTER_MODELS", "false");
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(PROGRAM);
        command.args(arguments);
        command
    }

    pub fn stdout(&self, arguments: &[&str]) -> String {
        succeeded(self.command(arguments).output().unwrap())
    }

    /// Also writes the `out` folder.
    pub fn analyze(&self, source: impl AsRef<OsStr>) -> Record {
        self.analyze_with(source, &[])
    }

    pub fn analyze_with(&self, source: impl AsRef<OsStr>, options: &[&str]) -> Record {
        record(
            self.command(&["analyze", "--json", "--out", "out"]).args(options).arg("--").arg(source).output().unwrap(),
        )
    }

    /// With one `VIDEO_EVIDENCE_` variable set, and no `out` folder.
    pub fn analyze_where(&self, source: &str, setting: &str, value: impl AsRef<OsStr>) -> Record {
        let mut command = self.command(&["analyze", "--json", source]);
        record(command.env(format!("VIDEO_EVIDENCE_{setting}"), value).output().unwrap())
    }

    pub fn timeline(&self) -> String {
        String::from_utf8(self.read("out/timeline.txt")).unwrap()
    }

    /// The frames of the last analysis, cut out of its sheet. They are in the shape of the video.
    pub fn tiles(&self, record: &Record) -> Vec<RgbImage> {
        let sheet = image::load_from_memory(&self.read("out/sheet-1.jpg")).unwrap().into_rgb8();
        let fits = |&columns: &u32| {
            let rows = (record.frames.len() as u32).div_ceil(columns);
            let (width, height) = (sheet.width() / columns - 4, (sheet.height() / rows).saturating_sub(20));
            sheet.width().is_multiple_of(columns)
                && sheet.height().is_multiple_of(rows)
                && (width * record.height).abs_diff(height * record.width) <= record.width + record.height
        };
        let columns = (1..=12).find(fits).expect("a grid of frames in the video's shape");
        let (width, height) =
            (sheet.width() / columns, sheet.height() / (record.frames.len() as u32).div_ceil(columns));
        let tile = |index: u32| {
            image::imageops::crop_imm(
                &sheet,
                index % columns * width + 2,
                index / columns * height,
                width - 4,
                height - 20,
            )
            .to_image()
        };
        (0..record.frames.len() as u32).map(tile).collect()
    }
}

pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn record(output: Output) -> Record {
    serde_json::from_str(&succeeded(output)).unwrap()
}

/// The code of a command's failure, which must be one line on standard error.
pub fn failure_code(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    message.trim_end().strip_suffix(')').unwrap().rsplit_once(". (").unwrap().1.to_owned()
}

/// A process that ends with the test.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// The ids of its workers in a role.
    pub fn workers(&self, role: &str) -> Vec<i32> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap().flatten();
        let children: String =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
        let has_role = |id: &i32| {
            std::fs::read_to_string(format!("/proc/{id}/cmdline"))
                .is_ok_and(|line| line.split('\0').nth(1) == Some(role))
        };
        children.split_whitespace().map(|id| id.parse().unwrap()).filter(has_role).collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_near(time: Time, seconds: f64, slack: f64) {
    assert!(
        (time.as_secs_f64() - seconds).abs() <= slack,
        "{} s is not within {slack} of {seconds}",
        time.as_secs_f64()
    );
}

#[track_caller]
pub fn assert_cuts(record: &Record, expected: &[f64]) {
    assert_eq!(record.shots.len(), expected.len() + 1, "{:?}", record.shots);
    record.shots[1..].iter().zip(expected).for_each(|(shot, &at)| assert_near(shot.start, at, 0.05));
}

pub fn said(record: &Record) -> String {
    record.speech.iter().map(|line| line.text.to_lowercase() + " ").collect()
}

/// The record holds [`SENTENCE`] once, from about this time.
#[track_caller]
pub fn assert_sentence_at(record: &Record, seconds: f64) {
    let said = said(record);
    assert!(said.starts_with("the meeting starts") && said.matches("blue room").count() == 1, "{said:?}");
    // The voice begins a moment into its recording.
    assert_near(record.speech[0].start, seconds + 0.15, 0.3);
}

pub fn texts(record: &Record, kind: Kind) -> Vec<&str> {
    record.screen_text.iter().filter(|line| line.kind == kind).map(|line| line.text.as_str()).collect()
}

/// The one line that reads so, but for case, spaces and punctuation.
#[track_caller]
pub fn line<'a>(record: &'a Record, text: &str) -> &'a ScreenLine {
    let found: Vec<_> = record.screen_text.iter().filter(|line| bare(&line.text) == bare(text)).collect();
    let all: Vec<_> = record.screen_text.iter().map(|line| (line.span().to_string(), &line.text)).collect();
    assert_eq!(found.len(), 1, "{text:?} in {all:?}");
    found[0]
}

pub fn warnings(record: &Record) -> Vec<&str> {
    record.warnings.iter().map(|warning| warning.code.as_str()).collect()
}

/// The colour at a place given as shares of the width and height.
pub fn colour(tile: &RgbImage, x: f32, y: f32) -> [u8; 3] {
    tile.get_pixel((tile.width() as f32 * x) as u32, (tile.height() as f32 * y) as u32).0
}

pub fn is_like(colour: [u8; 3], expected: [u8; 3], slack: u8) -> bool {
    colour.iter().zip(expected).all(|(level, expected)| level.abs_diff(expected) <= slack)
}
