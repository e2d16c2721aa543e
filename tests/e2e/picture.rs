//! Pictures are as a player shows them, and shots are where a viewer sees them.

use evidence::screen::Kind;
use evidence::shots::Entry;

use crate::scene::*;
use crate::support::*;

#[test]
fn rotated_and_mirrored_video_is_turned_upright() {
    let sandbox = Sandbox::new();
    sandbox.scene(PAGE, 2.0, &[text(0.0, 2.0, "This way up", &format!(r"{INK}\pos(100,100)\fs90"))], "");
    const ONE: i32 = 1 << 16;
    for (stored, [a, b, c, d]) in [
        ("transpose=cclock", [0, ONE, -ONE, 0]),
        ("transpose=clock", [0, -ONE, ONE, 0]),
        ("hflip,vflip", [-ONE, 0, 0, -ONE]),
        ("hflip", [-ONE, 0, 0, ONE]),
        ("transpose=cclock_flip", [0, ONE, ONE, 0]),
        ("transpose=clock_flip", [0, -ONE, -ONE, 0]),
    ] {
        sandbox.ffmpeg(&format!("-i scene.mp4 -vf {stored} {X264} turned.mp4"));
        // FFmpeg's versions have different options for this, so the track header is written here.
        let mut file = sandbox.read("turned.mp4");
        let matrix = file.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
        file[matrix..matrix + 20].copy_from_slice(&[a, b, 0, c, d].map(i32::to_be_bytes).concat());
        sandbox.write("turned.mp4", file);
        let record = sandbox.analyze("turned.mp4");
        assert_eq!((record.width, record.height), (1280, 720), "{stored}");
        let area = line(&record, "This way up").area;
        assert!(area.x < 110 && area.y < 130, "{stored}: {area:?}");
    }
}

#[test]
fn anamorphic_video_gets_square_pixels() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i color=black:s=640x360:d=2,drawbox=220:80:200:200:white:fill,scale=360:360,setsar=16/9 {X264} narrow.mp4"));
    let record = sandbox.analyze("narrow.mp4");
    assert_eq!((record.width, record.height), (640, 360));
    let tile = &sandbox.tiles(&record)[0];
    let across = (0..tile.width()).filter(|&x| tile.get_pixel(x, tile.height() / 2).0[1] > 128).count();
    let down = (0..tile.height()).filter(|&y| tile.get_pixel(tile.width() / 2, y).0[1] > 128).count();
    assert!(across > 100 && across.abs_diff(down) <= 3, "{across} by {down}");
}

#[test]
fn hdr_video_looks_like_the_ordinary_picture_and_its_text_is_read() {
    let sandbox = Sandbox::new();
    sandbox.scene("smptehdbars=s=1280x720", 1.0, &[text(0.0, 1.0, "Bright and wide", SUBTITLE)], "");
    for transfer in ["smpte2084", "arib-std-b67"] {
        let convert =
            format!("zscale=tin=bt709:pin=bt709:min=bt709:t={transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le");
        sandbox.ffmpeg(&format!("-i scene.mp4 -vf {convert} -c:v libx265 -preset ultrafast -color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc hdr.mp4"));
        let record = sandbox.analyze("hdr.mp4");
        let tile = &sandbox.tiles(&record)[0];
        for (x, expected) in [(0.18, [191, 191, 191]), (0.5, [0, 191, 0]), (0.72, [191, 0, 0])] {
            assert!(
                is_like(colour(tile, x, 0.3), expected, 30),
                "{transfer}: {:?} for {expected:?}",
                colour(tile, x, 0.3)
            );
        }
        line(&record, "Bright and wide");
    }
}

#[test]
fn interlaced_video_shows_no_combing_and_keeps_its_small_print() {
    let sandbox = Sandbox::new();
    sandbox.script(&[text(0.0, 1.0, "Small print stays sharp 2048", r"\an7\pos(100,60)\fs40")]);
    let moving = "color=black:s=640x360:r=50:d=0.8,geq=lum='if(between(X-N*12,0,99)*gt(Y,120),235,16)':cb=128:cr=128";
    sandbox.ffmpeg(&format!("-f lavfi -i {moving},ass=text.ass,interlace=lowpass=0 -c:v mpeg2video -q:v 2 -flags +ilme+ildct -top 1 combed.ts"));
    let record = sandbox.analyze("combed.ts");
    line(&record, "Small print stays sharp 2048");
    for tile in sandbox.tiles(&record) {
        assert_eq!(tile.height(), 360);
        let combed =
            (0..640).filter(|&x| tile.get_pixel(x, 250).0[1].abs_diff(tile.get_pixel(x, 251).0[1]) > 80).count();
        assert_eq!(combed, 0);
    }
}

