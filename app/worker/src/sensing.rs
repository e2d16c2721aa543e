//! Answers requests for the models.

use std::io;

use evidence::Fault;
use models::Models;
use senses::screen::Ocr;
use senses::speech::{Expected, Listener};
use senses::{Runtime, SenseError};
use serde::Serialize;
use wire::{Channel, SensesRequest, TextModels};

pub struct Senses {
    listener: Listener,
    ocr: Ocr,
}

impl Senses {
    /// It writes the graphs that are missing, which it cannot once it is confined.
    pub fn new(models: Models, lanes: usize) -> Self {
        senses::speech::prepare(&models);
        let runtime = Runtime::new(models, lanes);
        Self { listener: Listener::new(runtime.clone()), ocr: Ocr::new(runtime) }
    }

    pub fn serve(&self, mut channel: Channel) -> io::Result<()> {
        loop {
            match channel.receive()? {
                SensesRequest::FindPause(sound) => answer(&mut channel, self.listener.find_pause(&sound)),
                SensesRequest::Identify(sound) => answer(&mut channel, self.listener.identify(&sound)),
                SensesRequest::Hear { sound, language, certain, engine, all_sound } => {
                    let expected = language
                        .as_deref()
                        .map_or(Expected::Unknown, if certain { Expected::Certain } else { Expected::Likely });
                    answer(&mut channel, self.listener.hear(&sound, expected, engine, all_sound))
                }
                SensesRequest::Detect(picture, models) => {
                    answer(&mut channel, self.ocr.detect(&picture, models == TextModels::TinyFirst))
                }
                SensesRequest::Recognise(lines, models) => {
                    let readings = lines.iter().map(|line| self.ocr.recognise(line, models == TextModels::TinyFirst));
                    answer(&mut channel, readings.collect::<Result<Vec<_>, _>>())
                }
            }?;
        }
    }
}

fn answer(channel: &mut Channel, result: Result<impl Serialize, SenseError>) -> io::Result<()> {
    channel.send(&result.map_err(Fault::from))
}
