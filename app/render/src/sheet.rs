//! Contact sheets: numbered frames, each with its true time under it, where the label hides nothing.

use evidence::Size;
use evidence::signal::Still;
use image::codecs::jpeg::JpegEncoder;
use image::{ImageResult, RgbImage, imageops};

/// Hosts shrink larger pictures.
const PAGE: Size = Size::new(1440, 900);
/// With more on a page, ordinary slide text stops being readable.
const MOST_ON_A_PAGE: usize = 24;
const LABEL_HEIGHT: u32 = 20;
const LABEL_WIDTH: u32 = 110;
const GAP: u32 = 4;
const GROUND: image::Rgb<u8> = image::Rgb([24, 24, 28]);
/// Two pages must fit in a reply of 1 MB, in base64.
const MOST_BYTES: usize = 340_000;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Frames are to be scaled to fit in this.
    pub cell: Size,
    columns: u32,
    per_page: usize,
}

impl Layout {
    /// The grid that shows `count` frames largest and with the fewest empty cells, without enlarging them.
    pub fn new(frame: Size, count: usize) -> Self {
        let per_page = count.max(1).div_ceil(count.max(1).div_ceil(MOST_ON_A_PAGE));
        let layout = |columns: u32| {
            let rows = (per_page as u32).div_ceil(columns);
            let room = Size::new(PAGE.width / columns - GAP, (PAGE.height / rows).saturating_sub(LABEL_HEIGHT));
            Self { cell: frame.within(room), columns, per_page }
        };
        let layouts = (1..=(per_page as u32).min(PAGE.width / (LABEL_WIDTH + GAP))).map(layout);
        let cells = |layout: &Self| (per_page as u64).next_multiple_of(layout.columns.into());
        layouts.max_by_key(|layout| (layout.cell.area() * 1000 / cells(layout), layout.columns)).unwrap_or(layout(1))
    }

    /// The pages, as JPEG.
    pub fn render(self, stills: Vec<Still>) -> ImageResult<Vec<Vec<u8>>> {
        let pitch = Size::new(self.cell.width.max(LABEL_WIDTH) + GAP, self.cell.height + LABEL_HEIGHT);
        let (mut stills, mut pages) = (stills.into_iter().enumerate(), Vec::new());
        while stills.len() > 0 {
            let count = stills.len().min(self.per_page) as u32;
            let mut page = RgbImage::from_pixel(
                pitch.width * self.columns.min(count),
                pitch.height * count.div_ceil(self.columns),
                GROUND,
            );
            for (place, (index, Still { at, picture })) in (0..count).zip(&mut stills) {
                let (left, top) = (place % self.columns * pitch.width + GAP / 2, place / self.columns * pitch.height);
                let frame =
                    RgbImage::from_raw(picture.size.width, picture.size.height, picture.bytes).unwrap_or_default();
                let inset = Size::new(
                    self.cell.width.saturating_sub(frame.width()) / 2,
                    self.cell.height.saturating_sub(frame.height()) / 2,
                );
                imageops::replace(&mut page, &frame, (left + inset.width).into(), (top + inset.height).into());
                crate::text::write(
                    &mut page,
                    left + 2,
                    top + self.cell.height + 1,
                    LABEL_HEIGHT - 3,
                    &format!("#{}  {at:.1}", index + 1),
                );
            }
            pages.push(jpeg(&page)?);
        }
        Ok(pages)
    }
}

fn jpeg(page: &RgbImage) -> ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    for quality in [82, 70, 50, 25, 10] {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(page)?;
        if bytes.len() <= MOST_BYTES {
            break;
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use evidence::Time;
    use evidence::signal::Rgb;

    use super::*;

    #[test]
    fn cells_keep_the_frames_shape_and_stay_readable() {
        for count in [12, 24, 48] {
            let (wide, tall) =
                (Layout::new(Size::new(1920, 1080), count).cell, Layout::new(Size::new(1080, 1920), count).cell);
            assert!(wide.width >= 256 && (wide.width * 9).abs_diff(wide.height * 16) <= 16, "{wide:?}");
            assert!(tall.height >= 256 && (tall.height * 9).abs_diff(tall.width * 16) <= 16, "{tall:?}");
        }
    }

    #[test]
    fn four_strips_stand_one_above_another_with_no_empty_cell() {
        assert_eq!(Layout::new(Size::new(1280, 110), 4).columns, 1);
    }

    #[test]
    fn pages_of_pure_noise_still_fit_the_hosts_limits() {
        let layout = Layout::new(Size::new(1280, 720), 48);
        let noise = (0..layout.cell.area() * 3)
            .map(|index| (index.wrapping_mul(index).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8);
        let still = Still { at: Time::ZERO, picture: Rgb { size: layout.cell, bytes: noise.collect() } };
        let pages = layout.render(vec![still; 48]).unwrap();
        assert_eq!(pages.len(), 2);
        for page in pages {
            let decoded = image::load_from_memory(&page).unwrap();
            assert!(page.len() <= MOST_BYTES && decoded.width() <= PAGE.width && decoded.height() <= PAGE.height);
        }
    }
}
