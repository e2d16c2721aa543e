//! The calls into FFmpeg that `ffmpeg-next` does not wrap, or wraps differently for 5.1 and 7.1.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr;

use evidence::Size;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::format::context::Input;
use ffmpeg_next::packet::Ref;
use ffmpeg_next::software::scaling;
use ffmpeg_next::{Error, Packet, Rational, Stream, codec, color, ffi, frame};

fn checked(status: i32) -> Result<i32, Error> {
    if status < 0 { Err(Error::from(status)) } else { Ok(status) }
}

/// The short name of the format that a file's first bytes clearly announce.
pub fn announced_format(head: &[u8]) -> Option<String> {
    let mut padded = head.to_vec();
    padded.resize(head.len() + ffi::AVPROBE_PADDING_SIZE as usize, 0);
    let data = ffi::AVProbeData {
        filename: c"".as_ptr(),
        buf: padded.as_mut_ptr(),
        buf_size: head.len().try_into().ok()?,
        mime_type: ptr::null(),
    };
    let mut to_beat = ffi::AVPROBE_SCORE_MAX / 2;
    // SAFETY: the buffer outlives the call and has the zero padding it requires. A format and its name are static.
    unsafe {
        let format = ffi::av_probe_input_format2(&data, 1, &mut to_beat).as_ref()?;
        Some(CStr::from_ptr(format.name).to_string_lossy().into_owned())
    }
}

/// Makes the demuxer skip every stream but these.
pub fn read_only(input: &mut Input, wanted: &[usize]) {
    for index in 0..input.nb_streams() as usize {
        let discard =
            if wanted.contains(&index) { ffi::AVDiscard::AVDISCARD_DEFAULT } else { ffi::AVDiscard::AVDISCARD_ALL };
        if let Some(mut stream) = input.stream_mut(index) {
            // SAFETY: the stream belongs to `input`, which is borrowed exclusively.
            unsafe { (*stream.as_mut_ptr()).discard = discard };
        }
    }
}

/// The error with which reading the file's bytes failed, if it did.
pub fn read_failure(input: &Input) -> Option<Error> {
    // SAFETY: the context is open, and its byte reader lives as long as it does.
    let status = unsafe { (*input.as_ptr()).pb.as_ref() }?.error;
    checked(status).err().filter(|error| *error != Error::Eof)
}

/// Whether a packet was cut short, or is left out of playback by an edit list.
pub fn is_unplayed(packet: &Packet) -> bool {
    // SAFETY: the packet is alive.
    unsafe { (*packet.as_ptr()).flags & (ffi::AV_PKT_FLAG_DISCARD | ffi::AV_PKT_FLAG_CORRUPT) != 0 }
}

pub fn coded_size(stream: &Stream) -> Size {
    // SAFETY: a stream always has parameters, and they live as long as it does.
    let parameters = unsafe { &*(*stream.as_ptr()).codecpar };
    Size::new(parameters.width.unsigned_abs(), parameters.height.unsigned_abs())
}

pub fn is_progressive_in(stream: &Stream, pixels: Pixel) -> bool {
    use ffi::AVFieldOrder::{AV_FIELD_PROGRESSIVE, AV_FIELD_UNKNOWN};
    // SAFETY: a stream always has parameters, and they live as long as it does.
    let parameters = unsafe { &*(*stream.as_ptr()).codecpar };
    parameters.format == ffi::AVPixelFormat::from(pixels) as i32
        && matches!(parameters.field_order, AV_FIELD_PROGRESSIVE | AV_FIELD_UNKNOWN)
}

/// For a context that is not open yet.
pub fn attach_va_api(context: &mut codec::Context, device: &Path) -> Result<(), Error> {
    let device = CString::new(device.as_os_str().as_encoded_bytes()).or(Err(Error::InvalidData))?;
    let kind = ffi::AVHWDeviceType::AV_HWDEVICE_TYPE_VAAPI;
    // SAFETY: the context is alive and exclusively borrowed. It owns the reference that is put in it, and frees it.
    unsafe {
        let slot = &raw mut (*context.as_mut_ptr()).hw_device_ctx;
        checked(ffi::av_hwdevice_ctx_create(slot, kind, device.as_ptr(), ptr::null_mut(), 0)).map(drop)
    }
}

