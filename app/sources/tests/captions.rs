//! Caption files as people save them.

use evidence::captions::Cue;
use evidence::{Span, Time};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sources::captions::{parse, read_file};

const SRT: &str =
    "1\n00:00:01,000 --> 00:00:02,500\n这个问题没有关系\n\n2\n00:00:03,000 --> 00:00:04,000\n开放时间是早上九点\n";

/// Each cue as `start-end text`, in milliseconds.
fn cues(file: impl AsRef<[u8]>) -> Vec<String> {
    let found = read_file("name", file.as_ref());
    assert_eq!((found.tracks.len(), &found.refused), (1, &Vec::new()));
    found.tracks[0]
        .cues
        .iter()
        .map(|cue| format!("{}-{} {}", cue.span.start.as_ms(), cue.span.end.as_ms(), cue.text))
        .collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// The same text saved in other ways.
fn saved_again(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let marked = format!("\u{feff}{text}");
    let mut files = vec![
        ("LF", text.clone().into()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("CRCRLF", text.replace('\n', "\r\r\n").into()),
        ("double spaced", text.replace('\n', "\n\n").into()),
        ("more blank lines", format!("\n\n{}\n\n", text.replace("\n\n", "\n\n\n\n")).into()),
        ("spaces on blank lines", text.replace("\n\n", "\n \t\n").into()),
        ("spaces at line ends", text.replace('\n', " \n").into()),
        ("no blank lines", Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty())).join("\n").into()),
        ("UTF-8 with a mark", marked.clone().into()),
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16LE without a mark", utf16(&text, u16::to_le_bytes)),
        ("UTF-16BE without a mark", utf16(&text, u16::to_be_bytes)),
    ];
    // Only the encodings in which people save this language.
    let is_chinese = text.contains(evidence::matching::is_cjk);
    let legacy =
        if is_chinese { vec![encoding_rs::GB18030, encoding_rs::BIG5] } else { vec![encoding_rs::WINDOWS_1252] };
    for encoding in legacy {
        if let (bytes, _, false) = encoding.encode(&text) {
            files.push((encoding.name(), bytes.into()));
        }
    }
    files
}

#[test]
fn every_encoding_and_line_end_gives_the_same_cues() {
    assert_eq!(cues(SRT), ["1000-2500 这个问题没有关系", "3000-4000 开放时间是早上九点"]);
    let numbers = "1\n0:01,000 --> 0:02,000\nDéjà vu,\n42\n\n2\n0:03,000 --> 0:04,000\n1998\n\n3\n0:05,000 --> 0:06,000\nNOTE the date\n";
    assert_eq!(cues(numbers), ["1000-2000 Déjà vu, 42", "3000-4000 1998", "5000-6000 NOTE the date"]);
    for text in [SRT, &evidence::chinese::traditional(SRT), numbers, &format!("WEBVTT\n\n{numbers}")] {
        saved_again(text).iter().for_each(|(how, file)| assert_eq!(cues(file), cues(text), "{how}"));
    }
}

#[test]
fn rolling_captions_say_each_line_once_and_a_line_said_twice_stays_twice() {
    let rolling = "WEBVTT\n\n00:00.000 --> 00:02.000\n \none<00:00:01.000><c> two</c>\n\n\
        00:02.000 --> 00:02.010\none two\n \n\n00:02.010 --> 00:04.000\none two\nthree four\n";
    assert_eq!(cues(rolling), ["0-2010 one two", "2010-4000 three four"]);
    assert!(read_file("name", rolling.as_bytes()).tracks[0].automatic);
    // Converted to SubRip, it has lost its word times.
    assert_eq!(cues(rolling.replace("<00:00:01.000><c>", "").replace("</c>", "").replace("WEBVTT", "")), cues(rolling));
    assert_eq!(cues("00:00.0 --> 00:01.0\nNo.\n\n00:01.0 --> 00:02.0\nNo.\n"), ["0-1000 No.", "1000-2000 No."]);
    assert_eq!(
        cues("0:00.0 --> 0:01.0\nwe\n\n0:01.0 --> 0:02.0\nwe are\n\n0:02.0 --> 0:03.0\nwe are live\n"),
        ["0-3000 we are live"]
    );
}

