//! Contact sheets: numbered frames, each with its true time under it, where the label hides nothing.

use evidence::asked::Quality;
use evidence::signal::{Rgb, Still};
use evidence::{Fault, Size};
use image::{RgbImage, imageops};
use jpeg_encoder::{ColorType, Encoder};

use crate::text::Pen;

const LABEL_HEIGHT: u32 = 20;
const LABEL_WIDTH: u32 = 110;
const GAP: u32 = 4;
const GROUND: image::Rgb<u8> = image::Rgb([24, 24, 28]);
/// Hosts shrink a picture with a longer side.
const LONGEST_UNSHRUNK: u32 = 1568;
/// With more, a reply would pass 1 MB, in base64.
const MOST_BYTES: usize = 680_000;

/// The room that one picture may take.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    largest: Size,
    area: u64,
    most_frames: usize,
    most_bytes: usize,
}

impl Page {
    /// For an analysis. With more frames, ordinary slide text stops being readable, so a reply may hold two.
    pub const SHEET: Self =
        Self { largest: Size::new(1440, 900), area: u64::MAX, most_frames: 24, most_bytes: MOST_BYTES / 2 };

    pub fn of(quality: Quality) -> Self {
        let side: u32 = match quality {
            Quality::Low => 512,
            Quality::Medium => 1024,
            Quality::High => 1536,
            Quality::Max => 2048,
        };
        let longest = if quality == Quality::Max { side * 2 } else { LONGEST_UNSHRUNK.min(side * 3 / 2) };
        Self {
            largest: Size::new(longest, longest),
            area: u64::from(side * side),
            most_frames: usize::MAX,
            most_bytes: MOST_BYTES,
        }
    }

    /// The size at which it shows a single frame.
    pub fn fit(self, frame: Size) -> Size {
        self.largest_cell(frame, |cell| cell)
    }

    /// The largest size of a frame, but no larger than it is, with which the picture that `whole` measures fits.
    fn largest_cell(self, frame: Size, whole: impl Fn(Size) -> Size) -> Size {
        let longest = frame.width.max(frame.height).max(1);
        let cell = |side: u32| frame.scaled(side as f32 / longest as f32);
        let fits = |&side: &u32| {
            let size = whole(cell(side));
            size.width <= self.largest.width && size.height <= self.largest.height && size.area() <= self.area
        };
        cell(Vec::from_iter(1..=longest).partition_point(fits) as u32)
    }

    pub fn jpeg(self, picture: &Rgb) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        for quality in [82, 70, 50, 25, 10, 3] {
            bytes.clear();
            Encoder::new(&mut bytes, quality)
                .encode(&picture.bytes, picture.size.width as u16, picture.size.height as u16, ColorType::Rgb)
                .map_err(crate::undrawn)?;
            if bytes.len() <= self.most_bytes {
                break;
            }
        }
        Ok(bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Frames are to be scaled to fit in this.
    pub cell: Size,
    pub columns: u32,
    per_page: usize,
    page: Page,
}

fn pitch(cell: Size) -> Size {
    Size::new(cell.width.max(LABEL_WIDTH) + GAP, cell.height + LABEL_HEIGHT)
}

impl Layout {
    /// The grid that shows `count` frames largest and with the fewest empty cells, and of those the squarest.
    pub fn new(page: Page, frame: Size, count: usize) -> Self {
        let per_page = count.max(1).div_ceil(count.max(1).div_ceil(page.most_frames));
        let whole = |columns: u32, cell: Size| {
            Size::new(pitch(cell).width * columns, pitch(cell).height * (per_page as u32).div_ceil(columns))
        };
        let layout = |columns: u32| Self {
            cell: page.largest_cell(frame, |cell| whole(columns, cell)),
            columns,
            per_page,
            page,
        };
        let merit = |layout: &Self| {
            let (cells, size) =
                (per_page.next_multiple_of(layout.columns as usize), whole(layout.columns, layout.cell));
            let oblong = (size.width as f32 / size.height as f32 / 1.3).ln().abs();
            layout.cell.area() as f32 / cells as f32 * (1.0 - 0.03 * oblong)
        };
        (1..=per_page as u32).map(layout).max_by(|a, b| merit(a).total_cmp(&merit(b))).unwrap_or(layout(1))
    }

