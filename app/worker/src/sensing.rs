//! Answers requests for the models.

use std::io;
use std::sync::Arc;

use evidence::Fault;
use models::{Kit, Models};
use senses::Runtime;
use senses::screen::{self, Ocr};
use senses::speech::{Expected, Listener, SpeechModels};
use serde::Serialize;
use wire::{Channel, SensesRequest, TextModels};

use crate::samples;

pub struct Senses {
    runtime: Arc<Runtime>,
    speech: SpeechModels,
    text: screen::TextModels,
}

impl Senses {
    pub fn new(models: Models, has_cuda: bool) -> Self {
        Self { runtime: Runtime::new(models, has_cuda), speech: SpeechModels::default(), text: Default::default() }
    }

    pub fn serve(&self, mut channel: Channel) -> io::Result<()> {
        loop {
            let ((kit, request), channel) = (channel.receive::<(Kit, SensesRequest)>()?, &mut channel);
            let listener = Listener { runtime: &self.runtime, loaded: &self.speech, kit: &kit };
            let ocr = Ocr { runtime: &self.runtime, loaded: &self.text, kit: &kit };
            match request {
                SensesRequest::FindPause(sound) => answer(channel, listener.find_pause(&sound)),
                SensesRequest::Identify(sound) => answer(channel, listener.identify(&sound)),
                SensesRequest::Hear { sound, language, certain, routing, all_sound } => {
                    let expected = language
                        .as_deref()
                        .map_or(Expected::Unknown, if certain { Expected::Certain } else { Expected::Likely });
                    let heard = listener.hear(&sound, expected, routing, all_sound);
                    // Tensors of ever different sizes leave holes in the heap.
                    confine::memory::hand_back_freed();
                    answer(channel, heard)
                }
                SensesRequest::Detect(picture, models) => {
                    answer(channel, ocr.detect(&picture, models == TextModels::TinyFirst))
                }
                SensesRequest::Recognise(lines, models) => {
                    let readings = lines.iter().map(|line| ocr.recognise(line, models == TextModels::TinyFirst));
                    answer(channel, readings.collect::<Result<Vec<_>, _>>())
                }
                SensesRequest::Try(model) => answer(channel, samples::try_model(model, &listener, &ocr)),
                SensesRequest::Sample(length) => answer(channel, Ok::<_, Fault>(samples::speech(length))),
            }?;
        }
    }
}

fn answer(channel: &mut Channel, result: Result<impl Serialize, impl Into<Fault>>) -> io::Result<()> {
    channel.send(&result.map_err(Into::<Fault>::into))
}
