//! Finds the quickest way to run on this machine, by timing the real workers on a made-up clip.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use evidence::decoding::{Acceleration, Accelerator, Coding};
use evidence::engines::Routing;
use evidence::screen::{Pass, Seen};
use evidence::signal::Sound;
use evidence::speech::Heard;
use evidence::{Code, Depth, Fault, Size, Span, Tile, Time};
use models::{Form, Kit, Model};
use serde::{Deserialize, Serialize};
use sources::Check;
use wire::{DecoderRequest, Errand, SensesRequest, TextModels};

use super::Stock;
use crate::lane::{Connections, Lane, ask_senses};
use crate::workers::{Input, Worker, errand};
use crate::{Result, machine};

const FILE: &str = "tuning.json";
/// More pieces than a tile has.
pub const LARGEST_BATCH: usize = 16;
/// Nothing is begun that looks like ending later than this.
const LONGEST: Duration = Duration::from_secs(50);
/// Timings this close are noise, and the usual choice stands.
const LEAST_GAIN: f32 = 0.04;
/// A device that saves less than a tenth of the time is not worth its risk.
const DEAREST_DECODER: f32 = 0.9;
const CLIP: Time = Time::secs(10);
const FRAMES_A_SECOND: usize = 25;
const SPEECH_MODELS: [Model; 2] = [Model::MoonshineBase, Model::WhisperBase];

/// With its time as a share of software's, or why it failed.
type TriedDecoder = (Accelerator, Coding, std::result::Result<f32, String>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuning {
    machine: String,
    /// The budget that `lanes` and `speed` hold for.
    pub threads: usize,
    pub lanes: usize,
    pub batch: usize,
    pub form: Form,
    /// Seconds of video in a second: 720p with English speech and subtitles, at standard depth with Moonshine.
    pub speed: f32,
    pub decoders: Vec<TriedDecoder>,
}

impl Tuning {
    pub fn acceleration(&self) -> Acceleration {
        let mut passed = Vec::from_iter(
            self.decoders.iter().filter_map(|(device, coding, tried)| Some((*tried.as_ref().ok()?, *coding, device))),
        );
        // The cheapest goes in last, and stays.
        passed.sort_by(|a, b| b.0.total_cmp(&a.0));
        passed
            .into_iter()
            .filter(|(cost, ..)| *cost <= DEAREST_DECODER)
            .map(|(_, coding, device)| (coding, device.clone()))
            .collect()
    }

    /// A device that stays off is no fault, since software does its work.
    pub fn checks(&self) -> Vec<Check> {
        let Self { threads, lanes, batch, form, speed, .. } = self;
        let summary = format!(
            "expect {speed:.0}x real time at 720p; {threads} threads in {lanes} lanes, batches of {batch}, {form} weights"
        );
        let decoder = |(device, coding, tried): &TriedDecoder| {
            let name = format!("{coding} by {device}");
            match tried {
                Ok(cost) if *cost <= DEAREST_DECODER => {
                    Check::new(name, Ok(Some(format!("exact, in {:.0}% of software's time", cost * 100.0))))
                }
                Ok(cost) => Check::skipped(name, format!("off: it takes {:.0}% of software's time", cost * 100.0)),
                Err(why) => Check::skipped(name, format!("off: {why}")),
            }
        };
        std::iter::once(Check::new("tuning", Ok(Some(summary)))).chain(self.decoders.iter().map(decoder)).collect()
    }
}

struct Bench<'a> {
    stock: &'a Stock,
    began: Instant,
    /// How long the last measurement took, with its loading.
    last: Cell<Duration>,
    is_disturbed: &'a (dyn Fn() -> bool + Sync),
}

fn machine_now() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{}, {cores} cores, {} GB", *machine::PROCESSOR, machine::MEMORY.div_ceil(1_000_000_000))
}

impl Stock {
    /// None if it was made on other hardware.
    pub fn tuning(&self) -> Option<Tuning> {
        let tuning: Tuning = serde_json::from_slice(&fs::read(self.settings.models.join(FILE)).ok()?).ok()?;
        (tuning.machine == machine_now()).then_some(tuning)
    }

    /// Whether the hardware is new, and the machine is free and has the models to measure with.
    pub(crate) fn is_due_for_tuning(&self) -> bool {
        let has_tried = |tuning: Tuning| {
            machine::accelerators().iter().all(|device| tuning.decoders.iter().any(|(tried, ..)| tried == device))
        };
        !self.tuning().is_some_and(has_tried)
            && Model::all().all(|model| {
                !self.folder.is_locked(model) && (model.entry().need > models::Need::Always || self.folder.has(model))
            })
    }