    /// The pages, as JPEG.
    pub fn render(self, stills: Vec<Still>) -> Result<Vec<Vec<u8>>, Fault> {
        let (pitch, pen) = (pitch(self.cell), Pen::new(LABEL_HEIGHT - 3));
        let (mut stills, mut pages) = (stills.into_iter().enumerate(), Vec::new());
        while stills.len() > 0 {
            let count = stills.len().min(self.per_page) as u32;
            let size = Size::new(pitch.width * self.columns.min(count), pitch.height * count.div_ceil(self.columns));
            let mut page = RgbImage::from_pixel(size.width, size.height, GROUND);
            for (place, (index, Still { at, picture })) in (0..count).zip(&mut stills) {
                let (left, top) = (place % self.columns * pitch.width + GAP / 2, place / self.columns * pitch.height);
                let frame =
                    RgbImage::from_raw(picture.size.width, picture.size.height, picture.bytes).unwrap_or_default();
                let inset = Size::new(
                    self.cell.width.saturating_sub(frame.width()) / 2,
                    self.cell.height.saturating_sub(frame.height()) / 2,
                );
                imageops::replace(&mut page, &frame, (left + inset.width).into(), (top + inset.height).into());
                pen.write(left + 2, top + self.cell.height + 1, &format!("#{}  {at:.1}", index + 1), |x, y, ink| {
                    if let Some(pixel) = page.get_pixel_mut_checked(x, y) {
                        pixel.0 = pixel.0.map(|level| level.max((ink * 255.0) as u8));
                    }
                });
            }
            pages.push(self.page.jpeg(&Rgb { size, bytes: page.into_raw() })?);
        }
        Ok(pages)
    }

    /// One frame of a page that this layout has rendered, as JPEG.
    pub fn cut_out(self, page: &[u8], place: usize) -> Result<Vec<u8>, Fault> {
        let (page, pitch, place) =
            (image::load_from_memory(page).map_err(crate::undrawn)?, pitch(self.cell), place as u32);
        let (left, top) = (place % self.columns * pitch.width + GAP / 2, place / self.columns * pitch.height);
        let frame = imageops::crop_imm(&page.into_rgb8(), left, top, self.cell.width, self.cell.height).to_image();
        self.page.jpeg(&Rgb { size: Size::new(frame.width(), frame.height()), bytes: frame.into_raw() })
    }
}

#[cfg(test)]
mod tests {
    use evidence::Time;

    use super::*;

    #[test]
    fn cells_keep_the_frames_shape_and_stay_readable() {
        for count in [12, 24, 48] {
            let (wide, tall) = (
                Layout::new(Page::SHEET, Size::new(1920, 1080), count).cell,
                Layout::new(Page::SHEET, Size::new(1080, 1920), count).cell,
            );
            assert!(wide.width >= 256 && (wide.width * 9).abs_diff(wide.height * 16) <= 16, "{wide:?}");
            assert!(tall.height >= 256 && (tall.height * 9).abs_diff(tall.width * 16) <= 16, "{tall:?}");
        }
    }

    #[test]
    fn four_strips_stand_one_above_another_with_no_empty_cell() {
        assert_eq!(Layout::new(Page::SHEET, Size::new(1280, 110), 4).columns, 1);
    }

    #[test]
    fn every_count_and_shape_keeps_to_its_quality_and_is_never_enlarged_or_stretched() {
        for (quality, side) in
            [(Quality::Low, 512), (Quality::Medium, 1024), (Quality::High, 1536), (Quality::Max, 2048)]
        {
            for frame in
                [(3840, 2160), (1080, 1920), (7680, 200), (64, 64)].map(|(width, height)| Size::new(width, height))
            {
                for count in 2..=30 {
                    let Layout { cell, columns, .. } = Layout::new(Page::of(quality), frame, count);
                    let page =
                        Size::new(pitch(cell).width * columns, pitch(cell).height * (count as u32).div_ceil(columns));
                    assert!(
                        page.area() <= side * side && (page.width.max(page.height) <= 1568 || quality == Quality::Max)
                    );
                    assert!(cell.width <= frame.width && cell.width.max(cell.height) >= 40, "{cell:?}");
                    assert!(
                        (cell.width * frame.height).abs_diff(cell.height * frame.width)
                            <= frame.width.max(frame.height)
                    );
                }
            }
        }
    }

    #[test]
    fn pages_of_pure_noise_still_fit_the_hosts_limits() {
        let layout = Layout::new(Page::SHEET, Size::new(1280, 720), 48);
        let noise = (0..layout.cell.area() * 3)
            .map(|index| (index.wrapping_mul(index).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8);
        let still = Still { at: Time::ZERO, picture: Rgb { size: layout.cell, bytes: noise.collect() } };
        let pages = layout.render(vec![still; 48]).unwrap();
        assert_eq!(pages.len(), 2);
        for page in pages {
            let decoded = image::load_from_memory(&page).unwrap();
            assert!(page.len() <= MOST_BYTES / 2 && decoded.width() <= 1440 && decoded.height() <= 900);
        }
    }
}
