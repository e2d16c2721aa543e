//! Every line on screen stands once, with its times and its kind.

use evidence::screen::Kind;

use crate::scene::*;
use crate::support::*;

fn cues(lines: &[&str], each: f64, look: &str) -> Vec<Text> {
    lines
        .iter()
        .zip(0..)
        .map(|(line, index)| text(0.5 + each * f64::from(index), 0.5 + each * f64::from(index + 1), line, look))
        .collect()
}

#[test]
fn cues_over_a_moving_picture_are_each_read_about_once() {
    let cues = cues(
        &[
            "今天我们去山上看日出",
            "路上遇到了一位老朋友",
            "他说前面的桥已经修好了",
            "We kept walking until noon",
            "好",
            "No.",
            "大家都觉得非常值得",
            "下次还要一起再来",
        ],
        2.0,
        SUBTITLE,
    );
    let record = Sandbox::new().watch(MOVING, 17.0, &cues);
    assert_exactly(&record, &cues);
    assert_eq!(texts(&record, Kind::Subtitle).len(), cues.len());
    assert!(record.coverage.text_readings as usize <= cues.len() * 3, "{} readings", record.coverage.text_readings);
}

#[test]
fn the_end_of_a_cue_shown_again_by_itself_is_a_new_cue() {
    let cues = cues(
        &[
            "小弦切切如私语",
            "如私语",
            "大珠小珠落玉盘",
            "落玉盘",
            "and then we all went home together",
            "we all went home together",
        ],
        1.5,
        SUBTITLE,
    );
    assert_exactly(&Sandbox::new().watch(MOVING, 10.0, &cues), &cues);
}

#[test]
fn cues_at_two_heights_and_a_title_in_the_first_frame_are_all_read() {
    let (upper, lower) = (r"\an8\pos(640,588)\fs62\bord2", r"\an8\pos(640,648)\fs40\bord2");
    let lines = [
        text(0.0, 1.2, "第一章 春天的故事", r"\an8\pos(640,652)\fs32\bord1"),
        text(2.0, 4.0, "河水慢慢地涨起来", upper),
        text(2.0, 4.0, "The river slowly rises", lower),
        text(4.0, 6.0, "花开了", upper),
        text(6.0, 8.0, "Only the lower line now", lower),
    ];
    let record = Sandbox::new().watch(MOVING, 9.0, &lines);
    assert_exactly(&record, &lines);
    assert!(lines[1..].iter().all(|cue| line(&record, &cue.text).kind == Kind::Subtitle));
}

#[test]
fn a_page_of_writing_is_text_and_the_narration_under_or_over_it_is_a_subtitle() {
    let page = [
        "Rivers carry more than water to the sea",
        "Every flood leaves a thin layer of soil",
        "Farmers learned to wait for the spring",
        "Cities grew wherever boats could land",
        "Bridges came much later than ferries",
        "Short one",
        "Today most of the old ports are silent",
    ];
    for narration in [r"\an2\pos(640,700)\fs44\bord2", r"\an8\pos(640,20)\fs44\bord2"] {
        let mut lines: Vec<Text> = page
            .iter()
            .zip(0..)
            .map(|(row, index)| text(0.0, 9.0, row, &format!(r"{INK}\pos(330,{})\fs36", 130 + index * 62)))
            .collect();
        lines.extend(cues(
            &["Look at the first sentence", "It sets the scene", "The ending is rather sad", "Now turn the page"],
            2.0,
            narration,
        ));
        let record = Sandbox::new().watch(PAGE, 9.0, &lines);
        assert_exactly(&record, &lines);
        assert_eq!(texts(&record, Kind::Text), page);
        assert_eq!(texts(&record, Kind::Subtitle).len(), 4);
    }
}

#[test]
fn subtitles_of_any_colour_are_read_even_where_only_the_hue_differs() {
    // Blue, green, red, as ASS has them. The red is as bright as the green ground.
    for (ground, colour) in [("gray", "00FFFF"), ("0x008200", "0000FF"), ("white", "B0B0B0"), ("black", "FF2000")] {
        let cues = cues(
            &["First we boil the water", "Then we add the tea", "Wait three minutes"],
            1.5,
            &format!(r"\an2\pos(640,690)\fs52\c&H{colour}&"),
        );
        assert_exactly(&Sandbox::new().watch(&format!("color={ground}:s=1280x720"), 5.5, &cues), &cues);
    }
}

