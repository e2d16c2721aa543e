//! `export`.

use crate::support::*;

#[test]
fn each_format_holds_the_evidence_and_cue_files_read_back_the_same() {
    let sandbox = Sandbox::new();
    sandbox.captioned("a#b", &["If a < b &amp; c, use *stars* and [this](link)", "第二句"]);
    let export = |arguments: &[&str]| sandbox.stdout(&[&["export", "a#b.mp4"], arguments].concat());
    let notes = export(&[]);
    assert!(
        notes.starts_with("# a\\#b\n")
            && notes.contains("a%23b.mp4#t=5>) **caption** 第二句")
            && notes.contains(r"use \*stars\* and \[this\](link)"),
        "{notes}"
    );
    let record = sandbox.analyze("a#b.mp4");
    assert_eq!(serde_json::from_str::<evidence::Record>(&export(&["--format", "json"])).unwrap(), record);

    for format in ["srt", "vtt"] {
        export(&["--track", "captions", "--out", &format!("cues.{format}")]);
        sandbox.ffmpeg(&format!("-i a#b.mp4 -i cues.{format} -c:v copy -c:s copy {format}.mkv"));
        let texts = |record: &evidence::Record| {
            Vec::from_iter(record.captions.iter().map(|line| (line.span(), line.text.replace('\u{2060}', ""))))
        };
        assert_eq!(texts(&sandbox.analyze(format!("{format}.mkv"))), texts(&record));
    }
    export(&["--out", "folder"]);
    assert!(String::from_utf8(sandbox.read("folder/notes.md")).unwrap().contains("![Contact sheet](sheet-1.jpg)"));
    assert!(
        image::load_from_memory(&sandbox.read("folder/sheet-1.jpg")).is_ok()
            && !sandbox.read("folder/captions.srt").is_empty()
    );

    let video = sandbox.read("a#b.mp4");
    for arguments in [&["--out", "notes.docx"][..], &["--format", "folder"], &["--format", "srt", "--out", "a#b.mp4"]] {
        assert_eq!(failure_code(sandbox.command(&["export", "a#b.mp4"]).args(arguments)), "invalid_argument");
    }
    sandbox.write("notes.md", "mine");
    for command in ["export", "analyze"] {
        assert_eq!(failure_code(&mut sandbox.command(&[command, "a#b.mp4", "--out", "."])), "invalid_argument");
    }
    assert_eq!((sandbox.read("a#b.mp4"), sandbox.read("notes.md")), (video, b"mine".to_vec()));
    export(&["--format", "json", "--out", "cues.srt", "--force"]);
    assert!(sandbox.read("cues.srt").starts_with(b"{"));
}
