//! Motion-adaptive deinterlacing. FFmpeg's own filters would bring in libavfilter, and some 30 libraries with it.

use ffmpeg_next::frame;

/// A pixel that changed by less since the last frame is only noise.
const STILL: u8 = 10;

/// Keeps the first field. The second stays where the picture is still, so that print keeps its full resolution,
/// and is filled in from the first where it moves. Both frames are planar, with eight bits, and of one size.
pub fn deinterlace(frame: &mut frame::Video, previous: Option<&frame::Video>, top_first: bool) {
    for plane in 0..frame.planes() {
        let (width, height, stride) =
            (frame.plane_width(plane) as usize, frame.plane_height(plane) as usize, frame.stride(plane));
        let before = previous.map(|previous| previous.data(plane));
        let now = frame.data_mut(plane);
        for y in (usize::from(top_first)..height).step_by(2).filter(|_| height > 1) {
            let above = if y == 0 { 1 } else { y - 1 };
            let below = if y + 1 == height { above } else { y + 1 };
            for x in 0..width {
                let [above, here, below] = [above, y, below].map(|row| row * stride + x);
                if before
                    .is_none_or(|before| [above, here, below].iter().any(|&at| now[at].abs_diff(before[at]) > STILL))
                {
                    now[here] = now[above].midpoint(now[below]);
                }
            }
        }
    }
}
