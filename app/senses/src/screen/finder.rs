//! Finds the lines in part of a frame: at a small scale first, and at a larger one only where the print is fine.

use evidence::signal::Rgb;
use evidence::{Fault, Rect, Size};
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};

use super::edges::{Edges, SIDE};
use super::regions::{components, merged};
use super::{LINE_HEIGHT, Reader};

/// The frame's short side as the detector first sees it: half scale for 720p.
const FIRST_SHORT_SIDE: f32 = 360.0;
/// Lines lower than this, as the detector saw them, run together or lose their ends.
const LOWEST_SURE_LINE: f32 = 10.0;
/// The detector's memory grows with its input, so a larger region is looked at in strips.
const MOST_DETECTOR_PIXELS: f32 = 130_000.0;
const MOST_WIDENINGS: u32 = 3;
const WIDEST_LINE: u32 = 4096;

pub struct Finder<'a> {
    pub picture: &'a Rgb,
    pub edges: &'a Edges,
    pub reader: &'a mut dyn Reader,
}

impl Finder<'_> {
    /// The whole of each line that touches one of the regions. `closeness` multiplies the first scale.
    pub fn lines(&mut self, regions: Vec<Rect>, closeness: f32) -> Result<Vec<Rect>, Fault> {
        let Size { width, height } = self.picture.size;
        let lines = self.search(regions, (FIRST_SHORT_SIDE / width.min(height) as f32).min(1.0) * closeness)?;
        // A wide space does not end a line, but the gap between two columns does.
        let one_line = |a: Rect, b: Rect| {
            let gap = a.x.max(b.x).saturating_sub(a.right().min(b.right()));
            // On a busy ground the detector may take part of a line's first or last character for a lower line.
            let is_chipped = |part: Rect, line: Rect| {
                gap == 0
                    && line.y <= part.y
                    && part.bottom() <= line.bottom()
                    && part.height * 2 >= line.height
                    && !is_column(line)
            };
            a.overlap(b) > 0.7
                || is_chipped(a, b)
                || is_chipped(b, a)
                || (a.same_row(b) && gap * 10 <= a.height.min(b.height) * 7 && !is_column(a) && !is_column(b))
        };
        Ok(merged(lines, one_line))
    }

    fn search(&mut self, regions: Vec<Rect>, scale: f32) -> Result<Vec<Rect>, Fault> {
        let frame = self.picture.size;
        let padded = |region: Rect| region.grown(margin(scale) * 2, margin(scale), frame);
        let regions = merged(regions, |a, b| is_cheaper_together(padded(a), padded(b)));
        let mut lines = Vec::new();
        for strip in regions.iter().flat_map(|&region| strips(region, scale)) {
            lines.extend(self.whole_lines(strip, padded(strip), scale, MOST_WIDENINGS)?);
        }
        if is_closest(frame, scale) {
            return Ok(lines);
        }
        let mut fine: Vec<Rect> =
            lines.extract_if(.., |line| line.height.min(line.width) as f32 * scale < LOWEST_SURE_LINE).collect();
        fine.extend(self.unexplained_print(&regions, &lines));
        // Next to fine print, a higher box is often two lines of it run together.
        let beside_fine = |line: &mut Rect| {
            line.height as f32 * scale < LOWEST_SURE_LINE * 2.0
                && fine.iter().any(|fine| fine.grown(0, fine.height / 2, self.picture.size).touches(*line))
        };
        let suspects: Vec<Rect> = lines.extract_if(.., beside_fine).collect();
        // A view that ends in large letters shows a sliver of them, which passes for fine print.
        fine.retain(|sliver| lines.iter().all(|line| sliver.share_inside(*line) < 0.7));
        fine.extend(suspects);
        if !fine.is_empty() {
            let closer = self.search(fine, scale * 2.0)?;
            lines.retain(|line| {
                !closer.iter().any(|close| close.share_inside(*line) > 0.5 && close.width * 2 > line.width)
            });
            lines.extend(closer);
        }
        Ok(lines)
    }

    /// The lines in `view` that touch `region`. One that the view cuts through is looked at again, with more room.
    fn whole_lines(&mut self, region: Rect, view: Rect, scale: f32, tries_left: u32) -> Result<Vec<Rect>, Fault> {
        let (frame, size) = (self.picture.size, view.size().scaled(scale));
        let across = |x: u32| view.x + (x * view.width + size.width / 2) / size.width;
        let down = |y: u32| view.y + (y * view.height + size.height / 2) / size.height;
        let found = self.reader.detect(resized(self.picture, view, size))?.into_iter();
        let placed =
            found.map(|line| Rect::from_edges(across(line.x), down(line.y), across(line.right()), down(line.bottom())));
        let (mut lines, mut cut) = (Vec::new(), Vec::new());
        for line in placed.map(|line| line.intersection(view)).filter(|line| line.touches(region)) {
            let room = line.grown(line.height.min(line.width) / 2, 1, frame);
            let sideways = room.x < view.x || room.right() > view.right();
            let upright = room.y < view.y || room.bottom() > view.bottom();
            if tries_left > 0 && (sideways || upright) {
                let more = (
                    if sideways { line.width.max(line.height * 4) } else { 0 },
                    if upright { line.height / 2 } else { 0 },
                );
                cut.push(line.grown(more.0 + margin(scale), more.1 + margin(scale), frame));
            } else {
                lines.push(line);
            }
        }
        for view in merged(cut, is_cheaper_together) {
            lines.extend(self.whole_lines(region, view, scale, tries_left - 1)?);
        }
        Ok(lines)
    }

    /// Print too small for the detector to have seen at all still shows in the edges.
    fn unexplained_print(&self, regions: &[Rect], lines: &[Rect]) -> Vec<Rect> {
        let mut marks = vec![false; self.edges.cells.len()];
        regions
            .iter()
            .flat_map(|&region| self.edges.cells_in(region))
            .for_each(|cell| marks[cell] = self.edges.texture(cell).is_fine_print());
        lines.iter().flat_map(|&line| self.edges.cells_in(line)).for_each(|cell| marks[cell] = false);
        let groups = components(marks, self.edges.grid, 2).into_iter().filter(|(_, cells)| cells.len() >= 2);
        groups.map(|(cells, _)| self.edges.area_of(cells)).collect()
    }

    /// Whether an area has the texture of print, whatever the models made of it.
    pub fn looks_printed(&self, area: Rect) -> bool {
        let printed = self.edges.cells_in(area).filter(|&cell| self.edges.texture(cell).is_fine_print()).count();
        printed >= (self.edges.cells_in(area).count() / 5).max(3)
    }

    /// A line as the recogniser takes it.
    pub fn crop(&self, line: Rect) -> Rgb {
        let size = if is_column(line) { line.size().turned() } else { line.size() };
        let size = Size::new((size.width * LINE_HEIGHT / size.height).clamp(1, WIDEST_LINE), LINE_HEIGHT);
        if !is_column(line) {
            return resized(self.picture, line, size);
        }
        let mut image =
            image::RgbImage::from_raw(size.height, size.width, resized(self.picture, line, size.turned()).bytes)
                .unwrap_or_default();
        image = image::imageops::rotate270(&image);
        Rgb { size, bytes: image.into_raw() }
    }
}

