//! Words are heard once, on time, and never invented.

use evidence::engines::SpeechEngine;

use crate::support::*;

const CHORD: &str = "aevalsrc=0.1*(sin(2*PI*262*t)+sin(2*PI*330*t)+sin(2*PI*392*t)):s=16000";
const SPANISH: &str =
    "Buenos días a todos. Hoy vamos a hablar de la historia de nuestra ciudad y de las personas que viven en ella.";

#[test]
fn silence_noise_and_a_chord_give_no_words_and_speech_after_them_is_on_time() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    for (source, audible) in
        [("anullsrc=r=16000:cl=mono", false), ("anoisesrc=a=0.02:r=16000:seed=1", true), (CHORD, true)]
    {
        sandbox.ffmpeg(&format!("-f lavfi -i {source} -t 60 nothing.wav"));
        let record = sandbox.analyze("nothing.wav");
        assert!(record.speech.is_empty() && record.coverage.unclear_speech.is_empty(), "{source}: {}", said(&record));
        assert_eq!(sandbox.timeline().contains("Sound but no speech detected"), audible);
        sandbox.ffmpeg("-t 40 -i nothing.wav -i s.wav -filter_complex concat=v=0:a=1 late.wav");
        assert_sentence_at(&sandbox.analyze("late.wav"), 40.0);
    }
}

#[test]
fn twenty_sentences_around_a_long_noise_are_each_heard_once_by_either_engine() {
    let sandbox = Sandbox::new();
    let things = "apples bottles candles doctors engines flowers gardens houses islands jackets kitchens letters mountains numbers oranges pencils questions rivers soldiers tables";
    let things: Vec<&str> = things.split(' ').collect();
    for (name, things) in [("first.wav", &things[..5]), ("rest.wav", &things[5..])] {
        sandbox.say(
            name,
            &things.iter().map(|thing| format!("Now we will talk about {thing} today. ")).collect::<String>(),
        );
    }
    sandbox.ffmpeg("-i first.wav -f lavfi -i anoisesrc=a=0.05:r=16000:d=30:seed=2 -i rest.wav -filter_complex concat=n=3:v=0:a=1 all.wav");
    for (setting, engine) in [("auto", SpeechEngine::MoonshineBase), ("whisper-base", SpeechEngine::WhisperBase)] {
        let record = sandbox.analyze_where("all.wav", "SPEECH_ENGINE", setting);
        let said = said(&record);
        assert_eq!(said.matches("talk about").count(), 20, "{said}");
        assert!(things.iter().filter(|thing| said.matches(*thing).count() == 1).count() >= 18, "{said}");
        assert!(record.speech.iter().all(|line| line.engine == Some(engine) && line.span().length().as_ms() <= 15_000));
    }
}

#[test]
fn a_line_said_three_times_stands_three_times() {
    let sandbox = Sandbox::new();
    sandbox.say("once.wav", "Please close the door behind you.");
    sandbox.ffmpeg("-i once.wav -af apad=pad_dur=0.4 padded.wav");
    sandbox.ffmpeg("-stream_loop 2 -i padded.wav thrice.wav");
    for engine in ["moonshine-base", "whisper-base"] {
        let record = sandbox.analyze_where("thrice.wav", "SPEECH_ENGINE", engine);
        assert_eq!(said(&record).matches("close the door").count(), 3, "{engine}: {}", said(&record));
    }
}

#[test]
fn a_sentence_across_the_edge_of_a_tile_is_heard_once_and_whole() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    for start in [26_500, 28_000, 29_800] {
        sandbox.ffmpeg(&format!("-i s.wav -af adelay={start},apad -t 45 edge.m4a"));
        let record = sandbox.analyze("edge.m4a");
        assert_sentence_at(&record, f64::from(start) / 1000.0);
        assert_eq!(record.speech.len(), 1);
    }
}

