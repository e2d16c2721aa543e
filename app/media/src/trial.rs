//! Holds a hardware decoder against software, on a sample.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use evidence::{Code, Depth, Fault, Probe, Time};

use crate::{Demuxer, Developer, Hardware, Pictures, Wanted};

/// Its time as a share of software's, if it gives each frame exactly and at the same time.
pub fn try_hardware(demuxer: &mut Demuxer, hardware: Arc<dyn Hardware>) -> Result<f32, Fault> {
    let every_frame = Wanted::Every(Time::ms(1));
    let (expected, found) = (digest(demuxer, &every_frame, None)?.0, digest(demuxer, &every_frame, Some(&hardware))?.0);
    if expected.is_empty() || expected != found {
        let right = expected.iter().filter(|frame| found.contains(frame)).count();
        let why = format!("Of {} frames, it gave {right} as software does.", expected.len());
        return Err(Code::ProcessingFailed.because(why));
    }
    // Software leaves out more of the frames that nobody looks at than a device may.
    let as_watched = Depth::Standard.look_interval().map_or(every_frame, Wanted::Every);
    let (software, device) = (digest(demuxer, &as_watched, None)?.1, digest(demuxer, &as_watched, Some(&hardware))?.1);
    Ok(device.div_duration_f32(software))
}

/// Each frame's time and a hash of its pixels; and how long decoding took, from the second frame on.
fn digest(
    demuxer: &mut Demuxer,
    wanted: &Wanted,
    hardware: Option<&Arc<dyn Hardware>>,
) -> Result<(Vec<(Time, u64)>, Duration), Fault> {
    let mut pictures = Pictures::new(demuxer, wanted.clone(), 1)?;
    hardware.into_iter().try_for_each(|hardware| pictures.accelerate(demuxer, |_| Some(hardware.clone())))?;
    pictures.seek(demuxer, Time::ZERO)?;
    let (mut frames, mut took, mut began) = (Vec::new(), Duration::ZERO, Instant::now());
    let mut developer = Developer::default();
    while pictures.advance(demuxer, Probe::LONGEST)? {
        took += if frames.is_empty() { Duration::ZERO } else { began.elapsed() };
        let mut hasher = DefaultHasher::new();
        developer.planes(&pictures)?.iter().for_each(|plane| plane.bytes.hash(&mut hasher));
        frames.extend(pictures.current().map(|frame| (frame.at, hasher.finish())));
        began = Instant::now();
    }
    match hardware {
        Some(_) if !pictures.is_accelerated() => Err(Code::ProcessingFailed.because("It could not decode the sample.")),
        _ => Ok((frames, took)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use evidence::decoding::{Accelerator, Coding};
    use ffmpeg_next::format::Pixel;
    use ffmpeg_next::software::scaling::{Context, Flags};
    use ffmpeg_next::{Codec, Error, codec, decoder, frame};

    use super::*;
    use crate::{Source, ffi};

    /// Software that hands out frames as a device does, until it goes wrong at one of them.
    struct Imitation {
        frames_left: AtomicUsize,
        goes_wrong: fn(frame::Video) -> crate::Result<frame::Video>,
    }

    impl Hardware for Imitation {
        fn prepare(&self, _: Coding, context: &mut codec::Context) -> crate::Result<Codec> {
            Ok(decoder::find(context.id()).unwrap())
        }

        fn fetch(&self, frame: frame::Video) -> crate::Result<frame::Video> {
            let interleaved = if frame.format() == Pixel::YUV420P { Pixel::NV12 } else { Pixel::P010LE };
            let (width, height, mut fetched) = (frame.width(), frame.height(), frame::Video::empty());
            Context::get(frame.format(), width, height, interleaved, width, height, Flags::POINT)?
                .run(&frame, &mut fetched)?;
            ffi::copy_properties(&frame, &mut fetched)?;
            if self.frames_left.fetch_sub(1, Relaxed) == 0 { (self.goes_wrong)(fetched) } else { Ok(fetched) }
        }
    }

    fn imitation(good_frames: usize, goes_wrong: fn(frame::Video) -> crate::Result<frame::Video>) -> Arc<dyn Hardware> {
        Arc::new(Imitation { frames_left: good_frames.into(), goes_wrong })
    }

    fn breaks(_: frame::Video) -> crate::Result<frame::Video> {
        Err(Error::External.into())
    }

    fn sample(coding: Coding, frames: usize) -> Demuxer {
        let file = tempfile::tempfile().unwrap();
        crate::write_sample(file.try_clone().unwrap(), coding, frames, |_, _, _| {}).unwrap();
        Demuxer::open(Source::new(file, Vec::new())).unwrap()
    }

    #[test]
    fn a_right_decoder_passes_in_every_coding() {
        for &coding in Coding::ALL {
            let tried = try_hardware(&mut sample(coding, 6), imitation(usize::MAX, breaks));
            assert!(tried.is_ok(), "{coding}: {tried:?}");
        }
    }

    #[test]
    fn a_decoder_that_gets_a_pixel_or_a_time_wrong_or_fails_or_is_not_there_is_caught() {
        let mut sample = sample(Coding::H264, 12);
        let wrong_pixel = |mut frame: frame::Video| {
            frame.data_mut(1)[99] ^= 1;
            Ok(frame)
        };
        let wrong_time = |mut frame: frame::Video| {
            ffi::delay(&mut frame, 200);
            Ok(frame)
        };
        let mut why = |hardware| try_hardware(&mut sample, hardware).unwrap_err().message;
        assert_eq!(why(imitation(7, wrong_pixel)), "Of 12 frames, it gave 11 as software does.");
        assert_eq!(why(imitation(7, wrong_time)), "Of 12 frames, it gave 11 as software does.");
        assert_eq!(why(imitation(7, breaks)), "It could not decode the sample.");
        let not_a_device = tempfile::NamedTempFile::new().unwrap();
        assert!(why(Arc::new(Accelerator::VaApi(not_a_device.path().into()))).starts_with("Decoding failed"));
    }

    #[test]
    fn software_takes_over_at_any_frame_and_none_is_lost_or_given_twice() {
        let mut sample = sample(Coding::H264, 60);
        for interval in [1, 200] {
            let mut frames = |hardware: Option<Arc<dyn Hardware>>| {
                let mut pictures = Pictures::new(&sample, Wanted::Every(Time::ms(interval)), 1).unwrap();
                pictures.accelerate(&sample, |_| hardware.clone()).unwrap();
                assert_eq!(pictures.is_accelerated(), hardware.is_some());
                pictures.seek(&mut sample, Time::ZERO).unwrap();
                let mut frames = Vec::new();
                while pictures.advance(&mut sample, Probe::LONGEST).unwrap() {
                    let [brightness, ..] = Developer::default().planes(&pictures).unwrap();
                    frames.push((pictures.current().unwrap().at, brightness.bytes));
                }
                assert!(
                    !pictures.is_accelerated()
                        && pictures.damage(evidence::Span::new(Time::ZERO, Probe::LONGEST)).is_empty()
                );
                frames
            };
            let expected = frames(None);
            for good_frames in [0, 1, 17, 25, 26, expected.len() - 1] {
                assert!(frames(Some(imitation(good_frames, breaks))) == expected, "{interval} ms, after {good_frames}");
            }
        }
    }
}