/// Near the frame's own size, or twice it for a small frame, there is nothing more to see.
fn is_closest(frame: Size, scale: f32) -> bool {
    scale > 0.6 && (frame.width.min(frame.height) as f32 * scale >= 700.0 || scale >= 2.0)
}

/// Whether one view over both gives the detector no more pixels than a view of each.
fn is_cheaper_together(a: Rect, b: Rect) -> bool {
    a.union(b).area() <= a.area() + b.area()
}

/// The detector needs this much around a line, in the frame's pixels.
fn margin(scale: f32) -> u32 {
    (12.0 / scale) as u32
}

/// Chinese and Japanese may be written downwards.
fn is_column(line: Rect) -> bool {
    line.height >= line.width * 2
}

fn strips(region: Rect, scale: f32) -> impl Iterator<Item = Rect> {
    let count = (region.area() as f32 * scale * scale / MOST_DETECTOR_PIXELS).ceil() as u32;
    let count = count.clamp(1, region.height.div_ceil(SIDE as u32).max(1));
    let edge = move |index: u32| region.y + region.height * index / count;
    (0..count).map(move |index| Rect::from_edges(region.x, edge(index), region.right(), edge(index + 1)))
}

/// `area` is not empty, and lies inside the picture.
fn resized(picture: &Rgb, area: Rect, size: Size) -> Rgb {
    let source = ImageRef::new(picture.size.width, picture.size.height, &picture.bytes, PixelType::U8x3)
        .expect("a whole picture");
    let mut target = Image::new(size.width, size.height, PixelType::U8x3);
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom));
    let options = options.crop(area.x.into(), area.y.into(), area.width.into(), area.height.into());
    Resizer::new().resize(&source, &mut target, &options).expect("an area inside the picture");
    Rgb { size, bytes: target.into_vec() }
}
