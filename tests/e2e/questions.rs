//! What people ask, each answered from the replies of at most three calls.

use serde_json::json;

use crate::client::*;
use crate::scene::*;
use crate::support::*;

/// Each slide lasts 30 s: its lines, and what is said over it at about 150 words a minute.
const LECTURE: [(&[&str], [&str; 4]); 4] = [
    (
        &["Quarterly results", "Revenue grew 18%", "Churn fell by 12% this year"],
        [
            "Good morning everyone, and welcome to our review of the last quarter, which was a busy one for all of us.",
            "Revenue grew eighteen percent, and most of that came from customers who were already with us.",
            "As you can see, churn fell by twenty one percent this year, which makes the whole team very proud.",
            "I will come back to the reasons for that later, after we have looked at the people and the products.",
        ],
    ),
    (
        &["The team", "40 engineers in Berlin", "Founded in 1998"],
        [
            "We now have forty engineers in Berlin, and they all work together in a single building by the river.",
            "The company was founded in nineteen ninety eight, long before anybody had heard of the cloud.",
            "Three of the first employees are still here today, and they remember every mistake that we ever made.",
            "We hire slowly, we train people well, and we try very hard to keep them for a long time.",
        ],
    ),
    (
        &["The new speaker", "Battery lasts 10 hours", "Price: $49"],
        [
            "Our newest product is a small wireless speaker that you can carry around in your coat pocket.",
            "The battery lasts ten hours, and it can be charged from any ordinary cable that you have at home.",
            "The price is forty nine dollars, and that includes shipping to any country where we have a store.",
            "The best way to predict the future is to build it with your own hands, as my teacher used to say.",
        ],
    ),
    (
        &["Next steps", "Open 3 new stores", "Ship the update in March"],
        [
            "So what comes next for us, and what do we need from each of you in the months ahead?",
            "We will open three new stores, and we have already signed the papers for two of them.",
            "The software update will ship in March, and it brings a much better way to find your music.",
            "Thank you all for listening, and please send me your questions whenever they come to mind.",
        ],
    ),
];

fn lecture(sandbox: &Sandbox) {
    let slide = |(&(lines, _), slide): (&(&'static [&'static str], _), u32)| {
        let start = f64::from(slide * 30);
        lines.iter().zip(0..).map(move |(line, row)| {
            text(start, start + 30.0, line, &format!(r"{INK}\pos(140,{})\fs54", 140 + row * 130))
        })
    };
    sandbox.scene("color=0xF4F1EA:s=1280x720:r=5", 120.0, &Vec::from_iter(LECTURE.iter().zip(0..).flat_map(slide)), "");
    let (mut inputs, mut delays, mut labels) = (String::new(), String::new(), String::new());
    for (sentence, number) in LECTURE.iter().flat_map(|(_, said)| said).zip(1..) {
        sandbox.say(&format!("{number}.wav"), sentence);
        inputs += &format!(" -i {number}.wav");
        delays += &format!("[{number}]adelay={}[d{number}];", (number - 1) * 7500);
        labels += &format!("[d{number}]");
    }
    sandbox.ffmpeg(&format!(
        "-i scene.mp4{inputs} -filter_complex {delays}{labels}amix=16:normalize=0,apad=whole_dur=120 -c:v copy -t 120 lecture.mp4"
    ));
}

#[test]
fn notes_with_a_misquote_then_which_video_said_it_then_the_quotation_and_its_link() {
    let sandbox = Sandbox::with_base();
    lecture(&sandbox);
    sandbox.analyze("base.mp4");
    let mut client = sandbox.client();

    let notes = client.call(START, json!({"url": "lecture.mp4", "wait_seconds": 40}));
    let tokens = client.tokens(&format!("{}{}", notes.head, notes.text));
    println!("The first reply takes {tokens} tokens:\n{}\n{}", notes.head, notes.text);
    assert!(tokens < 1500 && LECTURE.iter().flat_map(|(lines, _)| *lines).all(|line| notes.text.contains(line)));
    assert!(notes.row("company was founded").starts_with("0:38 said   The company"), "{}", notes.text);
    let misquote = notes.row("[differs from the screen");
    assert!(misquote.starts_with("0:15 said") && misquote.ends_with(": 12]"), "{misquote}");

    let mentions = client.call(SEARCH, json!({"query": "batteries"}));
    assert_eq!(
        (mentions.each("results", "title"), mentions.each("results", "medium")),
        (vec![json!("lecture"); 2], vec![json!("shown"), json!("said")])
    );
    assert_eq!(mentions.head["not_fully_read"], json!([]));

    let exact = client.call(SEARCH, json!({"query": "predict the future is to build it"}));
    let misremembered = client.call(SEARCH, json!({"query": "The best way to predict the future is to invent it"}));
    for (reply, is_exact, start) in [(exact, true, 83.6), (misremembered, false, 82.8)] {
        let best = &reply.head["results"][0];
        assert!(
            reply.head["exact"] == is_exact
                && best["text"].as_str().unwrap().contains("to build it with your own hands"),
            "{}",
            reply.head
        );
        assert_about(&best["start"], start, 0.5);
        assert_eq!(
            best["link"],
            format!("file://{}#t={}", sandbox.path("lecture.mp4").display(), best["start"].as_f64().unwrap().floor())
        );
    }
}