#[test]
fn markup_and_drawings_do_not_leak_into_the_text() {
    let ass = "[Script Info]\n[Events]\nFormat: Layer, Start, End, Style, Text\n\
        Dialogue: 1,0:00:01.00,0:00:02.00,A,{\\an8\\i1\\pos(1,2)}Hello,\\Nworld\nDialogue: 0,0:00:00.00,0:00:09.00,A,{\\p1}m 0 0 l 9 9{\\p0}\n\
        Comment: 0,0:00:01.00,0:00:02.00,A,Check this\nDialogue: 0,0:00:01.00,0:00:02.00,A,{\\bord4}Hello,\\Nworld\n";
    assert_eq!(cues(ass), ["1000-2000 Hello, world"]);
    let srt = "00:01,000 --> 00:02,000 X1:10 Y1:20\n{\\an8}<I>If a < b</I> &amp; <font color=\"red\">c > d</font>,<br/>use <vector> {x}";
    assert_eq!(cues(srt), ["1000-2000 If a < b & c > d, use <vector> {x}"]);
    let ttml = r#"<?xml version="1.0"?><tt:tt xmlns:tt="x" ttp:frameRate="25"><tt:head><tt:p>no</tt:p></tt:head><tt:body><tt:div begin="10s">
        <tt:p begin="00:00:01:05" dur="500ms">Tom &amp; <tt:span>Jerry&#33;</tt:span><tt:br/>Again</tt:p>
        <tt:p><tt:span begin="1m" end="61s">Late</tt:span></tt:p></tt:div></tt:body></tt:tt>"#;
    assert_eq!(cues(ttml), ["11200-11700 Tom & Jerry! Again", "70000-71000 Late"]);
}

#[test]
fn a_bilingual_file_is_two_tracks() {
    let found = read_file(
        "name",
        "0:01,0 --> 0:02,0\n大家好\nHello everyone\n\n0:03,0 --> 0:04,0\n我们用 Lisp\nWe use Lisp".as_bytes(),
    );
    let texts =
        Vec::from_iter(found.tracks.iter().map(|track| Vec::from_iter(track.cues.iter().map(|cue| &*cue.text))));
    assert_eq!(texts, [["大家好", "我们用 Lisp"], ["Hello everyone", "We use Lisp"]]);
}

#[test]
fn what_cannot_be_read_is_named() {
    let why = |file: &str| read_file("name", file.as_bytes()).refused[0].why.clone();
    assert!(
        why("Dear diary").contains("no cues")
            && why("WEBVTT").contains("no text")
            && why("<html></html>").contains("not in SRT")
    );
    assert!(
        why(&format!("<tt>{}", "<div>".repeat(100_000))).contains("nested") && why("<tt><p></div>").contains("XML")
    );
    let mistyped = SRT.replace("00:00:03,000", "00:0O:03,000");
    assert!(why(&mistyped).starts_with("only 1 of its cues"));
    assert_eq!(read_file("name", mistyped.as_bytes()).tracks[0].cues[0].text, "这个问题没有关系");
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_files_give_their_expected_cues_however_they_are_saved() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/captions");
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let collapsed = |bytes: &[u8]| {
        let cue = |cue: Cue| Cue { text: Vec::from_iter(cue.text.split_whitespace()).join(" "), ..cue };
        Vec::from_iter(parse(bytes).unwrap().cues.into_iter().map(cue))
    };
    assert!(table.lines().count() > 20);
    let rolling = read_file("name", &std::fs::read(folder.join("youtube-auto.vtt")).unwrap()).tracks.remove(0).cues;
    assert_eq!(
        Vec::from_iter(rolling.iter().map(|cue| &cue.text)),
        ["yeah", "what", "this will happen is I'm telling"]
    );
    for row in table.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))) {
        let bytes = std::fs::read(folder.join(row[0])).unwrap();
        let cues = collapsed(&bytes);
        let texts = Vec::from_iter(cues.iter().map(|cue| cue.text.as_str()).filter(|text| !text.is_empty()));
        assert_eq!(
            [&*cues.len().to_string(), &texts.len().to_string(), texts.first().unwrap_or(&"")],
            row[3..6],
            "{}",
            row[0]
        );
        let encoding = encoding_rs::Encoding::for_label(row[1].trim_end_matches("+bom").as_bytes()).unwrap();
        for (how, file) in saved_again(&encoding.decode(&bytes).0) {
            let again = collapsed(&file);
            assert_eq!(
                (again.len(), again.iter().zip(&cues).find(|(a, b)| a != b)),
                (cues.len(), None),
                "{} as {how}",
                row[0]
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_jumble_of_the_formats_gives_ordered_single_lines(
        head in "(WEBVTT\n|<tt>|\\[Events\\]\n)?",
        body in "(\n|\r|1|é|好|<|>|\\{|\\}|,|\\\\p1|<rt>|&|0:0[0-9],5 --> 0:0[0-9].25\n|<p begin=\"-?[0-9]{1,30}[a-z]\">|</p>|\nDialogue: 0,0:01.0,0:00.5,,,,,,,){0,60}",
    ) {
        for track in read_file("name", (head + &body).as_bytes()).tracks {
            prop_assert!(track.cues.is_sorted_by_key(|cue| cue.span.start));
            let is_sound = |Cue { span: Span { start, end }, text }: &Cue| Time::ZERO <= *start && start <= end && !text.is_empty() && !text.contains(char::is_control);
            prop_assert!(track.cues.iter().all(is_sound), "{:?}", track.cues);
        }
    }
}