#[test]
fn each_word_has_its_own_time() {
    let sandbox = Sandbox::new();
    let phrases = [
        ("The first train leaves in the morning,", "the", 1.0),
        ("Seven people are waiting for it,", "seven", 4.5),
        ("nobody has a ticket.", "nobody", 9.0),
    ];
    let mut inputs = String::new();
    for (phrase, word, at) in phrases {
        sandbox.say("phrase.wav", phrase);
        sandbox.ffmpeg(&format!(
            "-i phrase.wav -af silenceremove=start_periods=1:start_threshold=0.01,adelay={} {word}.wav",
            at * 1000.0
        ));
        inputs += &format!("-i {word}.wav ");
    }
    sandbox.ffmpeg(&format!("{inputs} -filter_complex amix=3:normalize=0 all.wav"));
    for engine in ["moonshine-base", "whisper-base"] {
        let record = sandbox.analyze_where("all.wav", "SPEECH_ENGINE", engine);
        let words: Vec<_> = record.speech.iter().flat_map(|line| &line.words).collect();
        assert!(words.windows(2).all(|pair| pair[0].start <= pair[0].end && pair[0].end <= pair[1].start));
        let start_of = |wanted: &str| {
            words.iter().find(|word| word.text.to_lowercase().replace('7', "seven").starts_with(wanted)).unwrap().start
        };
        phrases.iter().for_each(|&(_, word, at)| assert_near(start_of(word), at, 0.25));
        assert_near(start_of("morning"), 2.6, 0.4);
    }
}

#[test]
fn speech_over_music_is_heard() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    sandbox.ffmpeg(&format!("-i s.wav -f lavfi -i {CHORD} -filter_complex [0]adelay=2000[s];[1]volume=0.4[m];[s][m]amix=normalize=0 -t 8 mixed.wav"));
    assert_sentence_at(&sandbox.analyze("mixed.wav"), 2.0);
}

#[test]
fn singing_gives_its_words_or_is_reported_as_sound_without_speech() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    sandbox.ffmpeg(&format!("-i s.wav -f lavfi -i {CHORD} -filter_complex [0]atempo=0.5,vibrato=f=6:d=0.5[s];[s][1]amix=duration=first sung.wav"));
    let record = sandbox.analyze("sung.wav");
    let flagged = !record.coverage.sound_without_speech.is_empty() || !record.coverage.unclear_speech.is_empty();
    assert!(said(&record).contains("meeting") || (record.speech.is_empty() && flagged), "{}", sandbox.timeline());
}

#[test]
fn each_language_goes_to_its_own_engine_even_within_one_video() {
    let sandbox = Sandbox::new();
    sandbox.say(
        "en.wav",
        &[
            SENTENCE,
            "Please bring your notes and a cup of coffee.",
            "We will finish before lunch is served in the garden.",
        ]
        .join(" "),
    );
    sandbox.say_in("es", "es.wav", SPANISH);
    sandbox.ffmpeg("-i en.wav -i es.wav -i en.wav -filter_complex [0]apad=pad_dur=1[a];[1]aresample=16000,apad=pad_dur=1[b];[a][b][2]concat=n=3:v=0:a=1 both.wav");
    let record = sandbox.analyze("both.wav");
    let mut heard: Vec<_> = record.speech.iter().map(|line| (line.language.as_str(), line.engine.unwrap())).collect();
    heard.dedup();
    let english = ("en", SpeechEngine::MoonshineBase);
    assert_eq!(heard, [english, ("es", SpeechEngine::WhisperBase), english], "{}", sandbox.timeline());
    assert!(
        record.language.as_deref() == Some("en") && said(&record).contains("nuestra ciudad"),
        "{}",
        sandbox.timeline()
    );
}

#[test]
fn a_given_language_is_used_and_an_unknown_one_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.say_in("es", "es.wav", SPANISH);
    assert_eq!(sandbox.analyze_with("es.wav", &["--language", "gl-ES"]).language.as_deref(), Some("gl"));
    assert_eq!(failure_code(&mut sandbox.command(&["analyze", "es.wav", "--language", "xx"])), "invalid_argument");
}

/// Whisper cannot make out the start of this robotic Mandarin; how much of it, depends on the processor.
/// `shared_data` checks real Mandarin.
#[test]
fn a_voice_that_cannot_be_made_out_is_reported_and_not_guessed_at() {
    let sandbox = Sandbox::new();
    sandbox.say_in("cmn-latn-pinyin", "zh.wav", "你好，这个问题没有关系。我们现在开始。");
    let record = sandbox.analyze_with("zh.wav", &["--language", "zh"]);
    let unclear = &record.coverage.unclear_speech;
    assert!(
        unclear.first().is_some_and(|first| record.speech.iter().all(|line| line.start >= first.end))
            && sandbox.timeline().contains("could not be made out"),
        "{}",
        sandbox.timeline()
    );
}
