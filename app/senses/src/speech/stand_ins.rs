//! Holds our SenseVoice and Parakeet against sherpa-onnx on tiny random models, and our spectra against kaldi-native-fbank.
//! That proves all that is around the weights, and nothing of their accuracy.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use evidence::engines::SpeechEngine;
use models::{Form, Kit, Model, Models};
use serde::Deserialize;

use super::features::Mel;
use super::parakeet::Parakeet;
use super::recogniser::Emitted;
use super::sense_voice::SenseVoice;
use super::vocabulary::listed_tokens;
use crate::Runtime;

#[derive(Deserialize)]
struct Clip {
    samples: Vec<f32>,
    language: String,
    sense_voice: Expected,
    parakeet: Expected,
}

#[derive(Deserialize)]
struct Expected {
    tokens: Vec<(String, usize)>,
    lengths: Vec<usize>,
    tags: Vec<String>,
    features: Vec<f32>,
}

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn stand_ins(folder: &Path, sounds: &[PathBuf]) -> Vec<Clip> {
    let mut python = Command::new(project("target/test-tools/python/bin/python"));
    assert!(python.arg(project("tests/server/stand_ins.py")).arg(folder).args(sounds).status().unwrap().success());
    serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap()
}

fn spoken(folder: &Path, voice: &str) -> PathBuf {
    let (file, text) = (folder.join(voice), "Please bring your notes, and a cup of coffee for each of us.");
    assert!(Command::new("flite").args(["-voice", voice, "-t", text, "-o"]).arg(&file).status().unwrap().success());
    file
}

fn rewritten(folder: &Path, engine: SpeechEngine, form: Form) -> (Arc<Runtime>, Kit) {
    let _ = symlink(project("target/test-tools/models/onnx-runtime"), folder.join("onnx-runtime"));
    super::rewrite(&Models::new(folder.into()), engine, form).unwrap();
    (Runtime::new(Models::new(folder.into()), false), Kit::of([(engine.into(), form)]))
}

/// Returns how many tokens were compared.
fn compare(folder: &Path, sounds: &[PathBuf]) -> usize {
    let clips = stand_ins(folder, sounds);
    let (runtime, kit) = rewritten(folder, SpeechEngine::SenseVoice, Form::Unsigned);
    let sense_voice = SenseVoice::load(&runtime, &kit).unwrap();
    let (runtime, kit) = rewritten(folder, SpeechEngine::Parakeet, Form::Unsigned);
    let parakeet = Parakeet::load(&runtime, &kit).unwrap();
    let named = |model: Model, emitted: &[Emitted]| {
        let pieces = listed_tokens(&runtime.models.path(model, "tokens.txt")).unwrap();
        Vec::from_iter(
            emitted.iter().map(|emitted| (pieces[emitted.token as usize].replace('▁', ""), emitted.frames.start)),
        )
    };
    for (clip, sound) in clips.iter().zip(sounds) {
        let ours = [Mel::sense_voice().for_sense_voice(&clip.samples), Mel::parakeet().for_parakeet(&clip.samples)];
        for (ours, theirs) in ours.iter().zip([&clip.sense_voice.features, &clip.parakeet.features]) {
            let gaps = Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()));
            let (mean, (_, worst)) = (gaps.iter().sum::<f32>() / gaps.len() as f32, crate::peak(&gaps));
            assert!(ours.len() == theirs.len() && mean < 1e-4 && worst < 0.02, "{sound:?}: {mean}, {worst}");
        }
        let (tags, emitted) = sense_voice.listen(&clip.samples, &clip.language).unwrap();
        assert_eq!(
            (&tags[..3], tags[3]),
            (&*Vec::from_iter(clip.sense_voice.tags.iter().map(String::as_str)), "withitn")
        );
        assert_eq!(named(Model::SenseVoice, &emitted), clip.sense_voice.tokens, "{sound:?}");
        let emitted = parakeet.listen(&clip.samples).unwrap();
        assert_eq!(named(Model::Parakeet, &emitted), clip.parakeet.tokens, "{sound:?}");
        assert_eq!(Vec::from_iter(emitted.iter().map(|emitted| emitted.frames.len())), clip.parakeet.lengths);
    }
    let has_full_frame = |clip: &Clip| clip.parakeet.tokens.windows(5).any(|five| five[0].1 == five[4].1);
    assert!(clips.iter().any(has_full_frame), "the limit of tokens on a frame was never reached");
    clips.iter().map(|clip| clip.sense_voice.tokens.len() + clip.parakeet.tokens.len()).sum()
}

#[test]
fn synthetic_speech_gives_the_tokens_times_and_tags_that_sherpa_onnx_gives() {
    let folder = tempfile::tempdir().unwrap();
    assert!(compare(folder.path(), &["rms", "slt", "awb"].map(|voice| spoken(folder.path(), voice))) > 200);
}

#[test]
#[ignore = "needs ../shared/data"]
fn real_speech_gives_the_tokens_times_and_tags_that_sherpa_onnx_gives() {
    let (folder, speech) = (tempfile::tempdir().unwrap(), project("../shared/data/speech"));
    let table = std::fs::read_to_string(speech.join("refs.tsv")).unwrap();
    let sounds =
        Vec::from_iter(table.lines().skip(1).step_by(12).map(|row| speech.join(row.split('\t').next().unwrap())));
    let tokens = compare(folder.path(), &sounds);
    println!("{tokens} tokens of {} clips are the same", sounds.len());
    assert!(tokens > 1000);
}

#[test]
fn every_form_of_the_weights_gives_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let samples = stand_ins(folder.path(), &[spoken(folder.path(), "rms")]).remove(0).samples;
    let tokens = Form::for_this_processor().iter().map(|&form| {
        let (runtime, kit) = rewritten(&folder.path().join("quantised"), SpeechEngine::SenseVoice, form);
        let weights =
            std::fs::read(runtime.models.path(Model::SenseVoice, &form.folder()).join("model.weights")).unwrap();
        let emitted = SenseVoice::load(&runtime, &kit).unwrap().listen(&samples, "en").unwrap().1;
        (weights, Vec::from_iter(emitted.iter().map(|emitted| emitted.token)))
    });
    let tokens = Vec::from_iter(tokens);
    assert!(tokens[0].1.len() > 20 && tokens.windows(2).all(|pair| pair[0].0 != pair[1].0 && pair[0].1 == pair[1].1));

    // Floats are for a GPU, which is not here, so the processor runs them.
    let published = project("target/test-tools/models/moonshine-base");
    std::fs::create_dir(folder.path().join("moonshine-base")).unwrap();
    for file in ["encoder.onnx", "decoder.onnx", "tokenizer.json"] {
        symlink(published.join(file), folder.path().join("moonshine-base").join(file)).unwrap();
    }
    for form in [Form::Float, Form::Unsigned] {
        let (runtime, kit) = rewritten(folder.path(), SpeechEngine::MoonshineBase, form);
        let listener = super::Listener { runtime: &runtime, loaded: &Default::default(), kit: &kit };
        let said = listener.try_engine(SpeechEngine::MoonshineBase, &samples).unwrap();
        assert!(said.contains("cup of coffee for each of us"), "{form}: {said}");
    }
}
