//! Videos with known text burned into them.

use evidence::Record;

use crate::support::{Sandbox, X264, assert_near, line};

pub const PAGE: &str = "color=0xF4F1EA:s=1280x720:r=25";
pub const DARK_PAGE: &str = "color=0x1E1E1E:s=1280x720:r=25";
/// Bright, dark and coloured shapes that never stand still.
pub const MOVING: &str =
    "mandelbrot=s=320x180:r=25:maxiter=80:start_scale=2.5:end_scale=1.2,scroll=h=0.004:v=0.003,scale=1280:720";

/// In ASS tags.
pub const SUBTITLE: &str = r"\an2\pos(640,690)\fs52\bord2";
pub const INK: &str = r"\an7\c&H202020&";

pub struct Text {
    pub start: f64,
    pub end: f64,
    pub text: String,
    pub look: String,
}

pub fn text(start: f64, end: f64, text: &str, look: &str) -> Text {
    Text { start, end, text: text.into(), look: look.into() }
}

impl Sandbox {
    /// Writes `text.ass`, for a picture 1280 by 720.
    pub fn script(&self, texts: &[Text]) {
        let clock = |seconds: f64| format!("0:{:02}:{:05.2}", seconds as u32 / 60, seconds % 60.0);
        let event = |text: &Text| {
            format!("Dialogue: {},{},Default,{{{}}}{}\n", clock(text.start), clock(text.end), text.look, text.text)
        };
        let head = "[Script Info]\nScriptType: v4.00+\nPlayResX: 1280\nPlayResY: 720\nWrapStyle: 2\nScaledBorderAndShadow: yes\n\
            [V4+ Styles]\nFormat: Name, Fontname, Fontsize, PrimaryColour, Outline\nStyle: Default,Noto Sans CJK SC,40,&HFFFFFF,0\n\
            [Events]\nFormat: Start, End, Style, Text\n";
        self.write("text.ass", head.to_owned() + &texts.iter().map(event).collect::<String>());
    }

    /// Makes `scene.mp4`. `after` is more filters, each with a comma before it.
    pub fn scene(&self, ground: &str, seconds: f64, texts: &[Text], after: &str) {
        self.script(texts);
        self.ffmpeg(&format!("-f lavfi -i {ground} -vf ass=text.ass{after} -t {seconds} {X264} scene.mp4"));
    }

    pub fn watch(&self, ground: &str, seconds: f64, texts: &[Text]) -> Record {
        self.scene(ground, seconds, texts, "");
        self.analyze("scene.mp4")
    }
}

/// Each text stands once, at its times, and there is nothing else.
#[track_caller]
pub fn assert_exactly(record: &Record, texts: &[Text]) {
    for text in texts {
        let line = line(record, &text.text);
        assert_near(line.start, text.start, 0.3);
        assert_near(line.end, text.end, 0.3);
    }
    assert_eq!(
        record.screen_text.len(),
        texts.len(),
        "{:?}",
        Vec::from_iter(record.screen_text.iter().map(|line| &line.text))
    );
}