#[test]
fn subtitles_are_read_in_small_and_large_frames() {
    let cues = cues(
        &["A very long line that runs almost from one edge of the frame to the other one", "Yes?", "走吧"],
        1.2,
        r"\an2\pos(640,690)\fs44\bord2",
    );
    for size in ["640:360", "2560:1440"] {
        let sandbox = Sandbox::new();
        sandbox.scene(&MOVING.replace("1280:720", size), 4.5, &cues, "");
        assert_exactly(&sandbox.analyze("scene.mp4"), &cues);
    }
}

#[test]
fn an_overlay_of_four_tenths_of_a_second_is_caught_wherever_it_falls() {
    // Each starts at another point between two looks, and two are at the edge of a tile.
    let starts = [1.0, 4.04, 7.08, 10.12, 13.16, 29.76, 59.96];
    let tags: Vec<Text> = starts
        .iter()
        .zip(11..)
        .map(|(&at, price)| {
            text(at, at + 0.4, &format!("Only ${price}.99"), r"\an7\pos(120,200)\fs60\c&H1010C0&\bord2\3c&HFFFFFF&")
        })
        .collect();
    for (ground, seconds, tags) in [(PAGE, 66.0, &tags[..]), (MOVING, 14.0, &tags[..5])] {
        let sandbox = Sandbox::new();
        let record = sandbox.watch(ground, seconds, tags);
        assert_exactly(&record, tags);
        assert_eq!(texts(&record, Kind::Text).len(), tags.len());
        assert!(sandbox.timeline().matches(" (0.4 s)\n").count() >= 5, "{}", sandbox.timeline());
    }
}

fn slides() -> Vec<Text> {
    let (title, bullet) =
        (format!(r"{INK}\pos(70,70)\fs68\b1"), |row: u32| format!(r"{INK}\pos(90,{})\fs40", 200 + row * 70));
    vec![
        text(0.0, 34.0, "Quarterly results", &title),
        text(3.0, 34.0, "Churn fell by 12% this year", &bullet(0)),
        text(12.0, 34.0, "Revenue grew in all regions", &bullet(1)),
        text(31.0, 34.0, "Hiring resumes in March", &bullet(2)),
        text(34.0, 70.0, "Next steps", &title),
        text(36.5, 70.0, "Open the Lisbon office", &bullet(0)),
        text(0.0, 70.0, "Northwind Channel", r"\an9\pos(1260,14)\fs30\c&H606060&"),
    ]
}

#[test]
fn slides_that_build_give_each_line_once_and_the_watermark_apart() {
    let sandbox = Sandbox::new();
    let record = sandbox.watch(PAGE, 70.0, &slides());
    assert_exactly(&record, &slides());
    assert_eq!((texts(&record, Kind::Watermark), texts(&record, Kind::Subtitle)), (vec!["Northwind Channel"], vec![]));
    assert_eq!(sandbox.timeline().matches("Northwind").count(), 1);
    assert_cuts(&record, &[34.0]);
    assert!(
        record.frames.iter().any(|at| (31_000..34_000).contains(&at.as_ms())),
        "the finished slide is on the sheet"
    );
    let srt = String::from_utf8(sandbox.read("out/screen-text.srt")).unwrap();
    assert!(srt.contains("2\n00:00:03,000 --> 00:00:34,000\nChurn fell by 12% this year\n\n"), "{srt}");
}

#[test]
fn the_tiny_models_read_the_same_and_hand_japanese_to_the_small_one() {
    let mut sandbox = Sandbox::new();
    sandbox.models = tool("models-with-tiny");
    let mut lines = slides();
    lines.extend(cues(&["今天我们去山上看日出", "今日はいい天気ですね"], 2.0, SUBTITLE));
    assert_exactly(&sandbox.watch(PAGE, 70.0, &lines), &lines);
    assert!(sandbox.timeline().contains("PP-OCRv6 tiny and small"));
}

#[test]
fn english_keeps_its_spaces_at_any_size() {
    let sentence = "The quick brown fox jumps over a lazy dog by the river";
    for size in [18, 36] {
        let record = Sandbox::new().watch(
            PAGE,
            1.0,
            &[text(0.0, 1.0, sentence, &format!(r"{INK}\fnDejaVu Sans\pos(100,300)\fs{size}"))],
        );
        assert_eq!(texts(&record, Kind::Text), [sentence]);
    }
}