    /// Other work would spoil the timings, so it gives up once `is_disturbed`.
    pub fn tune(&self, is_disturbed: &(dyn Fn() -> bool + Sync)) -> Result<Tuning> {
        for model in [Model::SileroVad, Model::OcrSmall].into_iter().chain(SPEECH_MODELS) {
            self.fetch(model, &|_| {}).and_then(|()| self.check(model))?;
        }
        let bench = Bench { stock: self, began: Instant::now(), last: Cell::default(), is_disturbed };
        let (threads, decoders) = (self.settings.threads, bench.try_decoders()?);
        let mut kit = Kit { lanes: threads, helpers: 0, batch: LARGEST_BATCH, ..self.kit() };
        kit.models.retain(|model, _| model.engine().is_none() || SPEECH_MODELS.contains(model));
        let form = kit.models[&SPEECH_MODELS[0]];
        let mut tuning = Tuning {
            machine: machine_now(),
            threads,
            lanes: threads,
            batch: LARGEST_BATCH,
            form,
            speed: 0.0,
            decoders,
        };

        let clip = bench.sample(Coding::H264, CLIP.as_secs_f64() as usize * FRAMES_A_SECOND)?;
        let splits = [threads, threads * 3 / 4, threads / 2].map(|lanes| Kit {
            lanes: lanes.max(1),
            helpers: threads - lanes.max(1),
            ..kit.clone()
        });
        let (split, took) = bench.quickest(&splits, |kit| bench.time_both(kit, &clip, tuning.acceleration()))?;
        (tuning.lanes, tuning.speed) =
            (split.lanes, (Tile::LENGTH.as_secs_f64() * threads as f64 / took.as_secs_f64()) as f32);

        let batches = [LARGEST_BATCH, 2, 1].map(|batch| Kit { batch, lanes: 1, ..kit.clone() });
        if bench.has_time() {
            tuning.batch = bench.quickest(&batches, |kit| bench.time_speech(kit))?.0.batch;
        }
        if bench.has_time() && form != Form::Float {
            tuning.form = bench.quickest_form(Kit { batch: tuning.batch, lanes: 1, ..kit }, form)?;
        }
        bench.carry_on()?;
        disk::replace(&self.settings.models.join(FILE), serde_json::json!(tuning).to_string().as_bytes())?;
        Model::all()
            .filter(|model| model.engine().is_some() && tuning.form != form)
            .for_each(|model| self.forget_verdict(model));
        Ok(tuning)
    }
}