/// It fails for a frame that is not on a device.
pub fn download(frame: &frame::Video) -> Result<frame::Video, Error> {
    let mut fetched = frame::Video::empty();
    // SAFETY: both frames are alive, and the call gives the empty one its buffers.
    unsafe {
        if (*frame.as_ptr()).hw_frames_ctx.is_null() {
            return Err(Error::InvalidData);
        }
        checked(ffi::av_hwframe_transfer_data(fetched.as_mut_ptr(), frame.as_ptr(), 0))?;
    }
    copy_properties(frame, &mut fetched).map(|()| fetched)
}

/// Times, colours and flags.
pub fn copy_properties(from: &frame::Video, to: &mut frame::Video) -> Result<(), Error> {
    // SAFETY: both frames are alive.
    checked(unsafe { ffi::av_frame_copy_props(to.as_mut_ptr(), from.as_ptr()) }).map(drop)
}

#[cfg(test)]
pub fn delay(frame: &mut frame::Video, ticks: i64) {
    // SAFETY: the frame is alive and exclusively borrowed.
    unsafe { (*frame.as_mut_ptr()).best_effort_timestamp += ticks };
}

pub fn title(input: &Input) -> Option<String> {
    // SAFETY: the context is open, and its metadata lives as long as it does.
    unsafe { tag((*input.as_ptr()).metadata, c"title") }
}

pub fn stream_tag(stream: &Stream, name: &CStr) -> Option<String> {
    // SAFETY: the stream is alive, and its metadata lives as long as it does.
    unsafe { tag((*stream.as_ptr()).metadata, name) }
}

/// The tag's value, if it is in UTF-8. `ffmpeg-next` does not check that.
///
/// # Safety
/// `metadata` must be null or a live dictionary.
unsafe fn tag(metadata: *const ffi::AVDictionary, name: &CStr) -> Option<String> {
    // SAFETY: an entry's value is a C string that lives as long as the dictionary.
    unsafe {
        let entry = ffi::av_dict_get(metadata, name.as_ptr(), ptr::null(), 0).as_ref()?;
        CStr::from_ptr(entry.value).to_str().ok().map(str::to_owned)
    }
}

pub fn is_text_codec(id: codec::Id) -> bool {
    // SAFETY: descriptors are static.
    unsafe { ffi::avcodec_descriptor_get(id.into()).as_ref() }
        .is_some_and(|codec| codec.props & ffi::AV_CODEC_PROP_TEXT_SUB != 0)
}

/// The sample rate and the number of channels.
pub fn sound_format(stream: &Stream) -> (u32, u32) {
    // SAFETY: a stream always has parameters, and they live as long as it does.
    let parameters = unsafe { &*(*stream.as_ptr()).codecpar };
    (parameters.sample_rate.unsigned_abs(), parameters.ch_layout.nb_channels.unsigned_abs())
}

pub fn seek_timestamp(input: &mut Input, stream: usize, timestamp: i64) -> bool {
    // SAFETY: the context is open, and FFmpeg checks the stream's number.
    unsafe { ffi::av_seek_frame(input.as_mut_ptr(), stream as i32, timestamp, ffi::AVSEEK_FLAG_BACKWARD) >= 0 }
}

pub fn seek_byte(input: &mut Input, position: i64) -> bool {
    // SAFETY: the context is open.
    unsafe { ffi::av_seek_frame(input.as_mut_ptr(), -1, position, ffi::AVSEEK_FLAG_BYTE) >= 0 }
}

pub struct KeyFrame {
    pub timestamp: i64,
    pub position: i64,
}

/// The last key frame up to `timestamp` that the file's index knows.
pub fn indexed_key_frame(input: &mut Input, stream: usize, timestamp: i64) -> Option<KeyFrame> {
    let mut stream = input.stream_mut(stream)?;
    // SAFETY: the entry is read at once, before any other call could move the index.
    unsafe {
        let entry =
            ffi::avformat_index_get_entry_from_timestamp(stream.as_mut_ptr(), timestamp, ffi::AVSEEK_FLAG_BACKWARD);
        entry.as_ref().map(|entry| KeyFrame { timestamp: entry.timestamp, position: entry.pos })
    }
}

/// Whether the duration was written in the file, rather than guessed from its size or its last packets.
pub fn declares_duration(input: &Input) -> bool {
    // SAFETY: the context is open.
    unsafe {
        (*input.as_ptr()).duration_estimation_method == ffi::AVDurationEstimationMethod::AVFMT_DURATION_FROM_STREAM
    }
}