#[test]
fn one_digit_parts_two_cues_and_noise_does_not_part_one() {
    let cues = [
        text(0.4, 2.0, "价格是15元", SUBTITLE),
        text(2.0, 3.6, "价格是16元", SUBTITLE),
        text(3.6, 5.0, "价格是18元", SUBTITLE),
        text(5.0, 11.0, "这句话一直停在这里", SUBTITLE),
    ];
    for (ground, after) in [("color=gray:s=1280x720:r=10", ",noise=alls=30:allf=t"), (MOVING, "")] {
        let sandbox = Sandbox::new();
        sandbox.scene(ground, 11.5, &cues, after);
        assert_exactly(&sandbox.analyze("scene.mp4"), &cues);
    }
}

#[test]
fn headlines_that_follow_one_another_are_not_subtitles() {
    let headlines =
        ["Storm nears the coast", "Markets open lower", "New bridge is finished", "Final goes to penalties"];
    let shown =
        |(index, words)| text(f64::from(index) * 7.0, f64::from(index + 1) * 7.0, words, r"\an7\pos(40,596)\fs56");
    let record =
        Sandbox::new().watch("color=0x203060:s=1280x720:r=5", 28.0, &Vec::from_iter((0..).zip(headlines).map(shown)));
    assert_eq!(texts(&record, Kind::Text), headlines);
}

#[test]
fn large_letters_that_end_at_the_middle_of_the_frame_are_read_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("code.png", render::code::render("7TAWN3").unwrap());
    sandbox.ffmpeg("-loop 1 -i code.png -t 1 -vf pad=1280:720:200:200:white -pix_fmt yuv420p code.mp4");
    assert_eq!(texts(&sandbox.analyze("code.mp4"), Kind::Text), ["7TAWN3"]);
}

#[test]
fn a_cue_shown_again_after_a_pause_stands_twice() {
    let record = Sandbox::new().watch(
        MOVING,
        5.0,
        &[text(0.5, 2.0, "Come back here", SUBTITLE), text(2.8, 4.5, "Come back here", SUBTITLE)],
    );
    assert_eq!(texts(&record, Kind::Subtitle), ["Come back here"; 2]);
}

#[test]
fn small_code_is_read_exactly_and_keeps_its_indentation() {
    let code = [
        "def total(prices, rate=0.25):",
        "    result = 0",
        "    for price in prices:",
        "        result += price * (1 + rate)",
        "    return round(result, 2)",
        "print(total([19, 47, 388]))",
    ];
    for (size, frame) in [(14, "1280x720"), (10, "1920x1080")] {
        let look =
            |row: u32| format!(r"\an7\fnDejaVu Sans Mono\fs{size}\c&HD4D4D4&\pos(200,{})", 200 + row * size * 13 / 10);
        let lines: Vec<Text> =
            code.iter().zip(0..).map(|(row, index)| text(1.0, 3.0, &row.replace(' ', r"\h"), &look(index))).collect();
        let sandbox = Sandbox::new();
        sandbox.watch(&DARK_PAGE.replace("1280x720", frame), 4.0, &lines);
        let expected: String = code.iter().map(|row| format!("  > {row}\n")).collect();
        assert!(sandbox.timeline().contains(&expected), "{}", sandbox.timeline());
    }
}

#[test]
fn a_typed_command_stands_once_and_whole() {
    let command = "git clone --depth 1 project";
    let look = r"\an7\fnDejaVu Sans Mono\fs22\pos(60,300)";
    let typed = |length: usize| 0.5 + length as f64 * 0.15;
    let steps: Vec<Text> = (1..=command.len())
        .map(|length| {
            text(typed(length), if length == command.len() { 8.0 } else { typed(length + 1) }, &command[..length], look)
        })
        .collect();
    let record = Sandbox::new().watch(DARK_PAGE, 9.0, &steps);
    assert_eq!(texts(&record, Kind::Text), [command]);
}

#[test]
fn a_table_keeps_its_rows() {
    let rows = [["Region", "Sales", "Change"], ["North", "120", "8%"], ["South", "120", "15%"]];
    let cell = |row: usize, column: usize| {
        text(0.0, 2.0, rows[row][column], &format!(r"{INK}\pos({},{})\fs44", 250 + column * 300, 220 + row * 80))
    };
    let sandbox = Sandbox::new();
    sandbox.watch(PAGE, 2.0, &Vec::from_iter((0..9).map(|index| cell(index / 3, index % 3))));
    assert!(
        sandbox.timeline().contains("  > Region | Sales | Change\n  > North | 120 | 8%\n  > South | 120 | 15%\n"),
        "{}",
        sandbox.timeline()
    );
}