#[test]
fn vertical_video_gets_portrait_tiles_and_its_caption_is_found() {
    let sandbox = Sandbox::new();
    let caption = "drawtext=font=DejaVuSans:text=Breakfast:fontsize=90:fontcolor=white:borderw=4:x=(w-tw)/2:y=h*0.7:enable='between(t,1,3)'";
    sandbox.ffmpeg(&format!("-f lavfi -i gradients=s=1080x1920:d=4:speed=0.05:seed=1,{caption} {X264} tall.mp4"));
    let record = sandbox.analyze("tall.mp4");
    assert_eq!(texts(&record, Kind::Subtitle), ["Breakfast"]);
    let tile = &sandbox.tiles(&record)[0];
    assert!(tile.height() > tile.width() && tile.height() >= 256);
}

#[test]
fn a_stream_that_changes_size_is_read_throughout() {
    let sandbox = Sandbox::new();
    for (name, size) in [("Larger", "1280:720"), ("Smaller", "640:360")] {
        sandbox.scene(DARK_PAGE, 3.0, &[text(0.5, 2.5, name, SUBTITLE)], &format!(",scale={size}"));
        sandbox.ffmpeg(&format!("-i scene.mp4 -c copy {name}.ts"));
    }
    sandbox.write("both.ts", [sandbox.read("Larger.ts"), sandbox.read("Smaller.ts")].concat());
    let record = sandbox.analyze("both.ts");
    assert_exactly(&record, &[text(0.5, 2.5, "Larger", ""), text(3.5, 5.5, "Smaller", "")]);
    assert_eq!(texts(&record, Kind::Subtitle).len(), 2);
}

#[test]
fn a_slide_that_changes_in_one_digit_has_each_state() {
    let sandbox = Sandbox::new();
    let states = [41, 42, 43, 44, 48, 40].into_iter().zip(0..);
    let states: Vec<Text> = states
        .map(|(total, step)| {
            text(
                f64::from(step * 3),
                f64::from(step * 3 + 3),
                &format!("Total {total}"),
                &format!(r"{INK}\pos(100,300)\fs32"),
            )
        })
        .collect();
    let record = sandbox.watch("color=white:s=1280x720:r=5", 18.0, &states);
    assert_exactly(&record, &states);
    assert_eq!(texts(&record, Kind::Text).len(), states.len());
    assert!(
        states.iter().all(|state| record.frames.iter().any(|at| (state.start..state.end).contains(&at.as_secs_f64())))
    );
}

#[test]
fn a_flash_is_no_cut_and_is_not_on_the_sheet() {
    let sandbox = Sandbox::new();
    // The last is at the edge between two tiles.
    sandbox.ffmpeg(&format!("-f lavfi -i testsrc=s=640x360:r=25:d=36 -vf drawbox=c=white:t=fill:enable='eq(n,100)+between(n,300,302)+eq(n,750)' {X264} flash.mp4"));
    let record = sandbox.analyze("flash.mp4");
    assert_cuts(&record, &[]);
    assert!(sandbox.tiles(&record).iter().all(|tile| tile.pixels().any(|pixel| pixel.0[1] < 100)));
}

#[test]
fn a_dissolve_or_a_fade_is_one_change_and_the_sheet_avoids_the_blend() {
    let sandbox = Sandbox::new();
    for (transition, entry) in [("fade", Entry::Dissolve), ("fadeblack", Entry::Fade)] {
        let inputs = "-f lavfi -i testsrc=s=640x360:d=5 -f lavfi -i smptebars=s=640x360:d=5";
        sandbox.ffmpeg(&format!("{inputs} -filter_complex xfade={transition}:duration=2:offset=3 {X264} blend.mp4"));
        let record = sandbox.analyze("blend.mp4");
        assert_eq!(
            Vec::from_iter(record.shots.iter().map(|shot| shot.entry)),
            [Entry::Start, entry],
            "{:?}",
            record.shots
        );
        assert_near(record.shots[1].start, 4.0, 1.0);
        let frames: Vec<f64> = record.frames.iter().map(|at| at.as_secs_f64()).collect();
        assert!(
            frames[0] < 3.0 && frames[frames.len() - 1] > 5.0 && !frames.iter().any(|at| (3.3..4.5).contains(at)),
            "{frames:?}"
        );
    }
}

#[test]
fn each_depth_gives_its_number_of_frames_and_says_how_it_looked() {
    let sandbox = Sandbox::new();
    sandbox.scene(PAGE, 24.0, &[text(0.0, 24.0, "Always here", &format!(r"{INK}\pos(400,300)\fs60"))], "");
    for (depth, frames, claim) in [
        ("quick", 12, "on the 12 sheet frames only"),
        ("standard", 24, "5 looks a second"),
        ("deep", 48, "10 looks a second"),
    ] {
        let record = sandbox.analyze_with("scene.mp4", &["--depth", depth]);
        assert_eq!(record.frames.len(), frames);
        assert!(sandbox.timeline().contains(claim), "{}", sandbox.timeline());
        assert_eq!(record.shots.is_empty(), depth == "quick");
        line(&record, "Always here");
    }
    assert!(sandbox.path("out/sheet-2.jpg").exists());
}