/// The shape of a pixel: the container's word if it has one, else the frame's.
pub fn pixel_aspect(input: &mut Input, stream: usize, frame: &mut frame::Video) -> Option<Rational> {
    // SAFETY: all three are alive and exclusively borrowed, and the call only reads them.
    unsafe {
        let stream = input.stream_mut(stream)?.as_mut_ptr();
        Some(ffi::av_guess_sample_aspect_ratio(input.as_mut_ptr(), stream, frame.as_mut_ptr()).into())
    }
}

pub fn set_source_colours(scaler: &mut scaling::Context, space: color::Space, full_range: bool) {
    let space: ffi::AVColorSpace = space.into();
    const UNITY: i32 = 1 << 16;
    // SAFETY: the scaler is alive, and the tables are static. Unknown spaces give the default table.
    unsafe {
        let table = ffi::sws_getCoefficients(space as i32);
        ffi::sws_setColorspaceDetails(scaler.as_mut_ptr(), table, full_range.into(), table, 1, 0, UNITY, UNITY);
    }
}

/// Converts sound of one layout, format and rate to left and right pairs of floats.
pub struct Resampler {
    context: *mut ffi::SwrContext,
    source: (i32, i32, i32),
}

impl Resampler {
    fn source(frame: &frame::Audio) -> (i32, i32, i32) {
        // SAFETY: the frame is alive.
        let frame = unsafe { &*frame.as_ptr() };
        (frame.ch_layout.nb_channels, frame.format, frame.sample_rate)
    }

    pub fn new(frame: &frame::Audio, rate: i32) -> Result<Self, Error> {
        let mut resampler = Self { context: ptr::null_mut(), source: Self::source(frame) };
        // SAFETY: a zeroed layout is the documented empty one, and default layouts own no memory. The frame's
        // layout is only borrowed for the call, which copies it. `Drop` frees the context on every path.
        unsafe {
            let (mut stereo, mut layout) = (std::mem::zeroed(), (*frame.as_ptr()).ch_layout);
            ffi::av_channel_layout_default(&mut stereo, 2);
            if layout.order != ffi::AVChannelOrder::AV_CHANNEL_ORDER_NATIVE {
                ffi::av_channel_layout_default(&mut layout, layout.nb_channels);
            }
            checked(ffi::swr_alloc_set_opts2(
                &mut resampler.context,
                &raw mut stereo,
                ffi::AVSampleFormat::AV_SAMPLE_FMT_FLT,
                rate,
                &raw mut layout,
                frame.format().into(),
                resampler.source.2,
                0,
                ptr::null_mut(),
            ))?;
            if layout.nb_channels == 1 || layout.order != ffi::AVChannelOrder::AV_CHANNEL_ORDER_NATIVE {
                // FFmpeg would lower a single channel by 3 dB. Of more than any standard layout has, all count alike.
                let weights = vec![1.0 / f64::from(layout.nb_channels); layout.nb_channels as usize * 2];
                checked(ffi::swr_set_matrix(resampler.context, weights.as_ptr(), layout.nb_channels))?;
            }
            checked(ffi::swr_init(resampler.context))?;
        }
        Ok(resampler)
    }

    pub fn accepts(&self, frame: &frame::Audio) -> bool {
        self.source == Self::source(frame)
    }

    /// Without a frame, gives out what it still holds.
    pub fn convert(&mut self, frame: Option<&frame::Audio>) -> Result<Vec<[f32; 2]>, Error> {
        if frame.is_some_and(|frame| !self.accepts(frame)) {
            return Err(Error::InputChanged);
        }
        let count = frame.map_or(0, |frame| frame.samples() as i32);
        // SAFETY: the frame has the channels and format that the context was made for, and `pairs` has the room
        // that the call is told of.
        unsafe {
            let room = checked(ffi::swr_get_out_samples(self.context, count))?;
            let mut pairs = vec![[0.0f32; 2]; room as usize];
            let planes = frame.map_or(ptr::null_mut(), |frame| (*frame.as_ptr()).extended_data.cast::<*const u8>());
            let mut output = [pairs.as_mut_ptr().cast::<u8>()];
            let made = checked(ffi::swr_convert(self.context, output.as_mut_ptr(), room, planes, count))?;
            pairs.truncate(made as usize);
            Ok(pairs)
        }
    }
}

impl Drop for Resampler {
    fn drop(&mut self) {
        // SAFETY: the context is ours, or null, which is allowed.
        unsafe { ffi::swr_free(&mut self.context) };
    }
}