#[test]
fn scrolling_credits_give_each_line_once() {
    let roles = ["Camera and lighting", "Sound recording", "Costume design", "Original music", "Picture editing"];
    let scrolling = |(role, index): (&&str, i32)| {
        text(0.0, 12.0, role, &format!(r"\an8\fs44\move(640,{},640,{})", 740 + index * 70, -400 + index * 70))
    };
    let record = Sandbox::new().watch(DARK_PAGE, 12.0, &Vec::from_iter(roles.iter().zip(0..).map(scrolling)));
    assert_eq!(Vec::from_iter(record.screen_text.iter().map(|line| line.text.as_str())), roles);
}

#[test]
fn a_ticker_is_joined_into_one_line_and_a_clock_takes_one_row() {
    let news = "Markets close higher as inflation cools. Storm warning issued for the northern coast on Sunday. Council approves the bridge";
    let mut lines = vec![text(0.0, 20.0, news, r"\an7\fs44\move(1280,650,-900,650)")];
    lines.extend((0..20).map(|second| {
        text(f64::from(second), f64::from(second + 1), &format!("21:07:{second:02}"), r"\an7\pos(1080,30)\fs40")
    }));
    let sandbox = Sandbox::new();
    let record = sandbox.watch(DARK_PAGE, 20.0, &lines);
    let timeline = sandbox.timeline();
    assert!(timeline.contains("0:00 shown  21:07:00 ... 21:07:19 (20 values in turn, to 0:20)\n"), "{timeline}");
    assert!(line(&record, news).moved && record.screen_text.len() <= 22, "{timeline}");
}

#[test]
fn similar_lines_of_scrolling_code_stay_apart_and_none_is_a_watermark() {
    let code = [
        "fn bare(text: &str) -> String {",
        "fn line(text: &str) -> String {",
        "fn word(text: &str) -> String {",
        "fn page(text: &str) -> String {",
    ];
    let look = |y: i32| format!(r"\an7\fnDejaVu Sans Mono\fs20\move(60,{},60,{},1000,5000)", y + 10, y - 190);
    let lines: Vec<Text> =
        code.iter().zip([200, 230, 740, 880]).map(|(row, y)| text(0.0, 14.0, row, &look(y))).collect();
    let record = Sandbox::new().watch(DARK_PAGE, 14.0, &lines);
    assert_eq!(texts(&record, Kind::Text), code);
    assert!(record.coverage.text_readings <= 8, "{} readings", record.coverage.text_readings);
}

#[test]
fn huge_letters_are_read_too() {
    let titles = cues(&["SALE", "50% OFF"], 1.5, r"\an5\pos(640,360)\fs300\b1\bord6");
    assert_exactly(&Sandbox::new().watch(MOVING, 4.0, &titles), &titles);
    for size in [110, 300] {
        let card = [text(0.0, 2.0, "The End", &format!(r"\an5\pos(640,360)\fs{size}"))];
        assert_exactly(&Sandbox::new().watch(DARK_PAGE, 2.0, &card), &card);
    }
}

#[test]
fn a_cue_that_comes_and_goes_within_a_dissolve_is_kept() {
    let sandbox = Sandbox::new();
    let cues = [
        text(0.4, 1.4, "Before it begins", SUBTITLE),
        text(2.8, 3.8, "In the middle", SUBTITLE),
        text(5.6, 6.6, "After it ends", SUBTITLE),
    ];
    sandbox.script(&cues);
    let grounds = "-f lavfi -i smptebars=s=640x360:d=5 -f lavfi -i yuvtestsrc=s=640x360:d=5";
    sandbox.ffmpeg(&format!("{grounds} -filter_complex [0]format=yuv420p[a];[1]format=yuv420p[b];[a][b]xfade=duration=2.8:offset=2,ass=text.ass {X264} scene.mp4"));
    let record = sandbox.analyze("scene.mp4");
    assert_exactly(&record, &cues);
    assert_eq!((record.shots.len(), texts(&record, Kind::Subtitle).len()), (2, 3));
}