#[test]
fn the_command_that_he_typed_and_the_price_that_flashed_up() {
    const COMMAND: &str = "git rebase --onto main feature/a2 --autosquash";
    let sandbox = Sandbox::new();
    let terminal = r"\an7\pos(60,200)\fnDejaVu Sans Mono\fs30";
    let typed = |count: usize| {
        text(
            count as f64 * 0.1,
            if count == COMMAND.len() { 9.0 } else { (count + 1) as f64 * 0.1 },
            &format!("$ {}", &COMMAND[..count]),
            terminal,
        )
    };
    let flash = text(6.3, 7.0, "Today only $129", r"\an7\pos(800,80)\fs44\c&H00FFFF&");
    sandbox.scene(DARK_PAGE, 10.0, &Vec::from_iter((1..=COMMAND.len()).map(typed).chain([flash])), "");
    let mut client = sandbox.client();

    let timeline = client.call(START, json!({"url": "scene.mp4"}));
    assert!(timeline.row("git ").contains(COMMAND), "{}", timeline.text);
    assert!(timeline.row("$129").starts_with("0:06 shown  Today only $129 (0."));
    let close = client.call("video", json!({"time": 8, "quantity": 1, "crop": "1000x80+40+180"}));
    assert!(close.row(COMMAND).starts_with("  > ") && close.picture().dimensions() == (1000, 80));
    assert_about(&client.call(SEARCH, json!({"query": "$129"})).head["results"][0]["start"], 6.3, 0.2);
}

#[test]
fn whether_the_hum_under_the_speech_is_50_or_60_hertz() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", &LECTURE[0].1.join(" "));
    let mut client = sandbox.client();
    for hertz in [50, 60] {
        let hum = format!("aevalsrc=0.01*sin(2*PI*{hertz}*t)+0.004*sin(6*PI*{hertz}*t):s=48000");
        sandbox.ffmpeg(&format!("-f lavfi -i {hum} -i s.wav -filter_complex amix=normalize=0 -t 12 hum{hertz}.m4a"));
        client.open(&format!("hum{hertz}.m4a"));
        let tone = client.call("audio", json!({})).head["left"]["steady_tones"][0].clone();
        assert_about(&tone["hz"], hertz.into(), 0.5);
        assert_about(&tone["dbfs"], -40.0, 1.5);
    }
}

#[test]
fn a_subtitle_that_matches_the_speech_stands_once_and_a_translation_stands_beside_it() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    let above = r"\an2\pos(640,630)\fs52\bord2";
    let cues = [
        text(0.1, 1.9, "The meeting starts at 9", SUBTITLE),
        text(1.9, 4.0, "on Tuesday in the blue room.", SUBTITLE),
        text(0.1, 4.0, "会议星期二九点开始", above),
    ];
    sandbox.scene(MOVING, 6.0, &cues, "");
    sandbox.ffmpeg("-i scene.mp4 -i s.wav -c:v copy film.mp4");
    let record = sandbox.analyze("film.mp4");
    let timeline = sandbox.timeline();
    let rows = Vec::from_iter(timeline.lines().filter(|row| row.starts_with("0:")));
    assert_eq!(
        rows,
        [
            "0:00 sub    会议星期二九点开始",
            "0:00 both   The meeting starts at 9",
            "0:02 both   on Tuesday in the blue room."
        ]
    );
    assert_sentence_at(&record, 0.0);
}