impl Bench<'_> {
    fn has_time(&self) -> bool {
        self.began.elapsed() + self.last.get() * 2 < LONGEST
    }

    fn carry_on(&self) -> Result<()> {
        if (self.is_disturbed)() { Err(Code::Cancelled.because("Tuning gave way to a job.")) } else { Ok(()) }
    }

    fn sample(&self, coding: Coding, frames: usize) -> Result<Input> {
        let file: File = tempfile::tempfile().map_err(Fault::unwritable(&std::env::temp_dir()))?;
        errand(&Errand::WriteSample { coding, frames }, Some(&file))?.finish()?;
        Ok(Input::File(Arc::new(file)))
    }

    fn try_decoders(&self) -> Result<Vec<TriedDecoder>> {
        let (mut samples, mut tried) = (BTreeMap::new(), Vec::new());
        let (senses, devices) = (Worker::senses(&self.stock.settings, Kit::of([])), machine::accelerators());
        for &coding in Coding::ALL {
            for device in &devices {
                self.carry_on()?;
                let mut attempt = || {
                    if self.began.elapsed() > LONGEST / 2 {
                        return Err(Code::ResourceLimit.because("There was no time left to try it."));
                    }
                    let sample = match samples.entry(coding) {
                        Entry::Occupied(made) => made.into_mut(),
                        Entry::Vacant(none) => none.insert(self.sample(coding, FRAMES_A_SECOND)?),
                    };
                    let decoder = Worker::accelerated_decoder(sample.clone(), [(coding, device.clone())].into())
                        .impatient(LONGEST / 4);
                    Lane { decoder: &decoder, senses: &senses, connections: &mut Connections::default() }
                        .decode(&DecoderRequest::TryHardware)
                };
                tried.push((device.clone(), coding, attempt().map_err(|fault| fault.message)));
            }
        }
        Ok(tried)
    }

    /// The first is the usual one. The others are timed for as long as there is time.
    fn quickest(&self, kits: &[Kit], time: impl Fn(&Kit) -> Result<Duration>) -> Result<(Kit, Duration)> {
        let measure = |kit: &Kit| {
            let began = self.carry_on().map(|()| Instant::now())?;
            time(kit).inspect(|_| self.last.set(began.elapsed()))
        };
        let mut best = (kits[0].clone(), measure(&kits[0])?);
        for pair in kits.windows(2).filter(|pair| pair[0] != pair[1]).take_while(|_| self.has_time()) {
            let took = measure(&pair[1])?;
            if took < best.1.mul_f32(1.0 - LEAST_GAIN) {
                best = (pair[1].clone(), took);
            }
        }
        Ok(best)
    }

    /// Only a form that passes the self-check is timed. The rewrites made for this are removed again.
    fn quickest_form(&self, kit: Kit, usual: Form) -> Result<Form> {
        let (stock, timed) = (self.stock, SPEECH_MODELS[0]);
        let _lock = stock.folder.lock(timed);
        let others = Form::for_this_processor()
            .iter()
            .filter(|&&form| form != usual && stock.try_form(timed, form, false) == Ok(Ok(())));
        let with = |&form: &Form| Kit {
            models: kit.models.clone().into_iter().chain([(timed, form)]).collect(),
            ..kit.clone()
        };
        let kits = Vec::from_iter([usual].iter().chain(others).map(with));
        let best = if kits.len() > 1 {
            self.quickest(&kits, |kit| self.time_speech(kit)).map(|(kit, _)| kit.models[&timed])
        } else {
            Ok(usual)
        };
        let _ = stock.folder.remove_rewrites(timed, Some(usual));
        best
    }

    /// The better of two tries, of which the first also loads the models.
    fn time_speech(&self, kit: &Kit) -> Result<Duration> {
        let (senses, mut connection) = (Worker::senses(&self.stock.settings, kit.clone()), None);
        let request = hearing(ask_senses(&senses, &mut connection, &SensesRequest::Sample(Tile::LENGTH))?);
        let mut time = || {
            let began = Instant::now();
            ask_senses::<Heard>(&senses, &mut connection, &request).map(|_| began.elapsed())
        };
        Ok(time()?.min(time()?))
    }

    /// A tile of sound and of picture for each thread, once the models are warm.
    fn time_both(&self, kit: &Kit, clip: &Input, acceleration: Acceleration) -> Result<Duration> {
        let (senses, threads) = (Worker::senses(&self.stock.settings, kit.clone()), self.stock.settings.threads);
        let (decoder, is_disturbed) = (Worker::accelerated_decoder(clip.clone(), acceleration), self.is_disturbed);
        let run = |sound: Time, picture: Time, watches: usize| {
            let (hear, next) =
                (hearing(ask_senses(&senses, &mut None, &SensesRequest::Sample(sound))?), AtomicUsize::new(0));
            let pass = Depth::Standard.look_interval().map_or(Pass::Subtitles, Pass::Everything);
            let (span, size) = (Span::new(Time::ZERO, picture), Size::new(1280, 720));
            let watch = DecoderRequest::Watch { span, lead: Time::ZERO, pass, size, models: TextModels::TinyFirst };
            let work = || {
                let mut lane = Lane { decoder: &decoder, senses: &senses, connections: &mut Connections::default() };
                let tasks = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                tasks.take_while(|&task| task < threads * (1 + watches) && !is_disturbed()).try_for_each(|task| {
                    match task % (1 + watches) {
                        0 => lane.sense::<Heard>(&hear).map(drop),
                        _ => lane.decode::<Seen>(&watch).map(drop),
                    }
                })
            };
            let began = Instant::now();
            std::thread::scope(|scope| {
                let lanes = Vec::from_iter((0..kit.lanes).map(|_| scope.spawn(work)));
                lanes
                    .into_iter()
                    .try_for_each(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
            .map(|()| began.elapsed())
        };
        run(Time::secs(3), Time::ms(400), 1)?;
        run(Tile::LENGTH, CLIP, (Tile::LENGTH.as_ms() / CLIP.as_ms()) as usize)
    }
}

fn hearing(sound: Sound) -> SensesRequest {
    let routing = Routing { depth: Depth::Quick, fixed: None };
    SensesRequest::Hear { sound, language: Some("en".into()), certain: false, routing, all_sound: false }
}
